"""What one worker was told and has answered, from which a replacement can take its place.

The replacement is fed from the journal, and its answers are compared and dropped until it has caught up. A
stream that resumes from a checkpoint is such a replacement too.
"""

import collections

from onecopy._loader.protocol import ItemKind, ItemReply, QueueItem, Recovery, Segment
from onecopy._loader.rng import GeneratorStates

# Earlier epochs that took longer than this are only begun again, and not read to their ends.
_MAX_REPLAY_SECONDS = 10.0


class Journal:
    def __init__(self, resumed: Segment | None = None) -> None:
        """`resumed` is the part of a stream that an earlier run has read."""
        self.unanswered: collections.deque[QueueItem] = collections.deque()
        self._states: GeneratorStates = {}
        self._segments = [resumed] if resumed else []
        self._epoch_start: bytes | None = None
        self._is_repeatable = self._has_ended = False

    def add(self, item: QueueItem) -> bool:
        """Returns False for a request that comes after the stream's end, which the worker would ignore."""
        if item.kind == ItemKind.BATCH and self._has_ended and not self.unanswered:
            return False
        self.unanswered.append(item)
        return True

    def begin(self, states: GeneratorStates) -> None:
        """Takes the states of a worker that has had no item yet."""
        self._states = states

    def _segment_for(self, item: QueueItem, is_repeatable: bool) -> Segment:
        if item.kind == ItemKind.EPOCH_START:
            self._epoch_start = item.content
            if is_repeatable:
                self._segments = [segment for segment in self._segments if segment.requests]
            self._segments.append(Segment(self._states, item.content))
        elif is_repeatable or not self._segments:
            self._segments = [Segment(self._states, self._epoch_start)]
        return self._segments[-1]

    def record(self, reply: ItemReply) -> QueueItem:
        """Returns the item that `reply` answers."""
        while (item := self.unanswered.popleft()).number != reply.number:
            pass
        self._is_repeatable, self._has_ended = reply.is_repeatable, reply.is_last
        segment = self._segment_for(item, reply.is_repeatable)
        if item.kind == ItemKind.BATCH:
            segment.add(item.content, reply)
        segment.seeds += reply.seeds
        segment.seconds += reply.seconds
        if reply.states:
            self._states = {**self._states, **reply.states}
        while self._has_ended and self.unanswered and self.unanswered[0].kind == ItemKind.BATCH:
            self.unanswered.popleft()
        return item

    @property
    def _is_epoch_over(self) -> bool:
        return bool(self.unanswered) and self.unanswered[0].kind == ItemKind.EPOCH_START

    @property
    def is_between_epochs(self) -> bool:
        """Tells whether a persistent worker's next epoch has begun, and has no batch yet."""
        return self._is_epoch_over or (len(self._segments) > 1 and not self._segments[-1].requests)

    def recovery(self) -> Recovery:
        """Returns the way to redo the last batch, or in a stream to read all of them again."""
        if self._is_repeatable:
            return Recovery(self._segments, self._states)
        count = len(self._segments) if self._is_epoch_over else max(0, len(self._segments) - 1)
        earlier, current = self._segments[:count], self._segments[count:]
        if sum(segment.seconds for segment in earlier) > _MAX_REPLAY_SECONDS:
            earlier = [segment.only_begun() for segment in earlier]
        return Recovery(earlier + current)
