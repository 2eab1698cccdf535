"""Everyday set-ups of `ImageFolder` give a plain run's batches under `--fast --exact`."""

import random

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch.utils.data import DataLoader, Dataset, random_split
from torchvision import io, models, transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from fast_runs import fast, leaves_of
from onecopy._fast.recording.state import STATE
from sample_photos import photo

_SIDE = 96
_LEVELS = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)


class _WithPaths(ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), self.samples[index][0]


class _Split(Dataset):
    def __init__(self, subset, transform):
        self.subset, self.transform = subset, transform

    def __len__(self):
        return len(self.subset)

    def __getitem__(self, index):
        image, label = self.subset[index]
        return self.transform(image), label


class _Speckles:
    def __call__(self, image):
        pixels = np.array(image)
        pixels[np.random.random(pixels.shape[:2]) < 0.1] = random.randrange(256)
        return Image.fromarray(pixels)


def _cropped(*steps):
    return transforms.Compose(
        [transforms.RandomResizedCrop(_SIDE), *steps, transforms.ToTensor(), transforms.Normalize(*_LEVELS)]
    )


def _with(*steps):
    return lambda root: ImageFolder(root, _cropped(*steps))


def _only(*steps, **options):
    return lambda root: ImageFolder(root, transforms.Compose(steps), **options)


_SQUARE = transforms.Resize((_SIDE, _SIDE))
_V2_FINISH = v2.ToDtype(torch.float32, scale=True), v2.Normalize(*_LEVELS)
_SETUPS = {
    "crop and flip": _with(transforms.RandomHorizontalFlip()),
    "validation": _only(transforms.Resize(110), transforms.CenterCrop(_SIDE), transforms.ToTensor()),
    "jitter and RandAugment": _with(transforms.ColorJitter(0.4, 0.4, 0.4, 0.1), transforms.RandAugment()),
    "v2": lambda root: ImageFolder(
        root, v2.Compose([v2.RandomResizedCrop(_SIDE), v2.ToImage(), *_V2_FINISH])
    ),
    "RandomRotation": _with(transforms.RandomRotation(30)),
    "RandomAffine": _with(transforms.RandomAffine(15, (0.1, 0.1), (0.8, 1.2), 10)),
    "RandomGrayscale": _with(transforms.RandomGrayscale(0.5)),
    "Grayscale": _only(
        transforms.Grayscale(), _SQUARE, transforms.ToTensor(), transforms.Normalize(0.5, 0.2)
    ),
    "GaussianBlur": _with(transforms.GaussianBlur(5)),
    "AutoAugment": _with(transforms.AutoAugment()),
    "AugMix": _with(transforms.AugMix()),
    "RandomPerspective": _with(transforms.RandomPerspective()),
    "Pad": _with(transforms.Pad(6, fill=(9, 8, 7)), transforms.Pad(3, padding_mode="reflect")),
    "RandomChoice": _with(
        transforms.RandomChoice([transforms.RandomVerticalFlip(), transforms.RandomInvert()])
    ),
    "RandomCrop with padding": _with(transforms.RandomCrop(_SIDE, padding=4)),
    "Lambda": _with(transforms.Lambda(lambda image: ImageOps.autocontrast(image.rotate(90)))),
    "a model's preset": lambda root: ImageFolder(root, models.ResNet18_Weights.DEFAULT.transforms()),
    "ToTensor before Resize": _only(transforms.ToTensor(), _SQUARE),
    "decode_image": _only(v2.RandomResizedCrop(_SIDE), *_V2_FINISH, loader=io.decode_image),
    "a subclass with paths": lambda root: _WithPaths(root, _cropped()),
    "a wrapper for a split": lambda root: _Split(random_split(ImageFolder(root), [6, 2])[0], _cropped()),
    "two crops": _only(lambda image: [_cropped()(image) for _ in range(2)]),
    "a step of one's own": _with(_Speckles()),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    for number in range(8):
        path = folder / "ab"[number % 2] / f"{number}.{'png' if number == 7 else 'jpg'}"
        path.parent.mkdir(exist_ok=True)
        photo(150 + 13 * number, 190 - 9 * number, number).save(path, subsampling=number % 3)
    return folder


def _two_epochs(build, root):
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    loader = DataLoader(build(root), batch_size=4, shuffle=True)
    return {
        place: (type(each), each.dtype, each.shape, each.stride(), each.numpy().tobytes())
        if isinstance(each, torch.Tensor)
        else each
        for place, each in leaves_of([*loader, *loader]).items()
    }


@pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning")
@pytest.mark.parametrize("name", _SETUPS)
def test_everyday_setup_is_recorded_and_keeps_its_batches(name, root):
    plain = _two_epochs(_SETUPS[name], root)
    STATE.gains = 0
    with fast(ONECOPY_EXACT="1"):
        recorded = _two_epochs(_SETUPS[name], root)
    assert recorded == plain
    assert STATE.gains > 0
