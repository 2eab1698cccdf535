"""Translates folders of images, as torchvision and timm read them."""

import abc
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
    ImageTranslation,
    Move,
    NotNative,
    Order,
    Probes,
    Trial,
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
from onecopy._integrations.torchvision.trials import tolerance_of, trials_of
from onecopy.vision._engine import RenderedBatch
from onecopy.vision._transforms import Step

_DEFAULT_COLLATE = "torch.utils.data._utils.collate.default_collate"
_FAST_COLLATE = "timm.data.loader.fast_collate"
_OF_RECORDS = "root samples imgs targets classes class_to_idx extensions"


def _types_at(place: int, samples: Any) -> set[type]:
    return set(map(type, map(operator.itemgetter(place), samples)))


def _copied(samples: Any) -> Any:
    """A list of a million plain pairs is copied in a tenth of the time, since no edit can reach into them."""
    is_list_of_pairs = type(samples) is list and set(map(type, samples)) <= {tuple}
    if is_list_of_pairs and _types_at(0, samples) <= {str} and _types_at(1, samples) <= {int}:
        return list(samples)
    return copied_records(samples)


class _Folder(ImageTranslation):
    conventions = Conventions(applies_exif=False, is_opencv=False)

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        require(dataset.transform is not None, dataset, "no transform")
        self._samples, self._so_far = self._listed(), ImageState()
        self._steps = [*TABLE.translate([dataset.transform], self._so_far), *self._so_far.last_steps()]
        require(self._so_far.form != "Pillow image", dataset, "no step that makes a tensor")
        self.is_random, self.tolerance = self._so_far.is_random, tolerance_of(self._so_far)
        self.pixel_step = 1 / min(self._so_far.std) if self._so_far.form == "float tensor" else 1

    def holder(self) -> object:
        return self._samples

    def records(self) -> Iterator[dict[str, Any]]:
        for index, (path, _) in enumerate(self._samples):
            yield {"id": index, "file_name": records.stored_name(path), "label": 0}

    def steps(self, variant: Hashable) -> list[Step]:
        return self._steps

    @abc.abstractmethod
    def _listed(self) -> Any:
        """Returns the dataset's own list of paths and labels."""

    @abc.abstractmethod
    def _copy_with(self, samples: Any, **changes: object) -> Any:
        """Returns a copy of the dataset that has those samples."""

    def snapshot(self) -> "_Folder":
        transform = copy.deepcopy(self.dataset.transform)
        return type(self)(self._copy_with(_copied(self._samples), transform=transform))

    def _probe(self, samples: Any, transform: Any) -> Any:
        # The program's function may know only the program's labels.
        relabel = None if self.dataset.target_transform is None else operator.invert
        return self._copy_with(samples, transform=transform, target_transform=relabel)

    def trials(self, probes: Probes) -> Iterator[Trial]:
        return trials_of(self._probe, self.dataset.transform, self._so_far, probes)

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

    def with_moved_images(self, batch: Any, move: Move) -> Any:
        return type(batch)([move(batch[0]), *batch[1:]])

    def collates_on_gpu(self, collate_fn: object) -> bool:
        # timm's own copies each image into a batch on the CPU.
        return self._so_far.form != "uint8 array" and is_function(collate_fn, _DEFAULT_COLLATE)

    def batch_maker(self, collate_fn: object) -> BatchMaker[RenderedBatch] | None:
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
        declare(
            dataset,
            reads="loader transform",
            ignores=f"{_OF_RECORDS} transforms",
            supplying=["target_transform"],
        )
        super().__init__(dataset)

    def _listed(self) -> Any:
        return self.dataset.samples

    def _copy_with(self, samples: Any, **changes: object) -> Any:
        return with_attributes(self.dataset, samples=samples, **changes)


class TimmFolder(_Folder):
    def __init__(self, dataset: Any) -> None:
        reader = dataset.reader
        is_folder = full_name(type(reader)) == "timm.data.readers.reader_image_folder.ReaderImageFolder"
        require(is_folder, dataset, f"a {type(reader).__name__}")
        declare(reader, ignores=_OF_RECORDS)
        mode = "input_img_mode" if hasattr(dataset, "input_img_mode") else "img_mode"  # early in 0.9
        require_values(dataset, load_bytes=False, **{mode: "RGB"})
        require(getattr(dataset, "additional_features", None) is None, dataset, "additional_features")
        declare(
            dataset,
            reads=f"reader transform load_bytes {mode} additional_features _max_retries",
            ignores="_consecutive_errors",
            supplying=["target_transform"],
        )
        super().__init__(dataset)

    def _listed(self) -> Any:
        return self.dataset.reader.samples

    def _copy_with(self, samples: Any, **changes: object) -> Any:
        return with_attributes(
            self.dataset, reader=with_attributes(self.dataset.reader, samples=samples), **changes
        )

    def trials(self, probes: Probes) -> Iterator[Trial]:
        yield from super().trials(probes)
        unlabelled = [(probes.at_least(self._so_far.least_side)[0].path, None)]
        yield Trial(
            dataset=self._probe(unlabelled, self.dataset.transform), tolerance=self.tolerance, least_samples=1
        )

    def _target(self, index: int) -> Any:
        return -1 if self._samples[index][1] is None else super()._target(index)
