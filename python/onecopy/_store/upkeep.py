"""Keeps the cache within its size, and free of what nobody can use. Stores in use always stay."""

import contextlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

from onecopy._errors import Error
from onecopy._os import files, locks
from onecopy._sizes import parse_size
from onecopy._store.folder import CacheFolder, read_record, write_record
from onecopy._store.sources import Source

# Listing a cache opens every store's note. With more stores than this, it is done once a minute.
_FEW_STORES = 16
_LISTING_SECONDS = 60


@dataclass(frozen=True)
class Entry:
    path: Path
    size: int
    last_used: float
    name: str | None  # None for a store with no source
    sources: dict[str, str]  # each path's content hash

    @property
    def is_in_use(self) -> bool:
        return locks.is_held(self.path)


def size_limit() -> int:
    return parse_size(os.environ.get("ONECOPY_CACHE_SIZE") or "20G", "ONECOPY_CACHE_SIZE")


def entries(folder: CacheFolder) -> list[Entry]:
    """The least recently used first."""
    found = []
    for path in folder.stores():
        with contextlib.suppress(OSError):
            status = path.stat()
            match read_record(folder.note(path.stem)):
                case {"name": str(name), "sources": dict(sources)}:
                    found.append(Entry(path, status.st_size, status.st_atime, name, sources))
                case _:
                    found.append(Entry(path, status.st_size, status.st_atime, None, {}))
    return sorted(found, key=lambda entry: entry.last_used)


def _remove(folder: CacheFolder, entry: Entry) -> bool:
    if entry.is_in_use:
        return False
    files.remove(entry.path)
    files.remove(folder.note(entry.path.stem))
    return True


def _is_running(pid: str) -> bool:
    import psutil

    try:
        return bool(psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE)
    except (psutil.Error, ValueError):
        return False


def remove_leftovers(folder: CacheFolder) -> None:
    """What ended processes left: unfinished files, marks, and stores with no source and no user."""
    for path in [*folder.root.glob("*.unfinished"), *folder.root.glob("*.said")]:
        if not _is_running(path.name.split("-")[0]) and not locks.is_held(path):
            files.remove(path)
    for entry in entries(folder):
        if entry.name is None:
            _remove(folder, entry)


def evict(folder: CacheFolder, limit: int) -> None:
    found = entries(folder)
    size, count = sum(entry.size for entry in found), len(found)
    for entry in found:
        if size > limit and _remove(folder, entry):
            size, count = size - entry.size, count - 1
    if count > _FEW_STORES:
        write_record(folder.tally(), {"listed": time.time(), "size": size, "added": 0})
    else:
        files.remove(folder.tally())


def _recent_tally(folder: CacheFolder) -> dict[str, float] | None:
    match read_record(folder.tally()):
        case {"listed": float(listed), "size": int(size), "added": int(added)}:
            if 0 <= time.time() - listed < _LISTING_SECONDS:
                return {"listed": listed, "size": size, "added": added}
    return None


def remove_leftovers_if_due(folder: CacheFolder) -> None:
    if not _recent_tally(folder):
        remove_leftovers(folder)


def make_room_after(folder: CacheFolder, added: int, limit: int) -> None:
    """For a store of that size, just added. What racing processes fail to count, the next listing finds."""
    if tally := _recent_tally(folder):
        tally["added"] += added
        # Without the slack, a full cache would be listed for every small file.
        if tally["added"] <= max(limit - tally["size"], limit // 100):
            write_record(folder.tally(), tally)
            return
    evict(folder, limit)


def _is_outdated(folder: CacheFolder, entry: Entry) -> bool:
    try:
        return any(Source.read(path, folder).digest != digest for path, digest in entry.sources.items())
    except Error:
        return True


def prune(folder: CacheFolder, limit: int) -> None:
    """Remove leftovers and stores whose source changed or is gone, then the oldest past `limit`."""
    remove_leftovers(folder)
    for entry in entries(folder):
        if _is_outdated(folder, entry):
            _remove(folder, entry)
    evict(folder, limit)
    for path in folder.root.glob("*.key"):
        match read_record(path):
            case {"store": str(identity)} if folder.store(identity).exists():
                continue
        files.remove(path)
    for path in folder.root.glob("*.note"):
        if not folder.store(path.stem).exists():
            files.remove(path)
    for path in folder.root.glob("*.lock"):
        if not locks.is_held(path):
            files.remove(path)


def clear(folder: CacheFolder) -> None:
    evict(folder, 0)
    prune(folder, 0)
    for path in [*folder.root.glob("*.stamp"), *folder.root.glob(".onecopy-*.part")]:
        files.remove(path)
