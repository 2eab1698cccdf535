"""Training programs' loaders of the common kinds, written as their users write them. None knows of onecopy.

Each builder takes the folder that recorded.py has filled, and the arguments for its DataLoader.
"""

import csv
import random
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets, transforms, tv_tensors
from torchvision.transforms import functional, v2

Loader = DataLoader[Any]
Sample = tuple[Any, Any]

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_FINISH = (transforms.ToTensor(), transforms.Normalize(_MEAN, _STD))


class _Coco(Dataset[Sample]):
    """`prepare` takes a photo and its annotations, without the crowds."""

    def __init__(self, root: Path, prepare: Callable[[Image.Image, list[Any]], Sample]) -> None:
        self.photos, self.prepare = datasets.CocoDetection(root / "photos", root / "photos.json"), prepare

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: int) -> Sample:
        image, annotations = self.photos[index]
        return self.prepare(image, [each for each in annotations if not each["iscrowd"]])


def _corners(annotations: list[Any]) -> torch.Tensor:
    boxes = torch.tensor([each["bbox"] for each in annotations]).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def _resized(image: Image.Image, boxes: torch.Tensor, side: int) -> Sample:
    resized = functional.resize(image, side, max_size=1333)
    return resized, boxes * (resized.width / image.width)


def _flipped_at_random(image: Image.Image, boxes: torch.Tensor) -> Sample:
    if random.random() < 0.5:
        return image, boxes
    boxes[:, 0::2] = image.width - boxes[:, [2, 0]]
    return functional.hflip(image), boxes


def _padded(samples: Sequence[Sample], multiple: int = 1) -> Sample:
    images, labels = zip(*samples, strict=True)
    sides = [-(-max(each.shape[axis] for each in images) // multiple) * multiple for axis in (1, 2)]
    batch = torch.zeros(len(images), 3, *sides)
    for place, image in zip(batch, images, strict=True):
        place[:, : image.shape[1], : image.shape[2]].copy_(image)
    return batch, labels


def _folder(root: Path, transform: Callable[[Image.Image], Any], **options: Any) -> Loader:
    return DataLoader(datasets.ImageFolder(root, transform), **options)


def classifier(root: Path, **options: Any) -> Loader:
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), *_FINISH]
    return _folder(root / "classes", transforms.Compose(steps), **options)


def tiny_images(root: Path, **options: Any) -> Loader:
    steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), *_FINISH]
    return _folder(root / "tiny", transforms.Compose(steps), **options)


def rand_augment(root: Path, **options: Any) -> Loader:
    from timm.data import create_transform

    recipe = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25}
    return _folder(
        root / "classes", create_transform(224, is_training=True, re_mode="pixel", **recipe), **options
    )


def ten_views(root: Path, **options: Any) -> Loader:
    def blur(image: Image.Image) -> Image.Image:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    def view(side: int, areas: tuple[float, float], blurs: float, solarizes: float = 0) -> Any:
        steps = [
            transforms.RandomResizedCrop(side, areas, interpolation=transforms.InterpolationMode.BICUBIC),
            transforms.RandomHorizontalFlip(),
            transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            transforms.RandomGrayscale(0.2),
            transforms.RandomApply([blur], blurs),
            lambda image: ImageOps.solarize(image) if random.random() < solarizes else image,
        ]
        return transforms.Compose([*steps, *_FINISH])

    views = [view(224, (0.4, 1), 1), view(224, (0.4, 1), 0.1, 0.2), *[view(96, (0.05, 0.4), 0.5)] * 8]
    return _folder(root / "classes", lambda image: [each(image) for each in views], **options)


def many_scales(root: Path, **options: Any) -> Loader:
    def prepare(image: Image.Image, annotations: list[Any]) -> Sample:
        image, boxes = _flipped_at_random(image, _corners(annotations))
        if random.random() < 0.5:
            image, boxes = _resized(image, boxes, random.choice((400, 500, 600)))
            sides = [random.randint(384, min(each, 600)) for each in (image.height, image.width)]
            top, left, height, width = transforms.RandomCrop.get_params(image, sides)
            image = functional.crop(image, top, left, height, width)
            boxes = (boxes - torch.tensor([left, top] * 2)).clamp(min=0)
        image, boxes = _resized(image, boxes, random.randrange(480, 801, 32))
        return functional.normalize(functional.to_tensor(image), _MEAN, _STD), boxes

    return DataLoader(_Coco(root, prepare), collate_fn=_padded, **options)


