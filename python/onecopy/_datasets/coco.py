"""onecopy.COCO. Its method and argument names are pycocotools' own."""

from collections.abc import Iterable, Sequence
from typing import Any

from onecopy._datasets import queries
from onecopy._datasets.base import Id, Ids, Path, Record, StoredDataset, original_class
from onecopy._datasets.indexes import build_indexes, is_panoptic
from onecopy._errors import InputError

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


def load_by_id(by_id: Any, ids: Ids) -> list[Record]:
    if type(ids) is int:
        return [by_id[ids]]
    if not _is_collection(ids):
        return None  # type: ignore[return-value]  # as the original does, for one id of another type
    return queries.load(by_id, as_collection(ids))


class COCO(StoredDataset, _Original):  # type: ignore[misc]
    """pycocotools' COCO, with the same answers from one copy of the annotations per machine.

    It is a subclass of pycocotools' class where that is installed, so `COCOeval` takes it, and masks, drawing
    and results are pycocotools' own. An edit to a record sticks, in this object alone. A worker is sent a
    small handle. Any other pickle holds the annotations, and loads as one copy again.

    It differs from pycocotools' class in these ways:

    - `dataset["images"]`, `dataset["annotations"]`, any other list with over 256 KiB of text, the indexes
      other than `cats`, and a class's list in `catToImgs` from 256 entries are proxies.
      `json.dump(coco.dataset, file)` works, but `json.dumps` needs `default=list`.
    - Opening prints nothing. Repeated ids, and annotations of no image, get one warning. A record without its
      id raises `KeyError`, with its JSON path.
    - It opens panoptic files. There `imgs`, `cats` and `imgToAnns` work, `anns` and `catToImgs` are empty,
      and a query by category is an error.
    - It opens captions beside a `categories` list. There `catToImgs` is empty.

    Args:
        annotation_file: A JSON file in COCO's format. Without one, fill `dataset` and call `createIndex()`.

    Raises:
        onecopy.Error: If the file cannot be read, is not JSON, or has a record without its id.

    Examples:
        >>> coco = onecopy.COCO("annotations/instances_val2017.json")
        >>> annotations = coco.loadAnns(coco.getAnnIds(imgIds=139))
    """

    __module__ = "onecopy"

    def __init__(self, annotation_file: Path | None = None) -> None:
        _Original.__init__(self)  # faster-coco-eval's class may sit under that name, and needs its own
        self.dataset = {}
        COCO.createIndex(self)
        if annotation_file is not None:
            self.dataset = self._open(annotation_file)
            self.createIndex()

    def createIndex(self) -> None:
        """Index `dataset` again, after an id was changed or a record was added or removed."""
        self.imgs, self.anns, self.cats, self.imgToAnns, self.catToImgs = build_indexes(
            self.dataset, self._name
        )

    def info(self) -> None:
        """Print the file's "info"."""
        print("".join(f"{key}: {value}\n" for key, value in self.dataset["info"].items()), end="")

    def getAnnIds(
        self, imgIds: Ids = (), catIds: Ids = (), areaRng: Sequence[float] = (), iscrowd: int | None = None
    ) -> list[Id]:
        """The ids of the annotations that pass every filter given. `areaRng` is two exclusive bounds."""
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

    def getCatIds(self, catNms: Iterable[str] = (), supNms: Iterable[str] = (), catIds: Ids = ()) -> list[Id]:
        """The ids of the categories that pass every filter given: names, supercategories and ids."""
        chosen = queries.select_all(self.dataset["categories"])
        for name, given in (("name", catNms), ("supercategory", supNms), ("id", catIds)):
            if len(wanted := as_collection(given)):
                chosen = chosen.where(name, lambda value, wanted=wanted: value in wanted)  # type: ignore[misc]
        return chosen.field("id")

    def getImgIds(self, imgIds: Ids = (), catIds: Ids = ()) -> list[Id]:
        """The ids of the images, of `imgIds` if given, that have every one of the categories."""
        images, categories = as_collection(imgIds), as_collection(catIds)
        if not len(images) and not len(categories):
            return list(self.imgs)
        if len(categories) and not self.anns and is_panoptic(self.dataset):
            raise InputError(
                f"{self._name}: a panoptic file has no index by category. Look through the "
                '"segments_info" of each record in imgToAnns.'
            )
        # Callers get the order of a set, so these must be exactly the original's steps on real sets.
        ids = set(images)
        for position, category in enumerate(categories):
            members = set(self.catToImgs[category])
            if position == 0 and not ids:
                ids = members
            else:
                ids &= members
        return list(ids)

    def loadAnns(self, ids: Ids = ()) -> list[Record]:
        """The annotations with these ids, in their order. An unknown id raises KeyError."""
        return load_by_id(self.anns, ids)

    def loadCats(self, ids: Ids = ()) -> list[Record]:
        """The categories with these ids, in their order. An unknown id raises KeyError."""
        return load_by_id(self.cats, ids)

    def loadImgs(self, ids: Ids = ()) -> list[Record]:
        """The images with these ids, in their order. An unknown id raises KeyError."""
        return load_by_id(self.imgs, ids)
