"""A state that a release wrote must resume to the very samples and transforms that it would have given."""

import itertools
import json
from pathlib import Path

import pytest

from onecopy import vision
from sample_coco import draw_coco

SAVED = json.loads(Path(__file__).with_name("checkpoints_1.json").read_text())


def pipeline_of(folder, options):
    transforms = [
        vision.RandomExpand(), vision.RandomIoUCrop(), vision.ResizeShortestEdge([16, 24, 40]),
        vision.RandomFlip(), vision.RandomCrop(12, up_to=30),
    ]  # fmt: skip
    dataset = vision.Detection(draw_coco(folder, 23), folder)
    return vision.Pipeline(dataset, transforms, batch_size=3, shuffle=True, output="numpy", **options)


def summary(batches):
    return [
        [batch.image_ids, batch.matrices[:, :2, 2].round(6).tolist()]
        for batch in itertools.islice(batches, 6)
    ]


@pytest.mark.parametrize("case", SAVED, ids=lambda case: "-".join(case["options"]))
def test_version_1_resumes(tmp_path, case):
    pipeline = pipeline_of(tmp_path, case["options"])
    pipeline.load_state_dict(case["state"])
    assert summary(pipeline) == case["following"]
