"""What obstore's errors mean. Their text is never shown, since it quotes the whole URL."""

import re
from dataclasses import dataclass

from onecopy._errors import Error, FileError, MissingFileError

_STATUS = re.compile(r"status code: ((\d{3})(?: [A-Z][a-z]+)*)")
_CODE = re.compile(r"<Code>([A-Za-z]{1,40})</Code>")
_ODD_KEY = re.compile(r'(?:Path|parsing Path) "(.*?)"(?: contained empty path segment|: )', re.DOTALL)
_OTHER_REGION = "the bucket is in another region. Name that in AWS_REGION"
_CAUSES_BY_CODE = {
    "AuthorizationHeaderMalformed": _OTHER_REGION,
    "ExpiredToken": "the keys have expired. Renew them, or use a profile that does so by itself",
}
_CAUSES_BY_WORD = {
    "BareRedirect": _OTHER_REGION,
    "credential provider": "the keys could not be renewed. Log in again",
    "InvalidCertificate": "the server's certificate is not trusted. Name its authority in SSL_CERT_FILE",
    "dns error": "the host is not known. Check its name",
    "NotSupported": "the server sends no parts of files. Download the archive",
    "BadScheme": "the endpoint is plain HTTP. If that is meant, set AWS_ALLOW_HTTP=true",
    "MissingContentLength": "the server does not say how long it is. Download it",
    "InvalidPath": "that name is not allowed in a URL. Correct it",
    "TimedOut": "the server did not answer in time. Check the network",
    "kind: Body": "its answers keep breaking off. Check the network",
    "Connect": "the server cannot be reached. Check the network and the endpoint",
}


@dataclass(frozen=True, repr=False)
class Failure:
    kind: type[Exception]
    text: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        return cls(type(error), f"{type(error).__name__}: {error}")

    @property
    def status(self) -> int | None:
        found = _STATUS.search(self.text)
        return int(found[2]) if found else None

    @property
    def is_refusal(self) -> bool:
        """Whether other keys might help. S3 answers 400 to a token that has expired."""
        return self.status in (400, 401, 403) or "credential provider" in self.text

    @property
    def is_rate_limit(self) -> bool:
        return self.status == 429 or "<Code>SlowDown</Code>" in self.text

    @property
    def broke_off(self) -> bool:
        """Whether the answer had begun."""
        return "kind: Body" in self.text

    @property
    def lacks_range(self) -> bool:
        """Whether the server sends no parts of files, or the file is too short for the part."""
        return self.status == 416 or self.text.startswith("NotSupported")

    def error(self, name: str, action: str) -> Error:
        status, found = _STATUS.search(self.text), _CODE.search(self.text)
        code = found[1] if found else ""
        # obstore takes a 405 for a missing file too, and a missing file may be skipped.
        if issubclass(self.kind, FileNotFoundError) and code != "NoSuchBucket" and self.status != 405:
            return MissingFileError(f"{name}: cannot {action}: there is no such file.")
        if code in _CAUSES_BY_CODE:
            cause = _CAUSES_BY_CODE[code]
        elif status:
            suspect = "credentials" if self.status in (401, 403) else "URL and the server"
            cause = f"the server answered {status[1]}{f' ({code})' if code else ''}. Check the {suspect}"
        elif self.text.startswith("InvalidPath") and (key := _ODD_KEY.search(self.text)):
            cause = f"the key {key[1]} has a part that is empty, only dots, or not printable. Rename it"
        else:
            unknown = f"the request failed ({self.kind.__name__}). Check the endpoint and the credentials"
            cause = next((cause for word, cause in _CAUSES_BY_WORD.items() if word in self.text), unknown)
        return FileError(f"{name}: cannot {action}: {cause}.")
