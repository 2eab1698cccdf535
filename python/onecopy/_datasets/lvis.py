"""onecopy.LVIS. Its method and argument names are those of the lvis package."""

import logging
import math
from collections.abc import Iterable, Sequence
from typing import Any

from onecopy._datasets import queries
from onecopy._datasets.base import Id, Path, Record, StoredDataset, original_class
from onecopy._datasets.indexes import build_indexes
from onecopy._errors import MissingKeyError

_Original: Any = original_class("lvis.lvis", "LVIS", "lvis", ["ann_to_mask", "ann_to_rle", "download"])


def _load(by_id: Any, ids: Iterable[Id] | None) -> list[Record]:
    return queries.load(by_id, by_id if ids is None else ids)


class LVIS(StoredDataset, _Original):  # type: ignore[misc]
    """The lvis package's LVIS, with the same answers from one copy of the annotations per machine.

    It is a subclass of that class where lvis is installed, so `LVISEval` takes it, and masks are the
    package's own. An edit to a record sticks, in this object alone.

    It differs from the original as `onecopy.COCO` does.

    Args:
        annotation_path: A JSON file with "images", "annotations" and "categories".

    Raises:
        onecopy.Error: If the file cannot be read, is not JSON, or lacks one of those lists.

    Examples:
        >>> lvis = onecopy.LVIS("lvis_v1_val.json")
        >>> annotations = lvis.load_anns(lvis.get_ann_ids(img_ids=[139]))
    """

    __module__ = "onecopy"

    def __init__(self, annotation_path: Path) -> None:
        self.logger = logging.getLogger("lvis.lvis")
        self.dataset = self._open(annotation_path)
        self._create_index()

    def _create_index(self) -> None:
        for member in ("annotations", "images", "categories"):
            if member not in self.dataset:
                raise MissingKeyError(f'{self._name}: $: expected "{member}". Give an LVIS annotation file.')
        self.imgs, self.anns, self.cats, self.img_ann_map, self.cat_img_map = build_indexes(
            self.dataset, self._name
        )

    def get_ann_ids(
        self,
        img_ids: Iterable[Id] | None = None,
        cat_ids: Iterable[Id] | None = None,
        area_rng: Sequence[float] | None = None,
    ) -> list[Id]:
        """The ids of the annotations that pass every filter. As in lvis, `area_rng` needs `cat_ids`."""
        if img_ids is None:
            chosen = queries.select_all(self.dataset["annotations"])
        else:
            chosen = queries.select_groups(self.img_ann_map, img_ids, inserts=True)
        if cat_ids is not None or area_rng is not None:
            bounds = (0, math.inf) if area_rng is None else area_rng
            chosen = chosen.where("category_id", set(cat_ids).__contains__)  # type: ignore[arg-type]
            chosen = chosen.where("area", lambda area: area > bounds[0] and area < bounds[1])
        return chosen.field("id")

    def get_cat_ids(self) -> list[Id]:
        """The ids of all categories."""
        return list(self.cats)

    def get_img_ids(self) -> list[Id]:
        """The ids of all images."""
        return list(self.imgs)

    def load_anns(self, ids: Iterable[Id] | None = None) -> list[Record]:
        """The annotations with these ids, or all for None."""
        return _load(self.anns, ids)

    def load_cats(self, ids: Iterable[Id] | None) -> list[Record]:
        """The categories with these ids, or all for None."""
        return _load(self.cats, ids)

    def load_imgs(self, ids: Iterable[Id] | None) -> list[Record]:
        """The images with these ids, or all for None."""
        return _load(self.imgs, ids)
