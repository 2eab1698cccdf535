"""Each framework's own training set-up, as a `Pipeline`.

`options` are those of `Pipeline`, and override the recipe's. With `train=False` each gives its
framework's evaluation set-up: nothing is random, and each sample comes once across the ranks.
"""

from onecopy.vision._recipes import (
    detr,
    imagenet,
    mask_rcnn,
    nuscenes_cameras,
    rf_detr,
    rt_detr,
    rtmdet,
    selsa,
    semantic,
    timm,
    ultralytics,
    yolov3,
    yolox,
)

__all__ = [
    "detr",
    "imagenet",
    "mask_rcnn",
    "nuscenes_cameras",
    "rf_detr",
    "rt_detr",
    "rtmdet",
    "selsa",
    "semantic",
    "timm",
    "ultralytics",
    "yolov3",
    "yolox",
]
