"""What the drop-ins have in common."""

import importlib
import os
from collections.abc import Iterable
from typing import Any

from onecopy._cache import StoreFile
from onecopy._datasets.document import open_document, proxy_table
from onecopy._datasets.indexes import oddities
from onecopy._errors import MissingLibraryError, warn
from onecopy._formats import coco
from onecopy._storage import shown
from onecopy._store import measure_plain, same_exactly
from onecopy._store.edits import EditableList

Path = str | os.PathLike[str]
Record = dict[str, Any]
Id = Any  # whatever the file has: nearly always an int, sometimes a string
Ids = Iterable[Id] | int


def original_class(
    module: str, name: str, package: str, left_to_it: list[str], fallback: type = object
) -> Any:
    """The class to derive from. Where that is not installed, `fallback` with methods that say so."""
    try:
        return getattr(importlib.import_module(module), name)
    except ImportError as error:
        reason = str(error)

    def refusal(method: str) -> Any:
        def refuse(*_: object, **__: object) -> None:
            raise MissingLibraryError(
                f"{method} is done by {package}: {reason}. Run `pip install {package}`."
            )

        return refuse

    return type(name, (fallback,), {method: refusal(method) for method in left_to_it})


def copy_shallowly(dataset: Any) -> Any:
    """What copy.copy does where there is no __getstate__."""
    twin = object.__new__(type(dataset))
    vars(twin).update(vars(dataset))
    return twin


class StoredDataset:
    dataset: dict[str, Any]
    cats: dict[Any, Any]
    _store: StoreFile | None = None
    _name = "the dataset"

    def _open(self, path: Path) -> dict[str, Any]:
        self._store, document = open_document(path)
        self._name = shown(os.fsdecode(path))
        if found := oddities(document):
            warn(f"{self._name}: {found}.")
        return document

    def _is_as_stored(self, key: Any, value: Any) -> bool:
        if not self._store or type(value) is EditableList or not self._store.root.find(key):
            return False
        if proxy_table(self._store, key) is not None:
            return False  # a real list in the place of a proxy: not worth reading to compare
        return measure_plain([value]) is not None and same_exactly(value, coco.member(self._store, key))

    def __getstate__(self) -> dict[str, Any]:
        """Small members are real objects. Those still as in the file are left out, to keep pickles small."""
        state, dataset = dict(vars(self)), vars(self).get("dataset")
        if type(dataset) is not dict:
            return state
        stored = [key for key, value in dataset.items() if self._is_as_stored(key, value)]
        if "categories" in stored:
            if _has_same_objects(state.get("cats"), _cats_of(dataset["categories"])):
                del state["cats"]
            else:
                stored.remove("categories")
        state["dataset"] = {key: None if key in stored else value for key, value in dataset.items()}
        return {**state, "_as_stored": stored}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for key in vars(self).pop("_as_stored", ()):
            assert self._store
            self.dataset[key] = coco.member(self._store, key)
            if key == "categories":
                self.cats = _cats_of(self.dataset[key])

    __copy__ = copy_shallowly


def _has_same_objects(index: object, expected: dict[Any, Any]) -> bool:
    if type(index) is not dict or list(index) != list(expected):
        return False
    return all(index[key] is value for key, value in expected.items())


def _cats_of(categories: list[Any]) -> dict[Any, Any]:
    return {category["id"]: category for category in categories}
