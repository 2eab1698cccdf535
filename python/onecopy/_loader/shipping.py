"""Sends a job to spawned workers: pickled once, into a memory file that they all map."""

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
from onecopy._errors import ArgumentTypeError
from onecopy._loader import main_module, storages
from onecopy._loader.messages import Job
from onecopy._loader.pickling import LARGE_BUFFER, ByValuePickler, TensorReducers
from onecopy._loader.sharing import RecordSharing
from onecopy._object_graph import Walk
from onecopy._os.files import memory_file
from onecopy._store.store_file import StoreFile

_PAGE = 4096


class Shipment(NamedTuple):
    """Plain data. The workers inherit its descriptors, under the same numbers."""

    preparation: dict[str, Any]
    file: int
    extents: list[tuple[int, int]]  # of each large buffer, then of the pickle
    descriptors: list[int]
    resource_tracker: int | None

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


class _Inherited(NamedTuple):
    descriptor: int

    def detach(self) -> int:
        return os.dup(self.descriptor)


class _Spawning:
    """What multiprocessing's own objects ask for, to be pickled as part of starting a process."""

    DupFd = _Inherited

    def __init__(self) -> None:
        self.descriptors: list[int] = []

    def duplicate_for_child(self, descriptor: int) -> int:
        self.descriptors.append(os.dup(descriptor))
        return self.descriptors[-1]


def _open_inherited_store(descriptor: int, origin: Any) -> StoreFile:
    store = StoreFile(os.dup(descriptor), Path(os.readlink(f"/proc/self/fd/{descriptor}")))
    store.origin = origin
    return store


class _JobPickler(ByValuePickler):
    preparation: dict[str, Any]
    spawning: _Spawning
    recent: collections.deque[Any]

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is StoreFile:
            return _open_inherited_store, (self.spawning.duplicate_for_child(value.descriptor), value.origin)
        if kind is storages.Untyped and value.is_shared() and value.device.type == "cpu":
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
    def persistent_load(self, replacement: Any) -> Any:
        return replacement


def _refusal(job: Job, recent: collections.deque[Any], cause: Exception) -> ArgumentTypeError:
    """The pickler stopped at the last object it met, or at a part that this had only just made."""
    lateness = {id(value): order for order, value in enumerate(recent)}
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

    def place(content: memoryview) -> None:
        extents.append((file.seek(-(-file.tell() // _PAGE) * _PAGE), content.nbytes))
        file.write(content)

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes >= LARGE_BUFFER:
            place(buffer.raw())
            return False
        return True

    body = io.BytesIO()
    # The pickler calls persistent_id for every object, so it has one only if there is a use for it.
    hooks = {"persistent_id": lambda _, value: sharing.replacement_for(value)} if sharing else {}
    pickler = type("Pickler", (_JobPickler,), hooks)(body, protocol=5, buffer_callback=is_in_band)
    vars(pickler).update(pickler_state, reducers=TensorReducers(), recent=collections.deque(maxlen=256))
    try:
        pickler.dump(job)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise _refusal(job, pickler.recent, error) from error
    place(body.getbuffer())
    return extents


def ship(job: Job, *, share_records: bool) -> Shipment:
    """The dataset is left as it was. Raises, naming the part, if something cannot be sent."""
    spawning = _Spawning()
    spawning.descriptors.append(descriptor := memory_file("onecopy-dataset"))
    state: dict[str, Any] = {"preparation": main_module.preparation(), "spawning": spawning}
    multiprocessing.context.set_spawning_popen(spawning)  # type: ignore[arg-type]
    try:
        sharing = RecordSharing(job.parts()) if share_records else None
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
    return Shipment(state["preparation"], descriptor, extents, spawning.descriptors, inherited)


def receive(shipment: Shipment) -> Job:
    if shipment.resource_tracker is not None:
        from multiprocessing import resource_tracker

        resource_tracker._resource_tracker._fd = shipment.resource_tracker  # type: ignore[attr-defined]
    main_module.prepare(shipment.preparation)
    memory = _core.map_writable(shipment.file, is_shared=False)
    *buffers, _ = (memory.data[start : start + size] for start, size in shipment.extents)
    # Read through a descriptor of our own: the inherited one shares its position with other workers.
    with open(f"/proc/self/fd/{shipment.file}", "rb") as file:
        file.seek(shipment.extents[-1][0])
        job: Job = _JobUnpickler(file, buffers=buffers).load()
    return job
