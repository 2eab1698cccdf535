"""Takes a batch apart in a worker: into a pickle, and the regions of memory that it refers to.

Tensors keep their strides, and those that overlap in the worker overlap in the trainer. But only the part
of a storage that the batch uses is sent, since it may be a view of a whole dataset.
"""

import enum
import pickle
import zlib
from collections.abc import Sequence
from multiprocessing.reduction import ForkingPickler
from typing import NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from onecopy import _core
from onecopy._loader.transport import pickling, storages

_NEARBY = 4096  # views this close together travel as one region
_ALIGNMENT = 64
# Copying a view with its gaps is a waste if they are this much larger than its elements.
_SPARSE_FACTOR, _SPARSE_BYTES = 4, 1 << 20


class RegionKind(enum.IntEnum):
    STORAGE = 0
    BUFFER = 1  # as of an array, which is private to the process that has it
    HANDLE = 2  # a storage in shared memory, pickled by torch


class Region(NamedTuple):
    kind: RegionKind
    memory: memoryview


class BufferLocation(NamedTuple):
    """This says where one of the pickle's out-of-band buffers begins."""

    region: int
    offset: int


class _Marker(NamedTuple):
    buffer: pickle.PickleBuffer
    storage: storages.Storage
    start: int
    stop: int
    tensor: torch.Tensor | None


class _View(NamedTuple):
    start: int
    stop: int
    location: int
    tensor: torch.Tensor | None  # None for a whole storage

    @property
    def is_sparse(self) -> bool:
        if self.tensor is None or self.stop - self.start <= _SPARSE_BYTES:
            return False
        return self.stop - self.start > _SPARSE_FACTOR * self.tensor.numel() * self.tensor.element_size()


def _over(
    storage: storages.Storage, dtype: torch.dtype, offset: int, shape: Sequence[int], strides: Sequence[int]
) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, offset, shape, strides)


