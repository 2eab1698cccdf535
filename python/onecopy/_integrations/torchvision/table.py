"""Translates folders of images, as torchvision and timm read them."""

import copy
import operator
import random
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torchvision
from numpy.typing import NDArray

from onecopy._fast import (
    BatchMaker,
    Conventions,
    Frame,
    NotNative,
    Order,
    Translation,
    declare,
    full_name,
    is_function,
    require,
    require_values,
)
from onecopy._formats import records
from onecopy._integrations.pinned_tuples import tuple_type
from onecopy._integrations.snapshots import copied_records, with_attributes
from onecopy._integrations.torchvision.steps import TABLE, ImageState
from onecopy.vision._engine import RenderedBatch
from onecopy.vision._transforms import Step

_DEFAULT_COLLATE = "torch.utils.data._utils.collate.default_collate"
_FAST_COLLATE = "timm.data.loader.fast_collate"


def _types_at(place: int, samples: Any) -> set[type]:
    return set(map(type, map(operator.itemgetter(place), samples)))


def _copied(samples: Any) -> Any:
    """A list of a million plain pairs is copied in a tenth of the time, since no edit can reach into them."""
    is_list_of_pairs = type(samples) is list and set(map(type, samples)) <= {tuple}
    if is_list_of_pairs and _types_at(0, samples) <= {str} and _types_at(1, samples) <= {int}:
        return list(samples)
    return copied_records(samples)


class _Folder(Translation):
    conventions = Conventions(applies_exif=False, is_opencv=False)

    def __init__(self, dataset: Any, samples: Any) -> None:
        super().__init__(dataset)
        declare(dataset)
        require(dataset.transform is not None, dataset, "no transform")
        self._samples, self._so_far = samples, ImageState()
        self._steps = [*TABLE.translate([dataset.transform], self._so_far), *self._so_far.last_steps()]
        require(self._so_far.form != "Pillow image", dataset, "no step that makes a tensor")
        self.is_random = self._so_far.is_random
        self.pixel_step = 1 / min(self._so_far.std) if self._so_far.form == "float tensor" else 1

    def holder(self) -> object:
        return self._samples

    def records(self) -> Iterator[dict[str, Any]]:
        for index, (path, _) in enumerate(self._samples):
            yield {"id": index, "file_name": records.stored_name(path), "label": 0}

    def steps(self, variant: Hashable) -> list[Step]:
        return self._steps

    def _target(self, index: int) -> Any:
        target, transform = self._samples[index][1], self.dataset.target_transform
        return target if transform is None else transform(target)

    def record_fingerprint(self, index: int) -> Hashable:
        path: Hashable = self._samples[index][0]
        return path

    def draw_seed(self) -> int:
        return random.getrandbits(32) if self._so_far.draws_from_python else super().draw_seed()

    def sample(self, index: int, order: Order, frames: list[Frame]) -> Any:
        [frame] = frames
        return self._so_far.in_form(frame.image), self._target(index)

    def batch_maker(self, collate_fn: object) -> BatchMaker | None:
        # timm's turns whatever it is given into uint8.
        is_timms = self._so_far.form != "float tensor" and is_function(collate_fn, _FAST_COLLATE)
        if not (is_timms or is_function(collate_fn, _DEFAULT_COLLATE)):
            return None
        if self.dataset.target_transform is not None or not _types_at(1, self._samples) <= {int}:
            return None
        labels = np.fromiter(map(operator.itemgetter(1), self._samples), np.int64, len(self._samples))

        def make(indices: NDArray[np.int64], rendered: RenderedBatch, pins: bool) -> Any:
            if not rendered.is_uniform:
                raise NotNative("the images of a batch have several sizes")
            pair = [rendered.images.tensor(), rendered.tensor(labels[indices])]
            return tuple_type(pins)(pair) if is_timms else pair

        return make


class TorchvisionFolder(_Folder):
    def __init__(self, dataset: Any) -> None:
        loaders = (f"torchvision.datasets.folder.{name}_loader" for name in ("default", "pil"))
        is_pillows = any(is_function(dataset.loader, name) for name in loaders)
        name = getattr(dataset.loader, "__qualname__", type(dataset.loader).__name__)
        require(is_pillows and torchvision.get_image_backend() == "PIL", dataset, f"the loader {name}")
        super().__init__(dataset, dataset.samples)

    def snapshot(self) -> "TorchvisionFolder":
        samples, transform = _copied(self._samples), copy.deepcopy(self.dataset.transform)
        return TorchvisionFolder(with_attributes(self.dataset, samples=samples, transform=transform))


class TimmFolder(_Folder):
    def __init__(self, dataset: Any) -> None:
        reader = dataset.reader
        is_folder = full_name(type(reader)) == "timm.data.readers.reader_image_folder.ReaderImageFolder"
        require(is_folder, dataset, f"a {type(reader).__name__}")
        declare(reader)
        mode = "input_img_mode" if hasattr(dataset, "input_img_mode") else "img_mode"  # early in 0.9
        require_values(dataset, load_bytes=False, **{mode: "RGB"})
        require(getattr(dataset, "additional_features", None) is None, dataset, "additional_features")
        super().__init__(dataset, reader.samples)

    def snapshot(self) -> "TimmFolder":
        reader = with_attributes(self.dataset.reader, samples=_copied(self._samples))
        transform = copy.deepcopy(self.dataset.transform)
        return TimmFolder(with_attributes(self.dataset, reader=reader, transform=transform))

    def _target(self, index: int) -> Any:
        return -1 if self._samples[index][1] is None else super()._target(index)
