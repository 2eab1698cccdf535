"""Generated programs see from `--fast` what they see from torch's loader, but for the random draws."""

import contextlib
import dataclasses
import itertools
import os
import random
import shutil
import signal
import threading

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Subset, default_collate, get_worker_info
from torchvision import transforms
from torchvision.datasets import ImageFolder

from accelerators import stand_in
from fast_runs import fast
from sample_photos import settle
from systems import needs_fork, needs_signals

pytestmark = needs_fork

IMAGES = 24
PROGRAMS = 60 * int(os.environ.get("DIFFERENTIAL_SCALE", "1"))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Each image has a class of its own, and that class's number as its red."""
    folder = tmp_path_factory.mktemp("numbered")
    for number in range(IMAGES):
        (folder / f"{number:02}").mkdir()
        pixels = np.random.default_rng(number).integers(0, 255, (20, 24, 3), np.uint8)
        pixels[..., 0] = number
        Image.fromarray(pixels).save(folder / f"{number:02}/image.png")
    settle()
    return folder


def steps(size, is_random=False):
    resize = transforms.RandomResizedCrop(size) if is_random else transforms.Resize((size, size))
    return transforms.Compose([resize, transforms.PILToTensor()])


def collate_with_worker(samples):
    info = get_worker_info()
    return [*default_collate(samples), f"{info.id} of {info.num_workers}" if info else "the trainer"]


def shard_samples(worker_id):
    dataset = get_worker_info().dataset
    if isinstance(dataset, ImageFolder):
        dataset.samples = dataset.samples[worker_id:] + dataset.samples[:worker_id]


class Watched:
    """A sampler that notes when it is read."""

    def __init__(self, length, notes, fails_at):
        self.length, self.notes, self.fails_at = length, notes, fails_at

    def __iter__(self):
        for position, index in enumerate(torch.randperm(self.length).tolist()):
            if position == self.fails_at:
                raise LookupError("the sampler failed")
            self.notes.append(f"sampled {index}")
            yield index


WRAPPERS = {
    "none": lambda folder: folder,
    "subset": lambda folder: Subset(folder, list(range(-1, -19, -1))),
    "concat": lambda folder: ConcatDataset([Subset(folder, range(10)), Subset(folder, range(10, 20))]),
    "from the end of a concat": lambda folder: Subset(
        ConcatDataset([folder, Subset(folder, range(5))]), range(-18, 0)
    ),
}
EDITS = {
    "none": lambda folder, dataset: None,
    "shuffle the samples": lambda folder, dataset: random.Random(0).shuffle(folder.samples),
    "relabel": lambda folder, dataset: setattr(folder, "samples", [(path, 7) for path, _ in folder.samples]),
    "insert a sample": lambda folder, dataset: folder.samples.insert(0, folder.samples[5]),
    "new steps": lambda folder, dataset: setattr(folder, "transform", steps(12)),
    "edit a step": lambda folder, dataset: setattr(folder.transform.transforms[0], "size", (6, 6)),
    "an unknown step": lambda folder, dataset: folder.transform.transforms.append(torch.Tensor.float),
    "other indices": lambda folder, dataset: setattr(dataset, "indices", list(range(18))),
}


@dataclasses.dataclass
class Program:
    workers: int
    wrapper: str
    edit: str
    edit_step: int  # of the first epoch
    sampler: str
    batch_size: int
    prefetch_factor: int
    is_persistent: bool
    is_random: bool
    pins: bool
    own_code: str
    last_step: int | None


def generate(seed):
    chance = random.Random(seed)
    return Program(
        workers=[0, 1, 2][seed % 3],
        wrapper=chance.choice(list(WRAPPERS)),
        edit=list(EDITS)[seed % len(EDITS)],
        edit_step=chance.choice([0, 1, 2]),
        sampler=chance.choice(["shuffle", "watched", "failing", "lists"]),
        batch_size=chance.choice([1, 3, 4]),
        prefetch_factor=chance.choice([1, 2]),
        is_persistent=chance.random() < 0.3,
        is_random=chance.random() < 0.3,
        pins=chance.random() < 0.4,
        own_code=chance.choice(["none", "none", "none", "collate_fn", "target_transform", "worker_init_fn"]),
        last_step=chance.choice([None, None, 3]),
    )


def loader_of(program, dataset, notes):
    options = {"num_workers": program.workers, "pin_memory": program.pins}
    if program.workers:
        options.update(prefetch_factor=program.prefetch_factor, persistent_workers=program.is_persistent)
    if program.own_code == "collate_fn":
        options.update(collate_fn=collate_with_worker)
    if program.own_code == "worker_init_fn":
        options.update(worker_init_fn=shard_samples)
    if program.sampler == "lists":
        return DataLoader(dataset, batch_sampler=[[3, 3, -1], [0], np.array([5, 6]), [99], [2, 1]], **options)
    if program.sampler != "shuffle":
        options.update(sampler=Watched(18, notes, 11 if program.sampler == "failing" else None))
    return DataLoader(dataset, program.batch_size, shuffle=program.sampler == "shuffle", **options)


