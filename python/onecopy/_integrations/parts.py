"""The parts of `onecopy run`, by the names that `--without` takes."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

WITHOUT_VARIABLE = "ONECOPY_WITHOUT"

# For each part: the module to wait for, and the module of this package and the function that hook it.
PARTS = {
    "loader": [
        ("torch", "libraries.torch_loader", "hook_torch"),
        ("webdataset.filters", "libraries.webdataset_seeds", "hook_webdataset"),
        ("webdataset.shardlists", "libraries.webdataset_seeds", "hook_webdataset"),
    ],
    "lists": [],  # the loader asks whether it is left out
    "coco": [
        ("pycocotools.coco", "libraries.dataset_classes", "hook_coco"),
        ("faster_coco_eval.core.coco", "libraries.dataset_classes", "hook_faster_coco_eval"),
    ],
    "lvis": [("lvis.lvis", "libraries.dataset_classes", "hook_lvis")],
    "cocovid": [
        ("mmtrack.datasets.parsers.coco_video_parser", "libraries.dataset_classes", "hook_coco_video")
    ],
    "nuscenes": [
        ("nuscenes.nuscenes", "libraries.dataset_classes", "hook_nuscenes"),
        ("lyft_dataset_sdk.lyftdataset", "libraries.dataset_classes", "hook_lyft"),
    ],
    "openmmlab": [
        ("mmengine.dataset.base_dataset", "openmmlab.mmengine_datasets", "hook_mmengine"),
        ("mmdet.datasets.custom", "openmmlab.older_datasets", "hook_mmdet"),
        ("mmdet3d.datasets.custom_3d", "openmmlab.older_datasets", "hook_mmdet3d"),
        ("mmdet3d.datasets.transforms.dbsampler", "openmmlab.object_database", "hook_sampler"),
        ("mmdet3d.datasets.pipelines.dbsampler", "openmmlab.object_database", "hook_sampler"),
    ],
    "detectron2": [
        ("detectron2.data.common", "detectron2.loading", "hook_common"),
        ("detectron2.data.build", "detectron2.records", "hook_build"),
    ],
    "ultralytics": [("ultralytics.data.base", "ultralytics.labels", "hook_dataset")],
}


def _part_named(name: str) -> str:
    """Dashes and underscores do not count, so coco-vid is cocovid. An unknown name comes back as it is."""
    joined = str(name).replace("-", "").replace("_", "")
    return joined if joined in PARTS else name


def _parts_in(names: "str | Iterable[str]") -> list[str]:
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    return [_part_named(name) for name in names]


def parts_left_out() -> list[str]:
    return _parts_in(os.environ.get(WITHOUT_VARIABLE, ""))


def checked_parts(without: "str | Iterable[str]") -> list[str]:
    parts = _parts_in(without)
    for part in parts:
        if part not in list(PARTS):  # it may be any object
            from onecopy._errors import checked_choice

            checked_choice("without", part, *PARTS)
    return parts
