"""Measures a loader's CPU time a sample, in all its processes, and digests the batches that were timed."""

import random
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import psutil
import torch
import xxhash

from digests import leaves
from harness import tree_cpu_seconds

# These are not timed, since a worker's heap grows during them.
_FIRST_BATCHES, _FIRST_SAMPLES = 6, 48


def seed() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def _wait_for_idle_workers() -> None:
    """They are then a fixed number of batches ahead, so as many batches are made as are taken."""
    threads = [
        psutil.Process(thread.id)
        for child in psutil.Process().children(recursive=True)
        for thread in child.threads()
    ]
    quiet = 0
    while quiet < 3:
        time.sleep(0.004)
        quiet = 0 if any(each.status() in ("running", "disk-sleep") for each in threads) else quiet + 1


def _program_seconds(batches: Iterator[Any], count: int, digest: xxhash.xxh3_64) -> float:
    """Takes that many batches. Digesting them, and waiting, are ours and do not count."""
    started, ours = tree_cpu_seconds(), 0.0
    for _ in range(count):
        batch = next(batches)
        ours -= time.thread_time()
        for _field, content in leaves(batch, "batch", with_strides=True):
            digest.update(content)
        ours += time.thread_time()
    ours -= time.thread_time()
    _wait_for_idle_workers()
    ours += time.thread_time()
    return tree_cpu_seconds() - started - ours


def time_loader(loader: Iterable[Any], batch_size: int, samples: int) -> dict[str, Any]:
    """Returns `cpu`, in ms a sample, and `digest`. An epoch must outlast the first batches and these."""
    seed()
    batches, digest, count = iter(loader), xxhash.xxh3_64(), samples // batch_size
    _program_seconds(batches, max(_FIRST_BATCHES, min(samples, _FIRST_SAMPLES) // batch_size), digest)
    seconds = _program_seconds(batches, count, digest)
    return {"cpu": 1000 * seconds / (count * batch_size), "digest": digest.hexdigest()}
