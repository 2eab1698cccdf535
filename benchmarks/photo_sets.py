"""Makes the benchmarks' sets of photos, in the layouts that the trainers read."""

import collections
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

DRAWN_PHOTOS = 64


def draw_photos(folder: Path) -> Path:
    """Draws JPEGs with the size, the bytes and the number of boxes of COCO's, and returns their COCO file."""
    generator, images, annotations = np.random.default_rng(0), [], []
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(DRAWN_PHOTOS):
        small = Image.fromarray(generator.integers(0, 256, (120, 160, 3), dtype=np.uint8))
        small.resize((640, 480), Image.Resampling.BICUBIC).save(folder / f"{number}.jpg", quality=85)
        images.append({"id": number, "file_name": f"{number}.jpg", "width": 640, "height": 480})
    for number in range(7 * DRAWN_PHOTOS):
        x, y, width, height = generator.uniform(10, (320, 240, 320, 240)).tolist()
        shape = {"bbox": [x, y, width, height], "segmentation": [[x, y, x + width, y, x, y + height]]}
        annotations.append({"image_id": number // 7, "category_id": number % 80, "iscrowd": 0, **shape})
    (folder / "coco.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return folder / "coco.json"


def repeat_photos(annotations: Path, target: Path, count: int) -> str:
    """Cycles a small set until an epoch is long enough to time."""
    coco = json.loads(annotations.read_bytes())
    originals = [coco["images"][i % len(coco["images"])] for i in range(count)]
    boxes = [
        {**annotation, "image_id": new_id}
        for new_id, image in enumerate(originals)
        for annotation in coco["annotations"]
        if annotation["image_id"] == image["id"]
    ]
    boxes = [{**box, "id": new_id} for new_id, box in enumerate(boxes)]
    images = [{**image, "id": new_id} for new_id, image in enumerate(originals)]
    target.write_text(json.dumps({**coco, "images": images, "annotations": boxes}))
    return str(target)


def _by_image(coco: dict[str, Any]) -> dict[int, list[Any]]:
    found = collections.defaultdict(list)
    for each in coco["annotations"]:
        found[each["image_id"]].append(each)
    return found


def write_sets(annotations: str, folder: str, root: Path) -> None:
    """Writes the same photos as COCO, as YOLO boxes, as YOLO polygons, and as a folder of one class."""
    coco = json.loads(Path(annotations).read_bytes())
    for name in ("detect/images", "detect/labels", "segment/images", "segment/labels", "classes/all"):
        (root / name).mkdir(parents=True)
    (root / "photos.json").symlink_to(annotations)
    (root / "photos").symlink_to(folder)
    by_image = _by_image(coco)
    for image in coco["images"]:
        sides, lines = (image["width"], image["height"]), {"detect": "", "segment": ""}
        for each in by_image[image["id"]]:
            if not each["iscrowd"]:
                left, top, width, height = each["bbox"]
                box = [left + width / 2, top + height / 2, width, height]
                for task, values in (("detect", box), ("segment", each["segmentation"][0])):
                    shares = " ".join(f"{value / sides[at % 2]:.6f}" for at, value in enumerate(values))
                    lines[task] += f"{each['category_id']} {shares}\n"
        photo = Path(folder, image["file_name"]).read_bytes()
        (root / f"classes/all/{image['id']}.jpg").write_bytes(photo)
        for task, text in lines.items():
            (root / f"{task}/images/{image['id']}.jpg").hardlink_to(root / f"classes/all/{image['id']}.jpg")
            (root / f"{task}/labels/{image['id']}.txt").write_text(text)
            (root / f"{task}/data.yaml").write_text("train: images\nval: images\nnc: 91\n")


def write_repeated_sets(photos: Sequence[str] | None, scratch: Path, count: int) -> Path:
    """Writes those sets with `count` files each, from a COCO file and its folder or from drawn photos."""
    if not photos:
        print("The photos are drawn. The targets were set for COCO's, which take longer to decode.\n")
    annotations, folder = photos or (str(draw_photos(scratch / "drawn")), f"{scratch}/drawn")
    scratch.mkdir(exist_ok=True)
    write_sets(repeat_photos(Path(annotations), scratch / "photos.json", count), folder, scratch / "sets")
    return scratch / "sets"


def write_label_maps(root: Path) -> None:
    """Adds a semantic mask for each photo of `write_sets`: its polygons, over three bands of background."""
    coco = json.loads((root / "photos.json").read_bytes())
    (root / "label_maps").mkdir()
    by_image = _by_image(coco)
    for image in coco["images"]:
        labels = Image.frombytes("L", (1, 3), bytes([100, 101, 102]))
        labels = labels.resize((image["width"], image["height"]), Image.Resampling.NEAREST)
        for each in by_image[image["id"]]:
            for ring in () if each["iscrowd"] else each["segmentation"]:
                ImageDraw.Draw(labels).polygon(ring, each["category_id"])
        labels.save(root / f"label_maps/{image['id']}.png")


def shrink_photos(annotations: Path, folder: Path, target: Path, factor: int) -> Path:
    """Writes the photos with each side divided by `factor`, and returns their COCO file."""
    coco = json.loads(annotations.read_bytes())
    target.mkdir(parents=True)
    for image in coco["images"]:
        with Image.open(folder / image["file_name"]) as photo:
            small = photo.reduce(factor)
        image.update(file_name=f"{image['id']}.jpg", width=small.width, height=small.height)
        small.save(target / image["file_name"])
    coco["annotations"] = [each for each in coco["annotations"] if not each["iscrowd"]]
    for each in coco["annotations"]:
        each["bbox"] = [value / factor for value in each["bbox"]]
        each["segmentation"] = [[value / factor for value in ring] for ring in each["segmentation"]]
    (target / "coco.json").write_text(json.dumps(coco))
    return target / "coco.json"
