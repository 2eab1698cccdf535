"""Samplers and batch samplers. They draw from the trainer's generators, so it matters when they run."""

import itertools
import random

import numpy as np
import torch

from differential.journal import note
from differential.sources import Tempting

INDEX_TYPES = {"int": list, "numpy": np.array, "tensor": torch.tensor}


class Lazy:
    def __init__(self, program):
        self.program = program

    def __len__(self):
        note("sampler.__len__")
        return self.program.length

    def set_epoch(self, epoch):
        note("sampler.set_epoch", epoch)

    def order(self):
        """Indices, or groups of them in uneven sizes."""
        indices = INDEX_TYPES[self.program.index_type](torch.randperm(self.program.length).tolist())
        if not self.program.batch_sampler:
            return list(indices)
        starts = itertools.accumulate(itertools.cycle([2, 1, 3]), initial=0)
        bounds = itertools.pairwise(itertools.takewhile(lambda start: start <= len(indices), starts))
        return [indices[start:end] for start, end in bounds]

    def __iter__(self):
        note("sampler starts")
        for item in self.order():
            note("sampler yields", item, random.random())
            yield item
        note("sampler ends")


class Eager(Lazy):
    def __iter__(self):
        note("sampler.__iter__")
        return iter(self.order())


class Endless(Lazy):
    def __iter__(self):
        while True:
            yield from super().__iter__()


class Stateful(Tempting, Lazy):
    """It goes on from where the last epoch left it."""

    left = None

    def __iter__(self):
        note("sampler.__iter__")
        self.left = self.left or self.order()
        return self.remaining()

    def remaining(self):
        while self.left:
            note("sampler advances", len(self.left))
            yield self.left.pop()


SAMPLERS = {kind.__name__: kind for kind in (Lazy, Eager, Endless, Stateful)}
