import collections
import os
import signal
import time

import numpy as np
import psutil
import pytest

import onecopy
from batches import contents, ids
from children import run_python, start_python, status_of_fork, wait_until
from onecopy import vision
from sample_coco import draw_coco, noise, write_coco
from systems import needs_fork, needs_signals

TRANSFORMS = [vision.ResizeShortestEdge([16, 24, 40]), vision.RandomFlip()]


def pipeline_of(dataset, **options):
    return vision.Pipeline(
        dataset, TRANSFORMS, **{"batch_size": 4, "shuffle": True, "output": "numpy", **options}
    )


def test_batches_depend_on_seed_and_epoch_but_not_on_threads(dataset):
    pipeline = pipeline_of(dataset, threads=1)
    first, second = contents(pipeline), contents(pipeline)
    assert first != second
    assert first != contents(pipeline_of(dataset, seed=1))
    other = pipeline_of(dataset, threads=7)
    other.set_epoch(1)
    assert contents(other) == second
    other.set_epoch(0)
    assert (contents(other), contents(other)) == (first, second)


def test_draws_are_spread_over_sizes_and_sides(dataset):
    pipeline = pipeline_of(dataset, batch_size=1)
    batches = [batch for _ in range(30) for batch in pipeline]
    sizes = collections.Counter(int(batch.sizes.min()) for batch in batches)
    flipped = sum(batch.boxes[0][0, 0] > batch.sizes[0, 1] / 4 for batch in batches)
    assert sorted(sizes) == [16, 24, 40]
    assert min(sizes.values()) > 180
    assert 290 < flipped < 400


def test_kept_batches_stay_valid_after_their_pipeline_is_gone(dataset):
    kept = list(pipeline_of(dataset))
    assert contents(kept) == contents(pipeline_of(dataset))


def test_reused_memory_is_padded_with_zeros(dataset):
    for batch in pipeline_of(dataset, group_by_aspect=False):
        for image, (height, width) in zip(batch.images, batch.sizes, strict=True):
            assert image.sum() == image[:, :height, :width].sum()
        batch.images[:] = 255


def test_grouping_mixes_orientations_only_in_the_leftovers(dataset):
    def mixed(batches):
        return [len(set(batch.sizes[:, 0] > batch.sizes[:, 1])) > 1 for batch in batches]

    grouped = list(pipeline_of(dataset))
    assert sorted(ids(grouped)) == list(range(100, 123))
    assert not any(mixed(grouped)[:-1])
    assert sum(mixed(pipeline_of(dataset, group_by_aspect=False))) > 1
    assert ids(pipeline_of(dataset, shuffle=False)) == list(range(100, 123))


