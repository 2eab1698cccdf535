"""The proxies are compared with a real list and dict under the same edits."""

import collections
import copy
import dataclasses
import json
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onecopy._store import store_in_memory
from onecopy._store.edits.proxies import proxy_like, store_like, values_of
from onecopy._store.edits.rows import EditedRows
from replay import sweep_at_once
from support import exact

COUNT = 12


def _as_store(container):
    store = store_like(container, values_of(container), store_in_memory)
    return proxy_like(container, EditedRows(store), by_hook=False)


def record(i):
    return {
        "id": i,
        "area": 1,
        "parts": [[0.0, float("nan")], {"tag": "a"}],
        "pair": ([i],),
        "array": np.zeros(2),
    }


RECORD_EDITS = [
    lambda r: r.update(area=1.0),
    lambda r: r.update(area=True),
    lambda r: r.update(area=1),
    lambda r: r.update(id=r.pop("id")),
    lambda r: r.update(filename="x"),
    lambda r: r.pop("filename", None),
    lambda r: r.update(alias=r["parts"]),
    lambda r: r.update(foreign=range(3)),
    lambda r: r["parts"][0].__setitem__(0, -0.0),
    lambda r: r["parts"][1].update(tag="b"),
    lambda r: r["pair"][0].append(1),
    lambda r: r["array"].__iadd__(1),
]
PARTS = [lambda r: r["parts"][0], lambda r: r["pair"], lambda r: r["array"][:1], lambda r: r]


def edit_part(part):
    if type(part) is np.ndarray:
        part += 5
    elif type(part) is dict:
        part["late"] = 5
    else:
        (part[0] if type(part) is tuple else part).append(5)


LIST_EDITS = [
    lambda c, i: c.append(record(i)),
    lambda c, i: c.insert(i, c.pop()),
    lambda c, i: c.sort(key=lambda r: -r["id"]),
    lambda c, i: c.reverse(),
    lambda c, i: c.__setitem__(slice(i, i + 1), [record(50)]),
]
DICT_EDITS = [
    lambda c, i: c.update({i: c.pop(i)}),
    lambda c, i: c.setdefault(100 + i, record(i)),
    lambda c, i: c.update([c.popitem()]),
]
positions = st.integers(0, COUNT - 1)
steps = st.one_of(
    st.tuples(st.just("edit"), positions, st.sampled_from(RECORD_EDITS)),
    st.tuples(st.just("hold"), positions, st.sampled_from(PARTS)),
    st.tuples(st.sampled_from(["read all", "read all", "edit held", "assign", "copy"]), positions, st.none()),
    st.tuples(st.just("reshape"), positions, st.integers(0, 14)),
)


def apply(container, script):
    held = []
    for name, i, argument in script:
        if name == "edit":
            argument(container[i])
        elif name == "hold":
            held.append(argument(container[i]))
        elif name == "read all":
            assert all(container[k] is container[k] for k in range(COUNT))
        elif name == "edit held" and held:
            edit_part(held.pop())
        elif name == "assign":
            container[i] = container[COUNT - 1 - i]
        elif name == "copy":
            container = [copy.copy, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))][i % 3](container)
        elif name == "reshape":
            choices = LIST_EDITS if isinstance(container, list) else DICT_EDITS
            choices[argument % len(choices)](container, i)
    return exact(list(container.items() if isinstance(container, dict) else container))


@pytest.mark.parametrize("kind", [list, lambda rows: dict(enumerate(rows))], ids=["list", "dict"])
@given(script=st.lists(steps, max_size=30))
def test_edits_stick_as_in_the_real_container(monkeypatch, kind, script):
    sweep_at_once(monkeypatch)
    real = kind(map(record, range(COUNT)))
    proxy = _as_store(real)
    assert apply(proxy, script) == apply(real, script)


def test_reading_holds_nothing_and_many_edits_stay_small():
    rows = _as_store([{"id": i, "blob": "x" * 500} for i in range(40_000)])
    assert sum(row["id"] for row in rows) == sum(range(40_000))
    assert len(ForkingPickler.dumps(rows)) < 1000
    for row in rows:
        row["filename"] = f"{row['id']}.jpg"
    assert len(rows._rows._held) <= 64
    assert len(rows._rows._overrides._loose) < 17_000
    assert len(ForkingPickler.dumps(rows)) < 80 * 40_000
    assert all(row["filename"] == f"{row['id']}.jpg" for row in rows)


@pytest.mark.parametrize(
    "edit",
    [lambda r: r.update(filename=r["file_name"]), lambda r: r.pop("file_name"), lambda r: r.update(id=0.0)],
)
def test_one_edit_made_to_every_record_is_kept_once(edit):
    real = [{"id": i, "file_name": f"{i}.jpg"} for i in range(50_000)]
    rows = _as_store(real)
    for row in [*real, *rows[:10]]:
        edit(row)
    for i in range(10, len(rows)):
        edit(rows[i])
    assert len(ForkingPickler.dumps(rows)) < 20_000
    assert exact(list(pickle.loads(pickle.dumps(rows)))) == exact(real)


def test_nothing_sees_a_proxy_as_empty(tmp_path):
    rows, names = _as_store([[1, 2], [3, 4]]), _as_store({"a": [1]})
    assert isinstance(rows, list)
    assert isinstance(names, dict)
    assert ([0] + rows, rows * 1, np.array(rows).tolist()) == ([0, [1, 2], [3, 4]], [[1, 2], [3, 4]], rows)  # noqa: RUF005
    assert ({**names}, {"b": 2} | names, dict(names)) == ({"a": [1]}, {"b": 2, "a": [1]}, names)
    with (tmp_path / "out.json").open("w") as file:
        json.dump([rows, names], file)
    assert (tmp_path / "out.json").read_text() == '[[[1, 2], [3, 4]], {"a": [1]}]'
    with pytest.raises(TypeError):
        json.dumps(names)


def test_generic_code_rebuilds_a_proxy_as_a_real_container():
    rows, names = _as_store([[1], [2]]), _as_store({"a": [1], "b": [2]})
    groups = _as_store(collections.defaultdict(list, a=[1]))
    rebuilt = dataclasses.asdict(dataclasses.make_dataclass("Split", ["rows", "names"])(rows, names))
    assert exact(rebuilt) == exact({"rows": [[1], [2]], "names": {"a": [1], "b": [2]}})
    assert exact([type(rows)(), type(names)(c=3), type(names).fromkeys("d")]) == exact(
        [[], {"c": 3}, {"d": None}]
    )
    assert repr(type(groups)(groups.default_factory, groups)) == "defaultdict(<class 'list'>, {'a': [1]})"
    assert ("b", []) not in groups.items()
    assert "b" not in groups


@pytest.mark.parametrize("view", ["keys", "values", "items"])
def test_views_follow_edits_in_both_directions(view):
    real = {key: [key] for key in "abcd"}
    answers = []
    for names in (_as_store(real), real):
        seen = getattr(names, view)()
        del names["b"]
        names.update(c=0, e=1)
        answers.append((list(seen), list(reversed(seen)), len(seen)))
    assert answers[0] == answers[1]
