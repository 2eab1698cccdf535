"""Where the classes and functions that a released version's pickles name are today.

A pickle holds a module's path and a name in it. When no such module exists any more, the finder in
`onecopy/__init__.py` makes one from this table. So a move costs a line here, and nothing at start-up.
A module that stays keeps an alias of its own for a name that left it. Those of `vision` get theirs from here,
since they may not import the layer to which the names went.

Pickles also hold attribute names. tests/store/test_pickles.py loads a corpus that checks both.
"""

import importlib
import types
from importlib.machinery import ModuleSpec

# The old module, each old name in it, and today's "module:name". All are relative to `onecopy`.
MOVED: dict[str, dict[str, str]] = {
    "_datasets.scene_store": {"_open": "_formats.scene_tables:open_folder"},
    "_integrations.mmengine_datasets": {"_Serialized": "_integrations.openmmlab.mmengine_arrays:Deferred"},
    "_integrations.packed": {"PackedRecords": "_integrations.stored_records:StoredRecords"},
    "_loader.messages": {"Point": "_loader.protocol:ResumePoint"},
    "_loader.pickling": {
        "_empty_tensor": "_loader.transport.pickling:_first_release_empty_tensor",
        "_rebuild_storage": "_loader.transport.pickling:_rebuild_storage",
        "_rebuild_tensor": "_loader.transport.pickling:_rebuild_first_release_tensor",
        "_rebuild_typed_storage": "_loader.transport.pickling:_rebuild_typed_storage",
    },
    "_loader.pool": {"TimedOut": "_loader.trainer.dataloader.pool:TimedOut"},
    "_loader.progress": {"Progress": "_loader.trainer.dataloader.progress:Progress"},
    "_loader.stats": {"Stats": "_loader.trainer.dataloader.stats:Stats"},
    "_store.by_field": {
        "Groups": "_store.edits:Groups",
        "LastRecords": "_store.edits:LastRecords",
        "LastRows": "_store.edits:LastRows",
    },
    "_store.editable": {"EditableList": "_store.edits:EditableList"},
    "_store.editable_dict": {
        "EditableDict": "_store.edits:EditableDict",
        "EditableListDict": "_store.edits:EditableListDict",
        "TableEntries": "_store.edits.editable_dict:TableEntries",
    },
    "_store.handles": {"restore_store": "_cache.store_file:restore_store"},
    "_store.overrides": {"Overrides": "_store.edits.overrides:Overrides"},
    "_store.picked": {
        "PickedLists": "_store.edits:GroupedRowView",
        "PickedRecords": "_store.edits:RowView",
    },
}

_LEFT_IN_VISION: dict[str, dict[str, str]] = {
    "vision._transforms.base": {"Native": "vision._frameworks.old_pickles:NamedStep"},
    "vision._transforms.mixing": {
        "UltralyticsCopyPaste": "vision._frameworks.ultralytics:UltralyticsCopyPaste",
        "YoloxMixUp": "vision._frameworks.openmmlab:YoloxMixUp",
    },
    "vision._transforms.warps": {
        "UltralyticsAffine": "vision._frameworks.ultralytics:UltralyticsAffine",
        "YoloxAffine": "vision._frameworks.openmmlab:YoloxAffine",
    },
}


class _Loader:
    def __init__(self, names: dict[str, str]) -> None:
        self._names = names

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's default will do."""

    def exec_module(self, module: types.ModuleType) -> None:
        for old_name, place in self._names.items():
            home, _, name = place.partition(":")
            setattr(module, old_name, getattr(importlib.import_module(f"onecopy.{home}"), name))


def add_aliases_to_vision() -> None:
    for module, names in _LEFT_IN_VISION.items():
        _Loader(names).exec_module(importlib.import_module(f"onecopy.{module}"))


def spec_of_old_module(name: str) -> ModuleSpec | None:
    names = MOVED.get(name.removeprefix("onecopy."))
    if names is None:
        return None
    return ModuleSpec(name, _Loader(names))  # type: ignore[arg-type]
