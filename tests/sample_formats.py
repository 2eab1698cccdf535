"""Writes small YOLO, Pascal VOC and semantic sets, and reads any set through the pipeline."""

import numpy as np
from PIL import Image

from onecopy import vision
from onecopy._diagnose.check import Tally, check_dataset
from onecopy._formats import Request, detect
from sample_coco import noise

WIDTH, HEIGHT = 40, 20
YAML = "train: images/train\nnames: [cat, dog]\n"
ROW, BOX = "1 0.5 0.5 0.5 0.5\n", [10, 5, 30, 15]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise(WIDTH, HEIGHT).save(path)


def write_yolo(folder, labels, yaml=YAML):
    """An image for each text. None stands for no label file."""
    (folder / "labels/train").mkdir(parents=True, exist_ok=True)
    for number, text in enumerate(labels):
        write_image(folder / f"images/train/{number}.png")
        if text is not None:
            write(folder / f"labels/train/{number}.txt", text)
    return write(folder / "data.yaml", yaml)


def voc_object(name="dog", box=BOX, extra=""):
    corners = "".join(
        f"<{tag}>{each}</{tag}>" for tag, each in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=False)
    )
    return f"<object><name>{name}</name>{extra}<bndbox>{corners}</bndbox></object>\n"


def voc_xml(*objects):
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>\n{size}\n{''.join(objects)}</annotation>\n"


def write_voc(folder, texts):
    for number, text in enumerate(texts):
        write_image(folder / f"JPEGImages/{number}.jpg")
        write(folder / f"Annotations/{number}.xml", text)
    return folder


def stripes(classes=3):
    return ((np.arange(WIDTH)[None] // 3 + np.arange(HEIGHT)[:, None] // 4) % classes).astype(np.uint8)


def write_semantic(folder, masks):
    (folder / "masks").mkdir(parents=True)
    for number, mask in enumerate(masks):
        write_image(folder / f"images/{number}.png")
        (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(
            folder / f"masks/{number}.png"
        )
    return folder


def batches(dataset, transforms=(), **options):
    return list(vision.Pipeline(dataset, transforms, output="numpy", **options))


def findings(path):
    """The places and details that `check` gives, by their severity and kind."""
    check_dataset(detect(Request(path=str(path), needs_images=False)), tally := Tally())
    return {(each.severity, each.kind): str(each.places) for each in tally.findings()}


def instances(dataset, **options):
    """For each image, a list of (label, box)."""
    return [
        list(zip(batch.labels[0].tolist(), batch.boxes[0].tolist(), strict=True))
        for batch in batches(dataset, **options)
    ]
