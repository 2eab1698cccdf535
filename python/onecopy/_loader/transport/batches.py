"""An encoded batch on its way: its large regions in slabs, and all the rest in one header."""

import functools
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from onecopy._loader.transport import storages
from onecopy._loader.transport.channel import Channel
from onecopy._loader.transport.encoding import EncodedBatch, Region, RegionKind
from onecopy._loader.transport.pickling import LARGE_BUFFER
from onecopy._loader.transport.slabs import MAX_BUFFERS, SlabReader, SlabRef, SlabWriter
from onecopy._os.sockets import TooManyDescriptors, reduced_transfer_quota

# More than this would soon fill the socket, and hold the worker up until the trainer reads.
_MAX_UNREAD = 1 << 16

_Reply = TypeVar("_Reply")


class BatchMessage(NamedTuple):
    """The descriptors of `new_slabs` travel with it."""

    header: SlabRef | bytes
    large: list[SlabRef | bytes]
    new_slabs: list[int]
    freed_slabs: list[int]


@dataclass(slots=True)
class ReceivedBatch(Generic[_Reply]):
    reply: _Reply  # what the worker says about the batch
    load: Callable[[], object]
    needs_sender: bool


def send_batch(
    channel: Channel[BatchMessage, object],
    slabs: SlabWriter,
    encoded: EncodedBatch,
    reply: object,
    *,
    is_batch: bool = True,
) -> None:
    """Sends a worker's answer. Only a batch counts towards the time for which a slab has been idle."""
    large: list[SlabRef | bytes] = []
    contents: list[tuple[int, int | pickle.PickleBuffer]] = []  # a kind, and the bytes or an index in `large`
    for kind, memory in [*encoded.regions, Region(RegionKind.BUFFER, memoryview(encoded.body))]:
        is_large = memory.nbytes >= LARGE_BUFFER and len(large) < MAX_BUFFERS
        if is_large and (ref := slabs.hand_over(memory)):
            contents.append((int(kind), len(large)))
            large.append(ref)
        else:
            contents.append((int(kind), pickle.PickleBuffer(memory)))
    # Plain tuples and integers, since each class in a pickle costs a lookup at both ends.
    locations = list(map(tuple, encoded.locations))
    header = pickle.dumps((reply, encoded.needs_sender, locations, contents), protocol=5)
    has_room = len(header) + channel.unread_bytes() < _MAX_UNREAD
    header_slab = None if has_room else slabs.hand_over(memoryview(header))
    freed = slabs.end_batch() if is_batch else []
    message = BatchMessage(header_slab or header, large, list(slabs.unannounced), freed)
    if not message.new_slabs:
        channel.send(message)
        return
    try:
        with reduced_transfer_quota():
            channel.send(message, list(slabs.unannounced.values()))
        slabs.announced()
    except TooManyDescriptors:
        # Waiting for other ranks to read theirs could be for ever, since they may wait for this rank.
        def without_new_slab(part: SlabRef | bytes) -> SlabRef | bytes:
            if isinstance(part, SlabRef) and part.slab in message.new_slabs:
                return slabs.cancel(part)
            return part

        large = list(map(without_new_slab, large))
        channel.send(BatchMessage(without_new_slab(message.header), large, [], message.freed_slabs))


def _load(regions: list[tuple[int, Any]], locations: list[tuple[int, int]]) -> object:
    opened = []
    for kind, memory in regions:
        if kind == RegionKind.STORAGE:
            opened.append(storages.storage_over(np.frombuffer(memory, np.uint8)))
        else:
            opened.append(pickle.loads(memory) if kind == RegionKind.HANDLE else memory)
    buffers = [
        opened[region] if regions[region][0] == RegionKind.BUFFER else (opened[region], offset)
        for region, offset in locations
    ]
    return pickle.loads(opened[-1], buffers=buffers)


def receive_batch(message: BatchMessage, descriptors: list[int], slabs: SlabReader) -> ReceivedBatch[Any]:
    def memory_of(part: SlabRef | bytes, kind: int) -> memoryview | bytearray:
        if isinstance(part, SlabRef):
            return slabs.view(part, is_private=kind == RegionKind.BUFFER).data
        return bytearray(part)

    slabs.update(message.new_slabs, descriptors, message.freed_slabs)
    reply, needs_sender, locations, contents = pickle.loads(memory_of(message.header, RegionKind.STORAGE))
    regions = [
        (kind, memory_of(message.large[content], kind) if type(content) is int else content)
        for kind, content in contents
    ]
    return ReceivedBatch(reply, functools.partial(_load, regions, locations), needs_sender)
