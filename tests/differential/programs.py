"""A program is a few choices, drawn from a seed. Only those whose plain run has one outcome are made."""

import dataclasses
import random

from differential.layouts import LARGE, LAYOUTS, LOOSE, SMALL, STACKABLE
from differential.loaders import LOADERS
from differential.samplers import INDEX_TYPES, SAMPLERS
from differential.sources import COLLATES, ERRORS, INDEXED, INITS, STREAMS

BETWEEN_EPOCHS = -1  # as the step of a kill


@dataclasses.dataclass(frozen=True)
class Program:
    """The defaults are the plainest choices."""

    dataset: str = "Indexed"
    length: int = 12
    layouts: tuple = ()  # of (name, side)
    error: str | None = None
    spoilt_index: int = 5
    sampler: str = "sequential"
    batch_sampler: bool = False
    index_type: str = "int"
    batch_size: int | None = 2
    drop_last: bool = False
    collate: str = "default"
    init: str = "none"
    generator: bool = False
    loader: str = "DataLoader"
    workers: int = 1
    persistent: bool = False
    prefetch_factor: int = 2
    timeout: int = 0
    pinned: bool = False
    start_method: str = "fork"
    epochs: tuple = (None,)  # the step at which each is broken off
    second_iterator: bool = False
    keeps_batches: bool = False
    kills: tuple = ()  # of (epoch, step, worker, whether the trainer waits for the death)

    def __str__(self):
        chosen = [
            f"{name}={value!r}" for name, value in vars(self).items() if value != getattr(Program, name)
        ]
        return f"Program({', '.join(chosen)})"

    @property
    def is_stream(self):
        return self.dataset in STREAMS

    @property
    def shares_a_tensor(self):
        return "shared rows" in dict(self.layouts)

    @property
    def has_one_iterator(self):
        return self.persistent or self.loader in ("KeepingWorkers", "Restarting")

    def is_sound(self):
        """Whether torch takes it, and runs it the same way each time."""
        own_sampler, is_broken_off = self.sampler in SAMPLERS, any(step is not None for step in self.epochs)
        stacks = self.collate in ("default", "stack and draw")
        faults = [
            self.is_stream and (self.sampler != "sequential" or self.loader == "Skipping"),
            not own_sampler and (self.batch_sampler or self.index_type != "int"),
            self.batch_sampler and (self.batch_size != Program.batch_size or self.drop_last),
            self.batch_size is None and (self.drop_last or self.collate not in ("default", "keep")),
            self.sampler == "Endless" and None in self.epochs,
            stacks and any(name in LOOSE for name, _ in self.layouts),
            not self.workers and (self.persistent or self.loader != "DataLoader"),
            self.pinned and "expanded" in dict(self.layouts),  # which torch cannot pin
            self.loader == "Resetting" and not self.persistent,
            self.second_iterator and (self.has_one_iterator or self.loader in ("Peeking", "Bypassing")),
            self.is_stream and self.loader in ("KeepingWorkers", "Restarting"),
            # How far the others get depends on when the trainer hears that one worker's stream has ended.
            self.is_stream and self.persistent and is_broken_off and not self._streams_outlast_breaks(),
            # Recovery is not promised to be exact for a generator of the dataset's own.
            self.kills and (self.init == "own generator" or not self.workers),
        ]
        return not any(faults)

    def _streams_outlast_breaks(self):
        asked_for = max(step or 0 for step in self.epochs) + self.prefetch_factor
        return not self.error and asked_for * (self.batch_size or 1) <= self.length - 2 * self.workers


def _choices(rng, seed):
    """For each field, a function that draws it."""

    def among(*options):
        return lambda: rng.choice(options)

    def in_turn(*options):
        """So that a short run has them all."""
        return options[seed % len(options)]

    def layouts():
        names = dict.fromkeys([in_turn(*LAYOUTS), *rng.sample(list(STACKABLE), 2)])
        return tuple((name, rng.choice([SMALL, LARGE])) for name in names)

    return {
        "dataset": lambda: in_turn(*INDEXED, *STREAMS),
        "length": among(7, 12, 17),
        "layouts": layouts,
        "collate": among(*COLLATES, "keep"),
        "workers": among(1, 2, 2, 2, 3, 0 if seed >= len(LAYOUTS) else 2),
        "persistent": among(False, True),
        "loader": among(*LOADERS, "DataLoader", "DataLoader"),
        "epochs": lambda: tuple(rng.choice([None, None, None, 0, 1, 3]) for _ in range(rng.randint(2, 3))),
        "sampler": among("shuffled", *SAMPLERS),
        "batch_sampler": among(False, True),
        "index_type": among(*INDEX_TYPES),
        "batch_size": among(None, 1, 2, 3),
        "drop_last": among(False, True),
        "error": among(*ERRORS, *[None] * 8),
        "spoilt_index": among(0, 5, 6),
        "init": among(*INITS),
        "generator": among(False, True),
        "prefetch_factor": among(1, 2, 4),
        "timeout": among(0, 0, 100),
        "second_iterator": among(False, False, True),
        "keeps_batches": among(False, True),
        "pinned": among(False, True),
    }


def generate(seed, *, with_kills=False, start_method="fork"):
    rng = random.Random(f"{seed} {with_kills} {start_method}")
    # The first kill comes at a step that every program reaches.
    kills = [(0, 0, rng.randrange(3), rng.random() < 0.5)] if with_kills else []
    program = Program(collate="keep", start_method=start_method, kills=tuple(kills))
    for name, draw in _choices(rng, seed).items():
        for _ in range(3):
            if (changed := dataclasses.replace(program, **{name: draw()})).is_sound():
                program = changed
                break
    if start_method != "fork":  # each start takes seconds
        program = dataclasses.replace(program, workers=min(2, program.workers), epochs=program.epochs[:2])
    if with_kills:
        steps = [BETWEEN_EPOCHS, BETWEEN_EPOCHS, 1, 2, 3, 5]
        for epoch in range(len(program.epochs)):
            kills += [(epoch, step, rng.randrange(3), rng.random() < 0.5) for step in rng.sample(steps, 2)]
    return dataclasses.replace(program, kills=tuple(kills))


def simplifications(program):
    """Programs that differ from it by one plainer choice."""
    for name, value in vars(program).items():
        plainer = [getattr(Program, name)]
        if isinstance(value, tuple) and len(value) > 1:
            plainer += [value[:position] + value[position + 1 :] for position in range(len(value))]
        for choice in plainer:
            if choice != value and (changed := dataclasses.replace(program, **{name: choice})).is_sound():
                yield changed
