"""What the pipeline's datasets have in common."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsIndex, overload

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._errors import ArgumentTypeError, InputError, MissingFileError, warn
from onecopy._formats import Contents, records
from onecopy._storage import Location, Storage, is_url, names_archives, open_storage, shown
from onecopy._store import read_as_a_list_would

Path = str | os.PathLike[str]
Classes = Path | Iterable[str] | Iterable[Sequence[int]]


def existing_folder(path: Path, fix: str) -> str:
    folder = os.fsdecode(path)
    if is_url(folder) or names_archives(folder):
        raise InputError(f"{shown(folder)}: this dataset reads only local folders. Unpack or download it.")
    if os.path.isfile(folder):
        fix += " The name of an archive must end in .zip or .tar."
    if not os.path.isdir(folder or "."):
        raise MissingFileError(f"{folder}: there is no such folder. {fix}")
    return folder or "."


def folder_or_storage(images: Location, fix: str) -> tuple[str, None] | tuple[None, Storage]:
    if storage := open_storage(images):
        return None, storage
    assert isinstance(images, str | bytes | os.PathLike)
    return existing_folder(images, fix), None


def checked_classes(classes: Classes | None) -> str | list[Any] | None:
    """Returns the classes as plain data, which a pickle can hold to open the data set again."""
    if classes is None:
        return None
    if isinstance(classes, str | os.PathLike):
        return os.fsdecode(classes)
    if not isinstance(classes, Iterable) or isinstance(classes, Mapping | set | frozenset | bytes):
        raise ArgumentTypeError(
            f"classes must be a list in the order of the labels, or a path, not {type(classes).__name__}."
        )
    return list(map(records.as_json, classes))


class Source(Sequence[Any]):
    """Image records in a store, which native threads read in place. A worker is sent a handle to it."""

    _contents: Contents
    _native: _core.Records
    _length: int
    _rows_per_sample = 1  # of the store, for each of the dataset's own indices
    _views: int | None = None  # the images of a sample, where a batch has an axis for them

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._attach()
        for note in (*contents.notes, *contents.losses):
            warn(f"{contents.name}: {note}")

    def _attach(self) -> None:
        """Makes what a pickle leaves out."""
        self._length = len(self._contents)
        self._native = self._contents.records()

    def _complete(self, fields: dict[str, Any]) -> None:
        """Adds to or changes the fields of a batch that stay on the CPU, while they are NumPy arrays."""

    @property
    def _name(self) -> str:
        return self._contents.name

    @property
    def _store(self) -> StoreFile:
        return self._contents.store

    @property
    def _categories(self) -> list[dict[str, Any]]:
        return self._contents.categories

    @property
    def categories(self) -> list[dict[str, Any]]:
        """The category records in id order: label `first_label + i` stands for `categories[i]`."""
        return [dict(record) for record in self._categories]

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: SupportsIndex) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: Any) -> Any:
        try:
            return self._native.record(index)
        except TypeError:
            return read_as_a_list_would(self._native.record, self._length, index)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_native"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_contents" not in state:
            self._contents = self._contents_of_first_release(state)
            for name in ("_store", "_folder", "_categories", "_name", "_apply_exif"):
                vars(self).pop(name, None)
        self._attach()

    def _contents_of_first_release(self, state: dict[str, Any]) -> Contents:
        """Returns the contents from a pickle of onecopy 0.1, which has them as attributes."""
        return Contents(
            format_name=type(self).__name__,
            store=state["_store"],
            image_folder=state["_folder"] or "/",
            categories=state.get("_categories", []),
            ids_are_labels=True,
            name=state["_name"],
            applies_exif=state["_apply_exif"],
        )

    def __repr__(self) -> str:
        contents = f"{self._length:,} images in {len(self._categories)} categories"
        return f"<{type(self).__name__} of {contents}: {self._name}>"
