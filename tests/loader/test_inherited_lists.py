"""Big lists that forked workers inherit. Each test protects them in a child, as the fork server does."""

import collections
import copy
import dataclasses
import functools
import gc
import json
import math
import operator
import pathlib
import pickle
import random
import sys
import threading
import weakref

import numpy as np
import psutil
import pytest
import torch

import onecopy
from children import in_child
from onecopy import _core
from onecopy._inherited import protect, search
from onecopy._run import notices
from systems import needs_fork

pytestmark = needs_fork

Pair = collections.namedtuple("Pair", "path boxes")


@dataclasses.dataclass(slots=True)
class Slotted:
    name: str
    values: list


class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def forked(test):
    @functools.wraps(test)
    def run(**fixtures):
        in_child(functools.partial(test, **fixtures))

    return run


def lends(records):
    return type(records) is not list


def lending(records):
    """Whatever its size, and whatever it costs."""
    protect({})
    _core.start_lending([records], 2**40, math.inf)
    return records


def stored_ids(records):
    return [id(record) for record in list.__iter__(records)]


def listen():
    """The summary's entries from now on. For a child only: it is never undone."""
    said = {}
    notices.replaced = lambda what, message: said.update(
        {what.removesuffix(" in forked workers"): "replaced"}
    )
    notices.left_alone = lambda what, why, at_once: said.update({what: why})
    return said


def label(number):
    polygons = [np.full((12, 2), number, "f4") for _ in range(5)]
    return {"file": f"/images/{number}.jpg", "boxes": np.full((5, 4), number, "f4"), "polygons": polygons}


def labels(count=8000):
    return [label(number) for number in range(count)]


def random_array(draw):
    array = np.arange(draw.choice([0, 6, 6, 6, 6, 270, 2052])).astype(
        draw.choice(["f4", ">i2", "U3", "?", "O", "M8[s]"])
    )
    return draw.choice(
        [
            lambda: array,
            lambda: array.reshape(-1, 2),
            lambda: array[::-2],
            lambda: np.asfortranarray(array.reshape(-1, 3)),
            lambda: pickle.loads(pickle.dumps(array)),
            lambda: (array.setflags(write=False), array)[1],
        ]
    )()


def random_value(draw, outside, depth=0):
    """Some parts are put in `outside` too, and some are taken from there."""

    def parts():
        return [random_value(draw, outside, depth + 1) for _ in range(draw.randrange(4))]

    leaves = [
        lambda: draw.choice([None, True, 7, 2**70, -0.0, math.nan, "", "x", b""]),
        lambda: draw.randrange(-(10**6), 10**6),
        draw.random,
        lambda: draw.choice("aé猫🐈") * draw.randrange(2, 9),
        lambda: draw.randbytes(5),
        lambda: draw.choice([np.float32, np.float64, np.uint8, np.complex64])(draw.randrange(99)),
        lambda: pathlib.Path(f"/images/{draw.random()}.jpg"),
        lambda: random_array(draw),
        lambda: draw.choice(outside),
    ]
    containers = [
        parts,
        lambda: tuple(parts()),
        lambda: {draw.choice([f"key {at}", at + 999]): part for at, part in enumerate(parts())},
        lambda: {(at, 1): part for at, part in enumerate(parts())},
        lambda: Pair(str(draw.random()), parts()),
        lambda: Slotted(str(draw.random()), parts()),
        lambda: Holder(values=parts()),
        lambda: [{"frame": 1000 + frame} for frame in range(64 if draw.random() < 0.1 else 2)],
    ]
    value = draw.choice(containers if draw.random() < 0.9 - 0.3 * depth else leaves)()
    if draw.random() < 0.04:
        outside.append(value)
    return value


def described(value, numbers):
    """Types, values, layouts, and which mutable parts are one object. It reads lists as C code does."""
    if isinstance(value, tuple):
        return type(value), [described(part, numbers) for part in value]
    if not isinstance(value, list | dict | np.ndarray | Slotted | Holder):
        return type(value), repr(value)
    if id(value) in numbers:
        return numbers[id(value)]
    numbers[id(value)] = len(numbers)
    if isinstance(value, np.ndarray):
        content = value.tolist() if value.dtype == object else value.tobytes()
        return (
            value.dtype,
            value.shape,
            value.strides,
            value.flags.num,
            content,
            described(value.base, numbers),
        )
    if isinstance(value, list):
        return [described(part, numbers) for part in list.__iter__(value)]
    parts = value.items() if isinstance(value, dict) else [value.values]
    return type(value), [described(part, numbers) for part in parts]


