"""A batch in the form that each framework's models take. They pad for themselves."""

import importlib
import math
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from onecopy._errors import InputError, MissingLibraryError

_TENSORS = ("boxes", "labels", "masks", "keypoints", "oriented_boxes", "crowds")

Fields = Mapping[str, Any]  # of a batch


def imported(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingLibraryError(f"this form of a batch needs {module}: {error}. Install it.") from None


def _unpacked(masks: Any, sizes: Any) -> Any:
    if isinstance(masks, list):
        return [_unpacked(*each) for each in zip(masks, sizes, strict=True)]
    torch = imported("torch")
    masks = torch.as_tensor(masks)
    if masks.dtype == torch.bool:
        return masks
    bits = masks.new_tensor([128, 64, 32, 16, 8, 4, 2, 1])
    return (masks[..., None] & bits).bool().flatten(-2)[..., : int(sizes[1])].contiguous()


def unpacked_masks(batch: Fields) -> list[Any]:
    if batch["masks"] is None:
        raise InputError('this batch has no masks. Pass masks="packed" to the pipeline.')
    return list(_unpacked(batch["masks"], batch["sizes"]))


def _samples(batch: Fields) -> Iterator[SimpleNamespace]:
    if batch["images"].ndim != 4 or len(batch["boxes"]) != len(batch["image_ids"]):
        raise InputError(
            "detectors take single images with their boxes. Use this batch's fields as they are."
        )
    tensor = imported("torch").as_tensor
    if batch["masks"] is not None:
        batch = {**batch, "masks": unpacked_masks(batch)}
    for i, (height, width) in enumerate(batch["sizes"].tolist()):
        fields = {name: batch[name] for name in _TENSORS}
        yield SimpleNamespace(
            id=batch["image_ids"][i],
            image=tensor(batch["images"][i, :, :height, :width]),
            size=(height, width),
            original_size=tuple(batch["original_sizes"][i].tolist()),
            matrix=None if batch["matrices"] is None else batch["matrices"][i].tolist(),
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
    structures = imported("detectron2.structures")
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


def _mmdet_geometry(matrix: list[list[float]] | None) -> dict[str, Any]:
    """Returns the metadata by which mmdetection takes predictions back to the file, if that is known."""
    if matrix is None:
        return {}
    (xx, xy, _), (yx, yy, _), _ = matrix
    directions = {(True, False): "horizontal", (False, True): "vertical", (True, True): "diagonal"}
    direction = directions.get((xx < 0, yy < 0))
    return {
        "scale_factor": (math.hypot(xx, yx), math.hypot(xy, yy)),
        "flip": direction is not None,
        "flip_direction": direction,
    }


def for_mmdet(batch: Fields) -> dict[str, list[Any]]:
    structures, masks = imported("mmdet.structures"), imported("mmdet.structures.mask")
    instance_data = imported("mmengine.structures").InstanceData
    inputs, data_samples = [], []
    for sample in _samples(batch):
        instances = instance_data(bboxes=sample.boxes, labels=sample.labels)
        if sample.masks is not None:
            instances.masks = masks.BitmapMasks(sample.masks.cpu().numpy().view("uint8"), *sample.size)
        if sample.polygons is not None:
            instances.masks = masks.PolygonMasks(sample.polygons, *sample.size)
        data = structures.DetDataSample(
            metainfo={
                "img_id": sample.id,
                "ori_shape": sample.original_size,
                "img_shape": sample.size,
                **_mmdet_geometry(sample.matrix),
            }
        )
        is_crowd = sample.labels < 0 if sample.crowds is None else sample.crowds
        data.gt_instances = instances if sample.crowds is None else instances[~is_crowd]
        data.ignored_instances = instances[is_crowd]
        inputs.append(sample.image)
        data_samples.append(data)
    return {"inputs": inputs, "data_samples": data_samples}


def _centres_and_sides(boxes: Any, size: tuple[int, int]) -> Any:
    """As shares of an image of `size`."""
    low, high = boxes[:, :2], boxes[:, 2:]
    return imported("torch").cat([(low + high) / 2, high - low], 1) / boxes.new_tensor(size[::-1] * 2)


def for_detr(batch: Fields) -> tuple[Any, Any, list[dict[str, Any]]]:
    torch = imported("torch")
    images = torch.as_tensor(batch["images"])
    is_padding = torch.ones_like(images[:, 0], dtype=torch.bool)
    targets = []
    for mask, sample in zip(is_padding, _samples(batch), strict=True):
        mask[: sample.size[0], : sample.size[1]] = False
        target = {
            "boxes": _centres_and_sides(sample.boxes, sample.size),
            "labels": sample.labels,
            "image_id": sample.labels.new_tensor([sample.id]) if type(sample.id) is int else sample.id,
            "area": (sample.boxes[:, 2:] - sample.boxes[:, :2]).prod(1),
            "iscrowd": torch.zeros_like(sample.labels) if sample.crowds is None else sample.crowds.long(),
            "orig_size": sample.labels.new_tensor(sample.original_size),
            "size": sample.labels.new_tensor(sample.size),
        }
        targets.append(target if sample.masks is None else {**target, "masks": sample.masks})
    return images, is_padding, targets


def rotated_boxes(corners: Any, size: tuple[int, int]) -> Any:
    """Centre, longer side, shorter side and an angle from -45 to 135 degrees, of rectangles."""
    torch = imported("torch")
    edges = corners[:, 1:3] - corners[:, :2]
    lengths, order = edges.norm(dim=2).sort(dim=1, descending=True)
    along = edges[torch.arange(len(edges)), order[:, 0]]
    angles = (torch.atan2(along[:, 1], along[:, 0]) + math.pi / 4) % math.pi - math.pi / 4
    shares = torch.cat([corners.mean(1), lengths], 1) / corners.new_tensor(size[::-1] * 2)
    return torch.cat([shares, angles[:, None]], 1)


def for_ultralytics(batch: Fields) -> dict[str, Any]:
    torch = imported("torch")
    samples = list(_samples(batch))
    images = torch.as_tensor(batch["images"])
    if images.is_floating_point():
        raise InputError("Ultralytics' trainers divide by 255 for themselves. Leave out Normalize.")
    height, width = images.shape[2:]

    def joined(name: str) -> Any:
        return torch.cat([getattr(sample, name) for sample in samples])

    made = {
        "img": images,
        "cls": joined("labels").float()[:, None],
        "bboxes": _centres_and_sides(joined("boxes"), (height, width)),
        "batch_idx": torch.cat([torch.full_like(each.labels, i) for i, each in enumerate(samples)]).float(),
        "im_file": tuple(batch["paths"] or map(str, batch["image_ids"])),
        "ori_shape": tuple(sample.original_size for sample in samples),
        "resized_shape": tuple(sample.size for sample in samples),
    }
    if batch["matrices"] is not None:
        made["ratio_pad"] = tuple(((y[1], x[0]), (x[2], y[2])) for x, y, _ in batch["matrices"].tolist())
    if batch["oriented_boxes"] is not None:
        made["bboxes"] = rotated_boxes(joined("oriented_boxes"), (height, width))
    if batch["keypoints"] is not None:
        made["keypoints"] = joined("keypoints") / made["cls"].new_tensor([width, height, 1])
    if batch["instance_maps"] is not None:
        maps = torch.as_tensor(batch["instance_maps"])
        made["masks"] = maps.byte() if max(len(sample.labels) for sample in samples) < 256 else maps
        # Its own loader gives the background the last instance's class.
        tables = [torch.cat([each.labels[-1:].sum(0, keepdim=True), each.labels]).float() for each in samples]
        classes = [table.index_select(0, each.flatten()) for table, each in zip(tables, maps, strict=True)]
        made["sem_masks"] = torch.stack(classes).view(maps.shape)
    return made
