"""vision.Segmentation."""

import os
from typing import Literal

from onecopy._errors import InputError
from onecopy._formats import LabelRule, Request, detect
from onecopy.vision._arguments import applies_exif
from onecopy.vision._source import Classes, Path, Source, checked_classes, existing_folder


class Segmentation(Source):
    """Images with a semantic mask each. Their batches have `label_maps`, which follow the transforms.

    An image and its mask have the same name but for the ending. A grey value or a palette index is the label
    itself, and 255 marks pixels to ignore. `dataset[i]` has the i-th "file_name" and "label_map".

    Args:
        images: The folder of images. Or, without `masks`, the root of a data set that has both, such as
            Pascal VOC's, or its Ultralytics YAML.
        masks: The folder of masks.
        split: Such as "val", where the data set has splits. The default is the one for training.
        classes: In the order of their labels: names, RGB colours, or a file that lists them. RGB masks need
            the colours.
        reduce_zero_label: As in mmsegmentation, for sets such as ADE20K where 0 is unlabelled: 0 becomes 255,
            and every other label one less.
        binary: For black and white masks, which are otherwise refused. With True every value but 0 becomes
            the label 1, and JPEG noise and soft edges are split halfway. With False the values are labels.
        exif: "apply" turns each image upright by its EXIF orientation, and "ignore" leaves it as stored.

    Raises:
        onecopy.Error: If a folder cannot be listed, no image has a mask, `classes` cannot be read, or the
            masks' values cannot be labels.

    Examples:
        >>> train = vision.Segmentation("images/train", "masks/train", classes=["road", "sky"])
        >>> val = vision.Segmentation("VOC2012", split="val")
    """

    def __init__(
        self,
        images: Path,
        masks: Path | None = None,
        *,
        split: str | None = None,
        classes: Classes | None = None,
        reduce_zero_label: bool = False,
        binary: bool | None = None,
        exif: Literal["apply", "ignore"] = "apply",
    ) -> None:
        if binary and reduce_zero_label:
            raise InputError("binary and reduce_zero_label cannot go together. Leave one out.")
        fix = "Give the folder of images, and then the folder of masks."
        is_described = masks is None and os.fsdecode(images).lower().endswith((".yaml", ".yml"))
        rule: LabelRule | None = None
        if reduce_zero_label:
            rule = "reduce_zero_label"
        elif binary is not None:
            rule = "binary" if binary else "as_stored"
        request = Request(
            path=os.fsdecode(images) if is_described else existing_folder(images, fix),
            masks=None if masks is None else existing_folder(masks, fix),
            split=split,
            classes=checked_classes(classes),
            label_rule=rule,
            applies_exif=applies_exif(exif),
            format_name="semantic",
        )
        super().__init__(detect(request).read())
