"""Real Pascal VOC sets, beside mmdetection's own reader."""

import numpy as np
import pytest
from mmdet.datasets import VOCDataset, XMLDataset

from onecopy import vision
from support import DATA, needs_data


def assert_same(dataset, theirs):
    assert len(dataset) == len(theirs) > 0
    for row, record in enumerate(dataset):
        info = theirs.get_data_info(row)
        assert info["img_path"].endswith(record["file_name"])
        assert (record["width"], record["height"]) == (info["width"], info["height"])
        for ours, instance in zip(record["annotations"], info["instances"], strict=True):
            x, y, width, height = ours["bbox"]
            # mmdetection drops the fractions, and counts pixels from 0 where the files count from 1.
            assert (np.floor(np.round([x, y, x + width, y + height], 6)) - 1).tolist() == instance["bbox"]
            assert (ours["category_id"], ours["iscrowd"]) == (instance["bbox_label"], instance["ignore_flag"])


@needs_data
def test_a_devkit_equals_vocdataset():
    root = DATA / "voc/mmdetection/VOCdevkit"
    theirs = VOCDataset(
        data_root=str(root),
        ann_file="VOC2007/ImageSets/Main/trainval.txt",
        data_prefix={"sub_data_root": "VOC2007/"},
    )
    assert_same(vision.Detection(root), theirs)


@needs_data
@pytest.mark.parametrize(
    ("name", "images", "files"),
    [("voc2012", "images", "gt_annotations"), ("bccd", "JPEGImages", "Annotations")],
)
def test_other_sets_equal_xmldataset(tmp_path, name, images, files):
    root = DATA / "voc" / name
    dataset = vision.Detection(root)
    (tmp_path / "all.txt").write_text("\n".join(sorted(path.stem for path in root.glob(f"{files}/*.xml"))))
    theirs = XMLDataset(
        ann_file=str(tmp_path / "all.txt"),
        data_prefix={"sub_data_root": str(root)},
        img_subdir=images,
        ann_subdir=files,
        metainfo={"classes": [category["name"] for category in dataset.categories]},
    )
    assert_same(dataset, theirs)
