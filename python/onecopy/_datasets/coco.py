"""onecopy.COCO. Its method and argument names are pycocotools' own."""

from typing import Any

from onecopy._datasets import queries
from onecopy._datasets.base import StoredDataset, original_class
from onecopy._datasets.indexes import build_indexes

_Original: Any = original_class(
    "pycocotools.coco",
    "COCO",
    "pycocotools",
    ["annToMask", "annToRLE", "download", "loadNumpyAnnotations", "loadRes", "showAnns"],
)


def _is_collection(value: Any) -> bool:
    """Strings count, as they do in the original."""
    return hasattr(value, "__iter__") and hasattr(value, "__len__")


def as_collection(value: Any) -> Any:
    return value if type(value) in (list, tuple) or _is_collection(value) else [value]


def load_by_id(by_id: Any, ids: Any) -> Any:
    if type(ids) is int:
        return [by_id[ids]]
    return queries.load(by_id, ids) if _is_collection(ids) else None


class COCO(StoredDataset, _Original):  # type: ignore[misc]
    """pycocotools' COCO, with the same answers from one copy of the annotations per machine.

    Edits to records stick, in this object alone. Masks, drawing and results are pycocotools' own.
    """

    __module__ = "onecopy"

    def __init__(self, annotation_file: Any = None) -> None:
        _Original.__init__(self)  # faster-coco-eval's class may sit under that name, and needs its own
        self.dataset = {}
        COCO.createIndex(self)
        if annotation_file is not None:
            self.dataset = self._open(annotation_file)
            self.createIndex()

    def createIndex(self) -> None:
        self.imgs, self.anns, self.cats, self.imgToAnns, self.catToImgs = build_indexes(
            self.dataset, self._name
        )

    def info(self) -> None:
        print("".join(f"{key}: {value}\n" for key, value in self.dataset["info"].items()), end="")

    def getAnnIds(
        self, imgIds: Any = (), catIds: Any = (), areaRng: Any = (), iscrowd: Any = None
    ) -> list[Any]:
        images, categories = as_collection(imgIds), as_collection(catIds)
        if len(images):
            chosen = queries.select_groups(self.imgToAnns, images, inserts=False)
        else:
            chosen = queries.select_all(self.dataset["annotations"])
        if len(categories):
            chosen = chosen.where("category_id", lambda category: category in categories)
        if len(areaRng):
            chosen = chosen.where("area", lambda area: area > areaRng[0] and area < areaRng[1])
        if iscrowd is not None:
            chosen = chosen.where("iscrowd", lambda flag: flag == iscrowd)
        return chosen.field("id")

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list[Any]:
        chosen = queries.select_all(self.dataset["categories"])
        for name, given in (("name", catNms), ("supercategory", supNms), ("id", catIds)):
            if len(wanted := as_collection(given)):
                chosen = chosen.where(name, lambda value, wanted=wanted: value in wanted)  # type: ignore[misc]
        return chosen.field("id")

    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> list[Any]:
        images, categories = as_collection(imgIds), as_collection(catIds)
        if not len(images) and not len(categories):
            return list(self.imgs)
        # Callers get the order of a set, so these must be the original's very steps on real sets.
        ids = set(images)
        for position, category in enumerate(categories):
            members = set(self.catToImgs[category])
            if position == 0 and not ids:
                ids = members
            else:
                ids &= members
        return list(ids)

    def loadAnns(self, ids: Any = ()) -> Any:
        return load_by_id(self.anns, ids)

    def loadCats(self, ids: Any = ()) -> Any:
        return load_by_id(self.cats, ids)

    def loadImgs(self, ids: Any = ()) -> Any:
        return load_by_id(self.imgs, ids)
