import collections
import copy
import enum
import pickle
import threading
from decimal import Decimal
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import onecopy
from children import run_python
from onecopy import SharedDict, SharedList
from support import exact

decimals = st.builds(
    lambda digits, places: digits / 10**places, st.integers(-(10**10), 10**10), st.integers(0, 7)
)
numbers = st.integers() | st.floats() | decimals | st.sampled_from([2**63, -(2**63), 2**53 + 1, -0.0])
text = st.text(st.characters(exclude_categories=()))
keys = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | text | st.binary(),
    lambda inner: st.lists(inner, max_size=3).map(tuple),
    max_leaves=4,
)
values = st.recursive(
    keys | numbers | st.lists(numbers) | st.lists(decimals | st.integers(0, 999)),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner) | st.sets(keys),
    max_leaves=20,
)


class Mode(enum.IntEnum):
    XYWH = 1


@given(st.lists(values, max_size=5))
def test_list_gives_back_exactly_what_went_in(records):
    assert exact(list(SharedList(records))) == exact(records)


@given(st.dictionaries(keys, values, max_size=8), keys)
def test_dict_answers_as_a_dict_does(records, probe):
    shared = SharedDict(records)
    assert exact(dict(shared.items())) == exact(records)
    assert exact([shared[key] for key in records]) == exact(list(records.values()))
    assert (probe in shared) == (probe in records)


@given(
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.unicode_string_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)
    )
)
def test_arrays_keep_dtype_and_shape_and_need_no_pickle(array):
    records = [array, array.T, *array.flat[:1]]
    shared = SharedList(records)
    assert exact(list(shared)) == exact(records)
    assert shared[0].flags.writeable
    assert not shared._store.root.has_pickles


def test_other_objects_come_back_with_their_type():
    records = [
        Mode.XYWH,
        Path("a"),
        collections.OrderedDict(a=1),
        frozenset({1}),
        10**5000,
        bytearray(b"x"),
        1j,
    ]
    assert exact(list(SharedList(records))) == exact(records)


def test_many_rows_shapes_and_keys():
    records = [
        {f"key{i}": i, "wide": {str(k): k for k in range(i % 200)}, "long": ["x"] * (i % 300)}
        for i in range(3000)
    ]
    assert exact(list(SharedList(iter(records)))) == exact(records)


def test_empty_containers_work():
    assert (list(SharedList([])), len(SharedDict({})), "a" in SharedDict()) == ([], 0, False)


def test_list_indexes_as_a_list_does():
    records = list("abcde")
    shared = SharedList(records)
    for index in (0, -1, np.int32(2), True, slice(1, None), slice(None, None, -2)):
        assert shared[index] == records[index]
    for index in (5, -6, 2**70):
        with pytest.raises(IndexError):
            shared[index]
    for index in ("a", 1.0, None, np.float32(1.5)):
        with pytest.raises(TypeError):
            shared[index]
    assert shared == records != SharedList("abcdx")


def test_dict_finds_equal_keys_of_other_types():
    shared = SharedDict({1: "one", 2.5: "half", 2**70: "big", "1": "text", b"1": "bytes"})
    found = [
        shared[key] for key in (1.0, True, np.int64(1), Mode.XYWH, np.float32(2.5), Decimal("2.5"), 2.0**70)
    ]
    assert found == ["one"] * 4 + ["half"] * 2 + ["big"]
    assert (shared[np.str_("1")], shared[b"1"], shared.get(2**70 + 1), shared.get(Path("1"))) == (
        "text",
        "bytes",
        None,
        None,
    )
    with pytest.raises(TypeError, match="unhashable"):
        shared[[1]]


def test_reads_are_fresh_copies_and_writes_are_refused():
    shared = SharedList([{"box": [1, 2]}])
    shared[0]["box"].append(3)
    assert shared[0] == copy.deepcopy(shared)[0] == {"box": [1, 2]}
    with pytest.raises(TypeError, match="read-only"):
        shared[0] = 1


def test_two_decimal_coordinates_take_two_bytes_each():
    shared = SharedList([[round(k * 0.61 + i / 100, 2) for k in range(1000)] for i in range(100)])
    assert shared._store.size < 2.05 * 100_000


def test_what_cannot_be_stored_is_named_and_leaves_nothing(cache):
    loop = []
    loop.append(loop)
    with pytest.raises(onecopy.Error, match=r"records\[1\]\['reader'\]\[0\] cannot be stored: .*lock"):
        SharedList([1, {"reader": [threading.Lock()]}])
    with pytest.raises(onecopy.Error, match=r"records\['a'\] .* contains itself, or nests deeper"):
        SharedDict({"a": loop})
    with pytest.raises(onecopy.Error, match=r"key is a .*Path.*Use strings"):
        SharedDict({Path("a"): 1})
    assert not list(cache.root.iterdir())


def test_handle_is_small_and_outlives_its_object():
    handle = ForkingPickler.dumps(SharedList(range(100_000)))
    assert len(handle) < 1000
    assert pickle.loads(handle)[-1] == 99_999


def test_importing_onecopy_imports_no_framework():
    code = "import sys, onecopy; onecopy.vision.Pipeline; print({'torch', 'cv2', 'PIL'} & set(sys.modules))"
    assert run_python(code) == "set()"


class Boxes(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "whole",
    [
        lambda: torch.rand(4000, 4),
        lambda: torch.rand(4000, 4).bfloat16(),
        lambda: torch.rand(4, 4000).T,
        lambda: torch.rand(4000, 4, requires_grad=True),
        lambda: torch.rand(4000, 4).as_subclass(Boxes),
    ],
)
def test_a_slice_of_a_tensor_is_stored_without_the_rest(whole):
    slices = whole().split(40)
    rows = SharedList({"boxes": each} for each in slices)
    assert rows._store.size < 200_000  # the numbers take 64,000 bytes, and the whole in each row 6.4 million
    assert exact(rows[7]["boxes"].tolist()) == exact(slices[7].tolist())
    assert {(type(each), each.dtype, each.requires_grad) for each in (rows[7]["boxes"], slices[7])} == {
        (type(slices[0]), slices[0].dtype, slices[0].requires_grad)
    }


def test_equal_tensors_make_one_store():
    first, second = torch.ones(3), torch.ones(3)
    assert SharedList([first])._store is SharedList([second])._store
