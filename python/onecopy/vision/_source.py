"""What the pipeline's datasets have in common."""

import os
from collections.abc import Sequence
from typing import Any, SupportsIndex, overload

from onecopy import _core
from onecopy._errors import MissingFileError
from onecopy._store.containers import read_as_a_list_would
from onecopy._store.store_file import StoreFile
from onecopy.vision._arguments import applies_exif

Path = str | os.PathLike[str]


class Source(Sequence[Any]):
    """Image records in a store, which native threads read in place."""

    _store: StoreFile
    _categories: list[dict[str, Any]]
    _native: _core.Records
    _length: int
    _views: int | None = None  # the images of a sample, where a batch has an axis for them
    _keypoint_shift = 0.0

    def __init__(self, name: str, images: Path, exif: str, fix: str) -> None:
        """`name` is for messages, and `fix` for the one about a wrong folder."""
        self._apply_exif = applies_exif(exif)
        self._name = name
        self._folder = os.path.join(os.getcwd(), os.fsdecode(images)).rstrip("/")
        if not os.path.isdir(self._folder + "/"):
            raise MissingFileError(f"{os.fsdecode(images)}: there is no such folder. {fix}")

    def _attach(self) -> None:
        self._read(self._store.root)

    def _read(
        self,
        images: _core.Table,
        annotations: _core.Table | None = None,
        labels: dict[bytes, int] | None = None,
    ) -> None:
        """Where `images` is the store's root, each of its records holds its own annotations."""
        self._length = len(images)
        self._native = _core.Records(
            images,
            None if annotations is None else annotations.number,
            images.number == self._store.root.number,
            labels,
            os.fsencode(self._name),
            os.fsencode(self._folder),
            self._apply_exif,
        )

    def _complete(self, fields: dict[str, Any]) -> None:
        """A last change to a batch's fields, which are still NumPy arrays."""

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
        self._attach()

    def __repr__(self) -> str:
        contents = f"{self._length:,} images in {len(self._categories)} categories"
        return f"<{type(self).__name__} of {contents}: {self._name}>"
