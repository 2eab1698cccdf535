"""torchvision's folders with every step of their table, in v1 and in v2."""

import functools

import torch
from torch.utils.data import DataLoader
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from mutants.campaign import Subject
from sample_photos import photo, settle

NORMAL = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIZES = (71, 95), (120, 83), (64, 64), (33, 41), (190, 24), (22, 170), (90, 61)


def write_classes(folder):
    for at, size in enumerate(SIZES):
        (folder / str(at % 3)).mkdir(exist_ok=True)
        image = photo(*size, at).point(lambda level, at=at: 20 + level * (at + 5) // 13)
        image.convert("L" if at == 2 else "RGB").save(folder / f"{at % 3}/{at}.jpg")
    settle()


def _lists(t):
    """Each comes with the number of samples that reaches its branches."""
    floats = [t.ToTensor()] if t is v1 else [t.ToImage(), t.ToDtype(torch.float32, scale=True)]
    converted = [t.PILToTensor(), t.ConvertImageDtype(torch.float32)]
    bicubic, normalize = v1.InterpolationMode.BICUBIC, t.Normalize(*NORMAL)
    return {
        "val": ([t.Resize(44, bicubic, max_size=150), t.CenterCrop((40, 37)), *floats, normalize], 7),
        "train": (
            [
                t.RandomResizedCrop((40, 48)),
                t.RandomHorizontalFlip(),
                t.RandomApply([t.ColorJitter(0.4, 0.3, 0.2, 0.1)], 0.8),
                *floats,
                normalize,
                t.RandomErasing(0.5, value="random"),
            ],
            70,
        ),
        "crop": (
            [
                t.Resize((50, 60)),
                t.RandomCrop((44, 41)),
                t.RandomVerticalFlip(),
                *converted,
                t.RandomErasing(),
            ],
            28,
        ),
        "tensors": ([t.PILToTensor(), t.RandomResizedCrop(40, antialias=True), t.RandomHorizontalFlip()], 28),
        "randaugment": ([t.Resize((50, 60)), t.RandAugment(fill=90), t.PILToTensor()], 100),
        "trivial": ([t.Resize((70, 60)), t.TrivialAugmentWide(interpolation=bicubic), t.PILToTensor()], 200),
    }


def _loader(folder, t, name):
    steps = t.Compose(_lists(t)[name][0])
    return DataLoader(
        ImageFolder(folder, steps, target_transform=abs if name == "crop" else None), num_workers=1
    )


def subjects(folder):
    write_classes(folder)
    return {
        f"{version}_{name}": Subject(functools.partial(_loader, folder, t, name), ("torchvision",), samples)
        for version, t in (("v1", v1), ("v2", v2))
        for name, (_, samples) in _lists(t).items()
    }
