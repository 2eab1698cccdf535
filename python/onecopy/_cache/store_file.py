"""An open store: its mapping, its descriptor, and the handle by which another process finds it."""

import contextlib
import os
import pickle
import stat
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import SupportsIndex

from onecopy import _core
from onecopy._cache.folder import CacheFolder, cache_folder
from onecopy._errors import DamagedStoreError, Error, FileError, MissingFileError
from onecopy._os import files, locks
from onecopy._os.resources import boot_time
from onecopy._pickling import unpickle
from onecopy._sending import is_sending

# How a process that has only a handle can get the store again: a function and its arguments.
Origin = tuple[Callable[..., "StoreFile"], tuple[object, ...]]

# A program may open more files than it has descriptors, so stores take at most this part of those.
_DESCRIPTOR_SHARE = 8
_descriptors: set[int] = set()

# A handle may be loaded after its object is gone, as with Process(args=(SharedList(...),)), so a
# store that cannot be found again stays open from the time it is first sent.
_pinned: dict[str, "StoreFile"] = {}
_known: "weakref.WeakValueDictionary[str, StoreFile]" = weakref.WeakValueDictionary()
_NO_DESCRIPTOR = -1
# The protocol that torch.save uses cannot hold 4 GiB in one object.
_PIECE_BYTES = 1 << 28


def _close(descriptor: int) -> None:
    _descriptors.discard(descriptor)
    os.close(descriptor)


def _close_and_remove_if_unused(descriptor: int, folder: CacheFolder | None, identity: str) -> None:
    _close(descriptor)
    if folder and not folder.metadata(identity).exists() and not locks.is_held(folder.store(identity)):
        files.remove(folder.store(identity))


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


class StoreFile:
    """A saved pickle holds its bytes. It is sent to a process on this machine as a handle: its identity,
    who had it open, and where it came from."""

    def __init__(self, descriptor: int, name: Path, folder: CacheFolder | None = None) -> None:
        """Takes over `descriptor`. With `folder`, this is that cache's file, marked as in use."""
        keeps_descriptor = not folder or len(_descriptors) < files.descriptor_limit() // _DESCRIPTOR_SHARE
        try:
            if folder:
                locks.hold_shared(descriptor)
            # A mapping keeps its descriptor's lock alive. So it gets a descriptor of its own, unless it is
            # all that will be left to mark the file as in use.
            mapped = files.reopen(descriptor, name) if keeps_descriptor else os.dup(descriptor)
            with open(mapped, "rb", buffering=0) as second:
                self.root = _core.open_store(second.fileno(), os.fsencode(name), is_disposable=bool(folder))
        except BaseException:
            os.close(descriptor)
            raise
        status = os.fstat(descriptor)
        self.size, self.inode = status.st_size, _inode(status)
        self.identity = self.root.identity.hex()
        self.origin: Origin | None = None
        self._path = name
        self._descriptor: int | None = None
        if keeps_descriptor:
            self._keep(descriptor)
            weakref.finalize(self, _close_and_remove_if_unused, descriptor, folder, self.identity)
        else:
            os.close(descriptor)

    def _keep(self, descriptor: int) -> int:
        _descriptors.add(descriptor)
        self._descriptor = descriptor
        return descriptor

    def is_found_by_name(self) -> bool:
        """Whether it has no descriptor and needs none: the cache has it, and keeps it while it is open."""
        try:
            return self._descriptor is None and _inode(self._path.stat()) == self.inode
        except OSError:
            return False

    def _open_again(self) -> int:
        with contextlib.suppress(OSError):
            if self.is_found_by_name():
                return open_regular(self._path)
        descriptor = files.memory_file("onecopy-store")
        with open(descriptor, "wb", closefd=False) as file:
            file.write(_core.store_content(self.root))
        return descriptor

    @property
    def descriptor(self) -> int:
        """A store that has none gets one now, and keeps it."""
        if self._descriptor is not None:
            return self._descriptor
        descriptor = self._open_again()
        weakref.finalize(self, _close, descriptor)
        return self._keep(descriptor)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        if is_sending():
            return self._handle()
        self.root.verify()
        content = _core.store_content(self.root)
        pieces: list[object]
        if int(protocol) >= 5:  # Ray sends such a buffer without copying it into each process
            pieces = [pickle.PickleBuffer(content)]
        else:
            pieces = [content[start : start + _PIECE_BYTES] for start in range(0, len(content), _PIECE_BYTES)]
        return unpickle, ("store", 1), (self.identity, pieces)

    def _handle(self) -> tuple[object, ...]:
        store = self if self.origin else _pinned.setdefault(self.identity, self)
        _known[store.identity] = store
        number = _NO_DESCRIPTOR if store.is_found_by_name() else files.number_for_others(store.descriptor)
        return restore_store, (store.identity, os.getpid(), number, store.origin)

    def __deepcopy__(self, memo: object) -> "StoreFile":
        return self


