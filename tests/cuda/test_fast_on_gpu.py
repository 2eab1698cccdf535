"""`onecopy run --fast --gpu` on torchvision's ImageFolder, and what is the same for every framework."""

import gc
import os
import shutil
from unittest.mock import Mock, patch

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, default_collate
from torchvision import transforms
from torchvision.datasets import ImageFolder

import accelerators
import onecopy
from children import ONECOPY, communicated, start_python, status_of_fork
from fast_runs import fast
from gpu_runs import assert_same, check_table, places_on_gpu, seeded_batches, why_on_cpu
from onecopy._cli.main import make_parser
from onecopy.vision._engine import gpu as gpus
from sample_photos import photo, settle
from stand_in_torch import installed
from support import ROOT, python_path
from systems import needs_fork

STEPS = [transforms.RandomResizedCrop(24), transforms.ToTensor(), transforms.Normalize(0.4, 0.2)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    for number in range(32):
        (folder / str(number % 3)).mkdir(exist_ok=True)
        photo(70 + number, 90 - number, number).save(folder / f"{number % 3}/{number}.jpg")
    settle()
    return folder


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def tried_once(cache, verdicts, monkeypatch):
    """The tests have one cache, so that the steps are tried only for the first."""
    monkeypatch.setenv("ONECOPY_CACHE", str(verdicts))


def loader_of(root, steps=STEPS, **options):
    dataset = ImageFolder(root, transforms.Compose(steps))
    return DataLoader(dataset, **{"batch_size": 2, "num_workers": 1, "shuffle": True, **options})


def expected_of(make):
    with fast():
        return seeded_batches(make)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_images_arrive_on_the_gpu_and_labels_as_before(root, num_workers):
    check_table(lambda: loader_of(root, num_workers=num_workers), lambda batch: batch[:1], count=16)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_only_the_labels_are_pinned(gpu, root, num_workers):
    with fast(ONECOPY_GPU="1"):
        batch = next(iter(loader_of(root, num_workers=num_workers, pin_memory=True)))
    assert type(batch) is list
    assert batch[0].is_cuda
    assert batch[1].is_pinned()


def test_a_prefetcher_may_read_and_drop_a_batch_on_a_stream_of_its_own(gpu, root):
    expected, side = expected_of(lambda: loader_of(root)), gpu.cuda.Stream(0)

    def prefetched():
        for images, labels in loader_of(root):
            with gpu.cuda.stream(side):
                images = images.cpu()
            yield [images, labels]
            gpu.cuda.current_stream().wait_stream(side)

    with fast(ONECOPY_GPU="1"):
        assert_same(seeded_batches(prefetched), expected)
    assert gpu.counts["batches"] == 16


def test_cuda_waits_for_the_program_and_takes_over_in_mid_epoch(root):
    def batches():
        for step, batch in enumerate(loader_of(root)):
            if step == 3:
                assert not gpu.cuda.contexts
                gpu.cuda.hold(0)
            yield batch

    expected = expected_of(lambda: loader_of(root))
    with installed(model_on=None) as gpu, fast(ONECOPY_GPU="1") as said:
        found = seeded_batches(batches)
        assert [images.is_cuda for images, _ in found] == [False] * 6 + [True] * 10
        assert_same(found, expected)
    assert [line.endswith("will render on the GPU once the program uses one.") for line in said] == [True]


def test_no_context_is_started_on_another_gpu(root):
    with accelerators.stand_in(), installed(model_on=1) as gpu, fast(ONECOPY_GPU="1"):
        with patch.object(torch.accelerator, "set_device_index", gpu.cuda.contexts.add):
            assert {images.device for images, _ in loader_of(root, pin_memory=True)} == {
                torch.device("cuda", 1)
            }
            gpu.set("memory_limit", 0)
            assert any(images.is_pinned() for images, _ in loader_of(root, pin_memory=True, batch_size=32))
        assert gpu.cuda.contexts == {1}


def test_with_an_allocator_that_keeps_no_figures_the_cpu_renders(gpu, root):
    gpu.cuda.memory_allocated = Mock(side_effect=RuntimeError("does not yet support getDeviceStats"))
    with fast(ONECOPY_GPU="1") as said:
        assert not places_on_gpu(list(loader_of(root)))
    assert sum("does not tell which GPU it uses" in line for line in said) == 1


@needs_fork
def test_a_forked_child_leaves_cuda_alone(gpu, root):
    def in_child():
        is_on_cpu = not any(map(places_on_gpu, loader))
        loader._iterator = None
        gc.collect()
        return int(not is_on_cpu or any(map(places_on_gpu, loader_of(root))))

    with fast(ONECOPY_GPU="1"):
        loader = loader_of(root, persistent_workers=True)
        assert all(map(places_on_gpu, loader))
        assert status_of_fork(in_child) == 0
        assert all(map(places_on_gpu, loader))


@pytest.mark.parametrize(
    ("setting", "value", "line"),
    [
        ("memory_limit", 1000, "some batches are rendered on the CPU, because the GPU had no memory left"),
        ("spoils_rendering", 1, "images are rendered on the CPU, because "),
    ],
)
def test_a_gpu_that_fails_costs_one_line_and_no_batch_even_if_strict(gpu, root, setting, value, line):
    expected = expected_of(lambda: loader_of(root))
    gpu.set(setting, value)
    with fast(ONECOPY_GPU="1", ONECOPY_STRICT="1") as said:
        for _ in range(2):
            found = seeded_batches(lambda: loader_of(root))
            assert not places_on_gpu(found)
            assert_same(found, expected)
    assert [each.startswith(line) for each in said if "the loader of" not in each] == [True]


@pytest.mark.parametrize("num_workers", [0, 1])
def test_a_batch_with_a_sample_of_the_frameworks_own_is_copied_to_the_gpu(gpu, root, tmp_path, num_workers):
    def make():
        return loader_of(tmp_path / "copy", num_workers=num_workers, shuffle=False, pin_memory=True)

    shutil.copytree(root, tmp_path / "copy")
    photo(40, 40).save(tmp_path / "copy/0/15.jpg", "TIFF")
    expected = expected_of(make)
    with fast(ONECOPY_GPU="1"):
        found = seeded_batches(make)
    assert all(images.is_cuda and labels.is_pinned() for images, labels in found)
    assert_same(found, expected)


def test_a_batch_that_is_stacked_on_the_gpu_is_complete_for_a_prefetchers_stream(gpu, root):
    with fast(ONECOPY_GPU="1"):
        for _ in loader_of(root, num_workers=0):
            assert any(block.reads for block in gpu.blocks)
            assert not any(block.queued_reads for block in gpu.blocks)
            assert gpu.cuda.current_stream().ended < 0  # which would have waited for the model


def test_batches_of_several_datasets_are_joined_on_the_gpu_without_workers(root):
    def make():
        dataset = loader_of(root).dataset
        return DataLoader(ConcatDataset([dataset, dataset]), 4, shuffle=True)

    check_table(make, lambda batch: batch[:1])


def own_collate(samples):
    return default_collate([(image.numpy(), label) for image, label in samples])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"collate_fn": own_collate}, "its collate_fn, own_collate, would get the images"),
        ({"collate_fn": own_collate, "num_workers": 0}, "its collate_fn, own_collate, would get the images"),
        ({"worker_init_fn": lambda number: None}, "its samples are made in worker processes"),
        ({"steps": [*STEPS, lambda image: image.numpy()], "num_workers": 0}, "its loader is recorded"),
    ],
)
def test_a_loader_whose_images_unknown_code_would_get_stays_on_the_cpu(root, options, reason):
    assert reason in why_on_cpu(lambda: loader_of(root, **options))
    with installed(), fast(ONECOPY_GPU="1", ONECOPY_STRICT="1"):
        with pytest.raises(onecopy.LoaderError, match=f"would run without --gpu, because {reason}"):
            iter(loader_of(root, **options))
        assert list(loader_of(root, shuffle=False, **options))  # which is not for training


