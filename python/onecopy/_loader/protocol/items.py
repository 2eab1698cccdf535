"""The items that a worker of either loader is given, its replies, and how a replacement replays them."""

import enum
import zlib
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from onecopy._loader.protocol.messages import MemoryPolicy
from onecopy._loader.rng import GeneratorStates


class ItemKind(enum.IntEnum):
    BATCH = 0  # a request for one
    EPOCH_START = 1
    STOP = 2


class QueueItem(NamedTuple):
    """A worker is given these in order, and answers each."""

    number: int
    kind: int  # an ItemKind, which would cost each pickle a lookup at both ends
    task_index: int  # the loader's own number for a batch
    content: bytes  # pickled


class ItemReply(NamedTuple):
    """This goes with whatever a worker answers to an item."""

    number: int  # of the item
    fingerprint: int
    states: GeneratorStates  # those that changed
    seeds: list[object]  # those that the worker has made up since its last reply
    seconds: float
    is_last: bool  # of this epoch's stream
    is_repeatable: bool  # the states alone make this batch again
    details: tuple[object, ...]  # for the loader, and nothing to the supervisor


def chain_checksum(checksum: int, fingerprint: int) -> int:
    return zlib.crc32(fingerprint.to_bytes(4, "little"), checksum)


@dataclass
class Segment:
    """A replacement replays these items from these states: a stretch of a stream, or else the last batch."""

    states: GeneratorStates
    epoch_start: bytes | None = None
    requests: list[tuple[bytes, int]] = field(default_factory=list)  # each with how often it came in a row
    seeds: list[object] = field(default_factory=list)
    checksum: int | None = 0  # after the last batch. None if there is nothing to compare with
    first_checksum: int = 0  # before the first batch
    seconds: float = 0.0

    def add(self, content: bytes, reply: ItemReply) -> None:
        count = self.requests.pop()[1] if self.requests and self.requests[-1][0] == content else 0
        self.requests.append((content, count + 1))
        if self.checksum is not None:
            self.checksum = chain_checksum(self.checksum, reply.fingerprint)

    def only_begun(self) -> "Segment":
        """Cuts it to its first batch, which is enough for a stream that counts its epochs as they begin."""
        first = [(content, 1) for content, _ in self.requests[:1]]
        return replace(self, requests=first, checksum=None, seconds=0.0)


class Recovery(NamedTuple):
    """This is one way for a new worker to get to where its predecessor was."""

    segments: list[Segment]
    final_states: GeneratorStates | None = (
        None  # to go on from, whatever came of the replay. None in a stream
    )
    is_checked: bool = True  # False for a checkpoint that holds no checksum

    @property
    def has_batches(self) -> bool:
        return any(segment.requests for segment in self.segments)


class WorkerSetup(NamedTuple):
    """A worker is told this first."""

    worker_id: int
    recovery: Recovery
    memory: MemoryPolicy
    salt: int  # unless 0, worker_init_fn sees other seeds
    details: object  # from the loader, and nothing to the supervisor


class GoOn(NamedTuple):
    """A worker that stands by is not replaced after all. The items that it has not answered follow again."""


WorkerRequest = WorkerSetup | QueueItem | GoOn