def open_regular(path: Path) -> int:
    descriptor = files.open_without_blocking(path)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise FileError(0, "it is a folder, pipe or device")
    return descriptor


def mark_verified(descriptor: int) -> None:
    """Record that the file is whole, and was used just now.

    The mark is a modification time equal to the boot time. A write to the file breaks it, and so
    does a restart, which may have lost pages that were never flushed.
    """
    with contextlib.suppress(OSError):
        files.set_times(descriptor, time.time(), boot_time())


_cached: weakref.WeakValueDictionary[tuple[int, int], StoreFile] = weakref.WeakValueDictionary()


def share_in_process(store: StoreFile) -> StoreFile:
    """Let later opens of the same cache file share this mapping and descriptor."""
    _cached[store.inode] = store
    return store


def open_cached(folder: CacheFolder, identity: str) -> StoreFile | None:
    """None if the cache has no sound store of ours by that identity."""
    path = folder.store(identity)
    try:
        descriptor = open_regular(path)
    except (OSError, ValueError):
        return None
    status = os.fstat(descriptor)
    is_verified = status.st_mtime == boot_time()
    store = _cached.get(_inode(status)) if is_verified else None
    # Stores may hold pickles, so one that somebody else could have written is never opened.
    is_trusted = not files.is_writable_by_others(status)
    with contextlib.ExitStack() as opened, contextlib.suppress(DamagedStoreError):
        opened.callback(os.close, descriptor)
        if is_trusted:
            store = store or StoreFile(os.dup(descriptor), path, folder)
            if not is_verified:
                store.root.verify()
            if store.identity == identity:
                mark_verified(descriptor)
                return share_in_process(store)
    files.remove(path)
    return None


def _from_sender(pid: int, descriptor: int) -> StoreFile | None:
    # By now the number may be another process's, and the descriptor anything at all.
    with contextlib.suppress(OSError, Error):
        if found := files.open_in_process(pid, descriptor):
            store = StoreFile(*found)
            if not store.root.has_pickles or files.is_own(os.fstat(store.descriptor)):
                return store
    return None


def _candidates(
    identity: str, pid: int, descriptor: int, origin: Origin | None
) -> Iterator[StoreFile | None]:
    """The cheapest first."""
    yield _known.get(identity)
    if folder := cache_folder():
        yield open_cached(folder, identity)
    yield _from_sender(pid, descriptor)
    if origin:
        reopen, arguments = origin
        yield reopen(*arguments)


def restore_store(identity: str, pid: int, descriptor: int, origin: Origin | None) -> StoreFile:
    for store in _candidates(identity, pid, descriptor, origin):
        if store and store.identity == identity:
            store.origin = store.origin or origin
            _known[identity] = store
            return store
    source = f"{origin[1][0]} has changed since" if origin else "it has no file to be rebuilt from"
    raise MissingFileError(
        f"store {identity} is gone: the cache does not have it, the process that pickled it has let go of "
        f"it, and {source}. This pickle holds only a handle, as those do that multiprocessing sends and that "
        "onecopy 0.1 wrote. To keep the data, or move it to another machine, use pickle.dump or save()."
    )
