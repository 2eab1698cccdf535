"""vision.recipes.selsa beside mmtracking's own pipeline, given the frames and the flip that we drew."""

from pathlib import Path
from unittest.mock import patch

import mmtrack
from mmcv import Config
from mmtrack.datasets import build_dataset

from onecopy import vision
from sample_videos import write_moving_boxes
from sampled import distance, with_params


def test_selsa_equals_the_configs_own_pipeline(tmp_path):
    path = write_moving_boxes(tmp_path)
    config = Config.fromfile(
        Path(mmtrack.__file__).with_name(".mim") / "configs/_base_/datasets/imagenet_vid_fgfa_style.py"
    )
    theirs = build_dataset(
        {**config.data.train[0], "ann_file": str(path), "img_prefix": str(tmp_path), "classes": ("a", "b")}
    )
    rows = {image["id"]: row for row, image in enumerate(theirs.data_infos)}
    flips = set()
    for batch, params in with_params(vision.recipes.selsa(vision.Video(path, tmp_path))):
        [[key, *references]] = batch.image_ids
        is_flipped = len(params[0]["steps"]) == 2
        flips.add(is_flipped)
        # At a video's ends mmtracking has one reference, and we have the key in place of the other.
        views = [view for view, reference in enumerate(references, 1) if reference != key]
        chosen = (references[view - 1] for view in views)

        def sample(candidates, count, chosen=chosen):
            ours = [next(chosen) for _ in range(count)]
            assert set(ours) <= set(candidates)
            return ours

        with (
            patch("random.sample", sample),
            patch("numpy.random.choice", return_value="horizontal" if is_flipped else None),
        ):
            expected = {name: value.data for name, value in theirs[rows.pop(key)].items()}
        assert distance(batch.images[0, 0], expected["img"]) < 1.001 / 57.12
        assert distance(batch.images[0, views], expected["ref_img"]) < 1.001 / 57.12
        assert distance(batch.boxes[0][0], expected["gt_bboxes"]) < 1e-3
        assert batch.labels[0][0].tolist() == expected["gt_labels"].tolist()
        boxes = [[i, *box] for i, view in enumerate(views) for box in batch.boxes[0][view].tolist()]
        assert distance(boxes, expected["ref_gt_bboxes"]) < 1e-3
    assert (rows, flips) == ({}, {False, True})
