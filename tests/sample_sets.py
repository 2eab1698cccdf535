"""Drawn data sets in the layouts of COCO and ADE20K, so that a clone needs no download.

They are drawn once a machine. With REAL_FILES=1 the same tests run on the public sample files.
"""

import contextlib
import getpass
import hashlib
import json
import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from sample_photos import photo
from support import DATA

# In the order of their ids. A dash is an id that COCO does not use.
_CLASSES = """person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant -
    stop_sign parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe - backpack umbrella
    - - handbag tie suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove skateboard
    surfboard tennis_racket bottle - wine_glass cup fork knife spoon bowl banana apple sandwich orange
    broccoli carrot hot_dog pizza donut cake chair couch potted_plant bed - dining_table - - toilet - tv
    laptop mouse remote keyboard cell_phone microwave oven toaster sink refrigerator - book clock vase
    scissors teddy_bear hair_drier toothbrush"""
CATEGORIES = [
    {"id": number, "name": name.replace("_", " "), "supercategory": "thing"}
    for number, name in enumerate(_CLASSES.split(), 1)
    if name != "-"
]
_JOINTS = ["eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"]
_KEYPOINTS = ["nose", *(f"{side}_{joint}" for joint in _JOINTS for side in ("left", "right"))]
_SIZES = [(640, 480), (640, 427), (480, 640), (500, 334), (640, 360), (427, 640), (375, 500), (640, 480)]


def _outline(rng, width, height):
    """The corners of a star of any size, within the image."""
    radii = np.array([width, height]) * (0.02 + 0.35 * rng.random() ** 2) * rng.uniform(0.6, 1, 2)
    centre = rng.uniform(radii, (width, height) - radii)
    turns = np.linspace(0, 2 * np.pi, rng.integers(5, 20), endpoint=False)
    rays = np.c_[np.cos(turns), np.sin(turns)] * rng.uniform(0.6, 1, (len(turns), 1))
    return (centre + rays * radii).round(2)


def _rle(outline, width, height):
    mask = Image.new("1", (width, height))
    ImageDraw.Draw(mask).polygon(outline.ravel().tolist(), fill=1)
    changes = np.flatnonzero(np.diff(np.asarray(mask).T.ravel(), prepend=False))
    return {"counts": np.diff([0, *changes, width * height]).tolist(), "size": [height, width]}


def _scene(rng, width, height, count):
    """An image, and the outlines of its shapes."""
    image = photo(width, height, rng.integers(2**30)).point(lambda value: 40 + value // 2)
    outlines = [_outline(rng, width, height) for _ in range(count)]
    for outline in outlines:
        ImageDraw.Draw(image).polygon(outline.ravel().tolist(), fill=tuple(rng.integers(20, 236, 3).tolist()))
    return image.filter(ImageFilter.GaussianBlur(1)), outlines


def _annotation(rng, outline, image, is_crowd):
    low, sides = outline.min(0), np.ptp(outline, axis=0).round(2)
    category = 1 if rng.random() < 0.3 else CATEGORIES[int(80 * rng.random() ** 2)]["id"]
    mask = _rle(outline, image["width"], image["height"]) if is_crowd else [outline.ravel().tolist()]
    shape = {"segmentation": mask, "area": float(sides.prod()) / 2, "bbox": [*low.tolist(), *sides.tolist()]}
    return {**shape, "iscrowd": int(is_crowd), "image_id": image["id"], "category_id": category}


def _with_keypoints(rng, person):
    x, y, width, height = person["bbox"]
    visible = rng.choice(3, (17, 1), p=[0.3, 0.1, 0.6]) * (not person["iscrowd"])
    points = np.c_[rng.uniform((x, y), (x + width, y + height), (17, 2)).round() * (visible > 0), visible]
    return {
        **person,
        "keypoints": points.astype(int).ravel().tolist(),
        "num_keypoints": int((visible > 0).sum()),
    }


def _draw_coco(rng, root, split, first_id):
    """50 images, of which one has no object and five have a crowd."""
    (root / split).mkdir(parents=True)
    images, annotations = [], []
    for at in range(50):
        (width, height), number = _SIZES[at % len(_SIZES)], first_id + at * 37 % 50 * 11
        images.append({"id": number, "file_name": f"{number:012}.jpg", "width": width, "height": height})
        picture, outlines = _scene(rng, width, height, 0 if at == 40 else int(rng.integers(2, 17)))
        picture.save(root / split / images[-1]["file_name"], quality=92)
        for place, outline in enumerate(outlines):
            found = _annotation(rng, outline, images[-1], is_crowd=place == 1 and at % 10 == 3)
            annotations.append({**found, "id": 100 * number + place})
    people = [_with_keypoints(rng, each) for each in annotations if each["category_id"] == 1]
    person = {**CATEGORIES[0], "keypoints": _KEYPOINTS, "skeleton": []}
    (root / "annotations").mkdir(exist_ok=True)
    for kind, rows, classes in [
        ("instances", annotations, CATEGORIES),
        ("person_keypoints", people, [person]),
    ]:
        document = {"info": {}, "licenses": [], "images": images, "annotations": rows, "categories": classes}
        (root / "annotations" / f"{kind}_{split}.json").write_text(json.dumps(document))


def _draw_ade20k(rng, root):
    for folder in ("images", "annotations"):
        (root / folder).mkdir(parents=True)
    for number, size in enumerate([(683, 512), (500, 364), (400, 300)]):
        image, outlines = _scene(rng, *size, count=24)
        labels = Image.new("L", size, 1)
        for label, outline in enumerate(outlines):
            ImageDraw.Draw(labels).polygon(outline.ravel().tolist(), fill=6 * label)
        image.save(root / "images" / f"{number}.jpg", quality=92)
        labels.save(root / "annotations" / f"{number}.png")


def _drawn():
    version = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    root = Path(tempfile.gettempdir(), f"onecopy-tests-{getpass.getuser()}-{version}")
    if not root.exists():
        with tempfile.TemporaryDirectory() as scratch:
            rng, fresh = np.random.default_rng(0), Path(scratch, "sets")
            _draw_coco(rng, fresh / "coco", "train2017", first_id=1000)
            _draw_coco(rng, fresh / "coco", "val2017", first_id=2000)
            _draw_ade20k(rng, fresh / "semantic/ade20k")
            with contextlib.suppress(OSError):  # another process was first
                fresh.rename(root)
    return root


ARE_REAL = bool(os.environ.get("REAL_FILES"))
SETS = DATA if ARE_REAL else _drawn()
