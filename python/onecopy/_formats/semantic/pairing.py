"""Which mask is an image's."""

import collections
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
_LAST_WORD = re.compile(r"[-_][A-Za-z]+$")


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


def _names_of(images: list[str]) -> dict[str, list[str]]:
    """Returns the names by which each image's mask may start: its own, and that without an ending."""
    stems = [without_extension(image) for image in images]
    last_words = {found[0] if (found := _LAST_WORD.search(stem)) else "" for stem in stems}
    common = last_words.pop() if len(last_words) == 1 and len(stems) > 1 else ""
    return {
        image: [stem, _IMAGE_ENDING.sub("", stem), stem.removesuffix(common)]
        for image, stem in zip(images, stems, strict=True)
    }


def _own_ending(split: Split, images: dict[str, list[str]], masks: list[str]) -> str | None:
    """Returns what the masks' names have after their images', where that is no usual ending."""
    names = {name for each in images.values() for name in each}
    endings: collections.Counter[str] = collections.Counter()
    for stem in map(without_extension, masks):
        starts = [gap.start() for gap in re.finditer(r"[-_. ]", stem) if stem[: gap.start()] in names]
        endings.update(stem[start:].lower() for start in starts[-1:])
    if len(endings) > 1:
        found = " and ".join(repr(ending) for ending, _ in endings.most_common(2))
        raise InputError(
            f"{split.masks}: the masks' names have several endings, such as {found}. Keep one mask for each "
            "image in this folder, or list the pairs in vision.Records."
        )
    return next(iter(endings), None)


def _pair_by(
    ending: str, images: dict[str, list[str]], masks: list[str], *, share_a_folder: bool
) -> dict[str, str]:
    by_stem = _by_stem(masks, ending)
    mask_of = {}
    if not by_stem:
        return {}
    for image, names in images.items():
        mask = next((by_stem[name] for name in names if name in by_stem), None)
        if mask and not (share_a_folder and mask == image):
            mask_of[image] = mask
    return mask_of


def pair(split: Split) -> Pairs:
    images, masks = _files_outside(split.images, split.masks), _files_outside(split.masks, split.images)
    share_a_folder = os.path.samefile(split.images, split.masks)
    # Of several with one name the last counts, which should be a PNG and no JPEG.
    masks.sort(key=lambda name: (extension_of(name) not in LOSSY_EXTENSIONS, extension_of(name) == ".png"))
    ending, mask_of, names = "", dict[str, str](), _names_of(images)
    for candidate in _MASK_ENDINGS:
        found = _pair_by(candidate, names, masks, share_a_folder=share_a_folder)
        if len(found) > len(mask_of):
            ending, mask_of = candidate, found
        if len(mask_of) in (len(images), len(masks)):
            break
    if not mask_of and (own := _own_ending(split, names, masks)):
        ending, mask_of = own, _pair_by(own, names, masks, share_a_folder=share_a_folder)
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
