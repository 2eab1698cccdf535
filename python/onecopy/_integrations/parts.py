"""The parts of `onecopy run`, by the names that `--without` takes."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

WITHOUT_VARIABLE = "ONECOPY_WITHOUT"

# For each part: the module to wait for, and the module in `libraries` and the function that hooks it.
PARTS = {
    "loader": [
        ("torch", "torch_loader", "hook_torch"),
        ("webdataset.filters", "webdataset_seeds", "hook_webdataset"),
        ("webdataset.shardlists", "webdataset_seeds", "hook_webdataset"),
    ],
    "lists": [],  # the loader asks whether it is left out
    "coco": [
        ("pycocotools.coco", "dataset_classes", "hook_coco"),
        ("faster_coco_eval.core.coco", "dataset_classes", "hook_faster_coco_eval"),
    ],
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
        ("mmdet3d.datasets.transforms.dbsampler", "object_database", "hook_sampler"),
        ("mmdet3d.datasets.pipelines.dbsampler", "object_database", "hook_sampler"),
    ],
    "detectron2": [
        ("detectron2.data.common", "detectron2_loading", "hook_common"),
        ("detectron2.data.build", "detectron2_records", "hook_build"),
    ],
    "ultralytics": [("ultralytics.data.base", "ultralytics_labels", "hook_dataset")],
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
