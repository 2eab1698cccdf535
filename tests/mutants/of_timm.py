"""timm's stock loaders, at a small size."""

import functools

import torch
from timm.data import create_dataset, create_loader

from mutants.campaign import Subject
from mutants.of_torchvision import write_classes

OPTIONS = {
    "val": {"interpolation": "bicubic"},
    "train": {"is_training": True, "interpolation": "random"},
    "deit": {
        "is_training": True,
        "interpolation": "random",
        "auto_augment": "rand-m9-mstd0.5-inc1",
        "re_prob": 0.25,
        "re_mode": "pixel",
        "use_prefetcher": False,
    },
}


def _loader(folder, options):
    dataset, device = create_dataset("", str(folder)), torch.device("cpu")
    loader = create_loader(dataset, (3, 48, 48), 1, num_workers=1, device=device, **options)
    return getattr(loader, "loader", loader)  # the prefetcher's own code still runs under --fast


def subjects(folder):
    write_classes(folder)
    return {
        name: Subject(functools.partial(_loader, folder, options), ("timm",), 200 if name == "deit" else 49)
        for name, options in OPTIONS.items()
    }
