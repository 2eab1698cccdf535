"""What the trainer and its workers tell each other."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol


class Payload(Protocol):
    """What workers inherit, or are sent once."""

    @property
    def shares_records(self) -> bool:
        """Whether workers may get something else in the place of a big list."""

    def parts(self) -> dict[str, Any]:
        """The user's objects in it. Their names begin the paths in messages."""


class Start(NamedTuple):
    """To the template."""

    token: int
    process: Any  # a multiprocessing.Process with no target


class Signal(NamedTuple):
    token: int
    number: int


class Started(NamedTuple):
    """From the template."""

    token: int
    pid: int


class Ended(NamedTuple):
    token: int
    exit_code: int


class Refused(NamedTuple):
    token: int
    reason: str


class MemoryPolicy(NamedTuple):
    limit: int | None  # of a worker's private memory. None goes by the memory that is left
    workers: int  # on this machine, of all ranks


class Notice(NamedTuple):
    """From a worker, for the user."""

    text: str


class Leaving(NamedTuple):
    """From a worker that exits between batches, to be replaced."""

    reason: str  # completes "a worker ...". Empty unless it leaves to free memory


class Began(NamedTuple):
    """From a worker, before an epoch's first batch."""

    states: dict[str, Any]  # of its random generators, as far as they have changed


@dataclass(frozen=True)
class Job:
    """All that a worker needs of onecopy.DataLoader."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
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

    def parts(self) -> dict[str, Any]:
        return {"dataset": self.dataset, "collate_fn": self.collate_fn, "worker_init_fn": self.worker_init_fn}


@dataclass(frozen=True)
class Epoch:
    base_seed: int
    age: int  # epochs since base_seed was drawn: persistent workers keep theirs
    rank: int
    world_size: int
    shared_seed: int | None = None  # for DataPipes
    spares: tuple[Any, ...] = ()  # indices to stand in for a batch that loses all its own


class Point(NamedTuple):
    """How far one worker's copy of the dataset has come: restore the snapshot, replay the rest."""

    steps: int = 0
    snapshot: bytes | None = None
    snapshot_steps: int = 0
    is_finished: bool = False
    fingerprint: int | None = None  # of the last batch, to check a replay by


@dataclass(frozen=True)
class Begin:
    """Starts an epoch in a worker, or puts a replacement where its predecessor was."""

    worker_id: int
    epoch: Epoch
    point: Point
    memory: MemoryPolicy
    states: dict[str, Any]  # of a predecessor's random generators


class Order(NamedTuple):
    ticket: int
    position: int  # of the batch in the epoch
    indices: bytes
    probe: tuple[int, ...]  # places in the batch to load singly first, to find one that kills
    banned: dict[int, str]  # places known to kill, and how


class Kind(enum.IntEnum):
    BATCH = 0
    ERROR = 1
    END = 2


class Reply(NamedTuple):
    """Goes with a batch."""

    ticket: int
    kind: Kind
    skipped: list[str]
    point: Point | None
    states: dict[str, Any]  # of the random generators that it changed


@dataclass(slots=True)
class Outcome:
    kind: Kind
    value: Any = None  # the batch or the exception
    skipped: list[str] = field(default_factory=list)
    point: Point | None = None
    culprit: str = ""  # which sample an error is about


@dataclass(slots=True)
class Task:
    """The trainer's record of one batch that it is owed."""

    position: int
    indices: bytes = b""
    sampler_state: Any = None  # just after these indices were drawn
    worker_id: int = 0
    result: Callable[[], Outcome] | None = None
    strikes: int = 0
    deaths: int = 0
    probe: tuple[int, ...] = ()
    probe_strikes: int = 0
    banned: dict[int, str] = field(default_factory=dict)
