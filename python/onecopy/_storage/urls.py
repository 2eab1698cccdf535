"""Tells a URL from a path, and what of it may be shown."""

import re
from typing import NamedTuple

from onecopy._cache import key_of
from onecopy._errors import InputError
from onecopy._sending import is_sending

# A password may hold a slash, as AWS's secret keys do. It is told from a port by not being a number.
_CREDENTIALS = r"[^/?#]*|[^/?#:\[]*:(?!\d*(?:[/?#]|$))[^@]*"
_URL = re.compile(rf"([A-Za-z][A-Za-z0-9+.-]+)://(?:({_CREDENTIALS})@)?([^/?#]*)(.*)", re.DOTALL)
# The parameters with which S3, CloudFront, Google, Azure and others give access, and choose no content.
_ACCESS_PARAMETER = re.compile(
    r"(x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|key-pair-id|policy|expires|signature|(access_)?token"
    r"|sig|s[eptv]|spr|sk[est]|sk[ot]id)=.*",
    re.IGNORECASE,
)
_WITHHELD = "withheld-by-onecopy"  # the query of a saved URL that had a secret
_WEB_SCHEMES = ("https", "http")
_SCHEMES = ("s3", "gs", "az", *_WEB_SCHEMES)


class Url(NamedTuple):
    scheme: str
    credentials: str
    host: str  # or bucket
    path: str  # with no slash at either end
    query: str

    @property
    def is_web(self) -> bool:
        return self.scheme in _WEB_SCHEMES


def is_url(location: str) -> bool:
    return _URL.fullmatch(location) is not None


def _split(location: str) -> Url | None:
    if not (found := _URL.fullmatch(location)):
        return None
    scheme, credentials, host, rest = found.groups("")
    path, _, query = rest.partition("?")
    return Url(scheme.lower(), credentials, host, path.strip("/"), query)


def shown(location: str) -> str:
    """Without its query and credentials, either of which may be a secret."""
    url = _split(location)
    return f"{url.scheme}://{url.host}/{url.path}".rstrip("/") if url else location


def identity_of(location: str) -> str:
    """What tells it from other locations. That holds no secret, and stays when a URL is signed anew."""
    query = url.query if (url := _split(location)) else ""
    choices = [each for each in query.split("&") if each and not _ACCESS_PARAMETER.fullmatch(each)]
    return f"{shown(location)}?{key_of(choices)}" if choices else shown(location)


def without_secret(location: str) -> str:
    """Any part of a query may be a secret, or choose the content. So what is left cannot be read."""
    url = _split(location)
    return f"{shown(location)}?{_WITHHELD}" if url and (url.credentials or url.query) else location


def for_pickle(location: str) -> str:
    return location if is_sending() else without_secret(location)


def parsed(location: str) -> Url:
    url = _split(location)
    if url is None or url.scheme not in _SCHEMES or not url.host:
        raise InputError(
            f"{shown(location)}: expected a path, or a URL with s3://, gs://, az:// or https://."
        )
    if url.query == _WITHHELD:
        raise InputError(
            f"{shown(location)}: this dataset is from a pickle, which holds no URL's query or password. Open "
            "it again from its URL, in this process."
        )
    if not url.is_web and (url.credentials or url.query):
        raise InputError(
            f"{shown(location)}: expected only a bucket and a path. Put credentials and options into the "
            "environment, such as AWS_ACCESS_KEY_ID."
        )
    return url