def some_part(draw, value):
    while draw.random() < 0.6:
        if isinstance(value, list | tuple) and value:
            value = draw.choice(value)
        elif isinstance(value, dict) and value:
            value = draw.choice(list(value.values()))
        elif isinstance(value, Slotted | Holder):
            value = value.values
        elif isinstance(value, np.ndarray) and value.base is not None:
            value = value.base
    return value


def edit(draw, part, outside):
    if isinstance(part, list | dict) and part:
        key = draw.choice(range(len(part)) if isinstance(part, list) else list(part))
        if draw.random() < 0.3:
            part[key] = copy.copy(part[key])  # equal, but no longer the same object
        elif isinstance(part, dict) and draw.random() < 0.5:
            part[key] = part.pop(key)
        else:
            part[key] = random_value(draw, [None], 2)
    elif isinstance(part, np.ndarray) and part.size and part.flags.writeable:
        if draw.random() < 0.5:
            part.flat[0] = part.flat[part.size - 1]
        else:
            part.flags.writeable = False
    elif isinstance(part, Slotted):
        part.values = [draw.random()]


def random_step(draw, records, outside):
    at, other = draw.randrange(-len(records), len(records)), draw.randrange(len(records))
    reads = [
        lambda: some_part(draw, records[at]),
        lambda: records[np.int64(at)],
        lambda: records[at : other : draw.choice([1, 2, -1])],
        lambda: outside.append(some_part(draw, records[at])),
        lambda: len(outside) > 1 and outside.pop(draw.randrange(len(outside))),
        lambda: edit(draw, some_part(draw, records[at]), outside),
        lambda: edit(draw, some_part(draw, draw.choice(outside)), outside),
        lambda: sum(1 for _ in records),
        lambda: records[at] is records[at],
    ]
    others = [
        lambda: records.insert(at, random_value(draw, outside)),
        lambda: records.append(records[at]),
        lambda: records.pop(at),
        lambda: operator.delitem(records, at),
        lambda: operator.setitem(records, at, random_value(draw, outside)),
        lambda: operator.setitem(records, slice(other, other + 2), records[:2]),
        lambda: records.sort(key=lambda _: draw.random()),
        lambda: draw.shuffle(records),
        lambda: records.reverse(),
        lambda: len(pickle.loads(pickle.dumps(records))),
        lambda: len(copy.deepcopy(records)),
        lambda: [*reversed(records), *copy.copy(records), *(records * 2)],
    ]
    return described(draw.choice(reads if draw.random() < 0.9 else others)(), {})


def history(seed, prepare):
    draw, sweeps, outside = random.Random(seed), random.Random(seed), [[]]
    records = prepare([random_value(draw, outside) for _ in range(30)])
    steps = []
    for step in range(120):
        steps.append(random_step(draw, records, outside))
        if sweeps.random() < 0.3:
            _core.sweep_loans()
        if step % 30 == 29:
            steps.append(described((records, outside), {}))
    assert lends(records) == (prepare is lending)
    return steps


@forked
def test_random_programs_see_what_they_would_in_a_real_list():
    for seed in range(20):
        assert history(seed, lending) == history(seed, list), seed


@forked
def test_it_passes_for_a_list():
    plain = [[1000 + row, row / 3] for row in range(20)]
    rows = lending(copy.deepcopy(plain))
    assert lends(rows)
    assert rows.__class__ is list
    assert type(rows) in {list}
    assert isinstance(plain, type(rows))
    assert (repr(rows), repr(type(rows)), json.dumps(rows)) == (repr(plain), repr(list), json.dumps(plain))
    made = [copy.copy(rows), copy.deepcopy(rows), type(rows)(rows), rows[:], rows.copy(), rows * 1]
    made += [pickle.loads(pickle.dumps(rows, protocol)) for protocol in range(pickle.HIGHEST_PROTOCOL + 1)]
    assert all(type(each) is list and each == plain for each in made)
    assert np.array(rows).tolist() == torch.tensor(rows, dtype=torch.float64).tolist() == plain
    assert torch.utils.data.default_collate([rows])[3][0].item() == 1003
    iterator = iter(rows)
    next(iterator)
    assert operator.length_hint(iterator) == 19
    assert list(pickle.loads(pickle.dumps(iterator))) == list(iterator) == plain[1:]
    for key in (20, -21, 2**80, "a", 1.0, slice(0, 1, 0)):
        with pytest.raises((IndexError, TypeError, ValueError)) as expected:
            plain[key]
        with pytest.raises(expected.type) as raised:
            rows[key]
        assert str(raised.value) == str(expected.value)


