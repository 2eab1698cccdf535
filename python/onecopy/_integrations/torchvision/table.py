"""Folders of images, as torchvision and timm read them."""

from collections.abc import Hashable, Iterator
from typing import Any

import torch
import torchvision

from onecopy._fast import (
    Conventions,
    Frame,
    Order,
    Translation,
    full_name,
    is_tested_function,
    require,
    require_tested,
    require_values,
)
from onecopy._formats import records
from onecopy._integrations.torchvision.steps import TABLE, ImageState
from onecopy.vision._transforms import Step

_STACKING = ("torch.utils.data._utils.collate.default_collate", "timm.data.loader.fast_collate")
_PLACEHOLDER = torch.zeros(0, dtype=torch.uint8)


class _Folder(Translation):
    conventions = Conventions(applies_exif=False, is_opencv=False)

    def __init__(self, dataset: Any, samples: Any) -> None:
        super().__init__(dataset)
        require_tested(dataset)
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

    def sample(self, index: int, order: Order, frames: list[Frame], has_images: bool = True) -> Any:
        image = frames[0].image if has_images else _PLACEHOLDER
        if has_images and self._so_far.form != "uint8 array":
            image = torch.from_numpy(image)
            image = torchvision.tv_tensors.Image(image) if self._so_far.is_wrapped else image
        return image, self._target(index)

    def stacks(self, collate_fn: Any, batch_size: int) -> bool:
        # timm's turns whatever it is given into uint8.
        known = _STACKING[:1] if self._so_far.form == "float tensor" else _STACKING
        return any(is_tested_function(collate_fn, name) for name in known)

    def with_images(self, batch: Any, images: Any) -> Any:
        return type(batch)([images, batch[1]])


class TorchvisionFolder(_Folder):
    def __init__(self, dataset: Any) -> None:
        loaders = (f"torchvision.datasets.folder.{name}_loader" for name in ("default", "pil"))
        is_pillows = any(is_tested_function(dataset.loader, name) for name in loaders)
        name = getattr(dataset.loader, "__qualname__", type(dataset.loader).__name__)
        require(is_pillows and torchvision.get_image_backend() == "PIL", dataset, f"the loader {name}")
        super().__init__(dataset, dataset.samples)


class TimmFolder(_Folder):
    def __init__(self, dataset: Any) -> None:
        reader = dataset.reader
        is_folder = full_name(type(reader)) == "timm.data.readers.reader_image_folder.ReaderImageFolder"
        require(is_folder, dataset, f"a {type(reader).__name__}")
        require_tested(reader)
        require_values(dataset, load_bytes=False, input_img_mode="RGB", additional_features=None)
        super().__init__(dataset, reader.samples)

    def _target(self, index: int) -> Any:
        return -1 if self._samples[index][1] is None else super()._target(index)
