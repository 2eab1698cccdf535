"""detectron2's loaders, on small copies of the COCO set's images."""

import copy
import functools

import numpy as np
import pycocotools.mask
from detectron2.data import DatasetMapper, build_detection_train_loader
from detectron2.data import transforms as augmentations
from detectron2.data.datasets import load_coco_json
from detectron2.data.samplers import TrainingSampler
from PIL import Image

from mutants.campaign import Subject
from sample_sets import SETS

FLIPPED = [0, *(at + 1 if at % 2 else at - 1 for at in range(1, 17))]


def small_records(folder, count=8):
    """Returns records with polygons and keypoints, whose images have a fourth of their sides."""
    file = SETS / "coco/annotations/person_keypoints_train2017.json"
    records = load_coco_json(str(file), str(SETS / "coco/train2017"))
    records = [each for each in records if any(not own["iscrowd"] for own in each["annotations"])][:count]
    for number, record in enumerate(records):
        image = Image.open(record["file_name"]).convert("RGB").reduce(4)
        record.update(file_name=str(folder / f"{number}.jpg"), width=image.width, height=image.height)
        image.save(record["file_name"], quality=95)
        for each in record["annotations"]:
            each["bbox"] = [value / 4 for value in each["bbox"]]
            each["keypoints"] = (np.reshape(each["keypoints"], (-1, 3)) / [4, 4, 1]).ravel().tolist()
            if not each["iscrowd"]:
                each["segmentation"] = [[value / 4 for value in part] for part in each["segmentation"]]
    return records


def encoded(record, polygons):
    return pycocotools.mask.merge(pycocotools.mask.frPyObjects(polygons, record["height"], record["width"]))


def loader_of(records, steps, *, is_train=True, workers=1, **options):
    mapper = DatasetMapper(is_train, augmentations=copy.deepcopy(steps), image_format="BGR", **options)
    return build_detection_train_loader(
        copy.deepcopy(records),
        mapper=mapper,
        sampler=TrainingSampler(len(records), shuffle=False, seed=0),
        total_batch_size=1,
        aspect_ratio_grouping=False,
        num_workers=workers,
    )


def subjects(folder):
    records = small_records(folder)
    with_rles = copy.deepcopy(records)
    for record in with_rles[::2]:
        for each in record["annotations"]:
            each["segmentation"] = None if each["iscrowd"] else encoded(record, each["segmentation"])

    def subject(*steps, records=records, **options):
        return Subject(
            functools.partial(loader_of, records, list(steps), **options), ("detectron2", "fvcore")
        )

    masks = {"use_instance_mask": True}
    return {
        "keypoints": subject(
            augmentations.ResizeShortestEdge((60, 140), 170),
            augmentations.RandomFlip(),
            use_keypoint=True,
            keypoint_hflip_indices=FLIPPED,
            **masks,
        ),
        "bit masks": subject(
            augmentations.RandomApply(augmentations.Resize((70, 90))),
            augmentations.RandomFlip(horizontal=False, vertical=True),
            records=with_rles,
            instance_mask_format="bitmask",
            **masks,
        ),
        "relative crop": subject(
            augmentations.RandomCrop("relative_range", (0.4, 0.6)), recompute_boxes=True, **masks
        ),
        "crop of bit masks": subject(
            augmentations.RandomCrop("absolute_range", (50, 110)),
            records=with_rles,
            instance_mask_format="bitmask",
            recompute_boxes=True,
            **masks,
        ),
        "fixed crops": subject(
            augmentations.RandomCrop("relative", (0.9, 0.8)), augmentations.RandomCrop("absolute", (64, 100))
        ),
        "jitter": subject(
            augmentations.ResizeScale(0.3, 2.0, 96, 112), augmentations.FixedSizeCrop((96, 112)), **masks
        ),
        "validation": subject(augmentations.ResizeShortestEdge([80], 120, "choice"), is_train=False),
    }
