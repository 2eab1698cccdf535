"""The recipes, by the family of their trainers."""

from onecopy.vision._recipes.classification import imagenet, timm
from onecopy.vision._recipes.detectron2 import mask_rcnn
from onecopy.vision._recipes.detrs import detr, rf_detr, rt_detr
from onecopy.vision._recipes.openmmlab import nuscenes_cameras, rtmdet, selsa, semantic, yolov3, yolox
from onecopy.vision._recipes.yolo import ultralytics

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
