"""Ends jobs that pin their batches, in every way that jobs end. Exits with 1 if one hangs or reports a death.

torch is imported once. Each job is a fork that returns from `main`, so it exits as a script does.
"""

import argparse
import collections
import contextlib
import gc
import itertools
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from typing import Any, NamedTuple

import psutil
import torch
import torchvision
from PIL import Image

import onecopy
from accelerator import ensure_accelerator

_HANG_SECONDS = 60
# Each with the status that the job must have.
_ENDINGS = {
    "last step": 0,
    "iterator in a global": 0,
    "exception": 1,
    "sys.exit": 3,
    "Ctrl-C": -signal.SIGINT,
    "SIGTERM": -signal.SIGTERM,
    "SIGTERM to the group, which saves and exits": 0,
}
_SIGNS_OF_A_DEATH = (
    "was replaced",
    "were replaced",
    "cannot be replaced",
    "exited unexpectedly",
    "1 after a death",
)
_kept: list[object] = []


class Job(NamedTuple):
    ending: str
    loader: str
    is_persistent: bool
    is_stream: bool
    steps: int


class Slow(torch.utils.data.Dataset[Any]):
    """Its workers are behind the trainer, so they owe batches when the job ends."""

    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        time.sleep(0.002)
        return torch.zeros(3, 64, 64), index


class SlowStream(torch.utils.data.IterableDataset[Any]):
    def __iter__(self) -> Any:
        return map(Slow().__getitem__, itertools.count())


def _photos(folder: str) -> torch.utils.data.Dataset[Any]:
    """Returns a dataset that --fast takes, with work for its threads at any moment."""
    os.mkdir(f"{folder}/class")
    Image.effect_noise((640, 480), 50).convert("RGB").save(f"{folder}/class/photo.jpg")
    steps = torchvision.transforms
    photos = torchvision.datasets.ImageFolder(
        folder, steps.Compose([steps.RandomResizedCrop(64), steps.ToTensor()])
    )
    return torch.utils.data.Subset(photos, [0] * 100_000)


def _save_and_exit(*_: object) -> None:
    time.sleep(0.3)  # in which the workers, who had the signal too, are seen to be dead
    sys.exit(0)


def _train(job: Job, photos: torch.utils.data.Dataset[Any], ready: int) -> None:
    ensure_accelerator()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if job.loader != "onecopy":
        onecopy.install(fast=job.loader == "--fast")
    make: Any = onecopy.DataLoader if job.loader == "onecopy" else torch.utils.data.DataLoader
    dataset = photos if job.loader == "--fast" else SlowStream() if job.is_stream else Slow()
    batches = iter(make(dataset, 8, num_workers=3, pin_memory=True, persistent_workers=job.is_persistent))
    assert all(next(batches)[0].is_pinned() for _ in range(job.steps))
    if job.ending == "iterator in a global":
        _kept.append(batches)
    elif job.ending == "exception":
        raise ValueError("the loss is NaN")
    elif job.ending == "sys.exit":
        sys.exit(3)
    elif job.ending != "last step":
        if "group" in job.ending:
            signal.signal(signal.SIGTERM, _save_and_exit)
        os.write(ready, b"\0")
        collections.deque(batches, 0)


def _survivors(group: int) -> list[int]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process.pid)
    return found


def _fault_of(job: Job, pid: int, ready: int) -> str | None:
    deadline = time.monotonic() + _HANG_SECONDS
    if (job.ending == "Ctrl-C" or "SIGTERM" in job.ending) and os.read(ready, 1):
        time.sleep(random.uniform(0, 0.03))
        send = os.kill if job.ending == "SIGTERM" else os.killpg
        send(pid, signal.SIGINT if job.ending == "Ctrl-C" else signal.SIGTERM)
    while not (ended := os.waitpid(pid, os.WNOHANG))[0] and time.monotonic() < deadline:
        time.sleep(0.01)
    while ended[0] and _survivors(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    if time.monotonic() >= deadline:
        os.killpg(pid, signal.SIGKILL)
        return "left a process behind" if ended[0] else "hung"
    status = os.waitstatus_to_exitcode(ended[1])
    return None if status == _ENDINGS[job.ending] else f"ended with status {status}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    count, faults = parser.parse_args().count, 0
    chance = random.Random(0)
    kinds = itertools.cycle(itertools.product(_ENDINGS, ("torch", "onecopy", "--fast")))
    photos = _photos(folder := tempfile.mkdtemp())
    onecopy.DataLoader(Slow())  # which imports the loader once, for all the jobs
    gc.freeze()
    for ending, loader in itertools.islice(kinds, count):
        job = Job(ending, loader, chance.random() < 0.3, chance.random() < 0.3, chance.randint(1, 10))
        ready, is_ready = os.pipe()
        with tempfile.TemporaryFile("w+") as log:
            if (pid := os.fork()) == 0:
                os.setpgid(0, 0)
                os.dup2(log.fileno(), sys.stderr.fileno())
                return _train(job, photos, is_ready)
            os.close(is_ready)
            fault = _fault_of(job, pid, ready)
            os.close(ready)
            log.seek(0)
            said = log.read()
        if fault or any(sign in said for sign in _SIGNS_OF_A_DEATH):
            faults += 1
            print(f"{job} {fault or 'reported a death'}:\n{said}", flush=True)
    shutil.rmtree(folder)
    print(f"{count} jobs with pinning, ended in {len(_ENDINGS)} ways under three loaders: {faults} faults")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
