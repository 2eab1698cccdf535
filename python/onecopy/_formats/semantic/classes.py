"""A set's classes, and the label that each colour of an RGB mask stands for."""

import collections
import dataclasses
from typing import Any, NamedTuple

from onecopy._errors import InputError
from onecopy._formats.class_lists import ClassEntry, Color, categories_of
from onecopy._formats.contents import IGNORED_LABEL

_IGNORED_IDS = (IGNORED_LABEL, -1)  # Cityscapes' list has both


class Classes(NamedTuple):
    categories: list[dict[str, Any]]
    label_colors: dict[Color, int] | None
    notes: list[str]


def classes_of(entries: list[ClassEntry], place: str) -> Classes:
    labels: dict[Color, set[int]] = collections.defaultdict(set)
    for entry in entries:
        if not -1 <= entry.id <= IGNORED_LABEL:
            raise InputError(
                f"{place}: class {entry.id} is outside the limit of 0 to {IGNORED_LABEL - 1} for masks, "
                f"where {IGNORED_LABEL} means ignore. Use fewer classes, numbered from 0."
            )
        if entry.color:
            labels[entry.color].add(IGNORED_LABEL if entry.id in _IGNORED_IDS else entry.id)
    notes = [
        f"In {place}, the classes {' and '.join(map(str, sorted(ids)))} have the same colour, {color}. An "
        "RGB mask with that colour is refused."
        for color, ids in labels.items()
        if len(ids) > 1
    ]
    return Classes(
        categories_of([entry for entry in entries if entry.id not in _IGNORED_IDS], place),
        {color: min(ids) for color, ids in labels.items() if len(ids) == 1} or None,
        notes,
    )


def reduced_classes_of(entries: list[ClassEntry], place: str) -> Classes:
    """For masks whose labels become one less. The list may count from 1 as they do, or else from 0."""
    if all(entry.id != 0 for entry in entries):
        entries = [
            each if each.id in _IGNORED_IDS else dataclasses.replace(each, id=each.id - 1) for each in entries
        ]
    classes = classes_of(entries, place)
    # A colour is looked up before the labels are reduced.
    colors = {color: min(label + 1, IGNORED_LABEL) for color, label in (classes.label_colors or {}).items()}
    return classes._replace(label_colors=colors or None)
