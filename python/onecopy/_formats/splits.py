"""The names of splits, and which one a request means."""

import os
import re
from collections.abc import Callable, Collection

from onecopy._errors import InputError
from onecopy._formats.folders import some_entries_of

WHOLE = ""  # the name of the only part of a set that has no splits

_USUAL_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "eval", "evaluation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "holdout", "heldout"], "test"),
    "trainval": "trainval",
}
_DARKNET_NAMES = {"trainvalno5k": "train", "5k": "val"}
_FILLER = re.compile(r"(data)?sets?|data|split|images?|imgs?")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_JOINED = re.compile(rf"(mini)?({'|'.join(_USUAL_NAMES)})({_FILLER.pattern})?")


class UnknownSplitError(InputError):
    """It knows the splits that there are, for the commands that read them all."""

    def __init__(self, message: str, splits: Collection[str] = ()) -> None:
        super().__init__(message)
        self.splits = tuple(splits)


def _parse(name: str) -> tuple[str | None, tuple[str, ...]]:
    """Returns the split that a word of the name stands for, and the words that say something else."""
    if name in _DARKNET_NAMES:
        return _DARKNET_NAMES[name], ()
    splits: list[str] = []
    others: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        if match := _JOINED.fullmatch(word):
            splits.append(_USUAL_NAMES[match[2]])
            others += filter(None, [match[1]])
        elif not _FILLER.fullmatch(word):
            others.append(word)
    if splits[-2:] == ["train", "val"]:
        splits.append("trainval")
    elif splits[-2:] == ["test", "val"]:  # test-dev
        splits.pop()
    return splits[-1] if splits else None, tuple(others)


def usual_split_name(name: str) -> str | None:
    """Returns `val` for valid, val2017 or seg_eval. Only `splits_among` tells whether a name is a split's."""
    return _parse(name)[0]


def is_only_a_split_name(name: str) -> bool:
    """Whether it says nothing else, as val2017 and test_set do, and test_tube does not."""
    split, others = _parse(name)
    return split is not None and not others


def is_held_out(name: str) -> bool:
    """Whether a split of this name must not be trained on."""
    return usual_split_name(name) in ("val", "test")


def splits_among(names: Collection[str], may_be_split: Callable[[str], bool] = lambda _: True) -> list[str]:
    """Returns those of the names of neighbouring folders or lists that are splits'.

    A name with other words, such as bullet_train, needs a neighbour for another split, and two of three
    signs: they have the same other words, most names have a split's word, and its content fits a split.
    """
    named = {name: parsed for name in names if (parsed := _parse(name))[0]}
    if len({split for split, _ in named.values()}) > 1:
        have_twins = len(set(named.values())) > len({others for _, others in named.values()})
        signs = have_twins + (2 * len(named) > len(names))
        if signs == 2 or (signs == 1 and any(map(may_be_split, named))):
            return list(named)
    return list(filter(is_only_a_split_name, named))


def split_folders(folder: str) -> dict[str, str]:
    """The path of each of its folders by name, if any is named like a split."""
    names = some_entries_of(folder).folders
    if not splits_among(names):
        return {}
    return {name: os.path.join(folder, name) for name in names}


def is_split_folder(path: str) -> bool:
    parent, name = os.path.split(path)
    if is_only_a_split_name(name):
        return True
    if usual_split_name(name) is None:
        return False
    return name in splits_among(
        [each for each in some_entries_of(parent).folders if are_of_one_set(name, each)]
    )


def are_of_one_set(name: str, other: str) -> bool:
    """Tells whether two names may be splits of one set: cars-train and cars-val, not birds-val."""
    (split, words), (other_split, other_words) = _parse(name), _parse(other)
    return bool(split and other_split) and (words == other_words or not words or not other_words)


def matching_split(wanted: str, splits: Collection[str]) -> str | None:
    """Returns the only one of `splits` that goes by the wanted name."""
    if wanted in splits:
        return wanted
    # A year in the wanted name must be met exactly.
    usual = _USUAL_NAMES.get(wanted.lower())
    matches = [name for name in splits if usual and usual_split_name(name) == usual]
    matches = list(filter(is_only_a_split_name, matches)) or matches  # training/ rather than train_extra/
    return matches[0] if len(matches) == 1 else None


def choose_split(path: str, wanted: str | None, splits: Collection[str]) -> str:
    """The one of `splits` that is meant. With none wanted, that is the training split or the only one."""
    if WHOLE in splits:
        if wanted in (None, "train"):
            return WHOLE
        raise InputError(f"{path}: it has no splits, so none is called {wanted!r}. Leave the split out.")
    if wanted is None and len(splits) == 1 and not is_held_out(only := next(iter(splits))):
        return only
    if wanted is None and len(splits) > 2 and list(filter(usual_split_name, splits)) == ["train"]:
        raise UnknownSplitError(
            f"{path}: among {', '.join(splits):.200}, train may be a class or a split. Ask for the split "
            "'train', or list each split's images in train.txt and val.txt.",
            splits,
        )
    names = [wanted or "train"]
    if wanted is None and "val" not in map(usual_split_name, splits):  # or else that would be trained on
        names.append("trainval")
    for name in names:
        if (found := matching_split(name, splits)) is not None:
            return found
    known = ", ".join(map(repr, splits))
    raise UnknownSplitError(f"{path}: it has no split {wanted or 'train'!r}. Ask for one of {known}.", splits)
