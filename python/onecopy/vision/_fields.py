"""The fields of a `Batch`, from a rendered one."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from onecopy import _core
from onecopy.vision._engine import Delivery, Pixels, RenderedBatch, Shipment, split

Fields = dict[str, Any]


@dataclass
class Delivered:
    fields: Fields
    shipment: Shipment  # has the arrays of which `fields` has parts


def _by_sample(fields: Fields, views: int) -> None:
    """Gives each field a second axis, for the images of one sample."""
    for name, value in fields.items():
        if isinstance(value, list):
            fields[name] = [value[first : first + views] for first in range(0, len(value), views)]
        else:
            fields[name] = value.reshape(-1, views, *value.shape[1:])


def _instances(rendered: RenderedBatch) -> dict[str, NDArray[Any]]:
    wanted = rendered.recipe.native
    arrays: dict[str, NDArray[Any]] = {"boxes": rendered.boxes, "labels": rendered.labels}
    if wanted.has_crowds:
        arrays["crowds"] = rendered.crowds
    if wanted.keypoint_count:
        arrays["keypoints"] = rendered.keypoints
    if wanted.has_oriented_boxes:
        arrays["oriented_boxes"] = rendered.oriented_boxes
    return arrays


def _host_fields(rendered: RenderedBatch) -> Fields:
    """Returns the fields that Python slices and looks things up by, and those that the dataset adds."""
    datasets = rendered.recipe.datasets
    fields: Fields = {
        "sizes": rendered.sizes,
        "original_sizes": rendered.original_sizes,
        "indices": rendered.rows,
        "image_ids": rendered.image_ids,
        "paths": rendered.paths,
    }
    if rendered.knows_matrices:
        fields["matrices"] = rendered.matrices
    if rendered.recipe.native.masks is _core.MaskForm.POLYGONS and not len(rendered.image_labels):
        fields["polygons"] = list(map(rendered.polygons, range(len(rendered))))
    if datasets.views:
        _by_sample(fields, datasets.views)
    datasets.parts[0]._complete(fields)
    return fields


def deliver(rendered: RenderedBatch, delivery: Delivery) -> Delivered:
    """Converts a batch that has some image. It crosses to a device in whole arrays, and is split there."""
    host = _host_fields(rendered)
    for name in ("sizes", "original_sizes", "indices", "matrices"):
        if name in host:
            host[name] = delivery.on_host(host[name])
    has_instances = not len(rendered.image_labels)
    instances = _instances(rendered) if has_instances else {}
    whole: dict[str, Pixels | NDArray[Any] | None] = {
        "images": rendered.images,
        "label_maps": rendered.label_maps,
        "instance_maps": rendered.instance_maps,
        "soft_labels": rendered.soft_labels,
        "labels": rendered.image_labels,
        "intrinsics": host.get("intrinsics"),
        **instances,
    }
    has_masks = has_instances and rendered.recipe.native.masks is _core.MaskForm.BITS
    masks = list(map(rendered.masks, range(len(rendered)))) if has_masks else []
    shipment = delivery.send(
        rendered, {name: each for name, each in whole.items() if each is not None}, masks
    )
    fields: Fields = {"boxes": [], **shipment.arrays}
    if "intrinsics" in host:
        host["intrinsics"] = fields.pop("intrinsics")  # which has the axis of views already
    for name in instances:
        fields[name] = split(fields[name], rendered.offset_list)
    if has_masks:
        fields["masks"] = shipment.masks
    if views := rendered.recipe.datasets.views:
        _by_sample(fields, views)
    return Delivered(fields | host, shipment)
