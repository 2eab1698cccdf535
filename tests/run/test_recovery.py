"""torch's own DataLoader under the hooks, when its workers die. tests/differential has the usual cases."""

import ctypes
import itertools
import os
import random
import re
import signal
import time
import warnings

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import onecopy
from accelerators import ensure_accelerator
from children import in_child, run_hooked, wait_until
from onecopy._loader.trainer import journal
from sample_datasets import (
    Calls,
    Drawing,
    UnrepeatableStream,
    crash,
    indices_of,
    is_first_time,
    signal_at,
    sleep_for_ever_at,
)
from systems import KILL, KILLED, WINDOWS, needs_fork, needs_signals

module_generator = random.Random()
both_loaders = pytest.mark.parametrize("make", [DataLoader, onecopy.DataLoader], ids=["torch", "onecopy"])


def hooked(function, **settings):
    """What it returns under the hooks, and onecopy's warnings."""

    def run():
        onecopy.install(**settings)
        torch.manual_seed(0)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = function()
        return result, " ".join(str(each.message) for each in caught if "onecopy" in str(each.message))

    return in_child(run)


def plain(function):
    return in_child(lambda: torch.manual_seed(0) and function())


class OwnGenerators(Calls):
    of_class = np.random.RandomState(0)
    lazy = None

    def __getitem__(self, index):
        self.function(index)
        if self.lazy is None:
            self.lazy = torch.Generator().manual_seed(get_worker_info().seed)
        normals = [self.of_class.standard_normal(), module_generator.gauss(0, 1)]  # each keeps a spare
        return [*normals, self.seeded.random(), torch.rand(1, generator=self.lazy).item()]


def seed_generators(_):
    info = get_worker_info()
    info.dataset.seeded = np.random.default_rng(info.seed)
    module_generator.seed(info.seed)


@both_loaders
def test_generators_of_the_dataset_go_on_where_they_were(tmp_path, make):
    def epoch(hook):
        return list(make(OwnGenerators(20, hook), None, num_workers=2, worker_init_fn=seed_generators))

    found, said = hooked(lambda: epoch(signal_at(KILL, 6, 7, 14, once_in=tmp_path)))
    assert found == plain(lambda: epoch(int))
    assert (said.count(KILLED), "other data" in said) == (3, False)


def test_generator_that_cannot_be_found_does_not_start_again(tmp_path):
    def libc():
        return ctypes.CDLL("ucrtbase" if WINDOWS else None)

    kill = signal_at(KILL, 10, 20, once_in=tmp_path)
    dataset = Calls(30, lambda index: kill(index) or libc().rand())
    options = {"num_workers": 1, "worker_init_fn": lambda _: libc().srand(torch.initial_seed() % 2**31)}
    found, said = hooked(lambda: list(DataLoader(dataset, None, **options)))
    assert len(set(found)) == 30
    assert "got other data" in said


class Counting(IterableDataset):
    """Its order depends on every earlier epoch."""

    def __init__(self):
        self.order, self.epoch = list(range(12)), 0

    def __iter__(self):
        self.epoch += 1
        random.shuffle(self.order)
        yield from ((self.epoch, index) for index in self.order)


def outcome_of(function):
    """What it returns, or why its stream could not go on."""
    try:
        return function()
    except RuntimeError as error:
        return re.search(
            "cannot be replaced without losing or repeating samples: (.*?)\\.", f"{error} {error.__cause__}"
        )[1]


@both_loaders
@pytest.mark.parametrize("budget", [journal._MAX_REPLAY_SECONDS, 0], ids=["read again", "only begun"])
def test_stream_killed_between_epochs_keeps_what_earlier_ones_did_or_raises(tmp_path, make, budget):
    def note_pid(worker_id):
        (tmp_path / str(worker_id)).write_text(str(os.getpid()))

    def epochs(kills):
        journal._MAX_REPLAY_SECONDS = budget
        loader = make(Counting(), None, num_workers=2, persistent_workers=True, worker_init_fn=note_pid)
        found = []
        for epoch in range(4):
            found.append(list(loader))
            if kills and epoch == 2:
                os.kill(pid := int((tmp_path / "1").read_text()), KILL)
                wait_until(lambda pid=pid: not psutil.pid_exists(pid))
        return found

    found, _ = hooked(lambda: outcome_of(lambda: epochs(True)))
    if budget:
        assert found == plain(lambda: epochs(False))
    else:
        assert "could not be checked" in found


