"""What the trainer, the fork server and the workers of either kind of loader tell each other."""

import enum
from multiprocessing.process import BaseProcess
from typing import NamedTuple, Protocol

from onecopy._loader.rng import GeneratorStates


class WorkerJob(Protocol):
    """Workers inherit this, or are sent it once."""

    @property
    def shares_records(self) -> bool:
        """Tells whether workers may get something else in the place of a big list."""

    @property
    def is_stream(self) -> bool:
        """Tells whether the dataset is iterable."""

    def parts(self) -> dict[str, object]:
        """Returns the user's objects in it. Their names begin the paths in messages."""


class StartWorker(NamedTuple):
    """The descriptors of the worker's socket and status page travel with it."""

    token: int
    process: BaseProcess  # with no target


class SignalWorker(NamedTuple):
    token: int
    number: int


ForkServerRequest = StartWorker | SignalWorker


class WorkerStarted(NamedTuple):
    token: int
    pid: int


class WorkerEnded(NamedTuple):
    token: int
    exit_code: int


class ForkFailed(NamedTuple):
    token: int
    reason: str


ForkServerEvent = WorkerStarted | WorkerEnded | ForkFailed


class MemoryPolicy(NamedTuple):
    limit: int | None  # of a worker's private memory. None goes by the memory that is left
    workers: int  # on this machine, of all ranks


class Notice(NamedTuple):
    """A worker sends this to warn the user."""

    text: str


class PlannedExit(NamedTuple):
    """The worker exits between batches, to be replaced."""

    reason: str  # completes "a worker ...". Empty unless it exits to free memory
    stands_by: bool = False  # it waits, and goes on if its replacement cannot


class WorkerReady(NamedTuple):
    """A worker that has nothing to replay sends this before its first answer."""

    states: GeneratorStates


class ReplayResult(enum.Enum):
    """This says whether a replacement made the same batches as its predecessor."""

    SAME = "same"
    OTHER_BATCH = "other batch"
    OTHER_STREAM = "other stream"
    UNCHECKED = "unchecked"
    FAILED = "failed"  # it raised an exception, with which it now answers every request


# All that a worker sends besides batches.
WorkerEvent = Notice | PlannedExit | WorkerReady | ReplayResult
