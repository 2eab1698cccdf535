"""How messages and batches cross between processes, with no use of /dev/shm."""

from onecopy._loader.transport import storages
from onecopy._loader.transport.batches import BatchMessage, ReceivedBatch, receive_batch, send_batch
from onecopy._loader.transport.channel import Channel
from onecopy._loader.transport.encoding import EncodedBatch
from onecopy._loader.transport.pickling import LARGE_BUFFER, ByValuePickler, Reducers, dumps
from onecopy._loader.transport.slabs import ReleasedSlabs, SlabReader, SlabWriter
from onecopy._loader.transport.status import (
    DONE,
    MEMORY,
    OFFSET,
    PHASE,
    REQUEST,
    WHOLE_BATCH,
    Phase,
    StatusCells,
    StatusPage,
)

__all__ = [
    "DONE",
    "LARGE_BUFFER",
    "MEMORY",
    "OFFSET",
    "PHASE",
    "REQUEST",
    "WHOLE_BATCH",
    "BatchMessage",
    "ByValuePickler",
    "Channel",
    "EncodedBatch",
    "Phase",
    "ReceivedBatch",
    "Reducers",
    "ReleasedSlabs",
    "SlabReader",
    "SlabWriter",
    "StatusCells",
    "StatusPage",
    "dumps",
    "receive_batch",
    "send_batch",
    "storages",
]
