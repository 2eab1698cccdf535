"""vision.Records."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from onecopy._datasets.kitti import KITTI
from onecopy._errors import ArgumentTypeError
from onecopy._formats import kitti
from onecopy._formats import records as record_forms
from onecopy._storage import Location
from onecopy.vision._arguments import applies_exif
from onecopy.vision._source import Source, folder_or_storage


class Records(Source):
    """One record for each image, as detectron2, OpenMMLab or torchvision write them.

    They are rewritten into a store, which `dataset[i]` shows. For a `SharedList` that happens once per
    machine. Labels are the records' own numbers. A record has "file_name" or "img_path", and then any of:

    - "annotations", as in detectron2. A box without a "bbox_mode" is x, y, width, height.
    - "instances", as in mmdetection, or "boxes" and "labels", as in torchvision. Their boxes are corners.
    - "sem_seg_file_name" or "seg_map_path": a mask, which gives `batch.label_maps`.
    - "label" or "gt_label", for classification.

    Args:
        records: A `SharedList`, any other iterable of dicts, or a `KITTI` object.
        images: The folder that relative paths start from. Or a URL, a zip, a tar, or a list or pattern of
            shards.
        categories: The name of each label, or a dict that may list its "keypoints" too.
        exif: "apply" turns each image upright by its EXIF orientation, and "ignore" leaves it as stored.

    Raises:
        onecopy.Error: If a record is in none of those forms. The message has its position.

    Examples:
        >>> dataset = vision.Records([{"file_name": "a.jpg", "boxes": [[5, 5, 60, 40]], "labels": [0]}])
    """

    def __init__(
        self,
        records: Iterable[Mapping[str, Any]],
        images: Location = ".",
        *,
        categories: Iterable[str | Mapping[str, Any]] = (),
        exif: Literal["apply", "ignore"] = "apply",
    ) -> None:
        if isinstance(records, str | bytes | Mapping) or not isinstance(records, Iterable):
            raise ArgumentTypeError(
                f"records must be a list of dicts, not {type(records).__name__}. For a file, use Detection."
            )
        is_upright = applies_exif(exif)
        folder, storage = folder_or_storage(
            images, "Give the folder that the records' paths are relative to."
        )
        listed = list(categories)
        if not listed and isinstance(records, KITTI):
            listed = list(kitti.TYPES)
        contents = record_forms.read_records(records, folder or "/", listed).with_storage(storage)
        super().__init__(dataclasses.replace(contents, applies_exif=is_upright))