def test_without_a_gpu_one_line_says_so(gpu, root):
    gpu.cuda.count = 0
    with fast(ONECOPY_GPU="1") as said:
        assert not places_on_gpu([list(loader_of(root)) for _ in range(2)])
    assert [line for line in said if "GPU" in line] == [
        "images are rendered on the CPU, because torch finds no GPU."
    ]
    with fast(ONECOPY_GPU="1", ONECOPY_STRICT="1"), pytest.raises(onecopy.LoaderError, match="finds no GPU"):
        iter(loader_of(root))


def test_torchs_own_cuda_is_not_started(root):
    gpus._libraries.cache_clear()
    with fast(ONECOPY_GPU="1"):
        assert not places_on_gpu(list(loader_of(root)))
    assert not torch.cuda.is_initialized()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--gpu", "--gpu needs --fast"),
        ("--fast --gpu-decoding", "--gpu-decoding needs --gpu"),
        ("--fast --gpu --exact", "--gpu serves only the tables, and --exact uses none"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(flags, complaint):
    options = make_parser().parse_args(["run", *flags.split()])
    with pytest.raises(onecopy.InputError, match=complaint):
        options.run(options)
    assert "ONECOPY_GPU" not in os.environ


def test_the_command_renders_and_decodes_on_the_gpu_and_its_summary_says_so(root):
    program = """
        import sys, stand_in_torch
        from torch.utils.data import DataLoader
        from torchvision import datasets, transforms as t
        gpu = stand_in_torch.install()
        steps = t.Compose([t.RandomResizedCrop(24), t.ToTensor(), t.Normalize(0.4, 0.2)])
        loader = DataLoader(datasets.ImageFolder(sys.argv[1], steps), 8, shuffle=True, num_workers=2)
        while not gpu.counts["decoded"]:  # nvJPEG gets a share only while the trainer has to wait
            places = {images.is_cuda for images, labels in loader}
        print(places)
    """
    prefix = [*ONECOPY, "run", "--fast", "--gpu", "--gpu-decoding"]
    path = os.pathsep.join([str(ROOT / "tests/cuda"), python_path("tests")])
    output, errors = communicated(start_python(program, root, prefix=prefix, env={"PYTHONPATH": path}))
    assert output == "{True}"
    assert ", and renders on the GPU." in errors
    assert "rendered on the GPU: ImageFolder (32 samples)" in errors
    assert "may differ by one, which later steps magnify" in errors
    assert "on the CPU" not in errors
