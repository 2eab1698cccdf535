"""Keeps the cache within its size, and free of what nobody can use. Stores in use always stay."""

import contextlib
import functools
import os
import time
from dataclasses import dataclass
from pathlib import Path

from onecopy._cache.folder import CacheFolder, read_json, write_json
from onecopy._cache.sources import Source
from onecopy._errors import Error, checked_size
from onecopy._os import files, locks

# Listing a cache opens every store's metadata. With more stores than this, it is done once a minute.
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
    return checked_size("ONECOPY_CACHE_SIZE", os.environ.get("ONECOPY_CACHE_SIZE") or "20G")


def entries(folder: CacheFolder) -> list[Entry]:
    """The least recently used first."""
    found = []
    for path in folder.stores():
        with contextlib.suppress(OSError):
            status = path.stat()
            match read_json(folder.metadata(path.stem)):
                case {"name": str(name), "sources": dict(sources)}:
                    found.append(Entry(path, status.st_size, status.st_atime, name, sources))
                case _:
                    found.append(Entry(path, status.st_size, status.st_atime, None, {}))
    return sorted(found, key=lambda entry: entry.last_used)


def _remove(folder: CacheFolder, entry: Entry) -> bool:
    if entry.is_in_use:
        return False
    files.remove(entry.path)
    files.remove(folder.metadata(entry.path.stem))
    return True


def _is_running(pid: str) -> bool:
    import psutil

    try:
        return bool(psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE)
    except (psutil.Error, ValueError):
        return False


def remove_leftovers(folder: CacheFolder) -> None:
    """What ended processes left: unfinished files, run markers, and stores with no source and no user."""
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
        write_json(folder.size_summary(), {"listed": time.time(), "size": size, "added": 0})
    else:
        files.remove(folder.size_summary())


def _recent_summary(folder: CacheFolder) -> dict[str, float] | None:
    match read_json(folder.size_summary()):
        case {"listed": float(listed), "size": int(size), "added": int(added)}:
            if 0 <= time.time() - listed < _LISTING_SECONDS:
                return {"listed": listed, "size": size, "added": added}
    return None


def remove_leftovers_if_due(folder: CacheFolder) -> None:
    if not _recent_summary(folder):
        remove_leftovers(folder)


remove_leftovers_once = functools.cache(remove_leftovers_if_due)


def make_room_after(folder: CacheFolder, added: int, limit: int) -> None:
    """For a store of that size, just added. What racing processes fail to count, the next listing finds."""
    if summary := _recent_summary(folder):
        summary["added"] += added
        # Without the slack, a full cache would be listed for every small file.
        if summary["added"] <= max(limit - summary["size"], limit // 100):
            write_json(folder.size_summary(), summary)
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
        match read_json(path):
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
    for path in [
        *folder.root.glob("*.stamp"),
        *folder.root.glob("*.verdict"),
        *folder.root.glob(".onecopy-*.part"),
    ]:
        files.remove(path)
