import os
from collections.abc import Sequence
from typing import Any, SupportsIndex, overload

from onecopy import _core
from onecopy._errors import InputError, MissingFileError, checked_choice
from onecopy._store.json_import import member_table, open_json

_INDEXED = {"images": ["id"], "annotations": ["image_id"], "categories": ["id"]}


def _sort_key(category_id: Any) -> tuple[bool, Any]:
    """Ids in numeric order, written as numbers or as strings, then other strings."""
    if isinstance(category_id, str) and category_id.isascii() and category_id.isdigit():
        number = int(category_id)
        return (False, number) if str(number) == category_id else (True, category_id)
    return isinstance(category_id, str), category_id


class Detection(Sequence[dict[str, Any]]):
    """A COCO-format annotation file and its folder of images, with one copy per machine.

    `dataset[i]` is a fresh copy of the file's i-th image record, with its records under "annotations".

    With `exif="apply"` an image is turned upright by its EXIF orientation, as viewers and most
    labelling tools show it. Pass `exif="ignore"` if the boxes were drawn on the pixels as stored.
    """

    def __init__(
        self, annotations: str | os.PathLike[str], images: str | os.PathLike[str], *, exif: str = "apply"
    ) -> None:
        self._apply_exif = checked_choice("exif", exif, "apply", "ignore") == "apply"
        self._name = os.fsdecode(annotations)
        self._folder = os.path.join(os.getcwd(), os.fsdecode(images)).rstrip("/")
        if not os.path.isdir(self._folder + "/"):
            raise MissingFileError(
                f"{os.fsdecode(images)}: there is no such folder. Give the annotation file first, and then "
                "the folder that its file names are relative to."
            )
        self._store = open_json(self._name, _INDEXED)
        self._attach()

    def _list(self, name: str) -> _core.Table | None:
        root = self._store.root
        table = member_table(root, name)
        if table is not None and table.is_list:
            return table
        if (rows := root.find(name)) and (table is not None or root.value(rows[-1]) is not None):
            raise InputError(f"{self._name}: $.{name}: expected a list of records. Export it in COCO format.")
        return None

    def _attach(self) -> None:
        root = self._store.root
        images = self._list("images") if root.is_dict else None
        if images is None:
            keys = [root.key(row) for row in range(min(len(root), 8))] if root.is_dict else None
            found = f"the keys {keys}" if root.is_dict else "a list" if root.is_list else "a single value"
            raise InputError(
                f'{self._name}: $: expected a COCO object with an "images" list, found {found}. '
                "Give an annotation file such as instances_train2017.json."
            )
        annotations, categories = self._list("annotations"), self._list("categories")
        records = [] if categories is None else categories.whole()
        for row, record in enumerate(records):
            if not isinstance(record, dict) or not isinstance(record.get("id"), int | float | str):
                raise InputError(
                    f"{self._name}: $.categories[{row}].id: expected a number or a string. "
                    "Give every category an id."
                )
        by_id = {_sort_key(record["id"]): record for record in records}
        labels = {key: label for label, key in enumerate(sorted(by_id))}
        self._categories = [by_id[key] for key in labels]
        self._length = len(images)
        self._native = _core.Coco(
            images,
            None if annotations is None else annotations.number,
            None if categories is None else categories.number,
            [labels[_sort_key(record["id"])] for record in records],
            os.fsencode(self._name),
        )

    @property
    def categories(self) -> list[dict[str, Any]]:
        """The category records in id order: label `first_label + i` stands for `categories[i]`."""
        return [dict(record) for record in self._categories]

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, index: Any) -> Any:
        try:
            return self._native.record(index)
        except TypeError:  # a slice, an unusual integer, or no index at all
            rows = range(self._length)[index]
        return list(map(self._native.record, rows)) if isinstance(rows, range) else self._native.record(rows)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_native", "_categories")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach()

    def __repr__(self) -> str:
        return f"<Detection of {self._length:,} images in {len(self._categories)} categories: {self._name}>"
