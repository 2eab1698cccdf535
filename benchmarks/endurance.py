"""Kills a pinning loader's processes at random, or runs one for long. Exits with 1 if it does not hold up."""

import argparse
import collections
import contextlib
import faulthandler
import multiprocessing
import os
import random
import re
import signal
import sys
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

import onecopy
from accelerator import ensure_accelerator
from harness import MIB
from onecopy._os.linux.cgroups import read_figures
from onecopy._os.memory import private_memory

_HANG_SECONDS = 60
_SIZE = 100_000


class Noise(torch.utils.data.Dataset[Any]):
    """Mostly copying, so that many kills land in the middle of a write."""

    def __init__(self, length: int, size: int) -> None:
        self.length, self.size = length, size

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[int, torch.Tensor]:
        value = random.random() + np.random.rand() + torch.rand(()).item()
        return index, torch.full((self.size,), value)


class NoiseStream(torch.utils.data.IterableDataset[Any]):
    def __init__(self, samples: Noise) -> None:
        self.samples = samples

    def __iter__(self) -> Iterator[Any]:
        worker: Any = torch.utils.data.get_worker_info()
        share = range(worker.id, len(self.samples), worker.num_workers)
        return map(self.samples.__getitem__, random.sample(share, len(share)))


class BufferedStream(torch.utils.data.IterableDataset[Any]):
    """It shuffles through a buffer, which its state_dict leaves out."""

    def __init__(self, samples: Noise) -> None:
        self.samples, self.read, self.start = samples, 0, 0

    def __iter__(self) -> Iterator[Any]:
        worker: Any = torch.utils.data.get_worker_info()
        self.read, self.start, buffer = self.start, 0, []
        for index in range(worker.id, len(self.samples), worker.num_workers)[self.read :]:
            self.read += 1
            buffer.append(self.samples[index])
            if len(buffer) > 8:
                yield buffer.pop(random.randrange(len(buffer)))
        yield from buffer

    def state_dict(self) -> dict[str, int]:
        return {"read": self.read}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.start = state["read"]


class ClockStream(NoiseStream):
    """It shuffles by the clock, so no replay finds its place."""

    def __iter__(self) -> Iterator[Any]:
        random.seed(time.time_ns())
        return super().__iter__()


_KINDS = "map-style", "replayable stream", "stream with a lossy state_dict", "unrepeatable stream"
_SAMPLES_OF_A_STREAM = 24


