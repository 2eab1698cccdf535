"""A Python function among the transforms."""

import dataclasses
import threading
import time

import numpy as np
import pytest
import torchvision
from torch.utils.data import Subset

import onecopy
from children import run_python
from onecopy import vision
from sample_coco import draw_coco
from sample_scenes import VERSION, write_scenes
from sample_sets import SETS
from sampled import distance
from systems import needs_fork
from yolo_photos import write_yolo_photos


def run(dataset, steps, **options):
    return list(vision.Pipeline(dataset, steps, **{"batch_size": 4, "output": "numpy", **options}))


def add_noise(sample, rng):
    sample.image ^= rng.integers(0, 256, sample.image.shape, np.uint8)


def move_nothing(sample, rng):
    sample.matrix = np.eye(3)


def test_it_runs_off_the_callers_thread_with_a_generator_of_its_sample(dataset):
    calls = []

    def note(sample, rng):
        calls.append((threading.get_ident(), sample.index, sample.image_id, sample.epoch, rng.random()))

    pipeline = vision.Pipeline(dataset, [note, note], shuffle=True, batch_size=5)
    for _ in range(2):
        list(pipeline)
    assert threading.get_ident() not in {call[0] for call in calls}
    assert sorted(call[1:4] for call in calls) == sorted(
        2 * [(i, 100 + i, epoch) for i in range(23) for epoch in (0, 1)]
    )
    assert len({call[4] for call in calls}) == len(calls)


def test_batches_do_not_depend_on_threads(dataset):
    steps = [
        vision.RandomFlip(),
        add_noise,
        vision.Mosaic(20),
        vision.RandomApply(add_noise),
        vision.RandomCrop(30),
    ]
    alone, several, other = (
        [batch.images.tobytes() for batch in run(dataset, steps, **each)]
        for each in ({"threads": 1}, {"threads": 5}, {"seed": 1})
    )
    assert alone == several != other


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("segment", {"masks": "bits", "crowds": True, "first_label": 3}),
        ("segment", {"masks": "polygons", "bgr": True}),
        ("segment", {"masks": "overlap"}),
        ("pose", {"keypoints": True}),
        ("obb", {"oriented_boxes": True}),
        ("semantic", {}),
    ],
    ids=str,
)
def test_one_that_does_nothing_changes_nothing(tmp_path, task, options):
    if task == "semantic":
        dataset = vision.Segmentation(SETS / "semantic/ade20k/images", SETS / "semantic/ade20k/annotations")
    else:
        write_yolo_photos(tmp_path, task)
        dataset = Subset(vision.Detection(tmp_path / "data.yaml"), range(8))
    before, after = [vision.Resize(200), vision.CenterCrop(150)], [vision.RandomFlip(1)]
    for plain, batch in zip(
        run(dataset, before + after, **options),
        run(dataset, [*before, move_nothing, *after], **options),
        strict=True,
    ):
        for name in (
            "images",
            "boxes",
            "labels",
            "keypoints",
            "oriented_boxes",
            "crowds",
            "label_maps",
            "matrices",
        ):
            for ours, theirs in zip(
                *(() if each is None else each for each in (getattr(batch, name), getattr(plain, name))),
                strict=True,
            ):
                assert distance(ours, theirs) < 1e-4
        # Polygons are drawn before the flip here, and after it there.
        for ours, theirs in zip(batch.masks or (), plain.masks or (), strict=True):
            assert (ours != theirs).mean() < 0.002
        if plain.polygons:
            assert distance(batch.polygons[0][0][0], plain.polygons[0][0][0]) == 0
        if plain.instance_maps is not None:
            assert (batch.instance_maps != plain.instance_maps).mean() < 0.01


def test_it_may_change_the_size_and_the_instances(dataset):
    def side_by_side(sample, rng):
        width = sample.image.shape[1]
        boxes = np.vstack([sample.boxes, sample.boxes + np.array([width, 0, width, 0]), [[1, 1, 1, 9]]])
        return dataclasses.replace(sample, image=np.hstack([sample.image] * 2), boxes=boxes, labels=[0, 7, 0])

    for plain, batch in zip(
        run(dataset, [], batch_size=1),
        run(dataset, [side_by_side, vision.RandomVerticalFlip(1)], batch_size=1),
        strict=True,
    ):
        assert distance(batch.images, np.tile(plain.images, 2)[:, :, ::-1]) == 0
        assert (batch.boxes[0][:, 0].tolist(), batch.labels[0].tolist()) == (
            [1, 1 + plain.images.shape[3]],
            [0, 7],
        )


def test_matrices_include_its_move_or_are_absent(dataset):
    def mirror(sample, rng):
        sample.image = sample.image[:, ::-1]

    def mirror_and_say_so(sample, rng):
        mirror(sample, rng)
        sample.matrix = [[-1, 0, sample.image.shape[1]], [0, 1, 0], [0, 0, 1]]

    own, said, unsaid = (
        run(dataset, [vision.Resize((30, 40)), step, vision.CenterCrop(24)])[0]
        for step in (vision.RandomFlip(1), mirror_and_say_so, mirror)
    )
    assert distance(said.matrices, own.matrices) < 1e-9
    assert unsaid.matrices is None
    assert ("ratio_pad" in said.to_ultralytics(), "ratio_pad" in unsaid.to_ultralytics()) == (True, False)
    assert len(unsaid.to_torchvision()[0]) == 4


