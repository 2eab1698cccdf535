"""Subclasses of torch's DataLoader that reach into its iterator, in the ways that libraries do."""

import itertools

from torch.utils.data import DataLoader
from torch.utils.data.dataloader import _DatasetKind, _MultiProcessingDataLoaderIter

from differential.journal import PROCESSES, note


def torch_iterator(loader, iterator):
    """The one with the workers, where `iter(loader)` gives a generator around it."""
    return vars(loader).get("inner", iterator)


class Peeking(DataLoader):
    def __iter__(self):
        self.inner = super().__iter__()
        return Peeks(self.inner)


class Peeks:
    def __init__(self, inner):
        self.inner = inner
        note("iterator", type(inner).__name__, isinstance(inner, _MultiProcessingDataLoaderIter))
        note(type(inner._index_sampler).__name__, type(inner._sampler_iter).__name__, inner._base_seed)
        note(inner._num_workers, inner._prefetch_factor, len(inner._index_queues), inner._shutdown)
        note([(worker.name, worker.daemon) for worker in inner._workers], role=PROCESSES)

    def __next__(self):
        inner = self.inner
        note("_num_yielded", inner._num_yielded)
        if inner._dataset_kind == _DatasetKind.Map:  # in a stream these depend on who ends first
            note("_rcvd_idx", inner._rcvd_idx, "_send_idx", inner._send_idx, sorted(inner._task_info))
            note("alive", [worker.is_alive() for worker in inner._workers], role=PROCESSES)
        return next(inner)


class Repeating:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        while True:
            yield from self.sampler


class KeepingWorkers(DataLoader):
    """One endless iterator serves every epoch."""

    inner = None

    @property
    def _index_sampler(self):
        note("loader._index_sampler")
        return Repeating(super()._index_sampler)

    def __iter__(self):
        if self.inner is None:
            self.inner = self._get_iterator()
        return (next(self.inner) for _ in range(5))


class Restarting(KeepingWorkers):
    """It ends its workers itself before each epoch."""

    def __iter__(self):
        if self.inner is not None:
            self.inner._shutdown_workers()
            note([(worker.is_alive(), worker.exitcode) for worker in self.inner._workers], role=PROCESSES)
            self.inner = None
        return super().__iter__()


class Resetting(DataLoader):
    inner = None

    def __iter__(self):
        if self.inner is None:
            self.inner = self._get_iterator()
        else:
            self.inner._reset(self)
        return self.inner


class Skipping(DataLoader):
    """It resumes by taking indices away from the iterator."""

    def __iter__(self):
        iterator = super().__iter__()
        note("skipped", next(iterator._sampler_iter, None))
        iterator._sampler_iter = itertools.islice(iterator._sampler_iter, 1, None)
        iterator._num_yielded += 2
        return iterator


class Bypassing(DataLoader):
    def __iter__(self):
        self.inner = super().__iter__()
        return iter(self.inner._next_data, None)


class WatchedIterator(_MultiProcessingDataLoaderIter):
    def _reset(self, loader, first_iter=False):
        note("iterator._reset", first_iter)
        super()._reset(loader, first_iter)

    def _next_data(self):
        note("iterator._next_data", self._num_yielded)
        return super()._next_data()

    def _process_data(self, *arguments):
        note("iterator._process_data", type(arguments[0]).__name__, *arguments[1:])
        return super()._process_data(*arguments)


class OwnIterator(DataLoader):
    def _get_iterator(self):
        note("loader._get_iterator")
        return WatchedIterator(self)


_KINDS = DataLoader, Peeking, KeepingWorkers, Restarting, Resetting, Skipping, Bypassing, OwnIterator
LOADERS = {kind.__name__: kind for kind in _KINDS}
