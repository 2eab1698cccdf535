"""Kills the loader's processes at random, or runs it for long. Exits with 1 if it does not hold up."""

import argparse
import collections
import contextlib
import faulthandler
import multiprocessing
import operator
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


def _trial(number: int, sized_for: str, start_method: str, keep_going: Callable[[], object]) -> list[int]:
    """Each batch's checksum. Trials take turns at the two loaders, and every third is of a stream."""
    torch.manual_seed(number)
    is_stream = number % 3 == 2
    # Spawning takes seconds, so those workers serve more epochs.
    epochs = 2 if sized_for == "fork" else 6
    dataset = NoiseStream(Noise(24, _SIZE)) if is_stream else Noise(300, _SIZE)
    make: Any = torch.utils.data.DataLoader if number % 2 else onecopy.DataLoader
    options = {"num_workers": 3, "persistent_workers": True, "multiprocessing_context": start_method}
    loader = make(dataset, batch_size=4, shuffle=not is_stream, **options)
    checksums = []
    for _ in range(epochs * (4 if is_stream else 1)):
        for indices, values in loader:
            keep_going()
            checksums.append(zlib.crc32(values.numpy(), zlib.crc32(indices.numpy())))
    return checksums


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
    disturbed: list[list[int]] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        while not (ended := os.waitpid(killer, os.WNOHANG))[0]:
            disturbed.append(_trial(len(disturbed), start_method, start_method, count_batch))
    faulthandler.cancel_dump_traceback_later()
    ours.send(len(disturbed))
    wrong = sum(map(operator.ne, disturbed, ours.recv()))
    os.waitpid(judge, 0)
    said = " ".join(str(each.message) for each in caught)
    moments = collections.Counter(re.findall(r"while (\w+)|(starts) the", said))
    spread = ", ".join(f"{n} {doing or 'fork servers'}" for (doing, _), n in moments.most_common())
    restarts, doubts = sum(moments.values()), said.count("other data")
    print(
        f"{count} kills under {start_method} over {batches.value:,} batches, {restarts} restarts ({spread}); "
        f"{wrong} of {len(disturbed)} trials differ from an undisturbed run; {doubts} replays differed"
    )
    return wrong == doubts == ended[1] == 0 and restarts >= count / 2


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
