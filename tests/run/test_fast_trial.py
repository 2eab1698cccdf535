"""How `--fast` tries a library's steps, and when it may keep the verdict."""

import os
import random
import signal
import textwrap
import time

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset

import onecopy
from fast_runs import fast, obstacle, taken_over
from onecopy._fast.trial import verdicts
from onecopy._os import processes

torchvision = pytest.importorskip("torchvision")
transforms = torchvision.transforms

forks = pytest.mark.skipif(not processes.FORKS_AFTER_IMPORTS, reason="the trial runs in this process")


@pytest.fixture
def make_loader(tmp_path):
    (tmp_path / "cat").mkdir()
    for number in range(4):
        pixels = np.random.default_rng(number).integers(0, 256, (30, 40, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "cat" / f"{number}.png")

    def make(*steps, shuffle=False, wrap=lambda dataset: dataset):
        steps = steps or [transforms.RandomHorizontalFlip(0.5)]
        dataset = torchvision.datasets.ImageFolder(
            tmp_path, transforms.Compose([*steps, transforms.ToTensor()])
        )
        return DataLoader(wrap(dataset), batch_size=2, shuffle=shuffle)

    return make


@pytest.fixture
def trials(monkeypatch):
    """Has an item for each trial that is run. As in a new process, no verdict is remembered."""
    run, in_child = [], verdicts.in_child
    monkeypatch.setattr(verdicts, "_in_process", {})
    monkeypatch.setattr(verdicts, "in_child", lambda *given: run.append(1) or in_child(*given))
    return run


def edit_flip(monkeypatch, body):
    """As an edited release would have it: the function belongs to torchvision's module."""
    made = {}
    exec(f"def forward(self, img):\n{textwrap.indent(body, '  ')}", vars(transforms.transforms), made)
    monkeypatch.setattr(transforms.RandomHorizontalFlip, "forward", made["forward"])


def is_native(loader):
    with fast() as said:
        next(iter(loader))
    return "native threads" in said[0] and "because" not in said[0]


def test_a_verdict_serves_later_runs_until_the_code_or_a_setting_changes(make_loader, trials, monkeypatch):
    assert is_native(make_loader())
    assert trials
    verdicts._in_process.clear()
    trials.clear()
    assert is_native(make_loader())
    assert not trials
    assert is_native(make_loader(transforms.RandomHorizontalFlip(0.4)))
    assert trials
    with monkeypatch.context() as patched:
        patched.setattr(transforms.functional, "hflip", transforms.functional.vflip)
        assert "RandomHorizontalFlip does not act as onecopy's" in obstacle(make_loader)
    trials.clear()
    assert is_native(make_loader())
    assert not trials


def test_a_damaged_verdict_is_made_again(make_loader, trials, cache):
    assert is_native(make_loader())
    for path in cache.root.glob("*.verdict"):
        path.write_text('[{"reach": 3}]')
    verdicts._in_process.clear()
    trials.clear()
    assert is_native(make_loader())
    assert trials


@pytest.mark.parametrize(
    "body",
    [
        "return F.hflip(img) if torch.rand(1) < self.p * 1.01 else img",
        "return F.hflip(img) if torch.rand(1) < self.p or torch.rand(1) < 0.004 else img",
        "return F.hflip(img) if torch.rand(1) < self.p else img.point(lambda level: level + 1)",
        "return F.hflip(img) if __import__('random').Random(img.width).getrandbits(1) else img",
    ],
    ids=["a chance off by a hundredth", "a rare branch", "one level", "a generator of its own"],
)
def test_a_step_that_acts_otherwise_is_left_to_its_library(make_loader, monkeypatch, body):
    edit_flip(monkeypatch, body)
    assert "RandomHorizontalFlip does not act as onecopy's" in obstacle(make_loader)


@pytest.mark.parametrize(
    "body",
    [
        "import random\nreturn img if random.uniform(0, 10) >= 10 * self.p else img.transpose(0)",
        "import numpy\nreturn F.hflip(img) if numpy.random.rand() > 1 - self.p else img",
        "torch.rand(1)\nreturn F.hflip(img) if torch.rand(1) < self.p else img",
    ],
    ids=["another generator", "the other end of the range", "a draw that is not used"],
)
def test_other_code_with_the_same_distribution_runs_natively(make_loader, monkeypatch, body):
    edit_flip(monkeypatch, body)
    assert is_native(make_loader(transforms.RandomHorizontalFlip(0.3)))


def test_an_attribute_that_only_the_library_reads_must_have_its_default(make_loader, monkeypatch):
    """No trial could see this one: it acts only after many samples."""
    edit_flip(
        monkeypatch,
        "p = 1 if getattr(self, 'epoch', 0) > 9 else self.p\n"
        "return F.hflip(img) if torch.rand(1) < p else img",
    )
    step = transforms.RandomHorizontalFlip()
    step.remark = "no code reads this"
    assert is_native(make_loader(step))
    step.epoch = 3
    assert "RandomHorizontalFlip has epoch=3" in obstacle(lambda: make_loader(step))


def test_an_argument_of_a_later_torch_must_have_its_default(make_loader, monkeypatch):
    stock = DataLoader.__init__

    def init(self, *given, skip_first=0, **named):
        stock(self, *given, **named)
        self.skip_first = skip_first

    monkeypatch.setattr(DataLoader, "__init__", init)
    monkeypatch.setattr(verdicts, "_in_process", {})
    later = type("Later", (DataLoader,), {})
    dataset = make_loader().dataset
    assert is_native(later(dataset, batch_size=2))
    assert "skip_first=1" in obstacle(lambda: later(dataset, batch_size=2, skip_first=1))


def test_a_patch_of_the_programs_is_never_run_by_the_trial(make_loader, monkeypatch, tmp_path):
    stock, calls = transforms.functional.hflip, tmp_path / "calls"

    def hflip(image):
        calls.touch()
        return stock(image)

    monkeypatch.setattr(transforms.functional, "hflip", hflip)
    assert "hflip" in obstacle(make_loader)
    assert not calls.exists()


def test_a_wrapper_that_chooses_other_samples_is_left_alone(make_loader, monkeypatch):
    def halves():
        return make_loader(wrap=lambda dataset: Subset(dataset, [3, 1]))

    assert is_native(halves())
    made = {}
    exec("def get(self, at): return self.dataset[at]", vars(torch.utils.data.dataset), made)
    monkeypatch.setattr(Subset, "__getitem__", made["get"])
    assert "Subset does not choose samples" in obstacle(halves)


@pytest.mark.parametrize("may_fork", [True, False])
def test_a_trial_leaves_the_generators_as_they_were(make_loader, trials, monkeypatch, may_fork):
    monkeypatch.setattr(processes, "FORKS_AFTER_IMPORTS", may_fork and processes.FORKS_AFTER_IMPORTS)
    functions = random.random, np.random.rand, torch.rand, torch.Tensor.uniform_

    def draws_after_a_batch():
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        with taken_over():
            images, _ = next(iter(make_loader()))
        return images.tolist(), random.random(), np.random.rand(), torch.rand(1).item()

    first = draws_after_a_batch()
    assert trials
    trials.clear()
    assert draws_after_a_batch() == first
    assert not trials
    assert (random.random, np.random.rand, torch.rand, torch.Tensor.uniform_) == functions


def test_a_step_that_never_stops_drawing_is_left_alone(make_loader, monkeypatch):
    monkeypatch.setattr("onecopy._fast.trial.tape._MAX_DRAWS", 100)
    edit_flip(monkeypatch, "while torch.rand(1) < 2: pass")
    assert "never stops drawing" in obstacle(make_loader)


@forks
def test_a_trial_that_hangs_or_crashes_ends_without_a_verdict(make_loader, monkeypatch, cache):
    monkeypatch.setattr(verdicts, "_SECONDS", 0.5)
    edit_flip(monkeypatch, "import time\ntime.sleep(100)")
    started = time.monotonic()
    assert "took over 0.5 s" in obstacle(make_loader)
    assert time.monotonic() - started < 50
    monkeypatch.setattr(verdicts, "_SECONDS", 100)
    edit_flip(
        monkeypatch,
        f"import os\nassert os.getpid() != {os.getpid()}\nos.kill(os.getpid(), {int(signal.SIGKILL)})",
    )
    assert "died" in obstacle(make_loader)
    assert not list(cache.root.glob("*.verdict"))


def test_strict_ends_a_training_loader_that_gains_nothing_and_lets_validation_run():
    numbers = torch.utils.data.TensorDataset(torch.arange(4))
    with fast(ONECOPY_STRICT="1") as said:
        assert len(list(DataLoader(numbers, batch_size=2))) == 2
        assert len(said) == 1
        with pytest.raises(
            onecopy.LoaderError, match=r"--strict: the training loader of TensorDataset \(4 samples\)"
        ):
            iter(DataLoader(numbers, batch_size=2, shuffle=True))
        shuffled = torch.utils.data.BatchSampler(torch.utils.data.RandomSampler(numbers), 2, False)
        with pytest.raises(onecopy.LoaderError, match="--strict"):
            iter(DataLoader(numbers, batch_sampler=shuffled))


def test_strict_lets_a_native_training_loader_run(make_loader):
    with taken_over(ONECOPY_STRICT="1"):
        assert len(list(make_loader(shuffle=True))) == 2


def test_a_loader_that_makes_its_own_iterator_gets_a_line(make_loader):
    from torchdata.stateful_dataloader import StatefulDataLoader

    assert "makes its own iterator" in obstacle(
        lambda: StatefulDataLoader(make_loader().dataset, batch_size=2)
    )


def halved(module, inputs, output):
    return output / 2


def test_a_kept_verdict_ends_with_a_variable_a_table_or_a_global_hook_that_the_code_reads(
    make_loader, monkeypatch
):
    monkeypatch.setattr(transforms.transforms, "chances", {"flip": 1}, raising=False)
    body = "p = self.p * chances['flip'] * float(__import__('os').environ.get('FLIPS', 1))\n"
    edit_flip(monkeypatch, body + "return F.hflip(img) if torch.rand(1) < p else img")
    assert is_native(make_loader())
    with monkeypatch.context() as patched:
        patched.setenv("FLIPS", "0")
        assert "does not act as onecopy's" in obstacle(make_loader)
    with monkeypatch.context() as patched:
        patched.setitem(transforms.transforms.chances, "flip", 0)
        assert "does not act as onecopy's" in obstacle(make_loader)
    with torch.nn.modules.module.register_module_forward_hook(halved):
        assert "halved of " in obstacle(make_loader)
    assert is_native(make_loader())


def blacken_every_image(worker):
    transforms.functional.hflip = lambda image: image.point(lambda level: 0)


def test_a_patch_counts_from_the_next_batch_and_in_a_worker_that_makes_it(make_loader, monkeypatch):
    monkeypatch.setattr(transforms.functional, "hflip", transforms.functional.hflip)
    loader = make_loader(transforms.RandomHorizontalFlip(1))
    with fast() as said:
        if processes.FORKS_AFTER_IMPORTS:
            in_worker = DataLoader(loader.dataset, 2, num_workers=1, worker_init_fn=blacken_every_image)
            assert [images.any() for images, _ in in_worker] == [False, False]
        batches = iter(loader)
        assert next(batches)[0].any()
        blacken_every_image(0)
        assert not next(batches)[0].any()
    assert "native threads" in said[0]
