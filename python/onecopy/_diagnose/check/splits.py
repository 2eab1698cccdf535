"""Checks that a data set's splits go together."""

import os
from collections.abc import Iterator

from onecopy._diagnose.check.kinds import Tally
from onecopy._formats import Contents, is_held_out, usual_split_name


def _image_paths(contents: Contents) -> Iterator[str]:
    """Yields them with their links followed, since splits are often made of links."""
    records, storage = contents.records(), contents.files()
    for row in range(len(contents)):
        if image := records.image(row):
            yield os.path.realpath(os.fsdecode(storage.path_of(image["file_name"])))


def _is_trained_with(held_out: str, other: str) -> bool:
    """trainval has the images of val on purpose."""
    name = usual_split_name(other)
    return name == "train" or (name == "trainval" and usual_split_name(held_out) == "test")


def check_overlaps(splits: list[Contents], tally: Tally) -> None:
    for held_out in splits:
        if not held_out.split or not is_held_out(held_out.split):
            continue
        paths = set(_image_paths(held_out))
        for other in splits:
            if _is_trained_with(held_out.split, other.split or ""):
                for path in filter(paths.__contains__, _image_paths(other)):
                    tally.add(
                        "split-overlap", {"place": path, "detail": f"{other.split} and {held_out.split}"}
                    )
