"""What the probes write, a line of JSON each, and what the command reads back.

Times are those of time.perf_counter, which all processes of a machine share.
"""

from typing import NamedTuple, get_args

FOLDER_VARIABLE = "ONECOPY_PROFILE"
COMPARING_VARIABLE = "ONECOPY_PROFILE_COMPARING"
CEILING_VARIABLE = "ONECOPY_PROFILE_CEILING"  # holds a CeilingPlan
COMMAND_PID_VARIABLE = "ONECOPY_PROFILE_PID"
COMPARED_BATCHES = 16
# In the folder: each process's records, the order to hold still, and a process's leave to go on once.
RECORDS_SUFFIX, STOP_FILE, GO_SUFFIX = ".jsonl", "stop", ".go"
NEW_ITERATOR = -1  # in place of a loader's number, which is not known until iter() returns

READING, TRANSFORM, DATASET, COLLATING, MOVING = "reading", "transform", "dataset", "collating", "moving"
# Of the native threads, which tell reading from decoding.
NATIVE_STAGES = {
    "read": (READING, "files"),
    "decode": (READING, "decoding, or the pixel cache"),
    "transform": (TRANSFORM, "native transforms"),
    "labels": (TRANSFORM, "labels"),
}


class Loader(NamedTuple):
    """One that a trainer iterates over."""

    number: int  # within its process
    dataset: str
    batch_size: float | None  # on average, so with a short last batch. None if the loader does not say
    workers: int
    is_native: bool
    is_persistent: bool
    rank: int
    length: int | None  # the batches of an epoch
    batches_a_step: int  # detectron2 takes single samples from its loader, and groups them


class Asked(NamedTuple):
    """A call of iter() or next() has begun. A Wait follows, unless it hangs."""

    loader: int
    start: float
    begins_epoch: bool


class Parked(NamedTuple):
    """A trainer holds still, so that it can be killed."""

    start: float
    reason: str  # empty if the command told it to


class Ended(NamedTuple):
    """A trainer is exiting by itself."""

    error: str


class Repeating(NamedTuple):
    """From now on, that loader's batches are repeats."""

    loader: int
    start: float


class CeilingPlan(NamedTuple):
    """Tells the trainers which batches to replace."""

    loaders: list[list[int]]  # a rank, and the number of its loader for training
    real_batches: int
    last_batch: int | None  # the job is halted when it asks for one more


class Wait(NamedTuple):
    """A call of iter() or next()."""

    loader: int
    start: float
    end: float
    gave_batch: bool
    begins_epoch: bool  # it is iter(), or the first next() after it
    receiving: float  # the CPU time of the call, if other processes or threads made the batch
    process_cpu: float  # so far
    is_main_thread: bool


class Batch(NamedTuple):
    """Of the first few, and of some later ones."""

    loader: int
    size: int  # of its tensors and arrays, in bytes
    digest: str  # the rest is filled in only for a comparison
    forms: dict[str, str]  # by place in the batch, the type of what is there
    means: dict[str, list[float]]  # likewise, the mean of its values and of their squares


class Work(NamedTuple):
    """What a process did to make batches, since its last such record."""

    end: float
    process_cpu: float
    is_worker: bool
    batches: int
    samples: int
    wall: float
    cpu: float
    runnable: float | None  # seconds that it waited for a core. None where the system does not tell
    stages: list[tuple[str, str, float]]  # a stage, a name within it, and seconds


Record = Loader | Asked | Wait | Batch | Work | Parked | Ended | Repeating
KINDS: dict[str, type[Record]] = {kind.__name__: kind for kind in get_args(Record)}
