"""An encoded batch on its way: its large regions in slabs, and all the rest in one envelope."""

import functools
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onecopy._loader import storages
from onecopy._loader.channel import Channel, TooManyDescriptors
from onecopy._loader.encoding import Encoded, Region, Use
from onecopy._loader.pickling import LARGE_BUFFER
from onecopy._loader.slabs import MAX_BUFFERS, Loan, SlabReader, SlabWriter
from onecopy._os.descriptors import half_of_the_quota

# More than this would soon fill the socket, and hold the worker up until the trainer reads.
_MAX_UNREAD = 1 << 16


class Parcel(NamedTuple):
    """The descriptors of `new` travel with it."""

    envelope: Loan | bytes
    large: list[Loan | bytes]
    new: list[int]
    freed: list[int]


class Delivery(NamedTuple):
    note: Any  # what the worker says about the batch
    load: Callable[[], Any]
    needs_sender: bool


def send(channel: Channel, slabs: SlabWriter, encoded: Encoded, note: Any) -> None:
    large: list[Loan | bytes] = []
    contents: list[tuple[int, int | pickle.PickleBuffer]] = []
    for use, memory in [*encoded.regions, Region(Use.BUFFER, memoryview(encoded.body))]:
        is_large = memory.nbytes >= LARGE_BUFFER and len(large) < MAX_BUFFERS
        if is_large and (loan := slabs.lend(memory)):
            contents.append((int(use), len(large)))
            large.append(loan)
        else:
            contents.append((int(use), pickle.PickleBuffer(memory)))
    places = list(map(tuple, encoded.places))
    envelope = pickle.dumps((note, encoded.needs_sender, places, contents), protocol=5)
    has_room = len(envelope) + channel.unread_bytes() < _MAX_UNREAD
    lent = None if has_room else slabs.lend(memoryview(envelope))
    parcel = Parcel(lent or envelope, large, list(slabs.unannounced), slabs.end_batch())
    if not parcel.new:
        return channel.send(parcel)
    try:
        with half_of_the_quota():
            channel.send(parcel, list(slabs.unannounced.values()))
        slabs.announced()
    except TooManyDescriptors:
        # Waiting for other ranks to read theirs could be for ever, since they may wait for this rank.
        def without_new_slab(part: Loan | bytes) -> Loan | bytes:
            return slabs.cancel(part) if isinstance(part, Loan) and part.slab in parcel.new else part

        large = list(map(without_new_slab, large))
        channel.send(Parcel(without_new_slab(parcel.envelope), large, [], parcel.freed))


def _load(regions: list[tuple[int, Any]], places: list[tuple[int, int]]) -> Any:
    opened = []
    for use, memory in regions:
        if use == Use.STORAGE:
            opened.append(storages.storage_over(np.frombuffer(memory, np.uint8)))
        else:
            opened.append(pickle.loads(memory) if use == Use.HANDLE else memory)
    buffers = [
        opened[region] if regions[region][0] == Use.BUFFER else (opened[region], offset)
        for region, offset in places
    ]
    return pickle.loads(opened[-1], buffers=buffers)


def receive(parcel: Parcel, descriptors: list[int], slabs: SlabReader) -> Delivery:
    def memory_of(part: Loan | bytes, use: int) -> Any:
        if isinstance(part, Loan):
            return slabs.borrow(part, is_private=use == Use.BUFFER).data
        return bytearray(part)

    slabs.update(parcel.new, descriptors, parcel.freed)
    note, needs_sender, places, contents = pickle.loads(memory_of(parcel.envelope, Use.STORAGE))
    regions = [
        (use, memory_of(parcel.large[content], use) if type(content) is int else content)
        for use, content in contents
    ]
    return Delivery(note, functools.partial(_load, regions, places), needs_sender)
