"""Sampling, resuming, the last step, and what `stats()` says."""

import collections
import itertools
import json
import subprocess
import time
from unittest import mock

import pytest
import torch

import onecopy
from accelerators import stand_in
from batches import contents, ids
from children import run_python
from onecopy import vision
from sample_coco import draw_coco, noise, write_coco
from support import ROOT
from systems import needs_posix

TRANSFORMS = [vision.RandomResizedCrop(12), vision.PhotometricDistortion()]


def pipeline_of(dataset, **options):
    return vision.Pipeline(
        dataset, TRANSFORMS, **{"batch_size": 4, "shuffle": True, "output": "numpy", **options}
    )


@pytest.mark.parametrize("world_size", [1, 3, 30])
def test_evaluation_sees_each_sample_exactly_once(dataset, world_size):
    ranks = [
        pipeline_of(dataset, rank=r, world_size=world_size, exactly_once=True) for r in range(world_size)
    ]
    lengths, epochs = list(map(len, ranks)), list(map(list, ranks))
    assert sorted(ids(itertools.chain(*epochs))) == list(range(100, 123))
    assert lengths == list(map(len, epochs))


def test_rare_categories_are_repeated_and_transformed_anew(tmp_path):
    noise(30, 20).save(tmp_path / "a.png")
    images = [{"id": i, "file_name": "a.png"} for i in range(21)]
    annotations = [{"image_id": i, "category_id": 1 + (i < 2), "bbox": [0, 0, 30, 20]} for i in range(20)]
    dataset = vision.Detection(write_coco(tmp_path, images, annotations, [{"id": 1}, {"id": 2}]), tmp_path)
    ranks = [
        pipeline_of(dataset, repeat_threshold=0.625, skip_empty=True, batch_size=1, rank=r, world_size=2)
        for r in (0, 1)
    ]
    counts = collections.Counter()
    for _ in range(50):
        length, epochs = len(ranks[0]), list(map(list, ranks))
        assert list(map(len, epochs)) == [length, length]
        counts.update(ids(epochs[0] + epochs[1]))
        assert len({batch.images.tobytes() for batch in epochs[0] + epochs[1] if batch.image_ids == [0]}) >= 2
    assert 230 < counts[0] + counts[1] < 275  # sqrt(0.625 / 0.1) = 2.5 times an epoch
    assert all(50 <= counts[i] < 60 for i in range(2, 20))
    assert counts[20] == 0


def test_endless_batches_are_whole_and_even(dataset):
    pipeline = pipeline_of(dataset, endless=True, batch_size=50)
    batches = list(itertools.islice(pipeline, 4))
    assert [len({image.tobytes() for image in batch.images}) for batch in batches] == [50] * 4
    assert all(set(collections.Counter(batch.image_ids).values()) == {2, 3} for batch in batches)
    assert pipeline
    with pytest.raises(TypeError, match="no length"):
        len(pipeline)
    with pytest.raises(onecopy.Error, match="23 samples make no batch"):
        iter(pipeline_of(dataset, endless=True, batch_size=50, drop_last=True))


@pytest.mark.filterwarnings("ignore:onecopy")
def test_endless_skipping_ends_if_nothing_loads(dataset, tmp_path):
    for path in tmp_path.glob("*.png"):
        path.unlink()
    with pytest.raises(onecopy.Error, match="none of the 24 images loads"):
        next(iter(pipeline_of(dataset, endless=True, on_error="skip")))


@pytest.mark.parametrize("taken", [0, 2, 6, 9])
@pytest.mark.parametrize("endless", [False, True])
def test_a_resumed_run_goes_on_with_the_same_batches(dataset, taken, endless):
    def run(pipeline):
        for epoch in itertools.count(pipeline.state_dict()["epoch"]):
            pipeline.set_epoch(epoch)
            yield from pipeline

    first = pipeline_of(dataset, endless=endless, threads=1)
    running = run(first)
    contents(running, taken)
    second = pipeline_of(dataset, endless=endless, threads=5)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert contents(run(second), 10) == contents(running, 10)
    assert second.stats()["batches"] == 10


def test_a_state_that_does_not_fit_is_refused_in_mid_epoch_only(dataset):
    pipeline, other = pipeline_of(dataset), pipeline_of(dataset, batch_size=5)
    running = iter(pipeline)
    next(running)
    state = pipeline.state_dict()
    for bad, message in [
        (state, "batch_size=4, and this pipeline has batch_size=5"),
        ({**state, "version": 2}, "Upgrade onecopy"),
        ({**state, "step": -1}, "damaged"),
        (onecopy.DataLoader([1]).state_dict(), "not a state of onecopy.vision.Pipeline"),
    ]:
        with pytest.raises(onecopy.Error, match=message):
            other.load_state_dict(bad)
    list(running)
    other.load_state_dict(pipeline.state_dict())
    assert (other.state_dict()["epoch"], len(ids(other))) == (1, 23)
    other.load_state_dict({})
    assert other.state_dict()["epoch"] == 0


