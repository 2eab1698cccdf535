"""vision.ImageFolder."""

import dataclasses
from typing import Literal

from onecopy._formats import Request, image_folder, packed_classes
from onecopy._storage import Location
from onecopy.vision._arguments import applies_exif
from onecopy.vision._source import Source, folder_or_storage


class ImageFolder(Source):
    """Images for classification, in a folder for each class. Labels and order are torchvision's.

    So are the endings that count as images: jpg, jpeg, png, ppm, bmp, pgm, tif, tiff and webp. Hidden files
    and folders are left out. `dataset[i]` has the i-th image's "file_name" and "label".

    Of a local folder with train/ and val/ it reads train/. A local val/ or test/ gets the labels of the
    train/ beside it, also where it lacks a class.

    Args:
        root: The folder that has a folder for each class, as in `root/cat/1.jpg`. Or a bucket's URL, a zip,
            a tar, or a list or pattern of shards.
        exif: "apply" turns each image upright by its EXIF orientation, and "ignore" leaves it as stored.

    Raises:
        onecopy.Error: If a folder cannot be listed, or no class has an image.
    """

    def __init__(self, root: Location, *, exif: Literal["apply", "ignore"] = "apply") -> None:
        is_upright = applies_exif(exif)
        folder, storage = folder_or_storage(root, "Give the one that has a folder for each class.")
        contents = (
            packed_classes.read_classes(storage)
            if storage
            else image_folder.read(Request(path=folder or "."))
        )
        super().__init__(dataclasses.replace(contents, applies_exif=is_upright))
