"""The driver of the native threads, as Pipeline and --fast use it."""

import dataclasses
import gc
import signal
import threading
import time

import numpy as np
import psutil
import pytest
import torch

from accelerators import host_allocator, stand_in
from children import status_of_fork, wait_until
from mock_servers import Request, numbered, serving
from onecopy import vision
from onecopy.vision._engine import Driver, Extras, Pinning, Positions
from onecopy.vision._engine import driver as driver_module
from sample_coco import noise
from sample_photos import draw_photos
from systems import needs_fork, needs_signals

STEPS = [vision.ResizeShortestEdge([31, 32, 45]), vision.Pad(8)]


def recipe_of(dataset, steps=STEPS, extras=None, is_ragged=False, **options):
    settings = vision.Pipeline(dataset, output="numpy", **options)._settings
    return dataclasses.replace(settings, extras=extras or Extras(), is_ragged=is_ragged).recipe(steps)


def batch_of(*rows):
    return Positions.around(0, len(rows), np.array(rows, np.uint64))


def rendered(recipe, *rows, pinning=None):
    driver = Driver(2)
    driver.submit(recipe, 0, batch_of(*rows), pinning)
    return driver.take()


@pytest.fixture
def photos(tmp_path):
    return vision.Detection(draw_photos(tmp_path, side=60), tmp_path)


@pytest.fixture
def web():
    """Serves a thousand images, but 0.png only once `release` is set."""
    with serving() as server:
        server.release, server.hangs = threading.Event(), threading.Event()

        def answer(request):
            if request.path.endswith("/0.png"):
                server.hangs.set()
                server.release.wait(60)
            Request.serve(request)

        server.files = {f"data/{i}.png": numbered(i % 100) for i in range(1000)}
        records = [{"file_name": f"{i}.png"} for i in range(1000)]
        server.recipe = recipe_of(vision.Records(records, f"{server.url}/data"), [])
        server.answer = answer
        yield server
        server.release.set()


def test_a_time_out_loses_no_batch(web):
    driver = Driver(1)
    for row in (0, 1):
        driver.submit(web.recipe, 0, batch_of(row))
    assert (driver.take(0), driver.take(0.06), driver.pending) == (None, None, 2)
    web.release.set()
    assert [driver.take().rows.tolist() for _ in range(2)] == [[0], [1]]


@needs_signals
def test_ctrl_c_loses_no_batch(web):
    driver = Driver(1)
    driver.submit(web.recipe, 0, batch_of(0, 5))

    def take_until_interrupted():
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        driver.take()

    with pytest.raises(KeyboardInterrupt):
        take_until_interrupted()
    web.release.set()
    assert driver.take().rows.tolist() == [0, 5]


def test_a_read_that_hangs_holds_up_nothing_once_it_is_cancelled(web):
    driver = Driver(1)
    driver.submit(web.recipe, 0, batch_of(0))
    assert web.hangs.wait(60)
    driver.cancel()
    driver.submit(web.recipe, 0, batch_of(7))
    assert (driver.take(30).rows.tolist(), driver.pending) == ([7], 0)


def test_a_step_that_hangs_holds_up_nothing_once_it_is_cancelled(photos):
    driver, hangs, release = Driver(1), threading.Event(), threading.Event()

    def hang(sample, rng):
        hangs.set()
        release.wait(60)

    driver.submit(recipe_of(photos, [hang]), 0, batch_of(0))
    assert hangs.wait(60)
    driver.cancel()
    driver.submit(recipe_of(photos), 0, batch_of(7))
    assert driver.take(30).rows.tolist() == [7]
    release.set()


def settled(count):
    """Returns what `count` gives, once that has stopped growing."""
    before = None
    while (now := count()) != before:
        before = now
        time.sleep(0.15)
    return now


def test_reading_ahead_is_bounded_however_many_batches_wait(web, monkeypatch):
    monkeypatch.setattr(driver_module, "_READ_AHEAD_PER_THREAD", 1)
    driver = Driver(1)
    for first in range(1, 801, 4):
        driver.submit(web.recipe, 0, batch_of(*range(first, first + 4)))
    assert driver.take().rows.tolist() == [1, 2, 3, 4]
    # One batch is taken and two are rendered. Then come one batch's files, 8 for the thread and 2 a reader.
    assert 16 <= settled(lambda: len(web.requests)) <= 3 * 4 + 4 + 8 + 2 * 16


