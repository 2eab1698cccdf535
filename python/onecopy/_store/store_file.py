"""An open store: its mapping, and the descriptor that keeps it alive."""

import contextlib
import os
import stat
import time
import weakref
from collections.abc import Callable
from pathlib import Path

from onecopy import _core
from onecopy._errors import DamagedStoreError, FileError
from onecopy._os import files, locks
from onecopy._os.resources import boot_time
from onecopy._store.folder import CacheFolder

# How a process that has only a handle can get the store again: a function and its arguments.
Origin = tuple[Callable[..., "StoreFile"], tuple[object, ...]]


def _close(descriptor: int, folder: CacheFolder | None, identity: str) -> None:
    os.close(descriptor)
    if folder and not folder.note(identity).exists() and not locks.is_held(folder.store(identity)):
        files.remove(folder.store(identity))


class StoreFile:
    def __init__(self, descriptor: int, name: Path, folder: CacheFolder | None = None) -> None:
        """Takes over `descriptor`. With `folder`, this is that cache's file, marked as in use."""
        try:
            if folder:
                locks.hold_shared(descriptor)
            # A mapping keeps its descriptor's lock alive, so it gets a descriptor of its own.
            with open(files.descriptor_path(descriptor), "rb", buffering=0) as second:
                self.root = _core.open_store(second.fileno(), os.fsencode(name), is_disposable=bool(folder))
        except BaseException:
            os.close(descriptor)
            raise
        self.descriptor = descriptor
        self.size = os.fstat(descriptor).st_size
        self.identity = self.root.identity.hex()
        self.origin: Origin | None = None
        weakref.finalize(self, _close, descriptor, folder, self.identity)

    def __deepcopy__(self, memo: object) -> "StoreFile":
        return self

    def __reduce__(self) -> tuple[object, ...]:
        from onecopy._store.handles import reduce_store

        return reduce_store(self)


def open_regular(path: Path) -> int:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise FileError(0, "it is a folder, pipe or device")
    return descriptor


def seal(descriptor: int) -> None:
    """Record that the file is whole, and was used just now.

    The mark is a modification time equal to the boot time. A write to the file breaks it, and so
    does a restart, which may have lost pages that were never flushed.
    """
    with contextlib.suppress(OSError):
        os.utime(descriptor, (time.time(), boot_time()))


_cached: weakref.WeakValueDictionary[tuple[int, int], StoreFile] = weakref.WeakValueDictionary()


def remember(store: StoreFile) -> StoreFile:
    """Let later opens of the same cache file share this mapping and descriptor."""
    status = os.fstat(store.descriptor)
    _cached[status.st_dev, status.st_ino] = store
    return store


def open_cached(folder: CacheFolder, identity: str) -> StoreFile | None:
    """None if the cache has no sound store of ours by that identity."""
    path = folder.store(identity)
    try:
        descriptor = open_regular(path)
    except (OSError, ValueError):
        return None
    status = os.fstat(descriptor)
    is_sealed = status.st_mtime == boot_time()
    store = _cached.get((status.st_dev, status.st_ino)) if is_sealed else None
    # Stores may hold pickles, so one that somebody else could have written is never opened.
    is_ours = status.st_uid == os.geteuid() and not status.st_mode & 0o022
    if store or not is_ours:
        os.close(descriptor)
    with contextlib.suppress(DamagedStoreError):
        if is_ours:
            store = store or StoreFile(descriptor, path, folder)
            if not is_sealed:
                store.root.verify()
            if store.identity == identity:
                seal(store.descriptor)
                return remember(store)
    files.remove(path)
    return None
