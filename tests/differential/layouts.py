"""What a sample can hold. Each layout is made from the dataset, an index and the length of a side."""

import collections
import dataclasses

import numpy as np
import torch

SMALL, LARGE = 3, 96  # three planes of floats: 108 bytes, and 108 KiB

Pair = collections.namedtuple("Pair", "left right")


class Tagged(torch.Tensor):
    pass


@dataclasses.dataclass
class Box:
    content: object


def planes(side):
    return torch.rand(3, side, side)


def tagged(index, side):
    tensor = planes(side).as_subclass(Tagged)
    tensor.tag = index
    return tensor


def views_of_one(side):
    whole = planes(side)
    return [whole, whole[1], whole[:, 1:, ::2], whole.view(torch.int32)]


def parts_of_one(side):
    """Their base stays behind. The first two overlap, and the last two interleave without touching."""
    whole = torch.rand(5, side, side)
    return [whole[:2], whole[1:3], whole[4, :, ::2], whole[4, :, 1::2]]


def twice(value):
    return [value, value]


def array_and_its_views(side):
    array = np.random.rand(3, side, side)
    return [array, array[1], torch.from_numpy(array)]


def subclass_and_its_base(side):
    whole = planes(side)
    return [whole, whole[1:].as_subclass(Tagged)]


def read_only(array):
    array.flags.writeable = False
    return array


STACKABLE = {
    "contiguous": lambda dataset, index, side: planes(side),
    "permuted": lambda dataset, index, side: planes(side).permute(2, 0, 1),
    "gaps": lambda dataset, index, side: planes(2 * side)[:, 1::2, ::2],
    "cropped": lambda dataset, index, side: planes(side + 2)[:, 1:-1, 1:-1],
    "expanded": lambda dataset, index, side: torch.rand(side, side).expand(3, side, side),
    "windows": lambda dataset, index, side: planes(side).flatten().unfold(0, 4, 2),
    "channels last": lambda dataset, index, side: planes(side)[None].to(memory_format=torch.channels_last),
    "unit dimensions": lambda dataset, index, side: planes(side)[None, :, None].permute(2, 1, 3, 4, 0),
    "empty": lambda dataset, index, side: torch.empty(4, 0, side).permute(2, 0, 1),
    "empty slice": lambda dataset, index, side: planes(side)[:, :0],
    "scalar": lambda dataset, index, side: planes(side)[1, 1, 1],
    "dtypes": lambda dataset, index, side: [planes(side) > 0.5, planes(side).bfloat16(), planes(side).half()],
    "subclass": lambda dataset, index, side: tagged(index, side),
    "subclass and base": lambda dataset, index, side: subclass_and_its_base(side),
    "views of one": lambda dataset, index, side: views_of_one(side),
    "parts of one": lambda dataset, index, side: parts_of_one(side),
    "same tensor twice": lambda dataset, index, side: twice(planes(side)),
    "dataset rows": lambda dataset, index, side: dataset.table[index % 4 : index % 4 + 2, :, :side],
    "shared rows": lambda dataset, index, side: dataset.shared_table[index % 4, :, :side],
    "array": lambda dataset, index, side: np.random.rand(3, side, side),
    "fortran array": lambda dataset, index, side: np.random.rand(3, side, side).T,
    "array with gaps": lambda dataset, index, side: np.random.rand(3, side, 2 * side)[..., ::2],
    "read-only array": lambda dataset, index, side: read_only(np.random.rand(3, side, side)),
    "array and views": lambda dataset, index, side: array_and_its_views(side),
    "same array twice": lambda dataset, index, side: twice(np.random.rand(3, side, side)),
    "containers": lambda dataset, index, side: Pair(
        collections.OrderedDict(text=str(index), raw=bytes(side)), (np.float32(index), planes(side))
    ),
}
# default_collate refuses these.
LOOSE = {
    "conjugate": lambda dataset, index, side: torch.complex(planes(side), planes(side)).conj(),
    "ragged": lambda dataset, index, side: torch.rand(index % 5, side, side),
    "parameter": lambda dataset, index, side: torch.nn.Parameter(planes(side)),
    "needs gradient": lambda dataset, index, side: planes(side).requires_grad_(),
    "sparse": lambda dataset, index, side: planes(side).round().to_sparse(),
    "in an object": lambda dataset, index, side: Box(views_of_one(side)),
    "reversed array": lambda dataset, index, side: np.random.rand(3, side, side)[::-1],
    "big-endian array": lambda dataset, index, side: np.random.rand(3, side, side).astype(">f4"),
    "array of text": lambda dataset, index, side: np.array([str(index)] * side * side * 3),
}
LAYOUTS = STACKABLE | LOOSE
