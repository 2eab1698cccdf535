"""`--fast` beside mmtracking's own loader, from SELSA's stock config."""

import json
import random
from pathlib import Path
from unittest.mock import patch

import mmtrack
import pytest
from mmcv import Config
from mmtrack.datasets import build_dataloader, build_dataset
from PIL import Image

from fast_runs import check_distribution, check_evaluation, fast, summaries, summary, taken_over
from gpu_runs import check_table
from mutants.campaign import check_a_few
from mutants.of_mmtrack import subjects
from onecopy._fast import takeover
from sample_videos import write_moving_boxes
from sampled import assert_sampled_alike
from stand_in_torch import installed


@pytest.fixture
def loader_of(tmp_path):
    path = write_moving_boxes(tmp_path)
    own = {"ann_file": str(path), "img_prefix": str(tmp_path), "classes": ("a", "b")}

    def make(is_training=True, batch_size=1, flip_ratio=0.5, workers=0):
        config = Config.fromfile(
            Path(mmtrack.__file__).with_name(".mim") / "configs/_base_/datasets/imagenet_vid_fgfa_style.py"
        )
        sets = config.data.train if is_training else [config.data.val]
        for step in (step for each in sets for step in each.pipeline):
            if step.type == "SeqResize":
                step.img_scale = (100, 60)
            if step.type == "SeqRandomFlip" and is_training:
                step.flip_ratio = flip_ratio
        if not is_training:
            content = json.loads(path.read_text())
            images = [{**image, "is_vid_train_frame": False} for image in content["images"]]
            path.write_text(json.dumps({**content, "images": images}))
        sets = [{**each, **own} for each in sets]
        if batch_size > 1:  # mmtracking itself cannot stack the fewer references at a video's ends
            sets = sets[1:]
        dataset = build_dataset(sets if is_training else sets[0])
        # New workers would start from the same seed in each epoch, and repeat these few samples.
        options = {"shuffle": is_training, "seed": 0, "persistent_workers": workers > 0}
        return build_dataloader(dataset, batch_size, workers, dist=False, **options)

    return make


def summaries_of(batch):
    own = {name: value.data[0] for name, value in batch.items()}
    for at, image in enumerate(own["img"]):
        key, references = own["img_metas"][at], own["ref_img_metas"][at]
        more = [
            key["flip"],
            len(references),
            references[0].get("frame_id", 0) - key.get("frame_id", 0),
            own["ref_gt_bboxes"][at].sum(),
        ]
        yield [
            *summary(image, own["gt_bboxes"][at], own["gt_labels"][at], more),
            *summary(own["ref_img"][at][-1]),
        ]


@pytest.mark.parametrize(("batch_size", "workers"), [(1, 2), (2, 0)])
def test_training_samples_are_distributed_alike(loader_of, batch_size, workers):
    check_distribution(
        lambda **changes: loader_of(batch_size=batch_size, workers=workers, **changes),
        summaries_of,
        [{"flip_ratio": 0.3}],
    )


def without_leftovers(batch):
    """A reference has these two if the same process has had it as a key frame before."""
    for container in batch.get("ref_img_metas", []):
        for metadata in container.data[0][0]:
            for name in ("frame_stride", "num_left_ref_imgs"):
                metadata.pop(name, None)
    return batch


@pytest.mark.smoke
@pytest.mark.parametrize("workers", [0, 2])
def test_validation_batches_are_equal(loader_of, workers):
    check_evaluation(
        lambda: loader_of(False, workers=workers),
        lambda batch: batch["img"] + batch.get("ref_img", []),
        1 / 57.12,
        without_leftovers,
    )


def test_frames_of_several_sizes_are_left_to_mmtracking(loader_of, tmp_path):
    Image.new("RGB", (48, 64)).save(tmp_path / "1/20.jpg", "PNG")

    def shapes():
        return [
            [each.shape for each in batch["img"] + batch.get("ref_img", [])] for batch in loader_of(False)
        ]

    expected = shapes()
    with fast() as said:
        assert shapes() == expected
    assert "native threads (" in said[0]
    assert "have several sizes" in said[1]


def test_mutants_are_caught_and_harmless_rewrites_are_not(tmp_path):
    check_a_few(subjects(tmp_path)["selsa"], count=3)


@pytest.mark.smoke
def test_frames_are_rendered_on_the_gpu(loader_of):
    def images_of(batch):
        return [batch[name].data[0] for name in ("img", "ref_img")]

    def in_trainer():
        """Its draws are then those that it has under --gpu."""
        with patch.object(takeover, "is_possible", lambda: True):
            return iter(loader_of(workers=1))

    check_table(lambda: loader_of(workers=1), images_of, count=6, make_reference=in_trainer)
    check_table(lambda: loader_of(batch_size=2), images_of)


def test_under_gpu_the_samples_are_distributed_alike_and_the_trainers_generators_are_left_alone(loader_of):
    theirs = summaries(loader_of(workers=2), summaries_of)
    with installed(model_on=None), taken_over(ONECOPY_GPU="1") as said:
        loader = loader_of(workers=2)
        state = random.getstate()
        ours = summaries(loader, summaries_of)
        assert random.getstate() == state
    assert "in its workers" not in said[0]
    assert_sampled_alike(ours, theirs)