def test_files_past_the_bound_are_read_again_to_the_same_pixels(photos, monkeypatch):
    expected = rendered(recipe_of(photos), *range(12)).images.numpy()
    monkeypatch.setattr(driver_module, "_MAX_FILE_BYTES", 0)
    for name in ("_QUICK_FILE_BYTES", "_READ_AHEAD_PER_THREAD"):
        monkeypatch.setattr(driver_module, name, 0)
    np.testing.assert_array_equal(rendered(recipe_of(photos), *range(12)).images.numpy(), expected)


@pytest.mark.parametrize(
    ("budget", "continues", "made"), [(1 << 20, 1, 8), (1 << 13, 1, 4), (1, 1, 2), (1, 3, 6)]
)
def test_pinned_pixels_are_bounded_as_torch_rounds_them(photos, monkeypatch, budget, continues, made):
    """Four threads want eight images. Each has 4,107 bytes, which torch rounds up to 8,192."""
    monkeypatch.setattr(driver_module, "_RENDER_AHEAD_PER_THREAD", budget)
    driver, recipe = Driver(4), recipe_of(photos, [vision.Resize((37, 37))])
    gc.collect()
    with stand_in():
        before = host_allocator.used_bytes
        for number in range(30):
            driver.submit(recipe, 0, batch_of(number % 12), Pinning(0), continues=number % continues != 0)
        wait_until(lambda: host_allocator.used_bytes - before >= made * 8192)
        assert settled(lambda: host_allocator.used_bytes) - before == made * 8192
        driver.cancel()
        wait_until(lambda: host_allocator.used_bytes == before)


def test_pinned_arrays_are_views_of_fresh_tensors_that_share_nothing(photos):
    recipe = recipe_of(photos, [*STEPS, vision.Normalize()], Extras(class_maps=True), masks="overlap")
    plain = rendered(recipe, 0, 1, 2)
    with stand_in():
        batch = rendered(recipe, 0, 1, 2, pinning=Pinning(0))
        names = "images", "instance_maps", "byte_maps", "class_maps"
        tensors = [getattr(batch, name).tensor() for name in names] + [batch.tensor(batch.boxes)]
        assert all(tensor.is_pinned() for tensor in (*tensors, batch.image(1).tensor()))
        assert not plain.images.tensor().is_pinned()
        assert tensors[0].untyped_storage()._cdata == batch.pixel_block.untyped_storage()._cdata
        assert len({tensor.untyped_storage().data_ptr() for tensor in tensors}) == len(tensors)
    for name, tensor in zip(names, tensors, strict=False):
        assert torch.equal(tensor, getattr(plain, name).tensor())
    np.testing.assert_array_equal(tensors[-1], plain.boxes)


def test_a_batch_is_made_in_ordinary_memory_if_pinning_fails(photos, monkeypatch):
    def no_memory(*size, **options):
        raise RuntimeError("CUDA error: out of memory")

    recipe = recipe_of(photos)
    with stand_in(), monkeypatch.context() as patched:
        patched.setattr(torch, "empty", no_memory)
        batch = rendered(recipe, 0, 1, pinning=Pinning(0))
        assert not batch.images.tensor().is_pinned()
        assert not batch.tensor(batch.boxes).is_pinned()
    np.testing.assert_array_equal(batch.images.numpy(), rendered(recipe, 0, 1).images.numpy())


def test_a_failed_image_is_set_aside_and_the_rest_close_up(photos, tmp_path):
    recipe = recipe_of(photos, [vision.Resize((20, 20))], masks="bits")
    expected = rendered(recipe, 3, 2)
    (tmp_path / "1.jpg").unlink()
    batch = rendered(recipe, 3, 1, 2)
    assert (batch.samples.tolist(), batch.rows.tolist()) == ([0, 2], [3, 2])
    assert [isinstance(error, FileNotFoundError) for error in batch.failures] == [True]
    np.testing.assert_array_equal(batch.images.numpy(), expected.images.numpy())
    np.testing.assert_array_equal(batch.masks(1).numpy(), expected.masks(1).numpy())
    assert len(rendered(recipe, 1)) == 0