def test_cameras_need_to_know_its_move(tmp_path):
    write_scenes(tmp_path)
    cameras = vision.Cameras(onecopy.NuScenes(VERSION, tmp_path, verbose=False), channels="CAM_FRONT")
    assert distance(run(cameras, [move_nothing])[0].intrinsics, run(cameras, [])[0].intrinsics) == 0
    with pytest.raises(onecopy.InputError, match=r"intrinsics must follow.*Set sample\.matrix"):
        run(cameras, [add_noise])


def test_it_may_relabel_an_image_and_give_a_view(tmp_path):
    draw_coco(tmp_path, 1)

    def relabel(sample, rng):
        sample.image, sample.label = sample.image[::2, ::-1, ::-1], sample.label + 1

    dataset = vision.Records([{"file_name": "0.png", "label": 4}], tmp_path)
    [plain], [batch] = run(dataset, []), run(dataset, [relabel])
    assert (distance(batch.images, plain.images[:, ::-1, ::2, ::-1]), batch.labels.tolist()) == (0, [5])


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("kind", [ZeroDivisionError, SystemExit, StopIteration])
def test_its_exception_names_the_sample_and_the_epoch_goes_on(dataset, on_error, kind):
    def fragile(sample, rng):
        if sample.index == 6:
            raise kind("oh\ndear")

    batches = iter(vision.Pipeline(dataset, [fragile], batch_size=4, on_error=on_error))
    next(batches)
    with pytest.raises(
        onecopy.InputError, match=rf"fragile raised {kind.__name__}.* on 6.png, image id 106, .*coco.json"
    ) as caught:
        next(batches)
    assert type(caught.value.__cause__) is kind
    assert caught.value.__cause__.__traceback__
    assert next(batches).indices.tolist() == [8, 9, 10, 11]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": np.zeros((4, 4, 3), np.float32)}, "float32 of shape .* where uint8 of shape"),
        ({"image": np.zeros((3, 4, 4), np.uint8)}, r"\(height, width, 3\)"),
        ({"image": np.zeros((0, 4, 3), np.uint8)}, r"\(height, width, 3\)"),
        ({"image": np.zeros((1, 70_000, 3), np.uint8)}, "past the limit"),
        ({"boxes": [[1, 2, 3]]}, r"sample.boxes .* shape \(1, 4\)"),
        ({"boxes": None}, "sample.boxes as None"),
        ({"boxes": [[1, 2, 3, np.nan]]}, "not finite"),
        ({"boxes": []}, r"sample.labels .* shape \(0,\)"),
        ({"labels": [0.5]}, "where integers"),
        ({"labels": [-1]}, "not from 0 to"),
        ({"matrix": np.eye(2)}, r"sample.matrix .* shape \(3, 3\)"),
        ({"crowds": None}, "sample.crowds as None"),
        ({"masks": np.zeros((1, 4, 4), bool)}, "sample.masks, which the pipeline was not asked for"),
    ],
)
def test_a_bad_result_is_explained(dataset, change, message):
    with pytest.raises(onecopy.InputError, match=f"{message}.*image id 100"):
        run(dataset, [lambda sample, rng: dataclasses.replace(sample, **change)], crowds=True)


def test_returning_the_image_alone_is_explained(dataset):
    with pytest.raises(onecopy.InputError, match=r"returned ndarray\. Change the sample in place"):
        run(dataset, [lambda sample, rng: sample.image])


@pytest.mark.parametrize("step", [lambda image: image, torchvision.transforms.GaussianBlur(3), "flip"])
def test_what_is_no_function_of_a_sample_is_refused_at_once(dataset, step):
    with pytest.raises(onecopy.ArgumentTypeError, match=r"nor a function\(sample, rng\)"):
        vision.Pipeline(dataset, [step])


def test_leaving_early_stops_the_calls(dataset):
    calls = []
    for _ in vision.Pipeline(dataset, [lambda *_: calls.append(time.sleep(0.005))], endless=True):
        break
    time.sleep(0.3)
    count = len(calls)
    time.sleep(0.1)
    assert len(calls) == count


FORK = "import os; os.fork() or os._exit(0); os.wait(); next(batches)"


@pytest.mark.parametrize("ending", ["", pytest.param(FORK, marks=needs_fork)])
def test_exit_and_fork_while_it_runs(tmp_path, ending):
    code = f"""
    from onecopy import vision
    dataset = vision.Detection({str(draw_coco(tmp_path, 23))!r}, {str(tmp_path)!r})
    steps = [lambda *_: sum(range(10**5)) and None]
    batches = iter(vision.Pipeline(dataset, steps, endless=True, threads=4, output="numpy"))
    next(batches)
    {ending}
    print("done")
    """
    for _ in range(3):
        assert run_python(code).endswith("done")
