"""JPEGs that are large enough for every path of the decoder and of the pixel cache."""

import time

import numpy as np
from PIL import Image

from onecopy import vision
from sample_coco import noise, write_coco
from support import exact


def photo(width, height, seed=0):
    """Smooth, as real ones are."""
    return noise(width // 24 + 2, height // 24 + 2, seed).resize((width, height), Image.Resampling.BICUBIC)


def settle():
    """The cache keeps nothing of a file that changed a moment ago."""
    time.sleep(0.07)


def draw_photos(folder, count=12, side=300):
    """In every EXIF orientation and chroma format. Every fifth is a PNG."""
    folder.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for i in range(count):
        width, height, exif = side + 13 * (i % 7), side - 11 * (i % 5), Image.Exif()
        name = f"{i}.png" if i % 5 == 4 else f"{i}.jpg"
        exif[0x0112] = orientation = 1 if i % 5 == 4 else 1 + i % 8
        photo(width, height, i).save(
            folder / name, exif=exif, subsampling=i % 3, progressive=i % 4 == 1, quality=92
        )
        upright = (height, width) if orientation >= 5 else (width, height)
        images.append({"id": i, "file_name": name, "width": upright[0], "height": upright[1]})
        outline = (np.array([0.1, 0.2, 0.7, 0.25, 0.4, 0.8]) * side).tolist()
        box = (np.array([0.1, 0.2, 0.6, 0.6]) * side).tolist()
        annotations.append({"id": i, "image_id": i, "category_id": 1, "bbox": box, "segmentation": [outline]})
    path = write_coco(folder, images, annotations)
    settle()
    return path


def pipeline_of(dataset, transforms=(), **options):
    return vision.Pipeline(
        dataset, transforms, **{"batch_size": 4, "shuffle": True, "output": "numpy", **options}
    )


def epoch(pipeline):
    """All that its batches hold, but for where the files lie."""
    return [exact({**vars(batch), "paths": None}) for batch in pipeline]