@pytest.mark.parametrize("world_size", [2, 3, 30])
@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_take_equal_steps_and_share_the_samples(dataset, world_size, drop_last):
    ranks = [
        pipeline_of(dataset, rank=r, world_size=world_size, drop_last=drop_last) for r in range(world_size)
    ]
    epochs = [list(pipeline) for pipeline in ranks]
    assert {len(epoch) for epoch in epochs} == {len(ranks[0])}
    seen = [image_id for epoch in epochs for image_id in ids(epoch)]
    if drop_last:
        assert len(seen) == len(set(seen)) == 23 // (4 * world_size) * 4 * world_size
    else:
        assert (len(set(seen)), len(seen)) == (23, -(-23 // world_size) * world_size)


def test_rank_comes_from_the_launcher(dataset, monkeypatch):
    expected = ids(pipeline_of(dataset, rank=2, world_size=3))
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert ids(pipeline_of(dataset)) == expected
    assert len(ids(pipeline_of(dataset, world_size=1))) == 23


def test_skipping_is_counted_reported_and_leaves_the_rest_as_it_was(dataset, tmp_path):
    def by_id(pipeline):
        return {
            image_id: (image[:, :height, :width].tobytes(), boxes.tobytes())
            for batch in pipeline
            for image_id, image, (height, width), boxes in zip(
                batch.image_ids, batch.images, batch.sizes, batch.boxes, strict=True
            )
        }

    expected = by_id(pipeline_of(dataset))
    (tmp_path / "3.png").unlink()
    os.truncate(tmp_path / "8.png", 200)
    del expected[103], expected[108]
    pipeline = pipeline_of(dataset, on_error="skip")
    with pytest.warns(RuntimeWarning) as caught:
        assert by_id(pipeline) == expected
    text = " ".join(str(warning.message) for warning in caught)
    assert all(part in text for part in ("3.png", "image id 108", "skipped 2 of 23"))
    assert pipeline.stats()["skipped"] == 2


@pytest.mark.filterwarnings("ignore:onecopy")
def test_skipping_keeps_the_steps_of_ranks_equal(dataset, tmp_path):
    (tmp_path / "2.png").unlink()
    options = {"batch_size": 1, "shuffle": False, "on_error": "skip"}
    assert ids(pipeline_of(dataset, rank=0, world_size=2, **options))[:4] == [100, 104, 104, 106]
    assert len(list(pipeline_of(dataset, **options))) == 22


@pytest.mark.filterwarnings("ignore:onecopy")
@pytest.mark.parametrize("world_size", [1, 2])
def test_skipping_every_image_is_an_error(dataset, tmp_path, world_size):
    for path in tmp_path.glob("*.png"):
        path.unlink()
    with pytest.raises(onecopy.Error, match=r"none of the \d+ images loads"):
        list(pipeline_of(dataset, on_error="skip", rank=0, world_size=world_size))


def test_empty_dataset_has_no_batches(tmp_path):
    assert list(pipeline_of(vision.Detection(write_coco(tmp_path, []), tmp_path))) == []


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"threads": 0},
        {"seed": 0.5},
        {"output": "jax"},
        {"on_error": "ignore"},
        {"world_size": 4},
        {"rank": 4},
    ],
)
def test_bad_option_is_named(dataset, options):
    with pytest.raises(onecopy.Error, match=next(iter(options))):
        pipeline_of(dataset, **options)


def test_abandoned_iterators_leave_no_threads(dataset):
    before = psutil.Process().num_threads()
    pipeline = pipeline_of(dataset, threads=4)
    for _ in range(20):
        next(iter(pipeline))
    del pipeline
    wait_until(lambda: psutil.Process().num_threads() <= before)


@needs_fork
def test_forked_child_starts_its_own_epoch_and_does_not_hang(dataset):
    pipeline = pipeline_of(dataset)
    running = iter(pipeline)

    def samples_in_child():
        nonlocal running
        with pytest.raises(onecopy.Error, match="After a fork"):
            next(running)
        running = None
        return len(ids(pipeline))

    assert status_of_fork(samples_in_child) == len(ids(running)) == 23


@needs_signals
def test_ctrl_c_does_not_wait_for_the_batch(tmp_path):
    noise(2000, 2000).save(tmp_path / "a.jpg", progressive=True, quality=95)
    annotations = write_coco(tmp_path, [{"id": i, "file_name": "a.jpg"} for i in range(200)])
    code = """
        import sys
        from onecopy import vision
        dataset = vision.Detection(*sys.argv[1:])
        shrink = vision.ResizeShortestEdge(8)
        batches = iter(vision.Pipeline(dataset, [shrink], batch_size=200, threads=1, output="numpy"))
        print("started", flush=True)
        next(batches)
    """
    process = start_python(code, annotations, tmp_path)
    process.stdout.readline()
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    # The batch takes over twenty seconds.
    assert process.communicate(timeout=5)[1].strip().endswith("KeyboardInterrupt")


def test_numpy_output_needs_no_torch(tmp_path):
    code = """
        import sys
        sys.modules["torch"] = None
        import onecopy
        dataset = onecopy.vision.Detection(*sys.argv[1:])
        print(type(next(iter(onecopy.vision.Pipeline(dataset, output="numpy"))).images))
        try:
            onecopy.vision.Pipeline(dataset)
        except onecopy.Error as error:
            print(error)
    """
    kind, message = run_python(code, draw_coco(tmp_path, 1), tmp_path).splitlines()
    assert kind == str(np.ndarray)
    assert "output='numpy'" in message