def _kind_of(number: int) -> str:
    return _KINDS[number // 2 % len(_KINDS)]


def _trial(number: int, sized_for: str, start_method: str, keep_going: Callable[[], object]) -> list[int]:
    """Returns each batch's checksum, or where no two runs are alike, the sorted indices.

    Trials take turns at the two loaders, and at the kinds of dataset.
    """
    torch.manual_seed(number)
    kind = _kind_of(number)
    dataset, epochs = {
        _KINDS[0]: (Noise(300, _SIZE), 2),
        _KINDS[1]: (NoiseStream(Noise(_SAMPLES_OF_A_STREAM, _SIZE)), 8),
        _KINDS[2]: (BufferedStream(Noise(300, _SIZE // 10)), 2),
        _KINDS[3]: (ClockStream(Noise(_SAMPLES_OF_A_STREAM, _SIZE)), 2),
    }[kind]
    make: Any = torch.utils.data.DataLoader if number % 2 else onecopy.DataLoader
    options = {"num_workers": 3, "persistent_workers": True, "multiprocessing_context": start_method}
    loader = make(dataset, batch_size=4, shuffle=kind == _KINDS[0], pin_memory=True, **options)
    checksums, seen = [], []
    # Spawning takes seconds, so those workers serve more epochs.
    for _ in range(epochs if sized_for == "fork" else 3 * epochs):
        for indices, values in loader:
            keep_going()
            assert values.is_pinned()
            checksums.append(zlib.crc32(values.numpy(), zlib.crc32(indices.numpy())))
            seen += indices.tolist()
    return sorted(seen) if kind == _KINDS[3] else checksums


def _trial_or_none(number: int, start_method: str, keep_going: Callable[[], object]) -> list[int] | None:
    """Returns None for a trial that ends in the error of a stream which cannot be replayed."""
    try:
        return _trial(number, start_method, start_method, keep_going)
    except RuntimeError as error:
        if "without losing or repeating samples" not in f"{error} {error.__cause__}":
            raise
        keep_going()
        return None


def _kill_descendants(
    trainer: psutil.Process, count: int, batches: Any, start_method: str, spared: set[int]
) -> None:
    """Workers in any state and, now and then, their fork server. The loader gives up on a worker
    that dies 30 times without a batch, so the kills pause while none comes."""
    chance = random.Random(0)
    hit: set[psutil.Process] = set()
    fork_server_share = 0.05 if start_method == "fork" else 0.002
    seen, in_a_row = 0, 0
    while len(hit) < count and os.getppid() == trainer.pid:
        time.sleep(chance.expovariate(1 / 0.02))
        if batches.value != seen:
            seen, in_a_row = batches.value, 0
        if in_a_row >= 4:
            continue
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            family = [p for p in trainer.children(recursive=True) if p.pid not in spared and p not in hit]
            aims_at_fork_server = chance.random() < fork_server_share
            victim = chance.choice([p for p in family if (p.ppid() == trainer.pid) == aims_at_fork_server])
            if victim.status() != psutil.STATUS_ZOMBIE and "resource_tracker" not in str(victim.cmdline()):
                victim.send_signal(signal.SIGKILL)
                hit.add(victim)
                in_a_row += 1


def kills(count: int, start_method: str) -> bool:
    ensure_accelerator()
    trainer, batches = psutil.Process(), multiprocessing.RawValue("q", 0)

    def count_batch() -> None:
        batches.value += 1
        faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)

    # Forked before the hooks, so that its torch loaders are torch's own.
    ours, theirs = multiprocessing.Pipe()
    if (judge := os.fork()) == 0:
        theirs.send([_trial(number, start_method, "fork", int) for number in range(theirs.recv())])
        os._exit(0)
    if (killer := os.fork()) == 0:
        _kill_descendants(trainer, count, batches, start_method, spared={judge, os.getpid()})
        os._exit(0)
    onecopy.install()
    disturbed: list[list[int] | None] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        while not (ended := os.waitpid(killer, os.WNOHANG))[0]:
            disturbed.append(_trial_or_none(len(disturbed), start_method, count_batch))
    faulthandler.cancel_dump_traceback_later()
    ours.send(len(disturbed))
    outcomes = collections.Counter(
        (
            _kind_of(number),
            "ended in an error" if found is None else "whole" if found == expected else "wrong",
        )
        for number, (found, expected) in enumerate(zip(disturbed, ours.recv(), strict=True))
    )
    os.waitpid(judge, 0)
    said = " ".join(str(each.message) for each in caught)
    moments = collections.Counter(re.findall(r"while (\w+)|(starts) the", said))
    spread = ", ".join(f"{n} {doing or 'fork servers'}" for (doing, _), n in moments.most_common())
    restarts = sum(moments.values())
    print(
        f"{count} kills under {start_method} over {batches.value:,} batches, {restarts} restarts ({spread})"
    )
    for (kind, outcome), trials in sorted(outcomes.items()):
        print(f"  {kind}: {trials} {outcome}")
    is_sound = all(
        outcome == "whole" for kind, outcome in outcomes.keys() - {(_KINDS[3], "ended in an error")}
    )
    return is_sound and "Samples may be lost" not in said and ended[1] == 0 and restarts >= count / 3


def _footprint() -> tuple[int, int]:
    """Of the trainer and its workers: private and shared memory, and descriptors."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    shared = sum(read_figures(Path(f"/proc/{p.pid}/smaps_rollup"))["Pss_Shmem"] for p in family)
    return shared + sum(private_memory(p.pid) for p in family), sum(p.num_fds() for p in family)


def soak(count: int) -> bool:
    loader = onecopy.DataLoader(Noise(2 * count, 20_000), batch_size=2, num_workers=2)
    marks = {count // 10, count // 5, count - 100}  # measuring takes some memory itself, the first time
    _, early, late = (_footprint() for step, _ in enumerate(loader) if step in marks)
    print(
        f"from batch {count // 5:,} to {count - 100:,}: memory {early[0] / MIB:.1f} to {late[0] / MIB:.1f} "
        f"MiB, descriptors {early[1]} to {late[1]}, {loader.stats()['recycles']} workers recycled"
    )
    # A worker that is measuring its own memory has one more descriptor for a moment.
    return late[0] - early[0] < 2 * MIB and late[1] - early[1] <= 2 and not loader.stats()["recycles"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["kills", "soak"])
    parser.add_argument("--count", type=int, help="kills (default: 5,000) or batches (default: 100,000)")
    parser.add_argument("--start-method", choices=["fork", "spawn"], default="fork")
    options = parser.parse_args()
    holds = (
        kills(options.count or 5000, options.start_method)
        if options.trial == "kills"
        else soak(options.count or 100_000)
    )
    sys.exit(0 if holds else 1)
