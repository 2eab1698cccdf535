"""Sends a job to spawned workers: pickled once, into a file in memory that they all map."""

import collections
import io
import multiprocessing.context
import os
import pickle
import sys
import types
from pathlib import Path
from typing import Any, NamedTuple

import torch

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._errors import ArgumentTypeError
from onecopy._loader.protocol import WorkerJob
from onecopy._loader.spawn import main_module
from onecopy._loader.spawn.record_sharing import RecordSharing
from onecopy._loader.transport import LARGE_BUFFER, ByValuePickler, Reducers, storages
from onecopy._object_graph import Walk
from onecopy._os import children
from onecopy._os.descriptors import duplicate, off_standard_streams, opened_path, read_at
from onecopy._os.files import memory_file
from onecopy._os.memory import HAS_SHM_FOLDER, shared_memory_space
from onecopy._run import notices
from onecopy._sending import sending

_PAGE = 4096
_READ_BYTES = 1 << 18


class SpawnPayload(NamedTuple):
    """This is plain data. The workers inherit its descriptors, and it refers to them by their positions in
    the list."""

    preparation: dict[str, Any]
    extents: list[tuple[int, int]]  # in the first file: of each large buffer, then of the pickle
    descriptors: list[int]
    resource_tracker: int | None
    is_like_torch: bool
    handles: list[int]  # of Windows' locks and pipes, which workers inherit under the same numbers

    def close(self) -> None:
        _named_storages.pop(self.descriptors[0], None)
        _close(self.descriptors, self.handles)


