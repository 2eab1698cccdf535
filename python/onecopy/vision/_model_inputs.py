"""A batch in the form that each framework's models take. They pad for themselves."""

import importlib
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from onecopy._errors import InputError, MissingLibraryError

_TENSORS = ("boxes", "labels", "masks", "keypoints", "crowds")

Fields = Mapping[str, Any]  # of a batch


def _imported(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingLibraryError(f"this form of a batch needs {module}: {error}. Install it.") from None


def _samples(batch: Fields) -> Iterator[SimpleNamespace]:
    if batch["images"].ndim != 4 or len(batch["boxes"]) != len(batch["image_ids"]):
        raise InputError(
            "detectors take single images with their boxes. Use this batch's fields as they are."
        )
    tensor = _imported("torch").as_tensor
    for i, (height, width) in enumerate(batch["sizes"].tolist()):
        fields = {name: batch[name] for name in _TENSORS}
        yield SimpleNamespace(
            id=batch["image_ids"][i],
            image=tensor(batch["images"][i, :, :height, :width]),
            size=(height, width),
            original_size=tuple(batch["original_sizes"][i].tolist()),
            matrix=tensor(batch["matrices"][i]),
            polygons=batch["polygons"] and batch["polygons"][i],
            **{name: None if each is None else tensor(each[i]) for name, each in fields.items()},
        )


def for_torchvision(batch: Fields) -> tuple[list[Any], list[dict[str, Any]]]:
    images, targets = [], []
    for sample in _samples(batch):
        if sample.image.is_floating_point() and batch["label_maps"] is not None:
            raise InputError(
                "this form is for detectors. For segmentation, use batch.images and batch.label_maps.long()."
            )
        if sample.image.is_floating_point():
            raise InputError("torchvision's detectors normalise for themselves. Leave out Normalize.")
        target = {"boxes": sample.boxes, "labels": sample.labels, "image_id": sample.id}
        for name, value in (("masks", sample.masks), ("iscrowd", sample.crowds)):
            if value is not None:
                target[name] = value.view(sample.image.dtype)
        if sample.keypoints is not None:
            target["keypoints"] = sample.keypoints
        images.append(sample.image / 255)
        targets.append(target)
    return images, targets


def for_detectron2(batch: Fields) -> list[dict[str, Any]]:
    structures = _imported("detectron2.structures")
    inputs = []
    for sample in _samples(batch):
        instances = structures.Instances(
            sample.size, gt_boxes=structures.Boxes(sample.boxes), gt_classes=sample.labels
        )
        if sample.masks is not None:
            instances.gt_masks = structures.BitMasks(sample.masks)
        if sample.polygons is not None:
            instances.gt_masks = structures.PolygonMasks(sample.polygons)
        if sample.keypoints is not None:
            instances.gt_keypoints = structures.Keypoints(sample.keypoints)
        if sample.crowds is not None:
            instances = instances[~sample.crowds]
        height, width = sample.original_size
        inputs.append(
            {
                "image": sample.image,
                "instances": instances,
                "image_id": sample.id,
                "height": height,
                "width": width,
            }
        )
    return inputs


def for_mmdet(batch: Fields) -> dict[str, list[Any]]:
    structures, masks = _imported("mmdet.structures"), _imported("mmdet.structures.mask")
    instance_data = _imported("mmengine.structures").InstanceData
    inputs, data_samples = [], []
    for sample in _samples(batch):
        instances = instance_data(bboxes=sample.boxes, labels=sample.labels)
        if sample.masks is not None:
            instances.masks = masks.BitmapMasks(sample.masks.cpu().numpy().view("uint8"), *sample.size)
        if sample.polygons is not None:
            instances.masks = masks.PolygonMasks(sample.polygons, *sample.size)
        x_scale, y_scale, _ = sample.matrix.diagonal().tolist()
        data = structures.DetDataSample(
            metainfo={
                "img_id": sample.id,
                "ori_shape": sample.original_size,
                "img_shape": sample.size,
                "scale_factor": (abs(x_scale), y_scale),
                "flip": x_scale < 0,
                "flip_direction": "horizontal" if x_scale < 0 else None,
            }
        )
        is_crowd = sample.labels < 0 if sample.crowds is None else sample.crowds
        data.gt_instances = instances if sample.crowds is None else instances[~is_crowd]
        data.ignored_instances = instances[is_crowd]
        inputs.append(sample.image)
        data_samples.append(data)
    return {"inputs": inputs, "data_samples": data_samples}
