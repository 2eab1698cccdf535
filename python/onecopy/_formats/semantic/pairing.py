"""Which mask is an image's."""

import os
import re
from typing import NamedTuple

from onecopy._errors import InputError
from onecopy._formats.folders import extension_of, files_under, is_within, without_extension
from onecopy._formats.semantic.layout import Split
from onecopy._images import SUFFIXES
from onecopy._os.files import with_slashes

LOSSY_EXTENSIONS = (".jpg", ".jpeg")
CITYSCAPES_IDS = "_gtfine_labelids"
# What a mask's name has after its image's, in lower case. A set uses one of these throughout.
_MASK_ENDINGS = (
    *("", "_gtfine_labeltrainids", "_gtcoarse_labeltrainids", "_labeltrainids", "_train_id", CITYSCAPES_IDS),
    *(
        "_l",
        "_mask",
        "-mask",
        "_m",
        "_label",
        "_lab",
        "_gt",
        "_seg",
        "_segmentation",
        ".jpg",
        ".jpeg",
        ".png",
    ),
)
_IMAGE_ENDING = re.compile(r"_(leftImg8bit|sat|image|img)$")


class Pairs(NamedTuple):
    """Each path is relative to its own folder."""

    mask_of: dict[str, str]  # by image, in the images' order
    ending: str
    images_without_masks: list[str]
    masks_without_images: list[str]


def _files_outside(folder: str, other: str) -> list[str]:
    """Either folder may be within the other."""
    names = files_under(folder, SUFFIXES)
    if not is_within(other, folder):
        return names
    prefix = with_slashes(os.path.join(os.path.relpath(other, folder), ""))
    return [name for name in names if not name.startswith(prefix)]


def _by_stem(masks: list[str], ending: str) -> dict[str, str]:
    found = {}
    for mask in masks:
        stem = without_extension(mask)
        if stem.lower().endswith(ending):
            found[stem[: len(stem) - len(ending)]] = mask
    return found


def _pair_by(ending: str, images: list[str], masks: list[str], *, share_a_folder: bool) -> dict[str, str]:
    by_stem = _by_stem(masks, ending)
    mask_of = {}
    for image in images if by_stem else []:
        stem = without_extension(image)
        mask = by_stem.get(stem) or by_stem.get(_IMAGE_ENDING.sub("", stem))
        if mask and not (share_a_folder and mask == image):
            mask_of[image] = mask
    return mask_of


def pair(split: Split) -> Pairs:
    images, masks = _files_outside(split.images, split.masks), _files_outside(split.masks, split.images)
    share_a_folder = os.path.samefile(split.images, split.masks)
    # Of several with one name the last counts, which should be a PNG and no JPEG.
    masks.sort(key=lambda name: (extension_of(name) not in LOSSY_EXTENSIONS, extension_of(name) == ".png"))
    ending, mask_of = "", dict[str, str]()
    for candidate in _MASK_ENDINGS:
        found = _pair_by(candidate, images, masks, share_a_folder=share_a_folder)
        if len(found) > len(mask_of):
            ending, mask_of = candidate, found
        if len(mask_of) in (len(images), len(masks)):
            break
    if not mask_of:
        raise _no_pairs(split, images, masks)
    used = set(mask_of.values())
    unused = sorted(set(_by_stem(masks, ending).values()) - used)
    if share_a_folder:
        unused = unused if ending else []  # with no ending, a lone file counts as an image
        images = sorted(set(images) - used - set(unused))
    return Pairs(mask_of, ending, [image for image in images if image not in mask_of], unused)


def _no_pairs(split: Split, images: list[str], masks: list[str]) -> InputError:
    for folder, names, kind in ((split.images, images, "images"), (split.masks, masks, "masks")):
        if not names:
            return InputError(f"{folder}: expected {kind}, found none. Give the folder that has them.")
    return InputError(
        f"{split.masks}: no mask is named like an image in {split.images}. For {images[0]}, expected "
        f"{without_extension(images[0])}.png, found names such as {min(masks)}. Name each mask as its image."
    )
