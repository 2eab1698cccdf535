"""What a pipeline reads: one of our datasets, a subset of one, or several together."""

import bisect
import itertools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy._errors import ArgumentTypeError, InputError
from onecopy.vision._source import Source

_MAX_ROWS = 2**32 - 1
_MAX_MAP_LABELS = 255


def is_torchs(thing: object, name: str) -> bool:
    """Returns whether it is of exactly that class of torch.utils.data: a subclass may have its own ways."""
    return type(thing) is getattr(sys.modules.get("torch.utils.data"), name, None)


def _named(thing: object) -> str:
    """Returns its class's name with its package, since torchvision has classes of the same names as ours."""
    package = type(thing).__module__.partition(".")[0]
    return (
        type(thing).__name__ if package in ("builtins", "__main__") else f"{package}'s {type(thing).__name__}"
    )


def checked_indices(what: str, indices: Any, length: int) -> NDArray[np.int64]:
    found = np.asarray(indices)
    if found.ndim != 1 or (found.size and found.dtype.kind not in "iu"):
        raise ArgumentTypeError(f"{what} must give whole numbers, one for each sample, not {indices!r:.80}.")
    if found.size and not -length <= found.min() <= found.max() < length:
        wrong = found[(found < -length) | (found >= length)][0]
        raise InputError(f"{what} gives the index {wrong}, and the dataset has {length} samples.")
    return found.astype(np.int64)


def _merged_categories(parts: list[Source]) -> tuple[list[dict[str, Any]], list[list[int]]]:
    """Returns the categories of all the parts, where classes of one name are one class.

    It also returns each part's table of labels, which is empty if they stay.
    """
    names = [[part._contents.class_name(label) for label in range(len(part._categories))] for part in parts]
    if all(each in ([], max(names, key=len)) for each in names):
        return max((part._categories for part in parts), key=len), [[] for _ in parts]
    merged: dict[str, dict[str, Any]] = {}
    for part, own in zip(parts, names, strict=True):
        if len(set(own)) != len(own) or not own or not all("name" in each for each in part._categories):
            raise InputError(
                f"{part._name}: the datasets have different classes, so they are matched by name. Give each "
                "of this one's classes a name of its own."
            )
        for name, category in zip(own, part._categories, strict=True):
            merged.setdefault(name, category)
    if parts[0]._contents.has_label_maps and len(merged) > _MAX_MAP_LABELS:
        raise InputError(f"the datasets have {len(merged)} classes, and a label map holds {_MAX_MAP_LABELS}.")
    labels = {name: label for label, name in enumerate(merged)}
    return list(merged.values()), [[labels[name] for name in own] for own in names]


def _kind_of(part: Source) -> str:
    if part._contents.has_label_maps:
        return "semantic masks"
    first = part._native.image(0) if part._length else None
    return "one label for each image" if first and "label" in first else "instances"


class Datasets:
    """The parts' rows are numbered end to end. A sample goes by its first row."""

    def __init__(self, dataset: Any) -> None:
        self.parts: list[Source] = []
        self._first_rows = [0]
        # The row of each of the dataset's own indices. Most datasets are whole, and need no table.
        self._rows = None if isinstance(dataset, Source) else self._flattened(dataset)
        if self._rows is None:
            self._add(dataset)
        self.views = self.parts[0]._views
        if len(self.parts) > 1:
            self._check_alike()
        self.categories, self.label_tables = _merged_categories(self.parts)
        self.name = " + ".join(part._name for part in self.parts)

    def _add(self, part: Source) -> int:
        """Adds a part unless it is there already, and returns its first row."""
        if not any(part is each for each in self.parts):
            self.parts.append(part)
            self._first_rows.append(self._first_rows[-1] + part._length)
        if self._first_rows[-1] > _MAX_ROWS:
            raise InputError(f"the datasets have over {_MAX_ROWS:,} images together, which is the limit.")
        return next(first for first, each in zip(self._first_rows, self.parts, strict=False) if each is part)

    def _flattened(self, dataset: Any) -> NDArray[np.int64]:
        if isinstance(dataset, Source):
            return self._add(dataset) + np.arange(len(dataset)) * dataset._rows_per_sample
        if is_torchs(dataset, "Subset"):
            rows = self._flattened(dataset.dataset)
            return rows[checked_indices("the Subset", dataset.indices, len(rows))]
        if is_torchs(dataset, "ConcatDataset"):
            dataset = dataset.datasets
        if type(dataset) not in (list, tuple) or not dataset:
            raise ArgumentTypeError(
                "dataset must be a vision.Detection, Segmentation, Records, ImageFolder, Video or Cameras, "
                f"a list of them, or torch's Subset or ConcatDataset of them, not {_named(dataset)}. "
                "Open the same files with one of those."
            )
        return np.concatenate([self._flattened(each) for each in dataset])

    def _check_alike(self) -> None:
        if any(part._views for part in self.parts):
            raise InputError(
                "a Video or Cameras cannot go together with another dataset. Give each its own pipeline."
            )
        for first, second in itertools.pairwise(part for part in self.parts if len(part)):
            if _kind_of(first) != _kind_of(second):
                raise InputError(
                    f"{first._name} has {_kind_of(first)}, and {second._name} has {_kind_of(second)}. "
                    "Give each its own pipeline."
                )

    def __len__(self) -> int:
        return len(self.parts[0]) if self._rows is None else len(self._rows)

    @property
    def is_whole(self) -> bool:
        return self._rows is None

    @property
    def is_remote(self) -> bool:
        return any(part._contents.storage and part._contents.storage.is_remote for part in self.parts)

    @property
    def has_unnamed_keypoints(self) -> bool:
        """Whether some class only numbers its keypoints, and has no `flip_idx` either."""
        return any(
            len(names) > 1 and all(map(str.isdigit, names)) and "flip_idx" not in category
            for part in self.parts
            for category, names in zip(part._categories, part._contents.keypoint_names(), strict=True)
        )

    @property
    def first_rows(self) -> list[int]:
        return self._first_rows[:-1]

    def rows_at(self, indices: NDArray[np.int64]) -> NDArray[np.int64]:
        if self._rows is None:
            return indices % max(len(self), 1) * self.parts[0]._rows_per_sample
        return self._rows[indices]

    def index_of(self, row: int) -> int:
        """Returns the sample's index, as in `batch.indices`."""
        return row // self.parts[0]._rows_per_sample

    def _place_of(self, row: int) -> tuple[Source, int]:
        number = bisect.bisect_right(self._first_rows, row) - 1
        return self.parts[number], row - self._first_rows[number]

    def image_id(self, row: int) -> Any:
        part, own = self._place_of(row)
        return part._native.image_id(own)

    def describe(self, row: int) -> str:
        part, own = self._place_of(row)
        image = part._native.image(own)
        assert image, "a transform never sees a bad record"
        name = image["file_name"].decode(errors="replace")
        return f"{name}, image id {image['id']!r}, {image['place']} of {part._name}"
