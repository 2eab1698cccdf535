"""Small COCO sets with odd annotations, as RF-DETR reads them."""

import json

from PIL import ExifTags, Image
from rfdetr.datasets.coco import CocoDetection

from sample_photos import photo, settle

ODD_ANNOTATIONS = [
    {"bbox": [3.3, 4.7, 20.1, 17.9]},
    {"bbox": [-5.5, -2, 20, 300.25]},
    {"bbox": [10, 10, 0, 5]},
    {"bbox": [41, 37, 60, 21], "category_id": 9},
    {"bbox": [30, 10, -4, 5]},
    {"bbox": [900, 10, 4, 5]},
    {"bbox": [7, 7, 0.01, 0.01]},
    {"bbox": [1, 2, 30, 30], "iscrowd": 1},
    {"bbox": [2, 3, 30, 30], "iscrowd": None},
]


def coco_of(folder, steps, files, **options):
    """`files` has each file's size, and the options with which Pillow saves it."""
    images, listed = [], []
    for number, (name, (size, saving)) in enumerate(files.items()):
        photo(*size, number).save(folder / name, **saving)
        images.append({"id": number + 5, "file_name": name, "width": 1, "height": 1})
        listed += [
            {"image_id": number + 5, "category_id": 7, "area": 123.4, **each} for each in ODD_ANNOTATIONS
        ]
    for number, each in enumerate(listed):
        each["id"] = number
    content = {
        "images": images,
        "annotations": listed,
        "categories": [{"id": 7, "name": "a"}, {"id": 9, "name": "b"}],
    }
    (folder / "labels.json").write_text(json.dumps(content))
    settle()
    return reopened(folder, steps, **options)


def reopened(folder, steps, **options):
    return CocoDetection(folder, folder / "labels.json", steps, remap_category_ids=True, **options)


def turned(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif
