"""onecopy.install, and the parts that it installs."""

import functools
import importlib
import os
from collections.abc import Callable, Iterable
from typing import Any

from onecopy._errors import checked_choice, warn
from onecopy._integrations import notices
from onecopy._integrations.watcher import when_imported

WITHOUT_VARIABLE = "ONECOPY_WITHOUT"
# For each part: the module to wait for, and our module and function that hooks it.
PARTS = {
    "loader": [("torch", "torch_loader", "hook_torch")],
    "coco": [("pycocotools.coco", "dataset_classes", "hook_coco")],
    "lvis": [("lvis.lvis", "dataset_classes", "hook_lvis")],
    "cocovid": [("mmtrack.datasets.parsers.coco_video_parser", "dataset_classes", "hook_coco_video")],
    "nuscenes": [
        ("nuscenes.nuscenes", "dataset_classes", "hook_nuscenes"),
        ("lyft_dataset_sdk.lyftdataset", "dataset_classes", "hook_lyft"),
    ],
    "openmmlab": [
        ("mmengine.dataset.base_dataset", "mmengine_datasets", "hook_mmengine"),
        ("mmdet.datasets.custom", "older_openmmlab", "hook_mmdet"),
        ("mmdet3d.datasets.custom_3d", "older_openmmlab", "hook_mmdet3d"),
    ],
    "detectron2": [
        ("detectron2.data.common", "detectron2_loading", "hook_common"),
        ("detectron2.data.build", "detectron2_records", "hook_build"),
    ],
}


@functools.cache
def _hook(module: str, function: str) -> Callable[[Any], None]:
    """Most processes import none of the libraries, so our side of each is imported late too."""
    return lambda library: getattr(importlib.import_module(f"{__package__}.{module}"), function)(library)


def _parts_left_out() -> list[str]:
    return os.environ.get(WITHOUT_VARIABLE, "").replace(",", " ").split()


def prepare_environment(without: str | Iterable[str]) -> None:
    """Every Python process started with it from now on installs the hooks, through onecopy_run.pth."""
    given = without.replace(",", " ").split() if isinstance(without, str) else without
    left_out = {*_parts_left_out(), *(checked_choice("without", part, *PARTS) for part in given)}
    os.environ[WITHOUT_VARIABLE] = ",".join(sorted(left_out))
    notices.start_run()


def install(*, without: str | Iterable[str] = ()) -> None:
    """Do what `onecopy run` does, in this process and in those that it starts. Call it before any dataset
    is built.

    `without` names parts to leave out: loader, coco, lvis, cocovid, nuscenes, openmmlab or detectron2.
    """
    prepare_environment(without)
    left_out = _parts_left_out()
    if unknown := sorted(set(left_out) - set(PARTS)):
        warn(f"{WITHOUT_VARIABLE} names {', '.join(unknown)}. The parts are {', '.join(PARTS)}.")
    for part, hooks in PARTS.items():
        for library, module, function in hooks if part not in left_out else ():
            when_imported(library, _hook(module, function))


def keep_our_loader_in_accelerate() -> None:
    when_imported("accelerate.data_loader", _hook("accelerate_loaders", "hook_accelerate"))