@pytest.mark.parametrize("channels_last", [False, True])
def test_one_image_is_the_unpadded_part_whether_or_not_the_recipe_is_ragged(photos, channels_last):
    padded, ragged = (
        rendered(recipe_of(photos, is_ragged=each, channels_last=channels_last), *range(6))
        for each in (False, True)
    )
    assert (padded.is_stacked, ragged.is_stacked) == (True, False)
    for number, (height, width) in enumerate(padded.sizes):
        for batch in (padded, ragged):
            expected = padded.images.numpy()[number, :, :height, :width]
            np.testing.assert_array_equal(batch.image(number).tensor(), expected)


@pytest.mark.parametrize("relative_to", ["image", "padded"])
def test_relative_boxes_are_centres_and_sides_in_float32(photos, relative_to):
    batch = rendered(recipe_of(photos, extras=Extras(relative_to=relative_to)), *range(6))
    sizes = batch.sizes[batch.image_numbers] if relative_to == "image" else np.array([batch.padded])
    low, high = batch.boxes[:, :2], batch.boxes[:, 2:]
    expected = np.hstack([(low + high) / 2, high - low]) / np.tile(sizes[:, ::-1], 2).astype(np.float32)
    assert len(expected) >= 6
    np.testing.assert_array_equal(batch.relative_boxes, expected, strict=True)


@pytest.mark.parametrize(
    ("counts", "dtype"), [((2, 255), np.uint8), ((2, 256), np.int32), ((2, 0), np.float32)]
)
def test_collated_maps_have_ultralytics_dtype_and_classes(tmp_path, counts, dtype):
    noise(64, 64).save(tmp_path / "a.png")

    def instance(number):
        x, y = 4 * (number % 16), 4 * (number // 16)
        outline = [x, y, x + 3, y, x + 3, y + 3, x, y + 3]
        return {"bbox": [x, y, 3, 3], "category_id": 1 + number % 5, "segmentation": [outline]}

    records = [{"file_name": "a.png", "annotations": list(map(instance, range(count)))} for count in counts]
    extras = Extras(class_maps=True, collates_maps=True)
    batch = rendered(recipe_of(vision.Records(records, tmp_path), [], extras, masks="overlap"), 0, 1)
    maps = batch.instance_maps.numpy()
    assert (maps.dtype, tuple(maps.max((1, 2)))) == (dtype, counts)
    for number, labels in enumerate(np.split(batch.labels, batch.offsets[1:-1])):
        classes = np.array([labels[-1] if len(labels) else 0, *labels], np.float32)
        np.testing.assert_array_equal(batch.class_maps.numpy()[number], classes[maps[number].astype(int)])


def thread_ids():
    return {thread.id for thread in psutil.Process().threads()}


def test_a_pipelines_threads_outlive_an_epoch_and_end_with_the_pipeline(photos):
    before, seen = thread_ids(), set()
    pipeline = vision.Pipeline(photos, [lambda sample, rng: seen.add(threading.get_native_id())], threads=1)
    for _ in range(3):
        assert len(list(pipeline)) == 12
    assert len(seen) == 1
    del pipeline
    wait_until(lambda: thread_ids() <= before)


def test_two_iterators_of_a_pipeline_run_at_once(photos):
    pipeline = vision.Pipeline(photos, STEPS, shuffle=True, batch_size=2)
    expected = [[batch.image_ids for batch in pipeline] for _ in range(2)]
    pipeline.set_epoch(0)
    found = [(first.image_ids, second.image_ids) for first, second in zip(pipeline, pipeline, strict=True)]
    assert found == list(zip(*expected, strict=True))


@needs_fork
def test_a_forked_child_gets_threads_of_its_own(photos):
    driver, recipe = Driver(1), recipe_of(photos)
    driver.submit(recipe, 0, batch_of(1))
    driver.take()

    def row_in_child():
        driver.submit(recipe, 0, batch_of(9))
        return int(driver.take(30).rows[0])

    assert status_of_fork(row_in_child) == 9
