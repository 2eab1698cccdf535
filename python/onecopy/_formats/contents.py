"""What a format is asked for, and what it answers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._errors import InputError
from onecopy._storage import Storage, is_url, shown

IGNORED_LABEL = 255  # in a semantic mask
OTHER_FORMATS = (
    "onecopy has no reader for LabelMe, VIA, CSV, Open Images, DOTA, MOT or CVAT's XML: export such labels "
    "as COCO, or load them yourself and pass them to vision.Records."
)

LabelRule = Literal["reduce_zero_label", "binary", "as_stored"]


@dataclass(frozen=True, kw_only=True)
class Request:
    """A data set, as the user named it."""

    path: str  # a file or a folder
    format_name: str | None = None  # of a line of the table. None detects it
    images: str | None = None  # None leaves it to the format
    storage: Storage | None = None  # of the images, in place of a folder
    split: str | None = None  # None is the training split, or all there is
    applies_exif: bool = True
    needs_images: bool = True  # if not, a format that would have to search for them does not
    allows_pickle: bool = False
    masks: str | None = None  # for semantic segmentation: their folder
    classes: str | Sequence[Any] | None = None  # names, the RGB colours of masks, or a file of either
    label_rule: LabelRule | None = None  # of masks. None takes their values, unless those cannot be labels

    def refuse_split(self) -> None:
        """For a data set that is one split."""
        if self.split not in (None, "train"):
            raise InputError(f"{shown(self.path)}: it has no splits. Give the path of {self.split!r} itself.")


class CocoTables(NamedTuple):
    """The numbers of a COCO file's two lists in its store."""

    images: int
    annotations: int | None


# Pickles of vision's datasets name this class, so a new field needs a plain default.
@dataclass(frozen=True, kw_only=True)
class Contents:
    """A data set as canonical records, which docs/formats.md describes."""

    format_name: str  # for people, such as "YOLO"
    store: StoreFile  # without `coco_tables`, its root is a list with one record for each image
    image_folder: str | None  # absolute; file names are relative to it. None only without `needs_images`
    categories: list[dict[str, Any]]  # in the order of their labels; each has an "id", and most a "name"
    split: str | None = None  # the one that was opened
    splits: tuple[str, ...] = ()  # all that the data set has
    notes: list[str] = field(default_factory=list)  # what was odd but has one plain meaning
    losses: Sequence[str] = ()  # samples or labels that are in no record; a pipeline needs on_error="skip"
    coco_tables: CocoTables | None = None
    has_label_maps: bool = False
    label_colors: dict[tuple[int, int, int], int] | None = None  # the label of each colour of an RGB mask
    label_values: dict[int, int] | None = (
        None  # of each grey value or palette index that is not its own label
    )
    ids_are_labels: bool = False  # any category id from 0 on is a label, whether it is listed or not
    keypoint_shift: float = 0.0  # from a keypoint's coordinates to those of boxes
    # These three are the request's.
    name: str = "the dataset"
    applies_exif: bool = True
    storage: Storage | None = None  # which has the images, where no local folder does

    def with_storage(self, storage: Storage | None) -> "Contents":
        return self if storage is None else replace(self, storage=storage, image_folder=storage.name)

    def files(self) -> _core.Storage:
        """Reads the files that records name."""
        if self.storage is not None:
            return self.storage.native()
        return _core.Storage.folder(os.fsencode((self.image_folder or "").rstrip("/")))

    @property
    def image_table(self) -> _core.Table:
        root = self.store.root
        return root if self.coco_tables is None else root.sibling(self.coco_tables.images)

    def __len__(self) -> int:
        return len(self.image_table)

    @property
    def title(self) -> str:
        return self.name if self.split is None else f"{self.name} ({self.split})"

    def class_name(self, label: int) -> str:
        """Its id or label, where it has no name."""
        if not 0 <= label < len(self.categories):
            return str(label)
        category = self.categories[label]
        return str(category.get("name", category["id"]))

    def records(self) -> _core.Records:
        """The native reader and validator, which the pipeline and every command share."""
        labels = {
            spelling(category["id"]).encode(errors="surrogatepass"): label
            for label, category in enumerate(self.categories)
        }
        return _core.Records(
            self.image_table,
            None if self.coco_tables is None else self.coco_tables.annotations,
            self.coco_tables is None,
            None if self.ids_are_labels else labels,
            os.fsencode(self.name),
            self.has_label_maps,
            self.mask_labels(),
        )

    def mask_labels(self) -> dict[tuple[int, int, int] | int, int]:
        """Returns the label of each colour and value of its masks, as the decoder takes them."""
        return dict([*(self.label_colors or {}).items(), *(self.label_values or {}).items()])

    def keypoint_names(self) -> list[list[str]]:
        """For each label. A category that lists none has an empty list."""
        listed = (category.get("keypoints") for category in self.categories)
        return [list(map(str, names)) if isinstance(names, list | tuple) else [] for names in listed]

    def labels_to_inspect(self) -> _core.WantedLabels:
        """For the commands, which read whatever a record has."""
        mirrors = [list(range(len(names))) for names in self.keypoint_names()]
        return _core.WantedLabels(crowds=True, mirrors=mirrors, inspects=True)


def spelling(some_id: Any) -> str:
    if isinstance(some_id, float) and not (some_id.is_integer() and abs(some_id) < 2**63):
        return f"{some_id:g}"
    return some_id if isinstance(some_id, str) else str(int(some_id))


def locate(folder: str, name: str | bytes) -> str:
    """The file that a record names, as the pipeline finds it: as written, or else as Windows meant it."""
    return os.fsdecode(_core.locate(os.fsencode(folder or "."), os.fsencode(name)))


def absolute(path: str) -> str:
    """Unlike os.path.abspath, it keeps `..`, which may follow a link."""
    return path if is_url(path) else os.path.join(os.getcwd(), path)