@forked
def test_yaml_writes_it_as_a_list():
    import yaml

    plain = [{"id": 1000}]
    assert yaml.safe_dump(lending(copy.deepcopy(plain))) == yaml.dump(lending(plain[:])) == yaml.dump(plain)


RECORDS = {
    "label": label,
    "annotations": lambda number: {
        "objects": [{"box": [number + side / 2 for side in range(4)]} for _ in "ab"]
    },
    "pair": lambda number: (f"/images/{number:040}.jpg", number),
    "named tuple": lambda number: Pair(f"/images/{number}.jpg", [np.float32(number), b"%9d" % number]),
    "slots": lambda number: Slotted(f"/images/{number}.jpg", [number / 2]),
    "path": lambda number: pathlib.Path(f"/images/{number}.jpg"),
    "view": lambda number: np.full(8, number).reshape(4, 2),
    "unpickled array": lambda number: pickle.loads(pickle.dumps(np.full(200, number))),
}


@pytest.mark.parametrize("kind", RECORDS)
@forked
def test_a_record_is_lent_as_a_copy_and_then_comes_back(kind):
    records = lending([RECORDS[kind](1000)])
    originals = stored_ids(records)
    record = records[0]
    _core.sweep_loans()
    assert records[0] is record
    assert id(record) not in originals
    assert described(record, {}) == described(RECORDS[kind](1000), {})
    del record
    _core.sweep_loans()
    assert stored_ids(records) == originals


@forked
def test_a_worker_copies_few_pages():
    dataset = Holder(labels=labels(12_000), videos=[labels(200) for _ in range(40)])

    def gain(protection):
        before = psutil.Process().memory_full_info().uss
        for records in (dataset.labels, *dataset.videos):
            for record in records:
                assert sum(len(polygon) for polygon in record["polygons"]) == 60
        protection.sweep()
        return psutil.Process().memory_full_info().uss - before

    gc.freeze()
    assert in_child(gain, protect({})) > 4 * in_child(gain, protect({"dataset": dataset}))


@forked
def test_reading_leaks_nothing():
    marker = Holder()
    records = lending([[make(1000), marker] for make in RECORDS.values()])

    def counts():
        for _ in range(500):
            assert len([*records, *records[:3]]) == len(records) + 3
            _core.sweep_loans()
        gc.collect()
        watched = (marker, records, Pair, Slotted, np.dtype("f4"), list)
        return [sys.getrefcount(each) for each in watched], sys.getallocatedblocks()

    (references, blocks), (later_references, later_blocks) = counts(), counts()
    assert later_references == references
    assert later_blocks - blocks < 100


@forked
def test_weak_references_and_finalizers_see_the_records_live_and_die():
    records = lending(
        [{"array": np.zeros(3)}, {"array": np.zeros(3)}, {"file": Holder()}, {"file": Holder()}]
    )
    before = weakref.ref(list.__getitem__(records, 0)["array"])
    after = weakref.ref(records[1]["array"])
    removed, last = weakref.ref(records[2].pop("file")), weakref.ref(records[3]["file"])
    _core.sweep_loans()
    assert records[0]["array"] is before()
    assert records[1]["array"] is after()
    assert removed() is None
    assert records[3]["file"] is last()
    del records
    _core.sweep_loans()
    assert last() is None


