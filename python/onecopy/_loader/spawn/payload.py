"""Sends a job to spawned workers: pickled once, into a memfd that they all map."""

import collections
import io
import multiprocessing.context
import os
import pickle
import sys
import types
from typing import Any, NamedTuple

import torch

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._errors import ArgumentTypeError
from onecopy._loader.protocol import Job
from onecopy._loader.spawn import main_module
from onecopy._loader.spawn.record_sharing import RecordSharing
from onecopy._loader.transport import LARGE_BUFFER, ByValuePickler, Reducers, storages
from onecopy._object_graph import Walk
from onecopy._os.descriptors import duplicate, off_standard_streams, opened_path, reopen_for_reading
from onecopy._os.files import memory_file
from onecopy._os.memory import shared_memory_space
from onecopy._run import notices
from onecopy._store import as_handles

_PAGE = 4096


class SpawnPayload(NamedTuple):
    """Plain data. The workers inherit its descriptors, and it refers to them by their positions in the "
    "list."""

    preparation: dict[str, Any]
    extents: list[tuple[int, int]]  # in the first file: of each large buffer, then of the pickle
    descriptors: list[int]
    resource_tracker: int | None
    is_like_torch: bool

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


_inherited: list[int] = []  # in a worker, its payload's descriptors


class _Inherited(NamedTuple):
    position: int

    def detach(self) -> int:
        return duplicate(_inherited[self.position])


class _Spawning:
    """What multiprocessing's own objects ask for, to be pickled as part of starting a process."""

    DupFd = _Inherited

    def __init__(self) -> None:
        self.descriptors: list[int] = []

    def duplicate_for_child(self, descriptor: int) -> int:
        self.descriptors.append(duplicate(descriptor))
        return len(self.descriptors) - 1


def _open_inherited_store(position: int, origin: Any) -> StoreFile:
    descriptor = _Inherited(position).detach()
    store = StoreFile(descriptor, opened_path(descriptor))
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
                "/dev/shm has no room for a dataset's tensors, so spawned workers get private copies, and do "
                "not see the trainer's later writes to them.",
            )
            return False
        return True

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is StoreFile and not value.is_found_by_name():
            return _open_inherited_store, (self.spawning.duplicate_for_child(value.descriptor), value.origin)
        if kind is storages.Untyped and self._is_to_be_shared(value):
            return torch.multiprocessing.reductions.reduce_storage(value)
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


def _refusal(job: Job, recent: collections.deque[object], cause: Exception) -> ArgumentTypeError:
    """The pickler stopped at the last object it met, or at a part that this had only just made."""
    lateness = {id(value): position for position, value in enumerate(recent)}
    best, where = -1, "the dataset"
    for path, value in Walk(job.parts(), breadth=None, limit=5_000_000):
        if lateness.get(id(value), -1) > best:
            best, where = lateness[id(value)], path
            if best == len(recent) - 1:
                break
    return ArgumentTypeError(
        f"{where} cannot be sent to a spawned worker: {cause}. Create it in the worker (on first use, or in "
        "worker_init_fn), leave it out in __getstate__, or pass multiprocessing_context='fork'."
    )


def _write(
    job: Job, file: io.BufferedWriter, pickler_state: dict[str, Any], sharing: RecordSharing | None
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
        with as_handles():
            pickler.dump(job)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise _refusal(job, pickler.recent, error) from error
    append(body.getbuffer())
    return extents


def write_payload(job: Job, *, is_like_torch: bool = False) -> SpawnPayload:
    """Raises, naming the part, if something cannot be sent."""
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
        inherited = spawning.duplicate_for_child(tracker._fd) if tracker and tracker._fd is not None else None
    except BaseException:
        for descriptor in spawning.descriptors:
            os.close(descriptor)
        raise
    finally:
        multiprocessing.context.set_spawning_popen(None)
    return SpawnPayload(state["preparation"], extents, spawning.descriptors, inherited, is_like_torch)


def load_payload(payload: SpawnPayload) -> Any:
    _inherited[:] = payload.descriptors
    if payload.resource_tracker is not None:
        from multiprocessing import resource_tracker

        resource_tracker._resource_tracker._fd = _inherited[payload.resource_tracker]  # type: ignore[attr-defined]
    main_module.prepare(payload.preparation)
    memory = _core.map_writable(_inherited[0], is_shared=False)
    *buffers, _ = (memory.data[start : start + size] for start, size in payload.extents)
    # Read through a descriptor of our own: the inherited one shares its position with other workers.
    with io.BufferedReader(reopen_for_reading(_inherited[0])) as file:
        file.seek(payload.extents[-1][0])
        return _JobUnpickler(file, buffers=buffers).load()
