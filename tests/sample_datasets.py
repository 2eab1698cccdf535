"""Datasets for the loader's tests, in a module that spawned workers can import."""

import os
import random
import signal
import sys
import time
import types
from pathlib import Path

import numpy as np
import psutil
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info


def draws():
    return [random.random(), float(np.random.rand()), torch.rand(()).item()]


def is_first_time(marker):
    """True for one caller only, among all processes."""
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def descendants(process=None):
    found = []
    for child in (process or psutil.Process()).children(recursive=True):
        try:
            found += [child] if child.status() != psutil.STATUS_ZOMBIE else []
        except (psutil.NoSuchProcess, OSError):  # the second is Wine's word for it
            continue
    return found


def lowest_free_descriptor():
    os.close(descriptor := os.open(os.devnull, os.O_RDONLY))
    return descriptor


class Calls(Dataset):
    """Sample i is function(i)."""

    def __init__(self, length, function):
        self.length, self.function = length, function

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


class Drawing(Dataset):
    """Each sample is its index and what it drew. `hook` is called with the index first."""

    def __init__(self, length, hook=None):
        self.length, self.hook = length, hook

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        if self.hook:
            self.hook(index)
        return {"index": index, "draws": np.array(draws())}


class DrawingMany(Drawing):
    def __getitems__(self, indices):
        return [{**self[index], "together": len(indices)} for index in indices]


class Stream(IterableDataset):
    """Workers shuffle their shares, which differ in length."""

    def __init__(self, length, hook=None):
        self.samples = Drawing(length, hook)

    def share(self):
        info = get_worker_info()
        worker, count = (info.id, info.num_workers) if info else (0, 1)
        return [index for index in range(len(self.samples)) if index * index % 7 % count == worker]

    def __iter__(self):
        share = self.share()
        random.shuffle(share)
        for index in share:
            yield self.samples[index]


class StatefulStream(Stream):
    start = done = 0

    def __iter__(self):
        self.done, self.start = self.start, 0
        for index in self.share()[self.done :]:
            self.done += 1
            yield self.samples[index]

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.start = state["done"]


class BufferedStream(StatefulStream):
    """It shuffles through a buffer, which its state_dict leaves out."""

    def __iter__(self):
        buffer = []
        for sample in super().__iter__():
            buffer.append(sample)
            if len(buffer) > 5:
                yield buffer.pop(random.randrange(len(buffer)))
        yield from buffer


class UnrepeatableStream(Stream):
    """Each reader of it gets another order."""

    def share(self):
        return random.SystemRandom().sample(share := super().share(), len(share))


def fail_at(*bad):
    def hook(index):
        if index in bad:
            raise KeyError(f"no sample {index}")

    return hook


def signal_at(number, *places, once_in=None):
    """The worker signals itself at these samples: every time, or with a folder only the first."""

    def hook(index):
        if index in places and (once_in is None or is_first_time(once_in / f"seen {index}")):
            if sys.platform == "win32" and number == signal.SIGSEGV:
                crash()
            os.kill(os.getpid(), number)

    return hook


def crash():
    """Reads from address 8. Through ctypes, Windows would make an exception of that."""
    np.asarray(
        types.SimpleNamespace(__array_interface__={"data": (8, True), "typestr": "u1", "shape": (9,)})
    ).sum()


def log_to(path):
    def hook(index):
        with open(path, "a") as log:
            print(index, file=log)

    return hook


def sleep_for_ever_at(place, once_in=None):
    def hook(index):
        if index == place and (once_in is None or is_first_time(once_in / "slept")):
            time.sleep(1000)

    return hook


def indices_of(batches):
    return [index for batch in batches for index in batch["index"].tolist()]


def note_worker(worker_id):
    info = get_worker_info()
    getattr(info.dataset, "samples", info.dataset).note = worker_id, info.num_workers, info.seed, draws()


def collate_with_note(samples):
    info = get_worker_info()
    return samples, info and getattr(getattr(info.dataset, "samples", info.dataset), "note", info.id)