def _close(descriptors: list[int], handles: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
    for handle in handles:
        children.close_handle(handle)


_named_storages: dict[int, list[storages.Storage]] = {}  # what each payload keeps alive, by its first file

_inherited: list[int] = []  # in a worker, its payload's descriptors


class _Inherited(NamedTuple):
    position: int

    def detach(self) -> int:
        return duplicate(_inherited[self.position])


class _InheritedHandle(NamedTuple):
    handle: int

    def detach(self) -> int:
        return children.duplicate_handle(self.handle)


class _Spawning:
    """multiprocessing's own objects ask for this, to be pickled as part of starting a process."""

    DupFd = _Inherited

    def __init__(self) -> None:
        self.descriptors: list[int] = []
        self.handles: list[int] = []
        self.named_storages: list[storages.Storage] = []

    def add(self, descriptor: int) -> int:
        self.descriptors.append(duplicate(descriptor))
        return len(self.descriptors) - 1

    def duplicate_for_child(self, number: int) -> int:
        if (handle := children.handle_for_children(number)) is None:
            return self.add(number)
        self.handles.append(handle)
        return handle


class _Reader(io.RawIOBase):
    """It reads at a position of its own: an inherited descriptor shares its position with other workers."""

    def __init__(self, descriptor: int, offset: int) -> None:
        self._descriptor, self._offset = descriptor, offset

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = read_at(self._descriptor, self._offset, min(len(buffer), _READ_BYTES))
        buffer[: len(content)] = content
        self._offset += len(content)
        return len(content)


def _open_named_storage(*name: object) -> storages.Storage:
    return storages.Untyped._new_shared_filename_cpu(*name)


def _open_inherited_store(position: int, origin: Any) -> StoreFile:
    descriptor = _Inherited(position).detach()
    store = StoreFile(descriptor, opened_path(descriptor) or Path("a store in memory"))
    store.origin = origin
    return store


def _fits_in_shared_memory(storage: storages.Storage) -> bool:
    space = shared_memory_space()
    return space is not None and space.free > 2 * storage.nbytes() + (1 << 20)


class _JobPickler(ByValuePickler):
    preparation: dict[str, Any]
    spawning: _Spawning
    recent: collections.deque[object]
    is_like_torch: bool

    def _is_to_be_shared(self, storage: storages.Storage) -> bool:
        """torch moves a dataset's tensors to shared memory, where trainer and workers see each other's
        writes, and that is one copy less than ours."""
        if storage.device.type != "cpu":
            return False
        if storage.is_shared() or not self.is_like_torch:
            return bool(storage.is_shared())
        if not _fits_in_shared_memory(storage):
            notices.say_once(
                "tensors copied",
                f"{'/dev/shm' if HAS_SHM_FOLDER else 'memory'} has no room for a dataset's tensors, so "
                "spawned workers get private copies, and do not see the trainer's later writes to them.",
            )
            return False
        return True

    def _shared(self, storage: storages.Storage) -> Any:
        if torch.multiprocessing.get_sharing_strategy() != "file_system" or not storage.nbytes():
            return torch.multiprocessing.reductions.reduce_storage(storage)
        # torch counts one reader for each pickle, and would remove the name after the first worker.
        self.spawning.named_storages.append(storage)
        return _open_named_storage, storage._share_filename_cpu_()

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is StoreFile and not value.is_found_by_name():
            return _open_inherited_store, (self.spawning.add(value.descriptor), value.origin)
        if kind is storages.Untyped and self._is_to_be_shared(value):
            return self._shared(value)
        if (handle := children.single_use_handle(value)) is not None:
            self.spawning.handles.append(handle)
            return _InheritedHandle, (handle,)
        is_definition = kind is types.FunctionType or issubclass(kind, type)
        if (
            is_definition
            and value.__module__ == "__main__"
            and main_module.is_importable_from_main(value, self.preparation)
        ):
            return NotImplemented
        self.recent.append(value)
        return super().reducer_override(value)


class _JobUnpickler(pickle.Unpickler):
    def persistent_load(self, replacement: object) -> object:
        return replacement


def _refusal(job: WorkerJob, recent: collections.deque[object], cause: Exception) -> ArgumentTypeError:
    """Returns the error. The pickler stopped at the last object it met, or at a part that this had only just
    made."""
    lateness = {id(value): position for position, value in enumerate(recent)}
    best, where = -1, "the dataset"
    for path, value in Walk(job.parts(), breadth=None, limit=5_000_000):
        if lateness.get(id(value), -1) > best:
            best, where = lateness[id(value)], path
            if best == len(recent) - 1:
                break
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    last_ways = ", leave it out in __getstate__, or pass multiprocessing_context='fork'"
    return ArgumentTypeError(
        f"{where} cannot be sent to a spawned worker: {cause}. Create it in the worker (on first use, or in "
        f"worker_init_fn){last_ways if can_fork else ', or leave it out in __getstate__'}."
    )


def _write(
    job: WorkerJob, file: io.BufferedWriter, pickler_state: dict[str, Any], sharing: RecordSharing | None
) -> list[tuple[int, int]]:
    extents = []

    def append(content: memoryview) -> None:
        start = (file.tell() + _PAGE - 1) // _PAGE * _PAGE
        file.seek(start)
        extents.append((start, content.nbytes))
        file.write(content)

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes >= LARGE_BUFFER:
            append(buffer.raw())
            return False
        return True

    body = io.BytesIO()
    # The pickler calls persistent_id for every object, so it has one only if there is a use for it.
    hooks = {"persistent_id": lambda _, value: sharing.replacement_for(value)} if sharing else {}
    pickler = type("Pickler", (_JobPickler,), hooks)(body, protocol=5, buffer_callback=is_in_band)
    vars(pickler).update(pickler_state, reducers=Reducers(), recent=collections.deque(maxlen=256))
    try:
        with sending():
            pickler.dump(job)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise _refusal(job, pickler.recent, error) from error
    append(body.getbuffer())
    return extents


def write_payload(job: WorkerJob, *, is_like_torch: bool = False) -> SpawnPayload:
    """Pickles the job for spawned workers. Raises, naming the part, if something cannot be sent."""
    spawning = _Spawning()
    descriptor = off_standard_streams(memory_file("onecopy-dataset"))
    spawning.descriptors.append(descriptor)
    state: dict[str, Any] = {
        "preparation": main_module.preparation(),
        "spawning": spawning,
        "is_like_torch": is_like_torch,
    }
    multiprocessing.context.set_spawning_popen(spawning)  # type: ignore[arg-type]
    try:
        sharing = RecordSharing(job.parts()) if job.shares_records else None
        with open(descriptor, "wb", closefd=False) as file:
            extents = _write(job, file, state, sharing)
            while sharing is not None and sharing.must_start_again:
                sharing.must_start_again = False
                file.truncate(file.seek(0))
                while len(spawning.descriptors) > 1:
                    os.close(spawning.descriptors.pop())
                extents = _write(job, file, state, sharing)
        # We never start a tracker. If the user's objects did, workers must not each start another.
        tracker = getattr(sys.modules.get("multiprocessing.resource_tracker"), "_resource_tracker", None)
        inherited = spawning.add(tracker._fd) if tracker and tracker._fd is not None else None
    except BaseException:
        _close(spawning.descriptors, spawning.handles)
        raise
    finally:
        multiprocessing.context.set_spawning_popen(None)
    _named_storages[descriptor] = spawning.named_storages
    return SpawnPayload(
        state["preparation"], extents, spawning.descriptors, inherited, is_like_torch, spawning.handles
    )


def load_payload(payload: SpawnPayload) -> Any:
    _inherited[:] = payload.descriptors
    if payload.resource_tracker is not None:
        from multiprocessing import resource_tracker

        resource_tracker._resource_tracker._fd = _inherited[payload.resource_tracker]  # type: ignore[attr-defined]
    main_module.prepare(payload.preparation)
    memory = _core.map_writable(_inherited[0], is_shared=False)
    *buffers, _ = (memory.data[start : start + size] for start, size in payload.extents)
    with io.BufferedReader(_Reader(_inherited[0], payload.extents[-1][0]), _READ_BYTES) as file:
        return _JobUnpickler(file, buffers=buffers).load()