def _rebuild_tensor(
    location: tuple[storages.Storage, int] | None,
    dtype: torch.dtype,
    shape: Sequence[int],
    strides: Sequence[int],
    requires_grad: bool,
) -> torch.Tensor:
    if location is None:
        tensor = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    else:
        storage, offset = location
        tensor = _over(storage, dtype, offset // storages.element_size(dtype), shape, strides)
    return tensor.requires_grad_() if requires_grad else tensor


def _rebuild_storage(location: tuple[storages.Storage, int]) -> storages.Storage:
    return location[0]


def _itself(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


_mirrors: dict[int, tuple[StorageWeakRef, storages.Storage]] = {}  # by the original


def _mirror(storage: storages.Storage, views: list[_View]) -> storages.Storage:
    """Returns a storage of the same size in a memfd, into which only the views' own elements are copied. It
    lasts as long as the original, like the shared memory into which torch would have moved that."""
    for gone in [key for key, (original, _) in _mirrors.items() if original.expired()]:
        del _mirrors[gone]
    _, mirror = _mirrors.get(storage._cdata, (None, None))
    if mirror is None or mirror.nbytes() != storage.nbytes():
        mirror = storages.in_memory_file(storage.nbytes())
        _mirrors[storage._cdata] = StorageWeakRef(storage), mirror
    for view in views:
        assert view.tensor is not None
        source = view.tensor.detach()
        # copy_ refuses to write to an expanded tensor.
        shape = [size if stride else 1 for size, stride in zip(source.shape, source.stride(), strict=True)]
        layout = source.dtype, int(source.storage_offset()), shape, source.stride()
        _over(mirror, *layout).copy_(_over(storage, *layout))
    return mirror


def _spans(views: list[_View], size: int) -> list[tuple[int, int, list[_View]]]:
    spans: list[tuple[int, int, list[_View]]] = []
    for view in sorted(views, key=lambda view: view.start):
        if spans and view.start <= spans[-1][1] + _NEARBY:
            start, stop, members = spans.pop()
        else:
            start, stop, members = view.start - view.start % _ALIGNMENT, 0, []
        members.append(view)
        spans.append((start, max(stop, view.stop), members))
    is_most = 2 * sum(stop - start for start, stop, _ in spans) >= size
    return [(0, size, views)] if is_most or size <= _NEARBY else spans


class _BatchReducers(pickling.Reducers):
    def __init__(self, is_like_torch: bool) -> None:
        super().__init__()
        self._is_like_torch = is_like_torch
        self._markers: dict[int, _Marker] = {}  # by the id of the buffer
        self._views: dict[int, tuple[storages.Storage, list[_View]]] = {}  # by storage
        self.regions: list[Region] = []
        self.locations: list[BufferLocation] = []
        self.needs_sender = False

    def _marker(
        self, storage: storages.Storage, start: int, stop: int, tensor: torch.Tensor | None
    ) -> pickle.PickleBuffer:
        """Returns an empty out-of-band buffer. The trainer puts a storage and an offset in its place."""
        marker = pickle.PickleBuffer(bytearray())
        self._markers[id(marker)] = _Marker(marker, storage, start, stop, tensor)
        return marker

    def is_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        if marked := self._markers.get(id(buffer)):
            _, storage, start, stop, tensor = marked
            views = self._views.setdefault(storage._cdata, (storage, []))[1]
            views.append(_View(start, stop, len(self.locations), tensor))
        elif buffer.raw().nbytes < pickling.LARGE_BUFFER:
            return True
        else:
            self.regions.append(Region(RegionKind.BUFFER, buffer.raw()))
        self.locations.append(BufferLocation(len(self.regions) - 1, 0))  # a view's is set once all are known
        return False

    def _strided(self, tensor: torch.Tensor) -> pickling.Reduction:
        if not self._is_like_torch:
            tensor = tensor.resolve_conj().resolve_neg()
        shape, strides, location = tuple(tensor.shape), tensor.stride(), None
        if tensor.numel():
            first, size = int(tensor.storage_offset()), tensor.element_size()
            last = first + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
            location = self._marker(storages.untyped_storage(tensor), first * size, (last + 1) * size, tensor)
        return _rebuild_tensor, (location, tensor.dtype, shape, strides, tensor.requires_grad)

    def tensor(self, tensor: torch.Tensor) -> pickling.Reduction:
        is_bare = type(tensor) is torch.Tensor and (self._is_like_torch or not vars(tensor))
        if is_bare and tensor.device.type == "cpu" and storages.is_strided(tensor):
            return self._strided(tensor)
        reduced = super().tensor(tensor)
        # A subclass would send its whole storage.
        if reduced[0] is torch._tensor._rebuild_from_type_v2 and tensor.device.type == "cpu":
            rebuild, kind, arguments, state = reduced[1]
            if rebuild is torch._utils._rebuild_tensor_v2:
                plain = rebuild(*arguments)  # type: ignore[no-untyped-call]
                return reduced[0], (_itself, kind, (plain,), state), *reduced[2:]
        return reduced

    def storage(self, storage: storages.Storage) -> pickling.Reduction:
        if not storage.nbytes():
            return super().storage(storage)
        return _rebuild_storage, (self._marker(storage, 0, storage.nbytes(), None),)

    def other(self, value: object) -> pickling.Reduction:
        reduced = super().other(value)
        if reduced is not NotImplemented and storages.is_sent_by_handle(value):
            self.needs_sender = True
        return reduced

    def _add(self, region: Region, start: int, views: list[_View]) -> None:
        for view in views:
            self.locations[view.location] = BufferLocation(len(self.regions), view.start - start)
        self.regions.append(region)

    def _shared(self, storage: storages.Storage, views: list[_View]) -> storages.Storage:
        if storage.is_shared():
            return storage
        is_whole = any(view.tensor is None for view in views)
        if not is_whole and any(view.is_sparse for view in views):
            return _mirror(storage, views)
        return None

    def locate_views(self) -> None:
        for storage, views in self._views.values():
            try:
                shared = self._shared(storage, views)
                handle = None if shared is None else memoryview(bytes(ForkingPickler.dumps(shared)))
            except (OSError, RuntimeError):  # a copy still gives the right values
                handle = None
            if handle is not None:
                self.needs_sender = True
                self._add(Region(RegionKind.HANDLE, handle), 0, views)
                continue
            for start, stop, members in _spans(views, storage.nbytes()):
                memory = _core.view_memory(storage.data_ptr() + start, stop - start)
                self._add(Region(RegionKind.STORAGE, memory), start, members)


class EncodedBatch:
    """The regions are valid while this object lives."""

    def __init__(self, batch: object, *, is_like_torch: bool) -> None:
        """torch's workers drop the attributes that were set on a plain tensor, and its conjugate bit."""
        self.body, self._reducers = pickling.dump(batch, lambda: _BatchReducers(is_like_torch))
        self._reducers.locate_views()
        self.regions, self.locations = self._reducers.regions, self._reducers.locations
        # Whether the trainer can open it only while this worker lives.
        self.needs_sender = self._reducers.needs_sender

    def fingerprint(self) -> int:
        """Returns a checksum of the structure, the small values, and a few spots in each large region."""
        value = zlib.crc32(self.body)
        for kind, memory in self.regions:
            if kind != RegionKind.HANDLE:
                step = len(memory) // 8
                spots = [memory[at : at + 512] for at in range(0, 8 * step, step)] if step > 512 else [memory]
                for spot in spots:
                    value = zlib.crc32(spot, value)
        return value
