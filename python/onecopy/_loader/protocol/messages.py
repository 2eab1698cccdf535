"""What the trainer, the fork server and the workers of either kind of loader tell each other."""

import enum
from multiprocessing.process import BaseProcess
from typing import NamedTuple, Protocol

from onecopy._loader.rng import GeneratorStates


class Job(Protocol):
    """What workers inherit, or are sent once."""

    @property
    def shares_records(self) -> bool:
        """Whether workers may get something else in the place of a big list."""

    def parts(self) -> dict[str, object]:
        """The user's objects in it. Their names begin the paths in messages."""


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
    """A warning for the user."""

    text: str


class PlannedExit(NamedTuple):
    """The worker exits between batches, to be replaced."""

    reason: str  # completes "a worker ...". Empty unless it exits to free memory


class EpochBegan(NamedTuple):
    """Comes before an epoch's first batch."""

    states: GeneratorStates  # those that have changed


class ReplayResult(enum.Enum):
    """Whether a replacement under `onecopy run` made the same batches as its predecessor."""

    SAME = "same"
    OTHER_BATCH = "other batch"
    OTHER_STREAM = "other stream"
    UNCHECKED = "unchecked"


# All that a worker sends besides batches.
WorkerEvent = Notice | PlannedExit | EpochBegan | ReplayResult
