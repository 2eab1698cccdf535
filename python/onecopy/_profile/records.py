"""What the probes write, a line of JSON each, and what the command reads back.

Times are those of time.perf_counter, which all processes of a machine share.
"""

from typing import NamedTuple

FOLDER_VARIABLE = "ONECOPY_PROFILE"
COMPARING_VARIABLE = "ONECOPY_PROFILE_COMPARING"
COMPARED_BATCHES = 16

READING, TRANSFORM, DATASET, COLLATING, MOVING = "reading", "transform", "dataset", "collating", "moving"
# Of the native threads, which tell reading from decoding.
NATIVE_STAGES = {
    "read": (READING, "files"),
    "decode": (READING, "decoding"),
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


Record = Loader | Wait | Batch | Work
KINDS: dict[str, type[Record]] = {kind.__name__: kind for kind in (Loader, Wait, Batch, Work)}
