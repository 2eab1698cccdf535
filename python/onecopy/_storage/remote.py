"""Object storage and web servers, through obstore. The native threads call `fetch` and `tag_of`."""

import functools
import io
import os
import threading
import time
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeVar

from onecopy._errors import Error, FileError, file_error, warn
from onecopy._os.files import descriptor_limit
from onecopy._storage import clients
from onecopy._storage.failures import Failure
from onecopy._storage.threads import side_by_side
from onecopy._storage.urls import parsed, shown

if TYPE_CHECKING:
    from obstore import GetResult, ObjectMeta
    from obstore.store import ObjectStore

Result = TypeVar("Result")
Send = Callable[["ObjectStore", str], Result]

_MAX_BREAKS = 5
# A rate limit says that the server is up, so it is waited out for this many times the retry seconds.
_PATIENCE_WITH_RATE_LIMITS = 30
_PAUSE_SECONDS = 0.1
# Each request under way holds a socket, so requests take at most this part of the process's descriptors.
_DESCRIPTOR_SHARE = 4
_DOWNLOAD_CHUNK_BYTES = 64 << 10


class Head(NamedTuple):
    size: int
    tag: str  # changes with the content; empty if the server gives nothing that does


@functools.cache
def _request_slots() -> threading.Semaphore:
    return threading.Semaphore(max(1, descriptor_limit() // _DESCRIPTOR_SHARE))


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


def _with_client(location: str, name: str, action: str, send: Send[Result]) -> Result:
    """obstore retries by itself. This calls it again in the three cases where it gives up too soon."""
    base, folder = clients.base_and_path(parsed(location))
    path = "/".join(filter(None, [folder, name]))
    started, breaks, has_new_keys = time.monotonic(), 0, False
    while True:
        client = None
        try:
            with _request_slots():
                client = clients.client_for(base)
                return send(client, path)
        except Error:
            raise
        except Exception as error:
            failure = Failure.of(error)
        patience = _PATIENCE_WITH_RATE_LIMITS * clients.retry_seconds()
        if client and failure.is_refusal and not base.is_web and not has_new_keys:
            clients.forget(base, client)
            has_new_keys = True
            continue
        if failure.is_rate_limit and time.monotonic() - started < patience:
            warn(f"{shown(location)}: the server limits the rate. Waiting for up to {patience:.0f} s.")
        elif failure.broke_off and breaks < _MAX_BREAKS:
            breaks += 1
        else:
            # It is raised out here, so that it does not hold on to the original.
            raise failure.error(f"{shown(location)}/{name}".rstrip("/"), action)
        has_new_keys = False  # they may expire during the wait
        time.sleep(_PAUSE_SECONDS)


def _request(location: str, name: str, action: str, send: Send[Result]) -> Result:
    _refuse_after_fork(location)
    request = functools.partial(_with_client, location, name, action, send)
    return side_by_side([request])[0] if threading.get_ident() == threading.main_thread().ident else request()


def connect(location: str) -> None:
    """Takes today's credentials, and raises now what every request would. It sends none."""
    clients.forget_if_outdated(clients.base_and_path(parsed(location))[0])
    _with_client(location, "", "open it", lambda client, path: None)


def _head_in(metadata: "ObjectMeta") -> Head:
    modified = metadata["last_modified"].timestamp()
    has_tag = metadata["e_tag"] or modified
    return Head(metadata["size"], f"{metadata['e_tag'] or modified} {metadata['size']}" if has_tag else "")


def _get_part(client: "ObjectStore", path: str, start: int, end: int) -> "GetResult | None":
    """None if the server does not send that part."""
    try:
        return client.get(path, options={"range": (start, end)})
    except Exception as error:
        if not Failure.of(error).lacks_range:
            raise
    return None


def head(location: str, name: str = "") -> Head:
    url = parsed(location)

    def send(client: "ObjectStore", path: str) -> Head:
        # A signed URL is signed for GET alone. So may be the one that a server redirects to.
        if not url.query:
            try:
                return _head_in(client.head(path))
            except Exception as error:
                if not url.is_web or Failure.of(error).status not in (403, 405):
                    raise
        if first_byte := _get_part(client, path, 0, 1):
            found = _head_in(first_byte.meta)
            first_byte.bytes()  # a connection is used again only once its answer has been read
            return found
        return _head_in(client.get(path).meta)

    return _request(location, name, "open it", send)


def tag_of(location: bytes, name: bytes) -> str:
    return head(os.fsdecode(location), os.fsdecode(name)).tag


def fetch(
    location: bytes, name: bytes, span: tuple[int, int] | None, check_size: Callable[[int], None]
) -> tuple[memoryview, str]:
    """The bytes and the tag. `span` is an offset and a size."""
    url, file = os.fsdecode(location), os.fsdecode(name)

    def send(client: "ObjectStore", path: str) -> tuple[memoryview, str]:
        answer = client.get(path, options={"range": (span[0], span[0] + max(span[1], 1))} if span else {})
        size, tag = _head_in(answer.meta)
        if span:
            return memoryview(answer.bytes())[: span[1]], tag
        check_size(size)
        is_page = answer.attributes.get("Content-Type", "").startswith("text/html")
        content = memoryview(answer.bytes())
        # As a damaged image it could be skipped, and so could every image once a login has lapsed.
        if is_page and bytes(content[:64]).lstrip().startswith(b"<") and parsed(url).is_web:
            raise FileError(
                f"{shown(url)}/{file}: cannot read it: the server answered with a web page, such as one for "
                "logging in. Check the URL and the credentials."
            )
        return content, tag

    return _request(url, file, "read it", send)


def download(location: str, expected: Head, file: IO[bytes], show: Callable[[int], None]) -> None:
    """Fills `file`, which is empty. After a break it goes on where it was, if the server allows that."""

    def send(client: "ObjectStore", path: str) -> None:
        can_resume = expected.tag and 0 < file.tell() < expected.size
        answer = _get_part(client, path, file.tell(), expected.size) if can_resume else None
        if answer is None:
            answer = client.get(path)
            file.seek(0)
        if _head_in(answer.meta) != expected:
            raise FileError(f"{shown(location)}: it changed while it was read. Try again.")
        for chunk in answer.stream(_DOWNLOAD_CHUNK_BYTES):
            try:
                file.write(chunk)
                file.flush()
            except OSError as error:
                raise file_error(shown(location), "download it", error, "Free some disk space.") from None
            show(file.tell())

    _request(location, "", "read it", send)


def _list(location: str, keys: Send[list[str]]) -> list[str]:
    """The keys, relative to the location."""
    url = parsed(location)
    if url.is_web:
        raise FileError(
            f"{shown(location)}: a web server cannot list its files. Name them, or pack them into an archive."
        )
    return [key.removeprefix(url.path).lstrip("/") for key in _request(location, "", "list it", keys)]


def names_under(location: str) -> list[str]:
    """The names of the files at every depth."""

    def keys(client: "ObjectStore", path: str) -> list[str]:
        return [each["path"] for page in client.list(path or None, chunk_size=1000) for each in page]

    return _list(location, keys)


def folders_in(location: str) -> list[str]:
    """The names of the folders at the top, or none if the keys may not list it, as for a local folder."""

    def keys(client: "ObjectStore", path: str) -> list[str]:
        try:
            return list(client.list_with_delimiter(path or None)["common_prefixes"])
        except Exception as error:
            if "<Code>AccessDenied</Code>" not in str(error):
                raise
        return []

    return _list(location, keys)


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
