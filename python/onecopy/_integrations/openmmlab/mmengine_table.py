"""Has what the tables of all libraries that build on mmengine's BaseDataset have in common."""

import abc
import copy
import functools
import math
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from onecopy._fast import (
    BatchMaker,
    Frame,
    ImageTranslation,
    Indices,
    Made,
    Move,
    Order,
    Translation,
    Unsupported,
    declare,
    full_name,
    is_function,
    require,
    require_values,
)
from onecopy._integrations.openmmlab.mmengine_arrays import deferred_records
from onecopy._integrations.snapshots import copied_records, with_attributes
from onecopy._integrations.stored_records import record_fingerprint
from onecopy.vision._engine import RenderedBatch
from onecopy.vision._frameworks import openmmlab
from onecopy.vision._frameworks.openmmlab import MmdetBatch

LOAD_IMAGE = "mmcv.transforms.loading.LoadImageFromFile"
_COLLATE = "mmengine.dataset.utils.pseudo_collate"
_SIZES = ("scale", "scales", "size", "crop_size", "img_scale", "dynamic_scale")
_SHRUNK_SIDE = 101  # some sides of the probes are longer, and some shorter


def taken(steps: list[Any], at: int, name: str, reads: str = "") -> Any:
    """Removes, declares and returns the step at that place, which must be of the class `name`."""
    if not steps or full_name(type(steps[at])) != name:
        found = full_name(type(steps[at])) if steps else "nothing"
        raise Unsupported(f"it has {found} where onecopy knows only {name.rpartition('.')[2]}")
    declare(steps[at], reads=reads)
    return steps.pop(at)


def taken_image_loader(steps: list[Any]) -> Any:
    """Removes and returns the first step, which must read a local file as the threads do."""
    known = {"color_type": "color", "imdecode_backend": "cv2", "file_client_args": None, "backend_args": None}
    # The framework's own code gets each file that fails to load, and follows `ignore_empty`.
    load = taken(steps, 0, LOAD_IMAGE, reads=" ".join([*known, "to_float32", "ignore_empty"]))
    require_values(load, **known)
    return load


def declared_steps(dataset: Any) -> list[Any]:
    """Declares a BaseDataset and its Compose, and returns a new list of its steps."""
    declare(
        dataset,
        reads="test_mode max_refetch",
        ignores="pipeline serialize_data data_list data_bytes data_address _fully_initialized _metainfo",
        supplying=["full_init"],
    )
    kind = type(dataset.pipeline).__name__
    require(kind == "Compose", dataset, f"a pipeline that is a {kind}")
    declare(dataset.pipeline, reads="transforms")
    return list(dataset.pipeline.transforms)


def probe_copy(dataset: Any, infos: list[dict[str, Any]], steps: list[Any]) -> Any:
    """Returns a copy of a BaseDataset with those records and those very steps."""
    pipeline = with_attributes(dataset.pipeline, transforms=steps)
    return with_attributes(dataset, pipeline=pipeline, serialize_data=False, data_list=infos)


def nested_steps(step: Any) -> Iterator[Any]:
    """Yields the steps within a step, and then the step, unless that is only a list."""
    for each in getattr(step, "transforms", ()):
        yield from nested_steps(each)
    if type(step).__name__ != "Compose":
        yield step


def _sides(value: object) -> Iterator[int]:
    if isinstance(value, list | tuple):
        yield from (side for each in value for side in _sides(each))
    elif isinstance(value, int):
        yield value


def _scaled(value: Any, factor: float) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_scaled(each, factor) for each in value)
    return math.ceil(value * factor) if isinstance(value, int) else value


def shrunk(step: Any) -> Any:
    """Returns a copy whose sizes are near those of the probes, so that a trial has time for many samples."""
    step = copy.deepcopy(step)
    sizes = [(each, name) for each in nested_steps(step) for name in _SIZES if name in vars(each)]
    longest = max(_sides([getattr(*size) for size in sizes]), default=0)
    for each, name in sizes if longest else ():
        setattr(each, name, _scaled(getattr(each, name), _SHRUNK_SIDE / longest))
    return step


