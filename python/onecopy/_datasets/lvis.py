"""onecopy.LVIS. Its method and argument names are those of the lvis package."""

import logging
import math
from typing import Any

from onecopy._datasets import queries
from onecopy._datasets.base import StoredDataset, original_class
from onecopy._datasets.indexes import build_indexes
from onecopy._errors import MissingKeyError

_Original: Any = original_class("lvis.lvis", "LVIS", "lvis", ["ann_to_mask", "ann_to_rle", "download"])


def _load(by_id: Any, ids: Any) -> list[Any]:
    return queries.load(by_id, by_id if ids is None else ids)


class LVIS(StoredDataset, _Original):  # type: ignore[misc]
    """The lvis package's LVIS, with the same answers from one copy of the annotations per machine."""

    __module__ = "onecopy"

    def __init__(self, annotation_path: Any) -> None:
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

    def get_ann_ids(self, img_ids: Any = None, cat_ids: Any = None, area_rng: Any = None) -> list[Any]:
        if img_ids is None:
            chosen = queries.select_all(self.dataset["annotations"])
        else:
            chosen = queries.select_groups(self.img_ann_map, img_ids, inserts=True)
        if cat_ids is not None or area_rng is not None:
            bounds = (0, math.inf) if area_rng is None else area_rng
            chosen = chosen.where("category_id", set(cat_ids).__contains__)
            chosen = chosen.where("area", lambda area: area > bounds[0] and area < bounds[1])
        return chosen.field("id")

    def get_cat_ids(self) -> list[Any]:
        return list(self.cats)

    def get_img_ids(self) -> list[Any]:
        return list(self.imgs)

    def load_anns(self, ids: Any = None) -> list[Any]:
        return _load(self.anns, ids)

    def load_cats(self, ids: Any) -> list[Any]:
        return _load(self.cats, ids)

    def load_imgs(self, ids: Any) -> list[Any]:
        return _load(self.imgs, ids)
