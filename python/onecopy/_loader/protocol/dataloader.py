"""What onecopy.DataLoader and its workers tell each other."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onecopy._loader.protocol.messages import MemoryPolicy
from onecopy._loader.rng import GeneratorStates


@dataclass(frozen=True)
class LoaderJob:
    """All that a worker needs of onecopy.DataLoader."""

    dataset: Any
    collate_fn: Callable[[Any], object]
    worker_init_fn: Callable[[int], None] | None
    is_stream: bool
    is_batched: bool
    batch_size: int | None
    drop_last: bool
    num_workers: int
    seeds_batches: bool
    skips_errors: bool
    snapshot_every: int
    shares_records: bool

    @property
    def is_sole_stream(self) -> bool:
        return self.is_stream and self.num_workers == 1

    def parts(self) -> dict[str, object]:
        return {"dataset": self.dataset, "collate_fn": self.collate_fn, "worker_init_fn": self.worker_init_fn}


@dataclass(frozen=True)
class Epoch:
    base_seed: int
    age: int  # epochs since base_seed was drawn: persistent workers keep theirs
    rank: int
    world_size: int
    shared_seed: int | None = None  # for DataPipes
    substitutes: tuple[object, ...] = ()  # indices for a batch whose own samples all fail


class ResumePoint(NamedTuple):
    """How far one worker's copy of the dataset has come: restore the snapshot, replay the rest."""

    steps: int = 0
    snapshot: bytes | None = None
    snapshot_steps: int = 0
    is_finished: bool = False
    fingerprint: int | None = None  # of the last batch, to check a replay by


@dataclass(frozen=True)
class BeginEpoch:
    """Starts an epoch in a worker, or puts a replacement where its predecessor was."""

    worker_id: int
    epoch: Epoch
    point: ResumePoint
    memory: MemoryPolicy
    states: GeneratorStates  # a predecessor's


class BatchRequest(NamedTuple):
    request_id: int
    position: int  # of the batch in the epoch
    indices: bytes  # pickled
    probe: tuple[int, ...]  # offsets in the batch to load singly first, to find one that kills the worker
    excluded: dict[int, str]  # offsets known to kill it, and how


LoaderRequest = BeginEpoch | BatchRequest


class OutcomeKind(enum.IntEnum):
    BATCH = 0
    ERROR = 1
    END = 2


class BatchReply(NamedTuple):
    """Goes with a batch."""

    request_id: int
    kind: OutcomeKind
    skipped: list[str]
    point: ResumePoint | None
    states: GeneratorStates  # those that the batch changed


@dataclass(slots=True)
class Outcome:
    kind: OutcomeKind
    value: Any = None  # the batch or the exception
    skipped: list[str] = field(default_factory=list)
    point: ResumePoint | None = None
    origin: str = ""  # which sample an error is about
