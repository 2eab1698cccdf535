"""Under `onecopy run`: the call that torch would make in each worker, and what passes through its queues."""

import enum
import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from torch.utils.data import _DatasetKind

from onecopy._loader.protocol.messages import MemoryPolicy
from onecopy._loader.rng import GeneratorStates

TORCH_LOOP = "torch.utils.data._utils.worker._worker_loop"
# It answers with the batch, the worker's id and a state.
TORCHDATA_LOOP = "torchdata.stateful_dataloader.worker._worker_loop"


class Placeholder(enum.Enum):
    """Stands among the arguments for something that each worker makes for itself."""

    INDEX_QUEUE = "index_queue"
    RESULT_QUEUE = "data_queue"
    DONE_EVENT = "done_event"


def qualified_name(function: object) -> str:
    module = getattr(function, "__module__", "")
    return f"{module}.{getattr(function, '__qualname__', type(function).__name__)}"


def loop_arguments(loop: Callable[..., None], arguments: tuple[object, ...]) -> dict[str, Any]:
    """Raises TypeError for a loop that we do not know, whose messages may mean anything."""
    if qualified_name(loop) not in (TORCH_LOOP, TORCHDATA_LOOP):
        raise TypeError(f"its workers run {qualified_name(loop)} in the place of torch's loop")
    named = dict(inspect.signature(loop).bind(*arguments).arguments)
    needed = {
        "dataset_kind",
        "collate_fn",
        "init_fn",
        "persistent_workers",
        *(placeholder.value for placeholder in Placeholder),
    }
    if not needed <= named.keys() or not {"dataset", "dataset_holder"} & named.keys():
        raise TypeError(f"this release's {qualified_name(loop)} has other arguments")
    return {**named, **{placeholder.value: placeholder for placeholder in Placeholder}}


@dataclass(frozen=True)
class HookedJob:
    loop: Callable[..., None]
    arguments: list[dict[str, Any]]  # for each worker
    prepare: Callable[[], None] | None  # in a worker, before the loop
    shares_records: bool

    @property
    def is_stream(self) -> bool:
        return bool(self.arguments[0]["dataset_kind"] == _DatasetKind.Iterable)

    def parts(self) -> dict[str, object]:
        first = self.arguments[0]
        dataset = first["dataset"] if "dataset" in first else first["dataset_holder"][0]
        return {"dataset": dataset, "collate_fn": first["collate_fn"], "worker_init_fn": first["init_fn"]}


class ItemKind(enum.IntEnum):
    BATCH = 0  # a request for one
    EPOCH_START = 1  # in a persistent worker
    STOP = 2


class QueueItem(NamedTuple):
    """Something that torch put on a worker's index queue."""

    number: int
    kind: ItemKind
    task_index: int  # torch's number for a batch
    content: bytes  # pickled


class ItemReply(NamedTuple):
    """Goes with whatever the worker put on the result queue."""

    number: int  # of the item
    fingerprint: int
    states: GeneratorStates  # those that changed
    seeds: list[object]  # those that the worker has made up since its last reply
    seconds: float
    is_last: bool  # of this epoch's stream
    is_repeatable: bool  # the states alone make this batch again


def chain_checksum(checksum: int, fingerprint: int) -> int:
    return zlib.crc32(fingerprint.to_bytes(4, "little"), checksum)


@dataclass
class Segment:
    """Items to replay, from these states: an epoch of a stream, or else the last batch."""

    states: GeneratorStates
    epoch_start: bytes | None = None
    requests: list[tuple[bytes, int]] = field(default_factory=list)  # each with how often it came in a row
    seeds: list[object] = field(default_factory=list)
    checksum: int | None = 0  # of the batches
    seconds: float = 0.0

    def add(self, content: bytes, reply: ItemReply) -> None:
        count = self.requests.pop()[1] if self.requests and self.requests[-1][0] == content else 0
        self.requests.append((content, count + 1))
        self.checksum = chain_checksum(self.checksum or 0, reply.fingerprint)

    def only_begun(self) -> "Segment":
        """That is enough for a stream which counts its epochs, or shuffles a list, as each one begins."""
        first = [(content, 1) for content, _ in self.requests[:1]]
        return replace(self, requests=first, checksum=None, seconds=0.0)


class Recovery(NamedTuple):
    segments: list[Segment]
    final_states: GeneratorStates | None  # to go on from, whatever came of the replay. None for a stream


class WorkerSetup(NamedTuple):
    """The first thing that a worker is told."""

    worker_id: int
    recovery: Recovery
    memory: MemoryPolicy
    salt: int  # unless 0, worker_init_fn sees other seeds


HookedRequest = WorkerSetup | QueueItem
