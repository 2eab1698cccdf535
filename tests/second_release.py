"""The objects of `first_release`, and the kinds that came after it, as commit 5d79f71 pickled them.

That commit's package wrote store/second_release.zip, by running this file:

    PYTHONPATH=tests python tests/second_release.py tests/store/second_release.zip
"""

import functools
import os
import sys
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import first_release
from first_release import HERE, attributes, batch_answers, dataset_answers
from onecopy import vision

# By then, these two were saved as plain data.
CASES = {
    name: case
    for name, case in first_release.CASES.items()
    if name not in ("packed_records", "mmengine_data_bytes")
}
case = functools.partial(first_release.case, cases=CASES)


def record_answers(dataset):
    return len(dataset), dataset.categories, dataset[0]


@case(dataset_answers)
def yolo():
    return vision.Detection(HERE / "yolo/data.yaml")


@case(lambda dataset: [record_answers(dataset), first_release.first_batch(dataset).label_maps])
def segmentation():
    return vision.Segmentation(HERE / "semantic/images", HERE / "semantic/masks", classes=["a", "b", "c"])


@case(record_answers)
def detection_in_an_archive():
    with mock.patch("os.path.realpath", os.fspath):  # or it would keep the path of the writer's machine
        return vision.Detection(HERE / "coco.json", HERE / "images.zip")


@case(record_answers)
def detection_at_a_url():
    return vision.Detection(HERE / "coco.json", "http://127.0.0.1:9/images")


@case(lambda steps: [first_release.transform_answers(steps[:-1]), type(steps[-1]).__name__])
def later_transforms():
    return [
        vision.ResizeLongestEdge(24, resample="bicubic"),
        vision.Letterbox(32, fill=7),
        vision.RandomVerticalFlip(0.75),
        vision.RandomRotate90(0.75),
        vision.RandomAffine(10, translate=0.1),
        vision.RandomHSV(0.1),
        vision.ColorJitter(0.1, 0.2),
        vision.RandAugment(1, 5),
        vision.TrivialAugment(fill=2),
        vision.RandomErasing(0.75),
        vision.FilterBoxes(2),
        vision.Mosaic(32),
        vision.MixUp(8),
        vision.CutMix(2),
        vision.RandomApply([vision.RandomFlip(1)], 0.75),
        vision.RandomChoice([[vision.RandomFlip(1)], []]),
        vision.CopyPaste(0.25),
    ]


@case(attributes("image", "boxes", "labels", "index"))
def sample():
    return vision.Sample(image=np.zeros((2, 2, 3), "u1"), boxes=np.ones((1, 4)), labels=np.ones(1), index=3)


@case(lambda pipeline: [batch_answers(batch) for batch in pipeline])
def pipeline_about_to_resume():
    def make():
        options = {"batch_size": 2, "shuffle": True, "threads": 1, "output": "numpy"}
        return vision.Pipeline(first_release.detection(), [vision.RandomFlip()], **options)

    stopped, resumed = make(), make()
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    return resumed


@case(len)
def sampler_of_a_pipeline():
    return vision.Pipeline(first_release.detection(), threads=1).sampler


@case(lambda pipelines: [next(iter(each)).image_ids for each in pipelines])
def recipes():
    """Between them, they have every step that only recipes use."""
    dataset, options = first_release.detection(), {"batch_size": 2, "threads": 1, "output": "numpy"}
    return [
        vision.recipes.detr(dataset, **options),
        vision.recipes.rtmdet(dataset, size=64, epochs=30, **options),
        vision.recipes.yolox(dataset, size=64, epochs=30, **options),
        vision.recipes.ultralytics(dataset, imgsz=64, epochs=30, copy_paste=0.5, **options),
    ]


def write_sources():
    from sample_formats import stripes, write, write_image

    first_release.write_sources()
    with zipfile.ZipFile("images.zip", "w") as archive:
        for path in Path().glob("?.png"):
            archive.write(path)
    for name in ("0", "1"):
        write_image(Path(f"yolo/images/{name}.png"))
        write(Path(f"yolo/labels/{name}.txt"), "0 0.5 0.5 0.5 0.5\n")
        write_image(Path(f"semantic/images/{name}.png"))
        Path("semantic/masks").mkdir(exist_ok=True)
        Image.fromarray(np.asarray(stripes())).save(f"semantic/masks/{name}.png")
    write(Path("yolo/data.yaml"), "train: images\nnames: [thing]\n")


if __name__ == "__main__":
    # Hooks cannot be undone, so their cases come last.
    in_order = dict(sorted(CASES.items(), key=lambda item: item[0].startswith("hooked")))
    first_release.write_corpus(os.path.abspath(sys.argv[1]), in_order, write_sources)
