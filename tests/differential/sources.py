"""Datasets, and the functions that run beside them in a worker. All note the calls that they get."""

import atexit
import multiprocessing
import multiprocessing.util
import random
import signal

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, default_collate, get_worker_info

from differential.journal import note, own_role
from differential.layouts import LARGE, LAYOUTS, Box, Pair
from systems import WINDOWS


class TwoPartError(Exception):
    """It cannot be rebuilt from a message."""

    def __init__(self, what, index):
        super().__init__(f"{what} {index}")


ERRORS = {
    "ValueError": lambda index: ValueError(f"spoilt sample {index}"),
    "KeyError": lambda index: KeyError(f"spoilt sample {index}"),
    "OSError": lambda index: FileNotFoundError(2, f"spoilt sample {index}"),
    "TwoPartError": lambda index: TwoPartError("spoilt sample", index),
}


def draws():
    """The normal ones leave a spare value in their generators, which is state too."""
    return [random.random(), random.gauss(0, 1), np.random.rand(), np.random.randn(), torch.randn(1).item()]


class Tempting:
    """Methods that a loader might take for a protocol. torch calls none of them."""

    def state_dict(self, *arguments, **options):
        note(type(self).__name__, "state_dict")
        return {}

    def load_state_dict(self, *arguments, **options):
        note(type(self).__name__, "load_state_dict")

    def close(self):
        note(type(self).__name__, "close")


class Source:
    def __init__(self, program):
        super().__init__()
        self.program, self.epoch, self.offset, self.own_generator = program, 0, 0, None
        self.table = torch.arange(6.0 * 3 * LARGE * LARGE).reshape(6, 3, LARGE, LARGE)
        self.shared_table = self.table.clone().share_memory_() if program.shares_a_tensor else None

    def set_epoch(self, epoch):
        note("dataset.set_epoch", epoch)
        self.epoch = epoch

    def sample(self, index):
        program, info = self.program, get_worker_info()
        drawn = draws()
        if program.error and index == program.spoilt_index:
            raise ERRORS[program.error](index)
        return {
            "index": index,
            "epoch": self.epoch,
            "offset": self.offset,
            "draws": drawn + ([self.own_generator.random()] if self.own_generator else []),
            "worker": f"{info.id} of {info.num_workers} {info.seed} {info.dataset is self}" if info else "",
            **{name: LAYOUTS[name](self, index, side) for name, side in program.layouts},
        }


class Indexed(Source, Dataset):
    def __len__(self):
        note("dataset.__len__")
        return self.program.length

    def __getitem__(self, index):
        note("dataset.__getitem__", type(index).__name__, index)
        return self.sample(int(index))


class Batched(Indexed):
    def __getitems__(self, indices):
        note("dataset.__getitems__", type(indices).__name__, list(indices))
        return [self.sample(int(index)) for index in indices]


class Forwarding(Indexed):
    def __getattr__(self, name):
        note("dataset.__getattr__", name)
        raise AttributeError(name)


class IndexedWithState(Tempting, Indexed):
    pass


class Module(Indexed, torch.nn.Module):
    def __init__(self, program):
        super().__init__(program)
        self.layer = torch.nn.Linear(2, 2)

    def state_dict(self, *arguments, **options):
        note("dataset.state_dict")
        return super().state_dict(*arguments, **options)


class Stream(Source, IterableDataset):
    def share(self):
        """Later workers get less, so that they end at different times."""
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        return list(range(worker, self.program.length * workers, workers))[: self.program.length - 2 * worker]


class Generating(Stream):
    def __iter__(self):
        for index in self.share():
            note("stream yields", index)
            yield self.sample(index)
        note("stream ends")


class Buffering(Tempting, Stream):
    """Its state_dict leaves out the buffer."""

    def __iter__(self):
        buffer = []
        for index in self.share():
            note("stream reads", index)
            buffer.append(self.sample(index))
            if len(buffer) > 3:
                yield buffer.pop(random.randrange(len(buffer)))
        yield from buffer


class Cursor(Tempting):
    """Unlike a generator, it goes on after an error."""

    def __init__(self, stream):
        self.stream, self.left = stream, stream.share()
        np.random.shuffle(self.left)

    def __iter__(self):
        note("cursor.__iter__")
        return self

    def __next__(self):
        note("cursor.__next__", len(self.left))
        if not self.left:
            raise StopIteration
        return self.stream.sample(self.left.pop())


class WithCursor(Stream):
    def __len__(self):
        note("stream.__len__")
        return self.program.length * max(1, self.program.workers)

    def __iter__(self):
        note("stream.__iter__")
        return Cursor(self)


class CountingPasses(Generating):
    """A persistent worker's copy knows how many epochs it has begun."""

    def __iter__(self):
        note("stream.__iter__")
        self.offset += 1000
        return super().__iter__()


INDEXED = {kind.__name__: kind for kind in (Indexed, Batched, Forwarding, IndexedWithState, Module)}
STREAMS = {kind.__name__: kind for kind in (Generating, Buffering, WithCursor, CountingPasses)}


def keep(samples):
    note("collate", type(samples).__name__, len(samples))
    return samples


def stack_and_draw(samples):
    note("collate", len(samples))
    return Pair(default_collate(samples), draws())


def stack_and_slice(samples):
    """The batch holds views of what default_collate made, and one is edited after that."""
    note("collate", len(samples))
    stacked = default_collate([torch.rand(3, LARGE, LARGE) for _ in samples])
    stacked[:, 0] *= 2
    return Box([samples, stacked, stacked[:, 1], stacked.permute(0, 2, 3, 1)])


COLLATES = {"default": None, "keep": keep, "stack and draw": stack_and_draw, "slice": stack_and_slice}


def look_around(worker_id):
    process = multiprocessing.current_process()
    note("init", worker_id, process.name, process.daemon, process._identity, draws())
    note("torch", torch.get_num_threads(), torch.initial_seed(), torch.is_grad_enabled())
    for number in [
        each for each in signal.Signals if each.name[3:] in ("INT", "USR1", "PIPE", "HUP", "BREAK")
    ]:
        handler = signal.getsignal(number)
        note(number.name, getattr(handler, "__name__", handler))
    note("blocked", None if WINDOWS else signal.pthread_sigmask(signal.SIG_BLOCK, []))
    at_exit = {"role": f"exit of {own_role()}"}
    multiprocessing.util.Finalize(None, note, ["finalizer"], at_exit, exitpriority=0)
    atexit.register(note, "atexit", **at_exit)


def reseed(worker_id):
    note("init", worker_id)
    random.seed(worker_id)
    np.random.seed(torch.initial_seed() % 2**32)
    get_worker_info().dataset.offset = worker_id + 1


def give_a_generator(worker_id):
    note("init", worker_id)
    get_worker_info().dataset.own_generator = np.random.default_rng(torch.initial_seed())


INITS = {"none": None, "look around": look_around, "reseed": reseed, "own generator": give_a_generator}
