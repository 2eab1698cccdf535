"""Object storage and web servers, through obstore. The native threads call `fetch` and `tag_of`."""

import base64
import functools
import io
import os
import re
import threading
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from onecopy._errors import Error, FileError, MissingFileError, MissingLibraryError
from onecopy._storage.threads import side_by_side
from onecopy._storage.urls import Url, parsed, shown

Result = TypeVar("Result")

_RETRY_SECONDS = 120
_STATUS = re.compile(r"status code: (\d{3}(?: [A-Z][a-z]+)*)")
_CODE = re.compile(r"<Code>([A-Za-z]{1,40})</Code>")
# By a word in obstore's message, which is never shown: it quotes the whole URL.
_CAUSES = {
    "InvalidCertificate": "the server's certificate is not trusted. Name its authority in SSL_CERT_FILE",
    "dns error": "the host is not known. Check its name",
    "NotSupported": "the server sends no parts of files. Download the archive",
    "BadScheme": "the endpoint is plain HTTP. If that is meant, set AWS_ALLOW_HTTP=true",
    "MissingContentLength": "the server does not say how long it is. Download it",
    "InvalidPath": "that name is not allowed in a URL. Correct it",
    "TimedOut": "the server did not answer in time. Check the network",
    "Connect": "the server cannot be reached. Check the network and the endpoint",
}


class Head(NamedTuple):
    size: int
    tag: str  # changes with the content; empty if the server gives nothing that does


def _retry_seconds() -> float:
    return float(text) if (text := os.environ.get("ONECOPY_RETRY_SECONDS", "")).isdigit() else _RETRY_SECONDS


@functools.lru_cache(maxsize=64)
def _client(url: Url) -> Any:
    """For a bucket or a host."""
    try:
        from obstore import store
    except ImportError:
        raise MissingLibraryError(
            f"{url.scheme}:// needs obstore. Install it with: pip install 'onecopy[remote]'"
        ) from None
    retries: Any = {
        "max_retries": 1000,
        "retry_timeout": timedelta(seconds=_retry_seconds()),
        "backoff": {"init_backoff": timedelta(seconds=0.05), "max_backoff": timedelta(seconds=5), "base": 2},
    }
    address = f"{url.scheme}://{url.host}"
    if not url.is_web:
        return store.from_url(address, retry_config=retries)
    options: Any = {"allow_http": url.scheme == "http"}
    if url.credentials:
        token = base64.b64encode(unquote(url.credentials).encode()).decode()
        options["default_headers"] = {"Authorization": f"Basic {token}"}
    address += f"/?{url.query}" if url.query else ""
    return store.HTTPStore(address, client_options=options, retry_config=retries)


def _scrubbed(error: Exception, name: str, action: str) -> Error:
    text = str(error)
    status, code = _STATUS.search(text), _CODE.search(text)
    answer = f"the server answered {status[1]}{f' ({code[1]})' if code else ''}" if status else None
    if isinstance(error, FileNotFoundError) and not (code and code[1] == "NoSuchBucket"):
        return MissingFileError(f"{name}: cannot {action}: there is no such file.")
    if answer:
        is_refused = status is not None and status[1].startswith(("401", "403"))
        cause = f"{answer}. Check the {'credentials' if is_refused else 'URL and the server'}"
    else:
        unknown = f"the request failed ({type(error).__name__}). Check the endpoint and the credentials"
        cause = next((cause for word, cause in _CAUSES.items() if word in f"{error!r}"), unknown)
    return FileError(f"{name}: cannot {action}: {cause}.")


@functools.cache
def _home_process() -> int:
    return os.getpid()


def _refuse_after_fork(location: str) -> None:
    """A child lacks obstore's threads but shares their epoll: a request hangs, and can crash the parent."""
    if _home_process() != os.getpid():
        raise FileError(
            f"{shown(location)}: a process that was forked after the first request cannot send any. Start it "
            "with spawn, or open the dataset after the fork."
        )


def _with_client(location: str, name: str, action: str, use: Callable[[Any, str], Result]) -> Result:
    url = parsed(location)
    path = "/".join(filter(None, [unquote(url.path) if url.is_web else url.path, name]))
    try:
        return use(_client(url._replace(path="")), path)
    except Error:
        raise
    except Exception as error:
        failure = _scrubbed(error, f"{shown(location)}/{name}".rstrip("/"), action)
    raise failure  # out here, so that it does not hold on to the original


def _request(location: str, name: str, action: str, send: Callable[[Any, str], Result]) -> Result:
    _refuse_after_fork(location)
    request = functools.partial(_with_client, location, name, action, send)
    return side_by_side([request])[0] if threading.get_ident() == threading.main_thread().ident else request()


def require_client(location: str) -> None:
    """Raises now what every request would. It sends none."""
    _with_client(location, "", "open it", lambda client, path: None)


def _head_in(metadata: Any) -> Head:
    modified = metadata["last_modified"].timestamp()
    has_tag = metadata["e_tag"] or modified
    return Head(metadata["size"], f"{metadata['e_tag'] or modified} {metadata['size']}" if has_tag else "")


def head(location: str, name: str = "") -> Head:
    def send(client: Any, path: str) -> Head:
        # A signed URL is signed for GET alone.
        is_signed = parsed(location).query
        return _head_in(client.get(path).meta if is_signed else client.head(path))

    return _request(location, name, "open it", send)


def tag_of(location: bytes, name: bytes) -> str:
    return head(os.fsdecode(location), os.fsdecode(name)).tag


def fetch(
    location: bytes, name: bytes, span: tuple[int, int] | None, check_size: Callable[[int], None]
) -> tuple[Any, str]:
    """The bytes and the tag. `span` is an offset and a size."""

    def send(client: Any, path: str) -> tuple[Any, str]:
        answer = client.get(path, options={"range": (span[0], span[0] + max(span[1], 1))} if span else {})
        size, tag = _head_in(answer.meta)
        if span is None:
            check_size(size)
        return memoryview(answer.bytes())[: span[1] if span else None], tag

    return _request(os.fsdecode(location), os.fsdecode(name), "read it", send)


def download(location: str, write: Callable[[Any], object]) -> Head:
    def send(client: Any, path: str) -> Head:
        answer = client.get(path)
        found = _head_in(answer.meta)
        for chunk in answer.stream():
            write(chunk)
        return found

    return _request(location, "", "read it", send)


def names_under(location: str) -> list[str]:
    """Of the files at every depth, relative to the location."""
    if parsed(location).is_web:
        raise FileError(
            f"{shown(location)}: a web server cannot list its files. Name them, or pack them into an archive."
        )

    def send(client: Any, path: str) -> list[str]:
        pages: Iterator[list[Any]] = client.list(path or None, chunk_size=1000)
        return [each["path"].removeprefix(path).lstrip("/") for page in pages for each in page]

    return _request(location, "", "list it", send)


class RemoteFile(io.RawIOBase):
    """Seekable, for zipfile and tarfile. Each read is a request, so wrap it in a buffer."""

    def __init__(self, location: str, found: Head) -> None:
        self._location, self._head, self._position = location, found, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._head.size)[whence]
        if position < 0:
            raise OSError("a position before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if (count := min(len(buffer), self._head.size - self._position)) <= 0:
            return 0
        content, tag = fetch(os.fsencode(self._location), b"", (self._position, count), lambda _: None)
        if tag != self._head.tag:
            raise FileError(f"{shown(self._location)}: it changed while it was read. Try again.")
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
