"""What the COCO and LVIS drop-ins have in common."""

import importlib
import os
from typing import Any

from onecopy._datasets.document import open_document, stand_in_table, stored_member
from onecopy._datasets.indexes import warn_of_oddities
from onecopy._errors import MissingLibraryError
from onecopy._store.editable import EditableList
from onecopy._store.plain import same_exactly, take_census
from onecopy._store.store_file import StoreFile


def original_class(module: str, name: str, left_to_it: list[str]) -> Any:
    """The class to derive from. Where that is not installed, one whose methods say so."""
    try:
        return getattr(importlib.import_module(module), name)
    except ImportError as error:
        reason = str(error)

    def refusal(method: str) -> Any:
        def refuse(*_: object, **__: object) -> None:
            package = module.partition(".")[0]
            raise MissingLibraryError(
                f"{method} is done by {package}: {reason}. Run `pip install {package}`."
            )

        return refuse

    return type(name, (), {method: refusal(method) for method in left_to_it})


class StoredDataset:
    dataset: dict[str, Any]
    cats: dict[Any, Any]
    _store: StoreFile | None = None
    _name = "the dataset"

    def _open(self, path: Any) -> dict[str, Any]:
        self._store, document = open_document(path)
        self._name = os.fsdecode(path)
        warn_of_oddities(document, self._name)
        return document

    def _is_as_stored(self, key: Any, value: Any) -> bool:
        if not self._store or type(value) is EditableList or not self._store.root.find(key):
            return False
        if stand_in_table(self._store, key) is not None:
            return False  # a real list in the place of a stand-in: not worth reading to compare
        return take_census([value]) is not None and same_exactly(value, stored_member(self._store, key))

    def __getstate__(self) -> dict[str, Any]:
        """Small members are real objects. Those still as in the file are left out, to keep pickles small."""
        state, dataset = dict(vars(self)), vars(self).get("dataset")
        if type(dataset) is not dict:
            return state
        stored = [key for key, value in dataset.items() if self._is_as_stored(key, value)]
        if "categories" in stored:
            cats, expected = state.get("cats"), _cats_of(dataset["categories"])
            if type(cats) is dict and [(k, id(v)) for k, v in cats.items()] == [
                (k, id(v)) for k, v in expected.items()
            ]:
                del state["cats"]
            else:
                stored.remove("categories")
        state["dataset"] = {key: None if key in stored else value for key, value in dataset.items()}
        return {**state, "_as_stored": stored}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for key in vars(self).pop("_as_stored", ()):
            assert self._store
            self.dataset[key] = stored_member(self._store, key)
            if key == "categories":
                self.cats = _cats_of(self.dataset[key])

    def __copy__(self) -> Any:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin


def _cats_of(categories: list[Any]) -> dict[Any, Any]:
    return {category["id"]: category for category in categories}
