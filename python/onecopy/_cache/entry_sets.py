"""The caches of decoded pixels and of downloads. Each has a folder for each data set, which we call a set.

src/io/cache_set.h reads and writes a set's entries. Here sets are made, listed, recounted and evicted.
"""

import contextlib
import os
import secrets
import shutil
import threading
import time
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onecopy import _core
from onecopy._cache.folder import CacheFolder, read_json, write_json
from onecopy._os import files, locks

Kind = Literal["pixels", "downloads"]
KINDS: tuple[Kind, ...] = ("pixels", "downloads")

_NOTE, _TALLY, _LOCK = "note", "tally", "lock"
_TRASH = ".trash-"
# An unfinished entry of this age has lost its writer.
_STALE_SECONDS = 60


@dataclass(frozen=True)
class EntrySet:
    path: Path

    @property
    def size(self) -> int:
        with contextlib.suppress(OSError):
            return (self.path / _TALLY).stat().st_size * _core.CACHE_PAGE_BYTES
        return 0

    @property
    def last_used(self) -> float:
        with contextlib.suppress(OSError):
            return (self.path / _NOTE).stat().st_mtime
        return 0

    @property
    def name(self) -> str:
        note = read_json(self.path / _NOTE)
        return note if isinstance(note, str) else "(unknown)"

    @property
    def is_in_use(self) -> bool:
        return locks.is_held(self.path / _LOCK)

    def recount(self) -> None:
        """The tally runs high after killed writers, failed writes and deleted entries."""
        with contextlib.suppress(OSError), open(locks.open_lock_file(self.path / _TALLY), "r+b") as tally:
            if not locks.try_exclusive(tally.fileno()):
                return
            excess = os.fstat(tally.fileno()).st_size - self._pages_found()
            files.set_size(tally.fileno(), max(os.fstat(tally.fileno()).st_size - excess, 0))

    def _pages_found(self) -> int:
        pages = 0
        with os.scandir(self.path) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    if entry.name.endswith(".part") and time.time() - status.st_mtime > _STALE_SECONDS:
                        os.remove(entry)
                    elif entry.name not in (_NOTE, _TALLY, _LOCK):
                        pages += -(-status.st_size // _core.CACHE_PAGE_BYTES)
        return pages

    def discard(self) -> bool:
        """At once, unless it is in use. Its files stay on the disk until `empty_trash`."""
        with contextlib.suppress(OSError):
            if not self.is_in_use:
                self.path.rename(self.path.with_name(_TRASH + secrets.token_hex(8)))
                return True
        return False


class HeldSet:
    """Keeps a set from eviction for as long as it lives."""

    def __init__(self, path: Path, name: str) -> None:
        self.set, self._name = EntrySet(path), name
        self._release: weakref.finalize[[int], HeldSet] | None = None
        self.renew()

    def renew(self) -> None:
        """Also where somebody has deleted its folder."""
        path = self.set.path
        with contextlib.suppress(OSError):
            if not all(map(files.make_private_folder, (path.parent.parent, path.parent, path))):
                return
            lock = locks.open_lock_file(path / _LOCK)
            locks.hold_shared(lock)
            if self._release:
                self._release()
            self._release = weakref.finalize(self, os.close, lock)
            write_json(path / _NOTE, self._name)


def sets_in(folder: CacheFolder, kind: Kind) -> list[EntrySet]:
    """The least recently used first."""
    found = [EntrySet(path) for path in (folder.root / kind).glob("[!.]*")]
    return sorted(found, key=lambda each: each.last_used)


def empty_trash(folder: CacheFolder, kind: Kind) -> None:
    for path in (folder.root / kind).glob(f"{_TRASH}*"):
        shutil.rmtree(path, ignore_errors=True)


def discard_oldest(folder: CacheFolder, kind: Kind) -> bool:
    """False if every set with entries is in use. A set may have a million files, so a thread deletes them."""
    if not any(each.size and each.discard() for each in sets_in(folder, kind)):
        return False
    threading.Thread(target=empty_trash, args=(folder, kind), name="onecopy-evict", daemon=True).start()
    return True


def evict(folder: CacheFolder, kind: Kind, limit: int) -> None:
    found = sets_in(folder, kind)
    for each in found:
        each.recount()
    total = sum(each.size for each in found)
    for each in found:
        if (total > limit or not each.size) and each.discard():
            total = sum(each.size for each in found)
    empty_trash(folder, kind)
