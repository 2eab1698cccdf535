"""What one worker was told and has answered, from which a replacement can take its place."""

import collections
import enum
import zlib
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from onecopy._loader.generators import States

# Earlier epochs that took longer than this are only begun again, and not read to their ends.
_MAX_REPLAY_SECONDS = 10.0


class Kind(enum.IntEnum):
    ORDER = 0  # for a batch
    OPENING = 1  # of an epoch in a persistent worker
    STOP = 2


class Message(NamedTuple):
    """Something that torch put on a worker's index queue."""

    number: int
    kind: Kind
    task: int  # torch's number for an order
    content: bytes


class Answer(NamedTuple):
    """Goes with whatever the worker put on the result queue."""

    number: int  # of the message
    fingerprint: int
    states: States  # those that changed
    seeds: list[Any]  # those that the worker has made up since its last answer
    seconds: float
    is_last: bool  # of this epoch's stream
    is_repeatable: bool  # the states alone make this batch again


def chained(checksum: int, fingerprint: int) -> int:
    return zlib.crc32(fingerprint.to_bytes(4, "little"), checksum)


@dataclass
class Stretch:
    """Messages to go through again, from these states: an epoch of a stream, or else the last batch."""

    states: States
    opening: bytes | None = None
    orders: list[tuple[bytes, int]] = field(default_factory=list)  # each with how often it came in a row
    seeds: list[Any] = field(default_factory=list)
    checksum: int | None = 0  # of the batches
    seconds: float = 0.0

    def add(self, content: bytes, answer: Answer) -> None:
        count = self.orders.pop()[1] if self.orders and self.orders[-1][0] == content else 0
        self.orders.append((content, count + 1))
        self.checksum = chained(self.checksum or 0, answer.fingerprint)

    def only_begun(self) -> "Stretch":
        """That is enough for a stream which counts its epochs, or shuffles a list, as each one begins."""
        first = [(content, 1) for content, _ in self.orders[:1]]
        return replace(self, orders=first, checksum=None, seconds=0.0)


class Recovery(NamedTuple):
    stretches: list[Stretch]
    final_states: States | None  # to go on from, whatever came of the replay. None for a stream


class Journal:
    def __init__(self) -> None:
        self.unanswered: collections.deque[Message] = collections.deque()
        self._states: States = {}
        self._stretches: list[Stretch] = []
        self._is_repeatable = self._has_ended = False

    def add(self, message: Message) -> bool:
        """False for an order that comes after the stream's end, which the worker would ignore."""
        if message.kind == Kind.ORDER and self._has_ended and not self.unanswered:
            return False
        self.unanswered.append(message)
        return True

    def begin(self, states: States) -> None:
        """With those of a worker that has had no message yet."""
        self._states = states

    def record(self, answer: Answer) -> Message:
        """Returns the message that it answers."""
        while (message := self.unanswered.popleft()).number != answer.number:
            pass
        if message.kind == Kind.ORDER and answer.is_repeatable:
            self._stretches, self._is_repeatable = [Stretch(self._states)], True
        elif message.kind == Kind.OPENING and not answer.is_repeatable:
            self._stretches.append(Stretch(self._states, message.content))
        elif not self._stretches:
            self._stretches.append(Stretch(self._states))
        stretch = self._stretches[-1]
        if message.kind == Kind.ORDER:
            stretch.add(message.content, answer)
        stretch.seeds += answer.seeds
        stretch.seconds += answer.seconds
        self._states = {**self._states, **answer.states}
        self._has_ended = answer.is_last
        while self._has_ended and self.unanswered and self.unanswered[0].kind == Kind.ORDER:
            self.unanswered.popleft()
        return message

    def has_batch_to_compare(self) -> bool:
        """Whether the present epoch has had one."""
        return bool(self._stretches and self._stretches[-1].orders)

    def recovery(self) -> Recovery:
        if self._is_repeatable:
            return Recovery(self._stretches, self._states)
        is_over = bool(self.unanswered) and self.unanswered[0].kind == Kind.OPENING
        count = len(self._stretches) if is_over else max(0, len(self._stretches) - 1)
        earlier, current = self._stretches[:count], self._stretches[count:]
        if sum(stretch.seconds for stretch in earlier) > _MAX_REPLAY_SECONDS:
            earlier = [stretch.only_begun() for stretch in earlier]
        return Recovery(earlier + current, None)
