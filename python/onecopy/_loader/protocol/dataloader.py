"""What onecopy.DataLoader and its workers tell each other."""

import enum
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onecopy._loader.rng import GeneratorStates

# A stream's state_dict may leave something out, such as a shuffle buffer. So a new worker starts from a
# snapshot that is this many batches old, and must give those batches again.
CHECKED_BATCHES = 16


@dataclass(frozen=True)
class LoaderJob:
    """This holds all that a worker needs of onecopy.DataLoader."""

    dataset: Any
    collate_fn: Callable[[Any], object]
    worker_init_fn: Callable[[int], None] | None
    is_stream: bool
    is_batched: bool
    batch_size: int | None
    drop_last: bool
    num_workers: int
    seeds_batches: bool
    is_seeding_chosen: bool  # by the user
    skips_errors: bool
    snapshot_every: int
    shares_records: bool
    prepare: Callable[[], None] | None = None  # installs the hooks of libraries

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
    """This says how far one worker's copy of the dataset has come: a snapshot, and steps to replay.

    A map-style dataset has only a snapshot. Pickles hold the first five fields by their position.
    """

    steps: int = 0
    snapshot: bytes | None = None
    snapshot_steps: int = 0
    is_finished: bool = False
    checksum: int | None = None  # of all the batches so far. Checkpoints of onecopy 0.1 have none
    snapshot_checksum: int = 0  # of the batches before the snapshot
    start: bytes | None = None  # the snapshot of step 0, which holds only the random state
    snapshot_states: GeneratorStates | None = None  # of the dataset's own generators. No checkpoint has them
    seeds: Sequence[object] = ()  # that the stream has taken from the clock in this epoch

    @property
    def has_proven_snapshot(self) -> bool:
        """Tells whether enough batches have followed a snapshot of the `state_dict` to check it by."""
        return self.snapshot_steps > 0 and self.steps - self.snapshot_steps >= CHECKED_BATCHES

    def at_snapshot(self) -> "ResumePoint":
        return self._replace(steps=self.snapshot_steps, is_finished=False, checksum=self.snapshot_checksum)

    def at_start(self) -> "ResumePoint":
        return ResumePoint(snapshot=self.start, checksum=0, start=self.start)


class BeginEpoch(NamedTuple):
    """A worker opens the dataset for this epoch, at the point's snapshot."""

    epoch: Epoch
    point: ResumePoint


class BatchRequest(NamedTuple):
    position: int  # of the batch in the epoch
    indices: bytes  # pickled
    probe: tuple[int, ...]  # offsets in the batch to load singly first, to find one that kills the worker
    excluded: dict[int, str]  # offsets known to kill it, and how

    def to_bytes(self) -> bytes:
        return pickle.dumps(tuple(self))  # a class in a pickle costs a lookup at both ends

    @classmethod
    def from_bytes(cls, content: bytes) -> "BatchRequest":
        return cls(*pickle.loads(content))


class OutcomeKind(enum.IntEnum):
    BATCH = 0
    ERROR = 1
    END = 2


@dataclass(slots=True)
class Outcome:
    kind: OutcomeKind
    value: Any = None  # the batch or the exception
    skipped: list[str] = field(default_factory=list)
    point: ResumePoint | None = None
    origin: str = ""  # which sample an error is about
    fingerprint: int | None = None  # in a stream
