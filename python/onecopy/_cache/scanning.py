"""Stores that are built from many files, which one process of a machine checks for changes.

A process may take another's scan only if that scan began after it asked. So each leaves a ticket, and a
scan serves the tickets that were there when it began. An edit before an open is thus always noticed.
"""

import contextlib
import dataclasses
import secrets
import time
from collections.abc import Callable
from pathlib import Path

from onecopy._cache.building import build_once, take_turn
from onecopy._cache.folder import CacheFolder, cache_folder, read_json, write_json
from onecopy._cache.publishing import Write
from onecopy._cache.sources import key_of
from onecopy._cache.store_file import StoreFile
from onecopy._errors import InputError
from onecopy._os import files
from onecopy._os.launchers import announced_ranks

_KEPT_TICKETS = 256
# The first rank waits for the others for two scans' time, and at most this long.
_GATHER_SECONDS = 2.0
# File times tick this finely, or on file systems that round them, this coarsely.
_FINE_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.02, 2.1


@dataclasses.dataclass(frozen=True)
class Scan:
    """What a look at the names, sizes and times of a data set's files found."""

    digest: str
    last_change: int = 0  # the latest of the times, in nanoseconds
    notes: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class _SharedScan:
    scan: Scan
    tickets: list[str]  # of the processes that may use it
    seconds: float


def _read_shared(path: Path) -> _SharedScan | None:
    match read_json(path):
        case {
            "scan": {"digest": str(digest), "last_change": int(last_change), "notes": list(notes)},
            "tickets": list(tickets),
            "seconds": float(seconds),
        }:
            return _SharedScan(Scan(digest, last_change, notes), tickets, seconds)
    return None


def _leave_ticket(queue: Path) -> str:
    ticket = secrets.token_hex(8)
    # A process whose ticket is lost scans for itself.
    with contextlib.suppress(OSError), queue.open("a") as file:
        file.write(f"{ticket}\n")
    return ticket


def _tickets_in(queue: Path) -> list[str]:
    try:
        return queue.read_text().split()
    except (OSError, ValueError):
        return []


def _take_tickets(queue: Path, patience: float) -> list[str]:
    """Those of all of this machine's ranks, if they come in time."""
    deadline = time.monotonic() + patience
    while 0 < len(_tickets_in(queue)) < announced_ranks() and time.monotonic() < deadline:
        time.sleep(0.01)
    tickets = _tickets_in(queue)
    files.remove(queue)
    return tickets


def _scan_once(folder: CacheFolder, key: str, name: str, scan: Callable[[], Scan]) -> Scan:
    queue, result = folder.lock(f"{key}-queue", 0), folder.stamp(key)
    ticket = _leave_ticket(queue)

    def is_served() -> bool:
        shared = _read_shared(result)
        return shared is not None and ticket in shared.tickets

    with contextlib.ExitStack() as held:
        take_turn(folder, key, name, is_served, held)
        earlier = _read_shared(result) or _SharedScan(Scan(""), [], 0.0)
        if ticket in earlier.tickets:
            return earlier.scan
        tickets = earlier.tickets + _take_tickets(queue, min(2 * earlier.seconds, _GATHER_SECONDS))
        started = time.monotonic()
        found = scan()
        shared = _SharedScan(found, tickets[-_KEPT_TICKETS:], time.monotonic() - started)
        write_json(result, dataclasses.asdict(shared))
        return found


class ScannedFiles:
    """A data set's files as they are now.

    `identity` is plain data: all that decides its store, apart from the files. `name` is only for people.
    """

    def __init__(self, name: str, identity: object, scan: Callable[[], Scan]) -> None:
        self._name, self._key, self._scan = name, key_of("scan", identity), scan
        self._folder = cache_folder()
        self._found = _scan_once(self._folder, self._key, name, scan) if self._folder else scan()

    @property
    def notes(self) -> list[str]:
        return self._found.notes

    @property
    def digest(self) -> str:
        return self._found.digest

    def store(self, write: Write, options: object = None) -> StoreFile:
        """The store that `write` makes of these files with these options, which is built once a machine."""

        def write_unchanged(descriptor: int, target: bytes) -> None:
            self._wait_for_next_tick()
            write(descriptor, target)
            self._refuse_if_changed()

        key = key_of(self._key, "store", options)
        store = build_once(self._folder, self._name, [key, self._found.digest], [], write_unchanged)
        if self._folder:
            _supersede(self._folder, key, store)
        return store

    def remembered(self, topic: str, collect: Callable[[], list[str]]) -> list[str]:
        """What `collect` finds by reading these files, such as class names. It is done once a machine."""
        folder, key = self._folder, key_of(self._key, "remembered", topic)
        if folder is None:
            return collect()

        def recall() -> list[str] | None:
            match read_json(folder.stamp(key)):
                case {"digest": self._found.digest, "texts": list(texts)}:
                    return texts
            return None

        with contextlib.ExitStack() as held:
            take_turn(folder, key, self._name, lambda: recall() is not None, held)
            if (texts := recall()) is None:
                self._wait_for_next_tick()
                texts = collect()
                self._refuse_if_changed()
                write_json(folder.stamp(key), {"digest": self._found.digest, "texts": texts})
            return texts

    def _wait_for_next_tick(self) -> None:
        """After this, a write gives a file another time than the scan saw."""
        last_change = self._found.last_change
        is_recent = time.time() - last_change / 1e9 < 60  # a file server's clock may be off
        if is_recent:
            is_rounded = last_change % 10**7 == 0
            time.sleep(_COARSE_TICK_SECONDS if is_rounded else _FINE_TICK_SECONDS)

    def _refuse_if_changed(self) -> None:
        if self._scan().digest != self._found.digest:
            raise InputError(
                f"{self._name}: its files changed while they were read. Let whatever writes them finish, "
                "and try again. No store was written."
            )


def _supersede(folder: CacheFolder, key: str, store: StoreFile) -> None:
    """Without its metadata, the store of the files as they were before goes after its last user."""
    before = read_json(folder.stamp(key))
    if before == store.identity:
        return
    if isinstance(before, str) and before.isalnum():
        files.remove(folder.metadata(before))
    write_json(folder.stamp(key), store.identity)