def describe(batch):
    images, labels, *rest = batch
    form = type(batch), images.shape, images.dtype, images.is_pinned(), labels.dtype, labels.is_pinned()
    return form, images[:, 0, 0, 0].tolist(), labels.tolist(), rest


def run(program, root):
    """What the program sees."""
    notes = []
    relabel = (lambda label: label + 100) if program.own_code == "target_transform" else None
    folder = ImageFolder(root, steps(8, program.is_random), target_transform=relabel)
    dataset = WRAPPERS[program.wrapper](folder)
    loader = loader_of(program, dataset, notes)
    # Without workers, random steps draw from the trainer's generator.
    shares_generator = program.is_random and not program.workers
    for epoch in range(2):
        torch.manual_seed(epoch)
        try:
            batches = iter(loader)
        except LookupError as error:
            notes.append(repr(error))
            continue
        for step in itertools.islice(itertools.count(), program.last_step):
            if (epoch, step) == (0, program.edit_step):
                EDITS[program.edit](folder, dataset)
            try:
                notes.append(describe(next(batches)))
            except StopIteration:
                break
            except LookupError as error:
                notes.append(type(error))
            notes.append(None if shares_generator else torch.rand(()).item())
    return notes


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_program_sees_what_torchs_loader_shows_it(root, seed):
    program = generate(seed)
    with stand_in():
        expected = run(program, root)
        with fast() as said:
            assert run(program, root) == expected, program
    assert "runs on native threads" in said[0]


def swap_one_sample(worker_id):
    samples = get_worker_info().dataset.samples
    samples[1] = samples[-1]


def loader_that_edits_in_worker_init_fn(folder):
    return DataLoader(folder, 4, num_workers=1, worker_init_fn=swap_one_sample), int


def loader_that_edits_in_collate_fn(folder):
    def collate(samples):
        folder.samples.reverse()
        folder.transform.transforms[0].size = (5, 5)
        return default_collate(samples)

    return DataLoader(folder, 4, num_workers=1, collate_fn=collate), int


def loader_that_changes_the_default_dtype(folder):
    folder.transform.transforms[1] = transforms.ToTensor()
    return DataLoader(
        folder, 4, num_workers=1, worker_init_fn=lambda _: torch.set_default_dtype(torch.float64)
    ), int


def loader_with_shared_indices(folder):
    indices = torch.arange(8).share_memory_()
    return DataLoader(
        Subset(folder, indices), 4, num_workers=1, persistent_workers=True
    ), lambda: indices.add_(8)


@pytest.mark.parametrize(
    "make",
    [
        loader_that_edits_in_worker_init_fn,
        loader_that_edits_in_collate_fn,
        loader_that_changes_the_default_dtype,
        loader_with_shared_indices,
    ],
)
def test_edits_that_reach_torchs_workers_count(root, make):
    def run():
        loader, edit = make(ImageFolder(root, steps(8)))
        first = list(map(describe, loader))
        edit()
        return first, list(map(describe, loader))

    expected = run()
    with fast():
        assert run() == expected


def test_without_workers_an_edit_within_a_tensor_counts_at_once(root):
    mean = torch.zeros(3)
    to_floats = [transforms.Resize((8, 8)), transforms.ToTensor(), transforms.Normalize(mean, (1, 1, 1))]
    with fast():
        batches = iter(DataLoader(ImageFolder(root, transforms.Compose(to_floats)), sampler=[0, 0]))
        before = next(batches)[0]
        mean += 10
        assert torch.allclose(next(batches)[0], before - 10)


@contextlib.contextmanager
def stuck_file(root, folder):
    """Gives a dataset in which reading one file hangs, and the function that ends that."""
    dataset = ImageFolder(shutil.copytree(root, folder), steps(8))
    path = dataset.samples[10][0]
    os.rename(path, f"{path}.kept")
    os.mkfifo(path)
    os.link(path, pipe_path := f"{path}.pipe")

    def release():
        with contextlib.suppress(OSError):  # it was released before, or nobody reads it any more
            os.replace(f"{path}.kept", path)
            with (
                open(os.open(pipe_path, os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe,
                open(path, "rb") as file,
            ):
                pipe.write(file.read())

    try:
        yield dataset, release
    finally:
        release()


@needs_signals
@pytest.mark.parametrize("collate_fn", [None, collate_with_worker])
@pytest.mark.parametrize("stop", ["time-out", "Ctrl-C"])
def test_waiting_can_be_stopped_and_loses_no_batch(root, tmp_path, stop, collate_fn):
    def run(folder):
        with stuck_file(root, tmp_path / folder) as (dataset, release):
            timeout = 1.5 if stop == "time-out" else 0
            batches = iter(DataLoader(dataset, 4, num_workers=1, timeout=timeout, collate_fn=collate_fn))
            seen = [describe(next(batches)) for _ in range(2)]
            before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
            interrupt = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGVTALRM])
            if stop == "Ctrl-C":
                interrupt.start()
            with pytest.raises((RuntimeError, KeyboardInterrupt)) as raised:
                next(batches)
            signal.signal(signal.SIGVTALRM, before)
            release()
            return seen, repr(raised.value), list(map(describe, batches))

    expected = run("plain")
    with fast():
        assert run("fast") == expected