class ToldItsEpoch(IterableDataset):
    def __init__(self, is_seeded):
        self.epoch, self.is_seeded = torch.tensor(0).share_memory_(), is_seeded

    def __iter__(self):
        seed = int(self.epoch) if self.is_seeded else None
        yield from random.Random(seed).sample(range(10**9), 12)


@both_loaders
@pytest.mark.parametrize("is_seeded", [True, False])
@pytest.mark.parametrize("place", [2, 11], ids=["in an epoch", "between epochs"])
def test_stream_with_a_shared_epoch_is_checked_in_the_present_one(tmp_path, make, place, is_seeded):
    def note_pid(_):
        (tmp_path / "pid").write_text(str(os.getpid()))

    def epochs(kills):
        dataset, found = ToldItsEpoch(is_seeded), []
        loader = make(dataset, None, num_workers=1, persistent_workers=True, worker_init_fn=note_pid)
        for epoch in range(3):
            dataset.epoch.fill_(epoch)
            for number, value in enumerate(loader):
                found.append(value)
                if kills and (epoch, number) == (1, place):
                    time.sleep(0.1)  # in which the worker answers what it was asked
                    os.kill(int((tmp_path / "pid").read_text()), KILL)
        return found

    found, _ = hooked(lambda: outcome_of(lambda: epochs(True)))
    if is_seeded:
        assert found == plain(lambda: epochs(False))
    else:
        assert "got other data" in found


class Queued(IterableDataset):
    """Whatever a reader takes is gone."""

    def __init__(self, folder, hook):
        self.folder, self.hook = folder, hook

    def __iter__(self):
        for index in range(12):
            if is_first_time(self.folder / f"taken {index}"):
                self.hook(index)
                yield index


@both_loaders
@pytest.mark.parametrize(("place", "batch_size", "pins"), [(1, 2, False), (5, 2, True), (11, 12, True)])
def test_stream_that_cannot_be_read_twice_ends_in_an_error(tmp_path, make, place, batch_size, pins):
    def epoch():
        ensure_accelerator()
        dataset = Queued(tmp_path, signal_at(KILL, place))
        return list(make(dataset, batch_size, num_workers=1, pin_memory=pins))

    assert re.search("got other data|could not be checked", hooked(lambda: outcome_of(epoch))[0])


@both_loaders
def test_stream_that_replays_differently_goes_on_only_if_told_to(tmp_path, make):
    def epoch(name):
        count = itertools.count()
        kill = signal_at(KILL, 20, once_in=tmp_path / name)
        (tmp_path / name).mkdir()
        return len(list(make(UnrepeatableStream(40, lambda _: kill(next(count))), num_workers=1)))

    assert "got other data" in hooked(lambda: outcome_of(lambda: epoch("a")))[0]
    found, said = hooked(lambda: epoch("b"), on_replay_mismatch="continue")
    assert (found, "Samples may be lost or repeated" in said) == (40, True)


@both_loaders
def test_map_style_recovery_that_differs_goes_on_and_says_so(tmp_path, make):
    kill = signal_at(KILL, 5, once_in=tmp_path)
    dataset = Calls(9, lambda index: kill(index) or (index, os.getpid()))
    found, said = hooked(lambda: [index for index, _ in make(dataset, None, num_workers=1)])
    assert (found, "No index is lost or repeated" in said) == (list(range(9)), True)


def test_worker_of_a_stream_is_not_recycled():
    kept = []
    dataset = UnrepeatableStream(16, lambda _: kept.append(b"x" * (8 << 20)))
    found, said = hooked(lambda: sorted(indices_of(DataLoader(dataset, num_workers=1))), recycle="80M")
    assert (found, "It is not recycled: it reads a stream" in said) == (list(range(16)), True)


@both_loaders
@needs_fork
def test_stream_over_a_file_that_was_opened_before_the_fork_is_read_again(tmp_path, make):
    class Lines(IterableDataset):
        def __init__(self):
            self.file = open(tmp_path / "lines")  # noqa: SIM115

        def __iter__(self):
            kill = signal_at(KILL, 5, 300, once_in=tmp_path)
            return (kill(int(line)) or int(line) for line in self.file)

    (tmp_path / "lines").write_text("".join(f"{index:099d}\n" for index in range(600)))
    found, said = hooked(lambda: torch.cat(list(make(Lines(), 10, num_workers=1))).tolist())
    assert (found, "other data" in said) == (list(range(600)), False)


