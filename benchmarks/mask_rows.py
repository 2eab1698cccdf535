"""Mask R-CNN's recipe, normalised, beside detectron2's own mapper. Both run in its environment."""

import statistics
from typing import Any

import torch

from harness import Row, framework_python, in_fresh_process, lead_row, require_equal
from image_jobs import MEAN, time_epochs
from onecopy import vision
from onecopy._os.resources import usable_cores

_BATCH_SIZE = 4


class _Mapped(torch.utils.data.Dataset[Any]):
    def __init__(self, annotations: str, folder: str, sizes: list[int], flip_chance: float) -> None:
        from detectron2.data import DatasetMapper, transforms
        from detectron2.data.datasets import load_coco_json

        self.records = [record for record in load_coco_json(annotations, folder) if record["annotations"]]
        steps = [transforms.ResizeShortestEdge(sizes, 1333, "choice"), transforms.RandomFlip(flip_chance)]
        self.mapper = DatasetMapper(
            True,
            augmentations=steps,
            image_format="BGR",
            use_instance_mask=True,
            instance_mask_format="bitmask",
        )
        self.mean = torch.tensor(MEAN[::-1].copy(), dtype=torch.float32)[:, None, None]

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Any:
        mapped = self.mapper(self.records[index])
        return {**mapped, "image": mapped["image"] - self.mean}


def check_outputs(annotations: str, folder: str) -> dict[str, Any]:
    steps = [
        vision.ResizeShortestEdge(800, max_size=1333),
        vision.RandomFlip(1),
        vision.Normalize(list(MEAN[::-1])),
    ]
    pipeline = vision.Pipeline(
        vision.Detection(annotations, folder), steps, bgr=True, masks="bits", batch_size=4
    )
    theirs = _Mapped(annotations, folder, [800], 1)
    for index, ours in enumerate(next(iter(pipeline)).to_detectron2()):
        expected = theirs[index]
        require_equal("the pixels", int((ours["image"] - expected["image"]).abs().gt(1.001).sum()), 0)
        masks = (each["instances"].gt_masks.tensor for each in (ours, expected))
        require_equal("the masks", torch.equal(*masks), True)
    return {}


def time_mapper(annotations: str, folder: str) -> dict[str, Any]:
    """It neither pads nor stacks."""
    dataset = _Mapped(annotations, folder, list(range(640, 801, 32)), 0.5)
    del dataset.records[200:]  # each of the photos as often
    loader = torch.utils.data.DataLoader(
        dataset, _BATCH_SIZE, num_workers=usable_cores(), collate_fn=list, persistent_workers=True
    )
    return time_epochs(lambda: loader, len(dataset))


def time_recipe(annotations: str, folder: str) -> dict[str, Any]:
    pipeline = vision.recipes.mask_rcnn(
        vision.Detection(annotations, folder),
        normalize=True,
        batch_size=_BATCH_SIZE,
        then=vision.Batch.to_detectron2,
    )
    return time_epochs(lambda: pipeline, sum(map(len, pipeline)))


def measure(annotations: str, folder: str) -> list[Row]:
    python = framework_python("detectron2")
    in_fresh_process(check_outputs, annotations, folder, python=python)
    runs = [
        [
            in_fresh_process(timed, annotations, folder, python=python)["rate"]
            for timed in (time_recipe, time_mapper)
        ]
        for _ in range(3)
    ]
    ours, theirs = map(statistics.median, zip(*runs, strict=True))
    return [lead_row("masks and float32, images/s", ours, {"detectron2's mapper": theirs}, 4)]
