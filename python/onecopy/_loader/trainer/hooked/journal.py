"""What one worker was told and has answered, from which a replacement can take its place."""

import collections

from onecopy._loader.protocol import ItemKind, ItemReply, QueueItem, Recovery, Segment
from onecopy._loader.rng import GeneratorStates

# Earlier epochs that took longer than this are only begun again, and not read to their ends.
_MAX_REPLAY_SECONDS = 10.0


class Journal:
    def __init__(self) -> None:
        self.unanswered: collections.deque[QueueItem] = collections.deque()
        self._states: GeneratorStates = {}
        self._segments: list[Segment] = []
        self._is_repeatable = self._has_ended = False

    def add(self, message: QueueItem) -> bool:
        """False for a batch request that comes after the stream's end, which the worker would ignore."""
        if message.kind == ItemKind.BATCH and self._has_ended and not self.unanswered:
            return False
        self.unanswered.append(message)
        return True

    def begin(self, states: GeneratorStates) -> None:
        """With those of a worker that has had no message yet."""
        self._states = states

    def record(self, reply: ItemReply) -> QueueItem:
        """Returns the message that it answers."""
        while (message := self.unanswered.popleft()).number != reply.number:
            pass
        if message.kind == ItemKind.BATCH and reply.is_repeatable:
            self._segments, self._is_repeatable = [Segment(self._states)], True
        elif message.kind == ItemKind.EPOCH_START and not reply.is_repeatable:
            self._segments.append(Segment(self._states, message.content))
        elif not self._segments:
            self._segments.append(Segment(self._states))
        segment = self._segments[-1]
        if message.kind == ItemKind.BATCH:
            segment.add(message.content, reply)
        segment.seeds += reply.seeds
        segment.seconds += reply.seconds
        self._states = {**self._states, **reply.states}
        self._has_ended = reply.is_last
        while self._has_ended and self.unanswered and self.unanswered[0].kind == ItemKind.BATCH:
            self.unanswered.popleft()
        return message

    def has_batch_to_compare(self) -> bool:
        """Whether the present epoch has had one."""
        return bool(self._segments and self._segments[-1].requests)

    def recovery(self) -> Recovery:
        if self._is_repeatable:
            return Recovery(self._segments, self._states)
        is_over = bool(self.unanswered) and self.unanswered[0].kind == ItemKind.EPOCH_START
        count = len(self._segments) if is_over else max(0, len(self._segments) - 1)
        earlier, current = self._segments[:count], self._segments[count:]
        if sum(segment.seconds for segment in earlier) > _MAX_REPLAY_SECONDS:
            earlier = [segment.only_begun() for segment in earlier]
        return Recovery(earlier + current, None)