def test_sample_that_always_crashes_ends_in_torchs_error_with_its_indices():
    def epoch():
        with pytest.raises(RuntimeError, match="exited unexpectedly") as caught:
            list(DataLoader(Drawing(12, lambda index: index == 7 and crash()), 2, num_workers=2))
        return str(caught.value.__cause__)

    assert "keeps dying while loading the indices [6, 7]" in hooked(epoch)[0]


def test_stalled_worker_is_replaced_after_the_runs_timeout(tmp_path):
    dataset = Drawing(8, sleep_for_ever_at(5, tmp_path))
    found, said = hooked(lambda: indices_of(DataLoader(dataset, num_workers=2)), stall_timeout=1)
    assert (found, "stalled" in said, "in hook" in said) == (list(range(8)), True, True)


@needs_signals
def test_suspended_job_has_not_stalled():
    def epoch():
        os.setpgid(0, 0)
        trainer = os.getpid()
        batches = iter(
            DataLoader(Calls(3, lambda i: [time.sleep(0.02) for _ in range(25)] and i), None, num_workers=1)
        )
        if os.fork() == 0:
            os.setpgid(0, 0)
            time.sleep(0.3)
            os.killpg(trainer, signal.SIGSTOP)
            time.sleep(4)
            os.killpg(trainer, signal.SIGCONT)
            os._exit(0)
        return list(batches)

    assert hooked(epoch, stall_timeout=3) == ([0, 1, 2], "")


def test_recycling_keeps_the_draws_and_says_when_a_transform_loses_its_state():
    def epoch(counts):
        kept, cursor = [], itertools.count()

        def sample(_):
            kept.append(b"x" * (8 << 20))
            return random.random(), next(cursor) if counts else 0

        return list(DataLoader(Calls(24, sample), None, num_workers=1))

    found, said = hooked(lambda: epoch(False), recycle="80M")
    assert (found, "was recycled" in said, "other data" in said) == (plain(lambda: epoch(False)), True, False)
    assert "other data" in hooked(lambda: epoch(True), recycle="80M")[1]
    assert hooked(lambda: epoch(True)) == (plain(lambda: epoch(True)), "")


@needs_fork
def test_killed_fork_server_costs_no_batch():
    def epoch(kills):
        batches = iter(DataLoader(Calls(30, lambda _: (random.random(), os.getppid())), None, num_workers=2))
        found = [next(batches) for _ in range(5)]
        if kills:
            os.kill(found[0][1], KILL)
        return [draw for draw, _ in [*found, *batches]]

    assert hooked(lambda: epoch(True))[0] == plain(lambda: epoch(False))


@needs_fork
def test_fork_server_that_is_killed_before_it_has_started_a_worker_is_replaced(tmp_path):
    def epoch(dies):
        os.register_at_fork(after_in_child=lambda: dies() and os.kill(os.getpid(), KILL))
        batches = iter(DataLoader(Calls(6, lambda _: (random.random(), os.getppid())), None, num_workers=2))
        draws, parents = zip(*batches, strict=True)
        return draws, os.getpid() in parents

    draws, _ = plain(lambda: epoch(bool))
    assert hooked(lambda: epoch(lambda: is_first_time(tmp_path / "killed")))[0] == (draws, False)


def test_summary_counts_restarts_and_says_whether_the_run_is_reproducible(tmp_path):
    code = """
        import os, signal, sys, time, torch
        from sample_datasets import Calls, Stream, signal_at
        sys.stderr = sys.stdout
        kill = signal_at(9, 5, once_in=__import__("pathlib").Path(sys.argv[1]))
        value = time.time if sys.argv[2] == "clock" else torch.initial_seed
        dataset = Stream(9, kill) if sys.argv[2] == "stream" else Calls(9, lambda i: kill(i) or value())
        list(torch.utils.data.DataLoader(dataset, 9 if sys.argv[2] == "stream" else 1, num_workers=2))
    """
    for source, verdict in {"seed": "yes", "clock": "no, because", "stream": "not known, because"}.items():
        (tmp_path / source).mkdir()
        output, _ = run_hooked(code, tmp_path / source, source, flags=["--on-replay-mismatch", "continue"])
        assert "1 after a death" in output
        assert f"reproducible: {verdict}" in output
