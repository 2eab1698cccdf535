"""The names of splits, and which one a request means."""

import os
import re
from collections.abc import Collection

from onecopy._errors import InputError
from onecopy._formats.folders import some_entries_of

WHOLE = ""  # the name of the only part of a set that has no splits

_USUAL_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
    "trainval": "trainval",
}


class UnknownSplitError(InputError):
    """It knows the splits that there are, for the commands that read them all."""

    def __init__(self, message: str, splits: Collection[str] = ()) -> None:
        super().__init__(message)
        self.splits = tuple(splits)


def usual_split_name(name: str) -> str | None:
    """`val` for `valid` or `val2017`, and None for a name that is no split's."""
    return _USUAL_NAMES.get(re.sub(r"[-_]?\d{4}$", "", name.lower()))


def is_held_out(name: str) -> bool:
    """Whether a split of this name must not be trained on."""
    return usual_split_name(name) in ("val", "test")


def split_named_in(name: str) -> str | None:
    """Returns `val` for a name such as val_masks or seg_valid."""
    return next(filter(None, map(usual_split_name, re.split(r"[-_ ]", name))), None)


def split_folders(folder: str) -> dict[str, str]:
    """The path of each of its folders by name, if any is named like a split."""
    names = some_entries_of(folder).folders
    if not any(map(usual_split_name, names)):
        return {}
    return {name: os.path.join(folder, name) for name in names}


def matching_split(wanted: str, splits: Collection[str]) -> str | None:
    """Returns the only one of `splits` that goes by the wanted name."""
    if wanted in splits:
        return wanted
    # A year in the wanted name must be met exactly.
    usual = _USUAL_NAMES.get(wanted.lower())
    matches = [name for name in splits if usual and usual_split_name(name) == usual]
    return matches[0] if len(matches) == 1 else None


def choose_split(path: str, wanted: str | None, splits: Collection[str]) -> str:
    """The one of `splits` that is meant. With none wanted, that is the training split or the only one."""
    if WHOLE in splits:
        if wanted in (None, "train"):
            return WHOLE
        raise InputError(f"{path}: it has no splits, so none is called {wanted!r}. Leave the split out.")
    if wanted is None and len(splits) == 1 and not is_held_out(only := next(iter(splits))):
        return only
    names = [wanted or "train"]
    if wanted is None and "val" not in map(usual_split_name, splits):  # or else that would be trained on
        names.append("trainval")
    for name in names:
        if (found := matching_split(name, splits)) is not None:
            return found
    known = ", ".join(map(repr, splits))
    raise UnknownSplitError(f"{path}: it has no split {wanted or 'train'!r}. Ask for one of {known}.", splits)