def copy_of(dataset: Any, pipeline: object = None) -> Any:
    """Returns a dataset with steps and records of its own. Serialized records are never edited in place."""
    changes = {"pipeline": pipeline or copy.deepcopy(dataset.pipeline)}
    if not dataset.serialize_data:
        changes["data_list"] = copied_records(dataset.data_list)
    return with_attributes(dataset, **changes)


def is_pseudo_collate(collate_fn: object) -> bool:
    # mmengine's Runner wraps it, with no arguments unless the config has some.
    if type(collate_fn) is functools.partial and not (collate_fn.args or collate_fn.keywords):
        collate_fn = collate_fn.func
    return is_function(collate_fn, _COLLATE)


def geometry_of(
    batch: RenderedBatch, at: int, has_resize: bool, flip_direction: str | None
) -> dict[str, Any]:
    """Returns what mmcv's steps note of an image's sizes and its flip."""
    results: dict[str, Any] = {
        "ori_shape": tuple(batch.original_sizes[at].tolist()),
        "img_shape": tuple(batch.size_list[at]),
    }
    if has_resize:
        results["scale_factor"] = tuple(batch.scales[at].tolist())
    if flip_direction:
        results["flip"] = is_flipped = batch.flips.item(at)
        results["flip_direction"] = flip_direction if is_flipped else None
    return results


def _joined(batches: list[MmdetBatch]) -> MmdetBatch:
    return {name: [each for batch in batches for each in batch[name]] for name in batches[0]}


class MmEngineRecords(Translation[Made]):
    """It translates a dataset whose records are those of `inner`, a BaseDataset, which may be the same."""

    def __init__(self, dataset: Any, inner: Any) -> None:
        super().__init__(dataset)
        self._inner = inner
        self._stored = deferred_records(inner) if inner.serialize_data else None

    def draw_seed(self) -> int:
        return int(np.random.randint(2**32, dtype=np.uint32))

    def holder(self) -> object:
        if self._stored is not None:
            return self._stored
        own = vars(self._inner)
        return (own["data_bytes"], own["data_address"]) if self._inner.serialize_data else own["data_list"]

    def record_fingerprint(self, index: int) -> Hashable:
        if self._stored is not None:
            return record_fingerprint(self._stored, index)
        if not self._inner.serialize_data:
            return record_fingerprint(self._inner.data_list, index)
        ends = self._inner.data_address
        return bytes(self._inner.data_bytes[ends[index - 1] if index else 0 : ends[index]])


class MmEngineTranslation(MmEngineRecords[RenderedBatch], ImageTranslation):
    """It translates such a dataset of images."""

    _has_labels: bool  # whether the threads make them
    join_batches = staticmethod(_joined)

    @abc.abstractmethod
    def _data_sample(self, batch: RenderedBatch, at: int) -> Any:
        """Returns the labels and the metadata of one of the batch's images, as the library packs them."""

    def sample(self, index: int, order: Order, frames: list[Frame]) -> Any:
        batch, at = frames[0].batch, frames[0].number
        return {"inputs": batch.image(at).tensor(), "data_samples": self._data_sample(batch, at)}

    def _batch(self, indices: Indices, batch: RenderedBatch, pins: bool) -> MmdetBatch:
        """torch would pin only the images, and the threads have done that."""
        data_samples = [self._data_sample(batch, at) for at in range(len(indices))]
        return openmmlab.batch_of([batch.image(at).tensor() for at in range(len(indices))], data_samples)

    def with_moved_images(self, batch: Any, move: Move) -> Any:
        return {**batch, "inputs": list(map(move, batch["inputs"]))}

    def collates_on_gpu(self, collate_fn: object) -> bool:
        return is_pseudo_collate(collate_fn)

    def batch_maker(self, collate_fn: object) -> BatchMaker[RenderedBatch] | None:
        # Without labels, the library's own Python packs each sample, and that belongs in the workers.
        return self._batch if self._has_labels and is_pseudo_collate(collate_fn) else None
