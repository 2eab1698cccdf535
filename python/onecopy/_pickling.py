"""Makes our objects pickle through `onecopy.unpickle`, under tags that stay the same when a class moves."""

import copyreg
import enum
import importlib
import sys
import types
from collections.abc import Callable
from typing import NamedTuple, SupportsIndex

from onecopy._errors import InputError


class Home(NamedTuple):
    """Where a tag's class is today, relative to `onecopy`."""

    module: str
    name: str
    # Whether its `__reduce__` calls the class. That constructor must open nothing: see `unpickle`.
    is_called: bool = False


# A tag is never changed or removed. Each public class of `vision` has its name as a tag, without a line here.
HOMES = {
    "COCO": Home("_datasets.coco", "COCO"),
    "CocoVID": Home("_datasets.coco_video", "CocoVID"),
    "DataLoader": Home("_loader.trainer.dataloader", "DataLoader"),
    "KITTI": Home("_datasets.kitti", "KITTI"),
    "LVIS": Home("_datasets.lvis", "LVIS"),
    "LyftDataset": Home("_datasets.lyft", "LyftDataset"),
    "NuScenes": Home("_datasets.nuscenes", "NuScenes"),
    "SharedDict": Home("_store.containers", "SharedDict"),
    "SharedList": Home("_store.containers", "SharedList"),
    "store": Home("_cache.unpickled_store", "UnpickledStore"),
    "store items": Home("_store.containers", "_Items"),
    "store values": Home("_store.containers", "_Values"),
    # Proxies and their parts
    "list": Home("_store.edits.editable_list", "EditableList", is_called=True),
    "dict": Home("_store.edits.editable_dict", "EditableDict", is_called=True),
    "dict of lists": Home("_store.edits.editable_dict", "EditableListDict", is_called=True),
    "dict keys": Home("_store.edits.editable_dict", "_Keys"),
    "dict values": Home("_store.edits.editable_dict", "_Values"),
    "dict items": Home("_store.edits.editable_dict", "_Items"),
    "table entries": Home("_store.edits.editable_dict", "TableEntries"),
    "rows": Home("_store.edits.rows", "EditedRows", is_called=True),
    "edits": Home("_store.edits.overrides", "Overrides"),
    "row view": Home("_store.edits.row_views", "RowView", is_called=True),
    "grouped row view": Home("_store.edits.row_views", "GroupedRowView", is_called=True),
    "rows by field": Home("_store.edits.by_field", "LastRows", is_called=True),
    "records by field": Home("_store.edits.by_field", "LastRecords", is_called=True),
    "groups by field": Home("_store.edits.by_field", "Groups", is_called=True),
    "columns by field": Home("_store.edits.columns", "Columns", is_called=True),
    "scene category": Home("_datasets.scene_fields", "_Category", is_called=True),
    "scene contents": Home("_datasets.scene_fields", "_Contents", is_called=True),
    "scene sensor": Home("_datasets.scene_fields", "_Sensor", is_called=True),
    "still image": Home("_datasets.video_indexes", "_StillImage"),
    "still instance": Home("_datasets.video_indexes", "_StillInstance"),
    "mmengine array": Home("_integrations.openmmlab.mmengine_arrays", "Deferred", is_called=True),
    # The parts of vision's datasets
    "contents": Home("_formats.contents", "Contents"),
    "coco tables": Home("_formats.contents", "CocoTables"),
    "archives": Home("_storage.archives", "Archives"),
    "shard": Home("_storage.archives", "Shard"),
    "remote folder": Home("_storage.opening", "RemoteFolder"),
    # The parts of a pipeline, and the steps that only recipes use
    "position": Home("vision._position", "Position"),
    "epoch sampler": Home("vision._trainers", "EpochSampler"),
    "pipeline with outlines": Home("vision._recipes.yolo", "_WithOutlines"),
    "steps by epoch": Home("vision._recipes.common", "Switch"),
    "native step": Home("vision._frameworks.old_pickles", "NamedStep"),
    "until boxes": Home("vision._transforms.control", "UntilBoxes"),
    "ultralytics affine": Home("vision._frameworks.ultralytics", "UltralyticsAffine"),
    "ultralytics copy-paste": Home("vision._frameworks.ultralytics", "UltralyticsCopyPaste"),
    "yolox affine": Home("vision._frameworks.openmmlab", "YoloxAffine"),
    "yolox mixup": Home("vision._frameworks.openmmlab", "YoloxMixUp"),
    "permute channels": Home("vision._frameworks.common", "PermuteChannels"),
    "random size crop": Home("vision._frameworks.common", "RandomSizeCrop"),
    "batch resize": Home("vision._frameworks.detr", "BatchResize"),
    "detr resize": Home("vision._frameworks.detr", "DetrResize"),
    "add to hsv": Home("vision._frameworks.openmmlab", "AddToHsv"),
    "balanced crop": Home("vision._frameworks.openmmlab", "BalancedCrop"),
    "fit for mixing": Home("vision._frameworks.openmmlab", "FitForMixing"),
    "random levels": Home("vision._frameworks.openmmlab", "RandomLevels"),
    "random rescale": Home("vision._frameworks.openmmlab", "RandomRescale"),
    "random resize": Home("vision._frameworks.openmmlab", "RandomResize"),
    "best iou crop": Home("vision._frameworks.torchvision", "BestIoUCrop"),
    "batch letterbox": Home("vision._frameworks.ultralytics", "BatchLetterbox"),
    "resample": Home("_core", "Resample"),
    "rounding": Home("_core", "Rounding"),
    # What `explain` returns
    "explanation": Home("_diagnose.explain", "Explanation"),
    "explanation node": Home("_diagnose.weighing", "Node"),
    "finding": Home("_diagnose.findings", "Finding"),
}
_VISION = "vision."
_TORCH_SAVE_PROTOCOL = 2