def test_the_last_step_makes_the_batch_and_its_errors_are_the_callers(dataset):
    assert list(pipeline_of(dataset, then=len)) == [4, 4, 4, 4, 4, 3]
    with pytest.raises(ZeroDivisionError):
        list(pipeline_of(dataset, then=lambda batch: 1 / 0))
    with pytest.raises(RuntimeError, match="then= raised StopIteration"):
        list(pipeline_of(dataset, then=lambda batch: next(iter(()))))


def test_cuda_means_the_device_that_is_current_at_iter(dataset, monkeypatch):
    """With a stand-in for CUDA. tests/gpu has the real one."""
    cuda = mock.MagicMock(**{"device_count.return_value": 4, "current_device.return_value": 0})
    monkeypatch.setattr(torch, "cuda", cuda)
    copies = []

    def to(tensor, device, non_blocking):
        copies.append((device, tensor.is_pinned() or not tensor.numel(), non_blocking))
        return tensor

    monkeypatch.setattr(torch.Tensor, "to", to)
    monkeypatch.setattr(torch.Tensor, "record_stream", cuda.record_stream)
    pipeline = pipeline_of(dataset, output="torch", device="cuda")
    assert not cuda.Stream.called
    for index in (3, 1, 3):
        cuda.current_device.return_value = index
        with stand_in(), mock.patch.object(torch.accelerator, "set_device_index") as set_device:
            assert list(pipeline)
        assert set(copies) == {(torch.device("cuda", index), True, True)}
        assert cuda.record_stream.call_count == len(copies)
        assert {call.args for call in set_device.call_args_list} == {(index,)}
        copies.clear()
        cuda.record_stream.reset_mock()
    assert cuda.Stream.call_args_list == [mock.call(3), mock.call(1)]


@pytest.mark.parametrize("device", ["meta", "cuda"])
def test_batches_arrive_on_the_device(dataset, tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        with pytest.raises(onecopy.Error, match="finds no GPU"):
            pipeline_of(dataset, output="torch", device=device)
        pytest.skip("there is no GPU")
    pipeline = pipeline_of(dataset, output="torch", device=device)
    for step, (batch, plain) in enumerate(
        zip(pipeline, pipeline_of(dataset, output="torch"), strict=True), 1
    ):
        assert {batch.images.device.type, batch.boxes[0].device.type} == {device}
        assert torch.equal(batch.sizes, plain.sizes)
        assert device == "meta" or torch.equal(batch.images.cpu(), plain.images)
        assert pipeline.state_dict()["step"] == step
    (tmp_path / "3.png").unlink()
    with pytest.raises(FileNotFoundError, match=r"3\.png"):
        list(pipeline)


def test_stats_name_the_bottleneck(tmp_path):
    noise(600, 600).save(tmp_path / "a.jpg", quality=95)
    dataset = vision.Records([{"file_name": "a.jpg"}] * 12, tmp_path)

    def bottleneck(size, pause=0, **options):
        pipeline = vision.Pipeline(dataset, [vision.Resize(size), vision.Normalize()], threads=1, **options)
        assert pipeline.stats()["bottleneck"] is None
        for _ in pipeline:
            time.sleep(pause)
        return pipeline.stats()["bottleneck"]

    assert bottleneck(64) == "decode"
    assert bottleneck(3000) == "transform"
    assert bottleneck(64, then=lambda batch: time.sleep(0.05)) == "then"
    assert bottleneck(64, pause=0.2) == "consumer"


@needs_posix("LD_PRELOAD")
def test_slow_storage_is_read_side_by_side_and_named(tmp_path):
    source, library = ROOT / "benchmarks/slow_storage.cpp", tmp_path / "slow.so"
    subprocess.run(["c++", "-std=c++20", "-shared", "-fPIC", source, "-o", library], check=True)
    (tmp_path / "images").mkdir()
    code = """
        import os, sys
        from onecopy import vision
        pipeline = vision.Pipeline(vision.Detection(*sys.argv[1:]), batch_size=4, threads=1, output="numpy")
        before = set(os.listdir("/proc/self/task"))  # the import's thread may not have gone yet
        most = max(len(set(os.listdir("/proc/self/task")) - before) for _ in pipeline)
        print(most, pipeline.stats()["bottleneck"])
    """
    path = draw_coco(tmp_path / "images", 100).rename(tmp_path / "coco.json")
    slow = {"LD_PRELOAD": str(library), "SLOW_FOLDER": str(tmp_path / "images"), "SLOW_MICROSECONDS": "50000"}
    assert run_python(code, path, tmp_path / "images", env=slow) == "17 read"


@pytest.mark.parametrize(
    "options",
    [
        {"masks": True},
        {"interpolation": "bicubic"},
        {"repeat_threshold": 2},
        {"exactly_once": True, "drop_last": True},
        {"device": "cpu"},
        {"device": "gpu", "output": "torch"},
        {"then": 3},
    ],
)
def test_bad_option_is_named(dataset, options):
    with pytest.raises(onecopy.Error, match=next(iter(options))):
        pipeline_of(dataset, **options)
