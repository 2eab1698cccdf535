"""Real YOLO sets, beside Ultralytics' own reader."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from ultralytics.data import YOLODataset

from onecopy import vision
from support import DATA, needs_data


@needs_data
@pytest.mark.filterwarnings("ignore:onecopy")
@pytest.mark.parametrize(
    ("name", "split", "folder", "task"),
    [
        ("coco8", "train", "images/train", "detect"),
        ("coco8", "val", "images/val", "detect"),
        ("coco8-seg", "train", "images/train", "segment"),
        ("coco8-seg", "val", "images/val", "segment"),
        ("coco8-pose", "train", "images/train", "pose"),
        ("coco8-pose", "val", "images/val", "pose"),
        ("dota8", "train", "images/train", "obb"),
        ("roboflow", "val", "valid/images", "detect"),
        ("jp_coins", "train", "images", "detect"),
    ],
)
def test_labels_equal_ultralytics(tmp_path, name, split, folder, task):
    root = shutil.copytree(DATA / "yolo" / name, tmp_path / name)  # Ultralytics writes into it
    [description] = root.glob("*.yaml")
    data = yaml.safe_load(description.read_text())
    names = data["names"] if isinstance(data["names"], dict) else dict(enumerate(data["names"]))
    dataset = vision.Detection(description, split=split)
    theirs = YOLODataset(
        img_path=str(root / folder), data=data | {"names": names}, task=task, augment=False
    ).labels
    assert [category["name"] for category in dataset.categories] == list(map(str, names.values()))
    assert [record["file_name"] for record in dataset] == [Path(label["im_file"]).name for label in theirs]
    for record, label in zip(dataset, theirs, strict=True):
        size, instances = np.array([record["width"], record["height"]]), record["annotations"]
        assert tuple(size[::-1]) == label["shape"]
        assert [each["category_id"] for each in instances] == label["cls"].ravel().tolist()
        boxes = np.reshape([each["bbox"] for each in instances], (-1, 4))
        boxes[:, :2] += boxes[:, 2:] / 2
        assert np.allclose(boxes, label["bboxes"] * np.tile(size, 2), atol=0.01)
        if task == "pose":
            assert np.allclose(
                [each["keypoints"] for each in instances],
                (label["keypoints"] * [*size, 1]).reshape(len(instances), -1),
                atol=0.01,
            )
        if task in ("segment", "obb"):
            for each, ring in zip(instances, label["segments"], strict=True):
                points = each["oriented_box"] if task == "obb" else each["segmentation"][0]
                assert np.allclose(points, (ring * size).ravel(), atol=0.01)
