"""Ultralytics' four tasks, with every step of its table."""

import functools

import albumentations
from torch.utils.data import DataLoader

from mutants.campaign import Subject
from yolo_shapes import STILL, dataset_of, step_of, write_shapes

WARPS = {"degrees": 25, "shear": 5, "perspective": 0.001, "scale": 0.5, "translate": 0.2}
COLOURS = {"hsv_h": 0.1, "hsv_s": 0.7, "hsv_v": 0.4, "bgr": 0.3}
MOVES = {"scale": 0.4, "translate": 0.1}
LOADERS = {
    "val": ("detect", {"mode": "val", "rect": True}),
    "val_masks": ("segment", {"mode": "val"}),
    "mosaic": ("detect", {**STILL, **MOVES, "mosaic": 0.8}),
    "warp": ("pose", {**STILL, **WARPS, "fliplr": 0.5, "flipud": 0.3}),
    "colours": ("detect", {**STILL, **COLOURS, "rect": True}),
    "mixing": ("detect", {**STILL, **MOVES, "mixup": 0.4, "cutmix": 0.7}),
    "masks": ("segment", {**STILL, **MOVES, "copy_paste": 0.6, "fliplr": 0.5, "flipud": 0.5}),
    "pasting": ("segment", {**STILL, **MOVES, "copy_paste": 0.7, "copy_paste_mode": "mixup"}),
    "obb": ("obb", {**STILL, **MOVES, "degrees": 30, "mosaic": 0.5, "fliplr": 0.5}),
}


def _loader(root, task, settings):
    dataset = dataset_of(root, task, **settings)
    if dataset.augment:
        # Otherwise a mutant that only changes which images are kept would pick other partners.
        step_of(dataset, "Mosaic").buffer_enabled = False
    if "bgr" in settings:
        step = step_of(dataset, "Albumentations")
        step.p, step.transform = 0.4, albumentations.Compose([albumentations.ToSepia(p=1)])
    return DataLoader(dataset, 3, num_workers=1, collate_fn=dataset.collate_fn)


def subjects(folder):
    roots = {task: write_shapes(folder / task, task) for task in ("detect", "segment", "pose", "obb")}
    return {
        name: Subject(functools.partial(_loader, roots[task], task, settings), ("ultralytics",), samples=36)
        for name, (task, settings) in LOADERS.items()
    }
