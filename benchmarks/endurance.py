"""Kills the loader's processes at random, or runs it for long. Exits with 1 if it does not hold up."""

import argparse
import collections
import contextlib
import faulthandler
import os
import random
import re
import signal
import sys
import time
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

import onecopy
from harness import MIB
from onecopy._os.memory import private_memory
from onecopy._os.resources import read_figures

_HANG_SECONDS = 60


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


def _epoch(number: int) -> tuple[list[int], int]:
    """Each batch's checksum, and the number of restarts. Every third epoch is of an iterable dataset."""
    torch.manual_seed(number)
    samples = Noise(600, 200_000)
    dataset = NoiseStream(Noise(120, 200_000)) if number % 3 == 2 else samples
    loader = onecopy.DataLoader(dataset, batch_size=4, shuffle=dataset is samples, num_workers=3)
    checksums = []
    for indices, values in loader:
        faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
        checksums.append(zlib.crc32(values.numpy(), zlib.crc32(indices.numpy())))
    return checksums, loader.stats()["restarts"]


def _kill_descendants(trainer: psutil.Process, count: int) -> None:
    """Workers in any state and, one time in twenty, the template that starts them."""
    chance = random.Random(0)
    hit: set[psutil.Process] = set()
    while len(hit) < count and os.getppid() == trainer.pid:
        time.sleep(chance.expovariate(1 / 0.05))
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            family = [p for p in trainer.children(recursive=True) if p.pid != os.getpid() and p not in hit]
            aims_at_template = chance.random() < 0.05
            victim = chance.choice([p for p in family if (p.ppid() == trainer.pid) == aims_at_template])
            if victim.status() != psutil.STATUS_ZOMBIE:
                victim.send_signal(signal.SIGKILL)
                hit.add(victim)


def kills(count: int) -> bool:
    trainer = psutil.Process()
    if (killer := os.fork()) == 0:
        _kill_descendants(trainer, count)
        os._exit(0)
    disturbed: list[tuple[list[int], int]] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        while not (ended := os.waitpid(killer, os.WNOHANG))[0]:
            disturbed.append(_epoch(len(disturbed)))
        wrong = sum(checksums != _epoch(number)[0] for number, (checksums, _) in enumerate(disturbed))
    faulthandler.cancel_dump_traceback_later()
    moments = collections.Counter(
        re.findall(r"while (\w+)|(starts) the", " ".join(str(w.message) for w in caught))
    )
    spread = ", ".join(f"{n} {doing or 'templates'}" for (doing, _), n in moments.most_common())
    restarts = sum(restarts for _, restarts in disturbed)
    print(
        f"{count} kills over {sum(len(checksums) for checksums, _ in disturbed):,} batches, {restarts} "
        f"restarts ({spread}); {wrong} of {len(disturbed)} epochs differ from an undisturbed run"
    )
    return wrong == 0 and ended[1] == 0 and restarts >= count / 2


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
    parser.add_argument("--count", type=int, help="kills (default: 1,000) or batches (default: 100,000)")
    options = parser.parse_args()
    holds = kills(options.count or 1000) if options.trial == "kills" else soak(options.count or 100_000)
    sys.exit(0 if holds else 1)