def zooming_steps() -> list[Any]:
    """Returns the steps that RT-DETR and D-FINE take before they make a tensor."""
    return [
        v2.RandomPhotometricDistort(),
        v2.RandomZoomOut(),
        v2.RandomApply([v2.RandomIoUCrop()], 0.8),
        v2.SanitizeBoundingBoxes(),
        v2.RandomHorizontalFlip(),
        v2.Resize((640, 640)),
    ]


def zoom_and_crop(root: Path, **options: Any) -> Loader:
    steps = v2.Compose(zooming_steps())

    def prepare(image: Image.Image, annotations: list[Any]) -> Sample:
        boxes = tv_tensors.BoundingBoxes(_corners(annotations), format="XYXY", canvas_size=image.size[::-1])
        labels = torch.tensor([each["category_id"] for each in annotations])
        image, target = steps(image, {"boxes": boxes, "labels": labels})
        return tv_tensors.Image(v2.functional.pil_to_tensor(image).float() / 255), target

    def collate(samples: Sequence[Sample]) -> Sample:
        images, targets = zip(*samples, strict=True)
        batch = torch.cat([each[None] for each in images])
        return torch.nn.functional.interpolate(batch, random.randrange(480, 801, 32)), targets

    return DataLoader(_Coco(root, prepare), collate_fn=collate, **options)


def caffe_levels(root: Path, **options: Any) -> Loader:
    def prepare(image: Image.Image, annotations: list[Any]) -> Sample:
        image, boxes = _flipped_at_random(*_resized(image, _corners(annotations), 800))
        levels = functional.to_tensor(image)[[2, 1, 0]] * 255
        return functional.normalize(levels, (103.0, 116.0, 123.0), (1.0, 1.0, 1.0)), boxes

    return DataLoader(_Coco(root, prepare), collate_fn=partial(_padded, multiple=32), **options)


def lists_of_photos(root: Path, **options: Any) -> Loader:
    def prepare(image: Image.Image, annotations: list[Any]) -> Sample:
        image, boxes = _flipped_at_random(image, _corners(annotations))
        return functional.convert_image_dtype(functional.pil_to_tensor(image)), boxes

    return DataLoader(_Coco(root, prepare), collate_fn=list, **options)


def label_maps(root: Path, **options: Any) -> Loader:
    def prepare(image: Image.Image, annotations: list[Any]) -> Sample:
        labels = Image.new("L", image.size)
        for each in annotations:
            for ring in each["segmentation"]:
                ImageDraw.Draw(labels).polygon(ring, each["category_id"])
        side, nearest = random.randint(260, 1040), transforms.InterpolationMode.NEAREST
        pair = [functional.resize(image, side), functional.resize(labels, side, nearest)]
        if random.random() < 0.5:
            pair = [functional.hflip(each) for each in pair]
        if side < 480:
            pair = [functional.pad(each, [0, 0, 480 - side, 480 - side]) for each in pair]
        place = transforms.RandomCrop.get_params(pair[0], (480, 480))
        image, labels = (functional.crop(each, *place) for each in pair)
        floats = functional.convert_image_dtype(functional.pil_to_tensor(image))
        return functional.normalize(floats, _MEAN, _STD), torch.as_tensor(np.array(labels), dtype=torch.int64)

    return DataLoader(_Coco(root, prepare), **options)


class _Listed(Dataset[Sample]):
    def __init__(self, table: Path) -> None:
        self.rows = list(csv.DictReader(table.read_text().splitlines()))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Sample:
        photo: Any = cv2.imread(self.rows[index]["path"])
        small = cv2.cvtColor(cv2.resize(photo, (224, 224)), cv2.COLOR_BGR2RGB)
        return torch.from_numpy(small).permute(2, 0, 1).float() / 255, int(self.rows[index]["label"])


def listed_photos(root: Path, table: str, **options: Any) -> Loader:
    cv2.setNumThreads(0)
    return DataLoader(_Listed(root / table), **options)
