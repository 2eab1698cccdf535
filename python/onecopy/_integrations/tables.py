"""Names each framework's classes for `--fast`. A table is imported only once a loader has its dataset."""

import importlib
from collections.abc import Callable
from typing import Any

from onecopy._fast import Registry, Translation
from onecopy._integrations.detectron2 import stream as detectron2_stream
from onecopy._integrations.openmmlab.mmengine_arrays import deferred_records
from onecopy._integrations.openmmlab.wrappers import REPEATING
from onecopy._integrations.rfdetr.wrappers import ALIGNED
from onecopy._integrations.stored_records import StoredRecords


def _table(module: str, name: str) -> Callable[[Any], Translation[Any]]:
    def translate(dataset: Any) -> Translation[Any]:
        kind: Callable[[Any], Translation[Any]] = getattr(
            importlib.import_module(f"{__package__}.{module}"), name
        )
        return kind(dataset)

    return translate


def _identity_in_store(holder: Any) -> object:
    """Returns the identity of records that a hook has moved into a store, or of an mmengine dataset's."""
    records = holder if type(holder) is StoredRecords else None
    if hasattr(holder, "serialize_data"):
        records = deferred_records(holder)
    return None if records is None else records.identity


REGISTRY = Registry(
    translations={
        "detectron2.data.common.MapDataset": _table("detectron2.table", "Detectron2"),
        "mmdet.datasets.dataset_wrappers.MultiImageMixDataset": _table("openmmlab.mmdet_table", "MmDet"),
        "mmdet.datasets.base_det_dataset.BaseDetDataset": _table("openmmlab.mmdet_table", "MmDet"),
        "mmdet3d.datasets.det3d_dataset.Det3DDataset": _table("openmmlab.mmdet3d_table", "MmDet3d"),
        "mmseg.datasets.basesegdataset.BaseSegDataset": _table("openmmlab.mmseg_table", "MmSeg"),
        "mmtrack.datasets.coco_video_dataset.CocoVideoDataset": _table("openmmlab.mmtrack_table", "MmTrack"),
        "rfdetr.datasets.coco.CocoDetection": _table("rfdetr.table", "RfDetr"),
        "timm.data.dataset.ImageDataset": _table("torchvision.table", "TimmFolder"),
        "torchvision.datasets.folder.DatasetFolder": _table("torchvision.table", "TorchvisionFolder"),
        "ultralytics.data.dataset.YOLODataset": _table("ultralytics.table", "Ultralytics"),
    },
    wrappers={
        "mmdet3d.datasets.dataset_wrappers.CBGSDataset": REPEATING,
        "mmengine.dataset.dataset_wrapper.RepeatDataset": REPEATING,
        "mmengine.dataset.dataset_wrapper.ClassBalancedDataset": REPEATING,
        "rfdetr.training.module_data.GradAccumAlignedDataset": ALIGNED,
    },
    streams={"detectron2.data.common.ToIterableDataset": detectron2_stream.check},
    identity_in_store=_identity_in_store,
    seeding_functions=frozenset(
        {
            "detectron2.worker_init_reset_seed",
            "lightning.pl_worker_init_function",
            "lightning_fabric.pl_worker_init_function",
            "mmengine.worker_init_fn",
            "mmtrack.worker_init_fn",
            "rfdetr._worker_init_fn",
            "timm._worker_init",
            "transformers.seed_worker",
            "ultralytics.seed_worker",
        }
    ),
    home=f"{__name__}:REGISTRY",
)