_tagged: set[type] = set()


def _version_of(kind: type) -> int:
    """A class raises its `_pickle_version` when an earlier release would misread its state."""
    return getattr(kind, "_pickle_version", 1)


def _class_of(tag: str) -> type | None:
    if home := HOMES.get(tag):
        kind: type = getattr(importlib.import_module(f"onecopy.{home.module}"), home.name)
        _reduce_to_tag(kind, tag)
        return kind
    if tag.startswith(_VISION):
        vision, name = importlib.import_module("onecopy.vision"), tag.removeprefix(_VISION)
        if name in vision.__all__ and isinstance(kind := getattr(vision, name), type):
            return kind
    return None


def _is_called(tag: str) -> bool:
    return tag in HOMES and HOMES[tag].is_called


def unpickle(tag: str, version: int, *arguments: object) -> object:
    """Starts to rebuild an object of onecopy's from a pickle. Pickles call it, and programs need not.

    It opens no file and no store: the object gets its state afterwards, from the unpickler. So allowing it
    in `torch.load` allows nothing more than the classes that are allowed beside it.

    Args:
        tag: What kind of object it is.
        version: The version of that kind's state.
        arguments: The parts that the object needs from the start.

    Returns:
        The object, without its state.

    Raises:
        InputError: A later release of onecopy wrote the pickle, and this one cannot read it.
    """
    kind = _class_of(tag)
    if kind is None:
        raise InputError(
            f"the pickle holds a {tag!r}, which this release of onecopy does not know. Upgrade onecopy."
        )
    if version > _version_of(kind):
        raise InputError(
            f"the pickle holds a {tag!r} of version {version}, and this release of onecopy reads up to "
            f"version {_version_of(kind)}. Upgrade onecopy."
        )
    if issubclass(kind, enum.Enum):
        return kind[str(*arguments)]
    create: Callable[..., object] = kind.__new__
    return kind(*arguments) if _is_called(tag) else create(kind, *arguments)


unpickle.__module__ = "onecopy"


def _reduce_to_tag(kind: type, tag: str) -> None:
    if kind in _tagged:
        return
    _tagged.add(kind)
    untagged: Callable[[object, SupportsIndex], tuple[object, ...]] = kind.__reduce_ex__  # type: ignore[assignment]
    version, is_public = _version_of(kind), "._" not in kind.__module__

    def __reduce_ex__(self: object, protocol: int) -> tuple[object, ...]:
        if type(self) is not kind:  # a user's subclass goes by its own name
            return untagged(self, protocol)
        if isinstance(self, enum.Enum):
            return unpickle, (tag, version, self.name)
        # torch.load takes only the names that a program has allowed, and programs allow our public classes.
        # A pickle by public name therefore stands for version 1.
        if protocol == _TORCH_SAVE_PROTOCOL and is_public and version == 1:
            return untagged(self, protocol)
        match reduced := untagged(self, max(protocol, 2)):
            case (copyreg.__newobj__, (_, *arguments), *rest):  # type: ignore[attr-defined]
                return unpickle, (tag, version, *arguments), *rest
            case (create, (*arguments,), *rest) if create is kind and _is_called(tag):
                return unpickle, (tag, version, *arguments), *rest
        return reduced  # plain data, from a proxy that a hook made

    kind.__reduce_ex__ = __reduce_ex__  # type: ignore[method-assign,assignment]


def tag_loaded_classes() -> None:
    """Gives their tags to the classes of `HOMES` that are imported by now. A front door calls it last."""
    for tag, home in HOMES.items():
        if kind := getattr(sys.modules.get(f"onecopy.{home.module}"), home.name, None):
            _reduce_to_tag(kind, tag)


def give_public_name(value: object, module: str) -> None:
    """Makes pickles of a class or function itself, and of its methods, name the module that exports it."""
    if isinstance(value, type | types.FunctionType):
        value.__module__ = module
        for member in vars(value).values():
            if type(member) is types.FunctionType and member.__qualname__.startswith(f"{value.__name__}."):
                member.__module__ = module


def tag_vision() -> None:
    """Gives public names and tags to all that `onecopy.vision` and its recipes export."""
    vision = sys.modules["onecopy.vision"]
    for module in (vision, vision.recipes):
        for name in module.__all__:
            give_public_name(value := getattr(module, name), module.__name__)
            if isinstance(value, type):
                _reduce_to_tag(value, _VISION + name)
    tag_loaded_classes()