@forked
def test_threads_and_further_forks_lose_no_edit():
    records = lending([{"counts": [1000] * 4, "padding": "x" * (2000 + row)} for row in range(300)])
    sys.setswitchinterval(1e-5)

    def count(column):
        for step in (1, -1, 1):
            for record in records:
                record["counts"][column] += step
            _core.sweep_loans()

    threads = [threading.Thread(target=count, args=(column,)) for column in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert in_child(lambda: (count(3), records[299]["counts"])[1]) == [1001] * 4
    assert all(record["counts"] == [1001, 1001, 1001, 1000] for record in records)


def scan(records):
    for _ in range(2000):
        if lends(records):
            assert sum(len(record) for record in records) == 3 * len(records)


def mark(records):
    for record in records:
        record["seen"] = True
    assert all(record["seen"] for record in records)


@pytest.mark.parametrize(
    ("use", "reason"), [(scan, "so often"), (mark, "edited"), (list, "kept"), (lambda all: all[::2], "slice")]
)
@forked
def test_a_list_that_would_cost_more_is_given_back(use, reason):
    said, records = listen(), labels()
    protection = protect({"dataset": Holder(labels=records)})
    assert lends(records)
    use(records)
    protection.sweep()
    assert not lends(records)
    assert reason in said["dataset.labels from some point on"]
    assert [record["file"] for record in records] == [f"/images/{number}.jpg" for number in range(8000)]


@forked
def test_lists_are_found_wherever_they_are_and_the_rest_is_named():
    search.MIN_BYTES = 40_000
    said, pasted, twice = listen(), labels(300), labels(300)
    inner = Holder(
        labels=labels(300),
        few=labels(20),
        by_class={name: labels(10) for name in range(20)},
        by_id=dict(enumerate(labels(300))),
        twice=twice,
        index=[*twice],
        objects=[Holder(**label(number)) for number in range(300)],
        transform=Holder(steps=[functools.partial(print, labels(300))]),
        shared=onecopy.SharedList(labels(300)),
    )
    protect({"dataset": Holder(datasets=[Holder(dataset=inner)]), "collate_fn": lambda: pasted})
    said = {what.replace("dataset.datasets[0].dataset.", ""): why for what, why in said.items()}
    for what in ("labels", "by_class", "transform.steps[0].args[0]", "collate_fn.<closure>.pasted"):
        assert said.pop(what) == "replaced"
    assert "not a plain list" in said.pop("by_id")
    assert "refers to them too" in said.pop("the records in twice")
    assert "refers to them too" in said.pop("the records in index")
    assert "of a type" in said.pop("the records in objects")
    assert not said
    assert all(map(lends, (inner.labels, inner.by_class[7], pasted)))
    assert not any(map(lends, (inner.few, inner.twice, inner.objects)))


class ByAddress(Holder):
    def __getitem__(self, index):
        return self.cache.get(id(self.labels[index]))


class ByExactType(Holder):
    def __len__(self):
        return len(self.labels) if type(self.labels) is list else 1


class Harmless(Holder):
    def __getitem__(self, index):
        return (id(self), self.labels[0].id) if type(index) is list else None


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [
        (ByAddress, "ByAddress.__getitem__ calls id()"),
        (ByExactType, "ByExactType.__len__ asks"),
        (Harmless, "replaced"),
    ],
)
@forked
def test_a_dataset_that_could_tell_keeps_its_real_list(kind, outcome):
    said, dataset = listen(), kind(labels=labels())
    protect({"dataset": dataset})
    assert said["dataset.labels"].startswith(outcome)
    assert lends(dataset.labels) == (outcome == "replaced")


@forked
def test_the_search_calls_nothing_of_the_users():
    calls = []

    def spy(name, base):
        def method(*arguments):
            calls.append(name)
            return getattr(base, name)(*arguments)

        return method

    def spying(base, metaclass=type):
        names = (
            "__getattribute__",
            "__repr__",
            "__iter__",
            "__len__",
            "__eq__",
            "__hash__",
            "__format__",
            "items",
        )
        members = {name: spy(name, base) for name in names}
        if base is not type:
            members["__dict__"] = property(lambda _: calls.append("__dict__"))
        return metaclass("Spy", (base,), members)

    metaclass = spying(type)
    records, key = labels(), spying(object, metaclass)()
    dataset = spying(dict, metaclass)({key: spying(list, metaclass)([records, *[key] * 20]), (key,): key})
    calls.clear()
    protect({"dataset": dataset})
    assert calls == []
    assert lends(records)


@forked
def test_an_error_of_ours_leaves_the_list_as_it_was():
    said, records = listen(), labels()
    _core.measure_exposure = None
    protect({"dataset": records}).sweep()
    assert not lends(records)
    assert said == {"the dataset": "looking through it failed with TypeError"}
