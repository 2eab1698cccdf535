"""Which labels a pipeline is asked for, and whether its dataset has them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from onecopy import _core
from onecopy._errors import InputError, checked_choice, checked_integer, warn
from onecopy._formats import Contents
from onecopy.vision._datasets import Datasets

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])|^[lr](?=(?-i:[A-Z][a-z]))", re.IGNORECASE)
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def _mirror(names: list[str]) -> list[int]:
    """Returns where each keypoint goes on a flip. left_eye, LEye and eye_l trade places with their twins."""
    places = {name.lower(): place for place, name in enumerate(names)}
    if len(places) != len(names):
        return list(range(len(names)))
    twins = [
        places.get(_SIDE.sub(lambda side: _OTHER_SIDE[side[0].lower()], name).lower(), place)
        for place, name in enumerate(names)
    ]
    return [twin if twins[twin] == place else place for place, twin in enumerate(twins)]


def _mirror_of_flip_idx(flip_idx: object, count: int) -> list[int] | None:
    """YOLO's list says where each keypoint comes from, and ours where it goes."""
    if (
        not isinstance(flip_idx, list)
        or len(flip_idx) != count
        or any(point not in flip_idx for point in range(count))
    ):
        return None
    return [flip_idx.index(point) for point in range(count)]


def _mirrors(contents: Contents, keypoints: bool | Iterable[str]) -> list[list[int]]:
    """Returns where the keypoints go on a flip: a list for each label, or one list for all."""
    if not keypoints:
        return []
    if isinstance(keypoints, Iterable):
        return [_mirror(list(map(str, keypoints)))]
    named = contents.keypoint_names()
    if not any(named):
        raise InputError(
            f'{contents.name}: no category lists its "keypoints". Pass their names, as in '
            'keypoints=["nose", "left_eye", "right_eye"].'
        )
    return [
        _mirror_of_flip_idx(category.get("flip_idx"), len(names)) or _mirror(names)
        for category, names in zip(contents.categories, named, strict=True)
    ]


def _merged_mirrors(datasets: Datasets, of_parts: list[list[list[int]]]) -> list[list[int]]:
    """Returns the parts' mirrors by the labels of all the datasets together."""
    if all(each == of_parts[0] for each in of_parts) and (
        len(of_parts[0]) <= 1 or not any(datasets.label_tables)
    ):
        return of_parts[0]
    merged: dict[int, list[int]] = {}
    for part, mirrors, table in zip(datasets.parts, of_parts, datasets.label_tables, strict=True):
        for own, mirror in enumerate(mirrors):
            if merged.setdefault(table[own] if table else own, mirror) != mirror:
                raise InputError(
                    f"{part._name}: its class {part._contents.class_name(own)!r} has other keypoints than "
                    "in an earlier dataset. Give each its own pipeline, or rename the class."
                )
    return [merged.get(label, []) for label in range(len(datasets.categories))]


@dataclass
class Wanted:
    first_label: int
    of_parts: list[_core.WantedLabels]  # each by its own labels
    of_all: _core.WantedLabels


def wanted_labels(
    datasets: Datasets,
    *,
    first_label: int,
    crowds: bool,
    masks: str | None,
    mask_ratio: int,
    keypoints: bool | Iterable[str],
    oriented_boxes: bool,
    outline_points: int,
) -> Wanted:
    form = (
        "none" if masks is None else checked_choice("masks", masks, "bits", "packed", "polygons", "overlap")
    )
    first_label = checked_integer("first_label", first_label, 0)
    if checked_integer("mask_ratio", mask_ratio, 1, 64) != 1 and form != "overlap":
        raise InputError("mask_ratio is for masks='overlap'. Pass that too, or leave it out.")
    names = list(keypoints) if isinstance(keypoints, Iterable) else keypoints

    def wanted(mirrors: list[list[int]], keypoint_shift: float) -> _core.WantedLabels:
        return _core.WantedLabels(
            first_label=first_label,
            crowds=bool(crowds),
            masks=_core.MaskForm["BITS" if form == "packed" else form.upper()],
            oriented_boxes=bool(oriented_boxes),
            mirrors=mirrors,
            keypoint_shift=keypoint_shift,
            outline_points=outline_points,
            mask_ratio=mask_ratio,
        )

    mirrors = [_mirrors(part._contents, names) for part in datasets.parts]
    of_parts = [
        wanted(own, part._contents.keypoint_shift) for part, own in zip(datasets.parts, mirrors, strict=True)
    ]
    return Wanted(first_label, of_parts, wanted(_merged_mirrors(datasets, mirrors), 0))


def swaps_keypoints(datasets: Datasets) -> bool:
    """Returns whether `flip_idx`, or names for left and right, say how keypoints go on a flip."""
    return all(
        any("flip_idx" in each for each in part._categories)
        or any(mirror != sorted(mirror) for mirror in _mirrors(part._contents, True))
        for part in datasets.parts
    )


def _losses(found: _core.Validation, wants_crowds: bool) -> list[str]:
    """Returns what of the whole data set every epoch would go without, each with its fix."""
    losses = []
    if found.orphans:
        losses.append(
            f"{found.orphans:,} annotations, the first being $.annotations[{found.first_orphan}], belong to "
            "no image. List their images, or remove them."
        )
    if found.negative_boxes:
        losses.append(
            f"{found.negative_boxes:,} boxes have a negative side. `onecopy check` lists them. Correct their "
            "corners."
        )
    if found.is_mostly_crowds and not wants_crowds:
        losses.append(
            f"{found.crowds:,} of {found.annotations:,} annotations are crowds (marked iscrowd, difficult or "
            "DontCare), which are left out. To get them, pass crowds=True."
        )
    return losses


def report_validation(
    contents: Contents,
    found: _core.Validation,
    first_fault: str,
    *,
    skips: bool,
    wants_crowds: bool,
    wants_masks: bool,
) -> None:
    """Refuses a data set of which something would go unused, or with `skips` says what.

    `first_fault` is empty unless records were skipped.
    """
    name, losses = contents.name, _losses(found, wants_crowds)
    if len(contents) and found.spoiled_images == len(contents):
        raise InputError(
            f"{name}: none of its {len(contents):,} images can be used. The first fault: {first_fault}"
        )
    if found.has_fractions_for_boxes:
        raise InputError(
            f"{name}: no box reaches past the first pixel. If they are fractions, write them in pixels."
        )
    if not skips and (every := [*contents.losses, *losses]):
        raise InputError(f"{name}: {' '.join(every)} To go on without them, pass on_error='skip'.")
    for loss in losses:  # the dataset warned of its own when it was opened
        warn(f"{name}: {loss}")
    if first_fault:
        warn(
            f"{name}: skipped {found.spoiled_annotations:,} of {found.annotations:,} annotations and "
            f"{found.spoiled_images:,} of {len(contents):,} images. `onecopy check` lists them. "
            f"The first: {first_fault}"
        )
    if wants_masks and contents.has_label_maps and not found.annotations:
        warn(f"{name}: masks= is for instances, and it has none. Its semantic masks are in batch.label_maps.")
