"""A set of masks that an Ultralytics YAML describes."""

import os

from onecopy._errors import InputError, MissingFileError
from onecopy._formats.image_sets import ImageSet
from onecopy._formats.semantic.layout import Split
from onecopy._formats.yolo import Description, listed_images, locate_entry, with_folder_renamed


def described_split(description: Description, name: str) -> Split:
    """Finds a split's folders. A mask's path is its image's, with `masks_dir` for the last `images`."""
    place, entries = f"{description.path}: {name}", description.splits[name]
    if len(entries) > 1:
        raise InputError(
            f"{place}: expected one folder or list, found {len(entries)}. Open each with its masks in a "
            "vision.Segmentation of its own, and give the pipeline a list of those."
        )
    images, image_set = locate_entry(entries[0], description.roots, place).path, None
    if not os.path.isdir(images):
        image_set = ImageSet((images,))
        folders = {os.path.dirname(path) for path in listed_images(images, description.roots)}
        images = os.path.commonpath(folders or [description.folder])
    masks_dir = description.masks_dir or "masks"
    masks = with_folder_renamed(images, ["images"], [masks_dir])
    if masks is None:
        raise MissingFileError(
            f"{place}: expected the masks of {images} under {masks_dir} in place of images, found no such "
            "folder. Put them there, or correct masks_dir."
        )
    return Split(images, masks, image_set)
