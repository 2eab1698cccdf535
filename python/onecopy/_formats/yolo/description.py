"""What a YAML, an obj.data or the folders themselves say of a set."""

from dataclasses import dataclass, field
from typing import Any

from onecopy._formats.image_sets import ImageSet


@dataclass(frozen=True)
class KeypointShape:
    points: int = 0
    has_visibility: bool = True


@dataclass(frozen=True, kw_only=True)
class Description:
    path: str  # of the file that describes the set, or of its folder
    folder: str  # the one that it is in, or is
    roots: list[str]  # where to look for a relative entry, in order
    splits: dict[str, list[str]]  # the entries of each, as written: folders, or lists of images
    categories: list[dict[str, Any]] | None  # None if the set names no classes
    keypoints: KeypointShape = KeypointShape()
    # A folder of images and the folder of labels that mirrors it, if their names do not tell.
    mirror: tuple[str, str] | None = None
    image_sets: dict[str, ImageSet] = field(default_factory=dict)  # which choose from a split's one folder
    losses: list[str] = field(default_factory=list)
    # For semantic segmentation: the name that takes the place of `images` in a mask's path, and the label of
    # each value that is not its own.
    masks_dir: str | None = None
    label_mapping: dict[int, int] = field(default_factory=dict)
