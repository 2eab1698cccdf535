"""When `cached` builds anew, and when it need not."""

import argparse
import concurrent.futures
import contextlib
import functools
import io
import json
import operator
import os
import pickle
import random
import sqlite3
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import onecopy
from children import finish, start_python
from onecopy import cached
from onecopy._integrations.record_cache import BuildSpec, BuiltRecords, entries
from sample_coco import write_coco

PROGRAM = """
import enum, functools, os, torch
LIMIT = 3
rank = 5
_names = ["cat", "dog"]

def helper(i, scale=2):
    return i * scale

class Reader:
    offset = 10
    def __init__(self, split, rank):
        self.split, self.rank = split, rank
    @functools.cached_property
    def height(self):
        return 480
    @property
    def width(self):
        return 640
    def rows(self):
        return [self.offset, self.split]

@functools.cache
def remembered():
    return "kept"

def unused():
    return "spare"

class Model(torch.nn.Module):
    def forward(self):
        return float(self.linear.bias) - 1

class Mode(enum.Enum):
    FAST, SLOW = 1, 2

reader, model, mode = Reader("train", 0), Model(), Mode.FAST
model.linear = torch.nn.Linear(1, 1).requires_grad_(False)
model.linear.weight[:], model.linear.bias[:] = 0, 7

def build():
    return [os.urandom(8), [helper(i) for i in range(LIMIT)], _names, reader.rows(), remembered(),
            reader.width, reader.height, model(), str(mode)]
"""


def result_of(source, file="/project/train.py"):
    """The first row is drawn at random, and so tells one build from another."""
    module = type(sys)("program")
    module.__file__ = file
    exec(compile(source, file, "exec"), vars(module))
    return list(cached("rows", module.build))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("range(LIMIT)", "range(1, LIMIT)"),
        ("i * scale", "i + scale"),
        ("scale=2", "scale=5"),
        ("LIMIT = 3", "LIMIT = 4"),
        ('"dog"', '"fox"'),
        ("offset = 10", "offset = 11"),
        ("[self.offset, self.split]", "[self.split, self.offset]"),
        ('"train", 0', '"val", 0'),
        ('"kept"', '"changed"'),
        ("640", "320"),
        ("480", "240"),
        ("bias) - 1", "bias) + 1"),
        ("0, 7", "0, 8"),
        ("Mode.FAST", "Mode.SLOW"),
    ],
)
def test_a_change_to_code_or_a_value_that_the_build_reaches_builds_anew(old, new):
    assert result_of(PROGRAM)[1:] != result_of(PROGRAM.replace(old, new))[1:]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LIMIT = 3", "# moved\n\nLIMIT = 3"),
        ('"spare"', "None"),
        ('"train", 0', '"train", 1'),
        ("rank = 5", "rank = 6"),
    ],
)
def test_a_change_that_the_build_cannot_see_builds_nothing(old, new):
    assert result_of(PROGRAM) == result_of(PROGRAM.replace(old, new))


def test_another_project_builds_its_own(tmp_path, monkeypatch):
    first = result_of(PROGRAM)
    assert result_of(PROGRAM, "/another/train.py") != first
    monkeypatch.chdir(tmp_path)
    assert result_of(PROGRAM) != first


@pytest.mark.parametrize(
    "make",
    [
        int,
        lambda n: {"size": [n]},
        lambda n: Path(f"{n}.json"),
        lambda n: {Path(f"{n}.json"), "other"},
        lambda n: np.full(2000, n),
        lambda n: torch.full((2000,), n, dtype=torch.bfloat16),
        lambda n: onecopy.SharedList([n]),
        lambda n: argparse.Namespace(urandom=n),
        lambda n: functools.partial(max, n),
        range,
        random.Random,
        np.random.RandomState,
        lambda n: np.random.default_rng(n).random,
        lambda n: random.Random(n).random,
        lambda n: io.StringIO(str(n)),
        lambda n: (n, threading.Lock(), object()),
    ],
)
def test_a_value_counts_by_its_content(make):
    def drawn_with(value):
        return cached("rows", lambda: [os.urandom(8), value is None])[0]

    assert drawn_with(make(1)) == drawn_with(make(1)) != drawn_with(make(2))


def test_a_build_that_counts_its_calls_runs_once():
    calls = []

    def build():
        calls.append(1)
        return [1]

    assert cached("rows", build) == cached("rows", build) == calls


def test_a_module_that_the_build_imports_counts_with_those_that_it_imports(tmp_path, monkeypatch):
    def build():
        import outer_module

        return [outer_module.VALUE]

    (tmp_path / "outer_module.py").write_text("from inner_module import VALUE")
    monkeypatch.syspath_prepend(tmp_path)
    for value in (1, 22):
        (tmp_path / "inner_module.py").write_text(f"VALUE = {value}")
        assert cached("rows", build) == [value]
        del sys.modules["outer_module"], sys.modules["inner_module"]


def test_files_and_folders_that_the_build_reads_count_without_being_declared(tmp_path):
    (tmp_path / "images").mkdir()

    def build():
        rows = json.loads((tmp_path / "rows.json").read_text())
        images = len(onecopy.COCO(tmp_path / "coco.json").imgs)
        return [os.urandom(8), rows, images, os.listdir(tmp_path / "images"), os.path.exists(tmp_path / "x")]

    (tmp_path / "rows.json").write_text("1")
    write_coco(tmp_path, [{"id": 1}])
    assert cached("rows", build) == cached("rows", build)
    (tmp_path / "rows.json").write_text("22")
    assert cached("rows", build)[1] == 22
    write_coco(tmp_path, [{"id": 1}, {"id": 2}])
    assert cached("rows", build)[2] == 2
    (tmp_path / "images" / "new").touch()
    assert cached("rows", build)[3] == ["new"]
    (tmp_path / "x").touch()
    assert cached("rows", build)[4]


def test_a_file_that_changes_during_the_build_is_read_again_next_time(tmp_path):
    (tmp_path / "rows").write_text("old")
    (tmp_path / "next").write_text("newer")

    def build():
        yield (tmp_path / "rows").read_text()
        with contextlib.suppress(FileNotFoundError):
            os.replace(tmp_path / "next", tmp_path / "rows")

    assert [cached("rows", build)[0] for _ in range(2)] == ["old", "newer"]


def test_a_temporary_file_of_the_build_is_no_input():
    def build():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "part").write_text("text")
            return [os.urandom(8), Path(folder, "part").read_text(), os.listdir(folder)]

    assert cached("rows", build) == cached("rows", build)


def read_on_a_thread():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(os.getenv, "DATA_SPLIT").result()


def through_cached(read):
    return list(cached("rows", lambda: [os.urandom(8), read()]))


def through_the_record_cache(read):
    def build():
        return BuiltRecords([{"drawn": os.urandom(8), "split": read()}], effects=None)

    spec = BuildSpec("rows", packages=[], code=[], arguments=None, files=[__file__], build=build)
    return list(entries.cached_records(spec).store.root.value(0).values())


@pytest.mark.parametrize("through", [through_cached, through_the_record_cache])
@pytest.mark.parametrize(
    "read",
    [
        lambda: os.environ.get("DATA_SPLIT"),
        lambda: next((value for name, value in os.environ.items() if name.startswith("DATA_SP")), None),
        read_on_a_thread,
    ],
)
def test_what_a_build_reads_from_the_environment_is_part_of_its_key(through, read, cache, monkeypatch):
    monkeypatch.setattr(entries.provenance, "source_key", str)  # which refuses sources edited just now
    results = [through(read)]
    for split in ("a secret", "val", "a secret"):
        monkeypatch.setenv("DATA_SPLIT", split)
        results.append(through(read))
    assert [split for _, split in results] == [None, "a secret", "val", "a secret"]
    assert results[1] == results[3]
    assert not any(b"a secret" in path.read_bytes() for path in cache.root.glob("*.key"))


def test_a_variable_that_the_build_does_not_read_builds_nothing(monkeypatch):
    first = through_cached(read_on_a_thread)
    monkeypatch.setenv("RANK", "1")
    assert through_cached(read_on_a_thread) == first


def test_processes_that_start_together_build_once_for_each_environment():
    code = """
        import os, time, onecopy
        NAMES = {"a", "b", "c", "d"}
        def build():
            time.sleep(0.2)
            return [os.environ["DATA_SPLIT"], os.getpid(), len(NAMES)]
        print(list(onecopy.cached("rows", build)))
    """
    splits = ["train", "val"] * 2
    processes = [start_python(code, env={"DATA_SPLIT": split}) for split in splits]
    results = list(map(finish, processes))
    assert all(split in result for split, result in zip(splits, results, strict=True))
    assert len(set(results)) == 2


def seeded_globally(seed, draw):
    return lambda number: (seed(number), draw)[1]


def drawing_from(make, draw):
    return lambda number: functools.partial(draw, make(number))


@pytest.mark.parametrize(
    "seeded",
    [
        seeded_globally(random.seed, lambda: random.random()),
        seeded_globally(np.random.seed, lambda: np.random.rand()),
        seeded_globally(torch.manual_seed, lambda: torch.rand(1).item()),
        drawing_from(random.Random, lambda rng: rng.random()),
        drawing_from(np.random.default_rng, lambda rng: rng.random()),
        drawing_from(lambda n: torch.Generator().manual_seed(n), lambda g: torch.rand(1, generator=g).item()),
    ],
)
def test_a_program_draws_the_same_numbers_whether_or_not_it_builds(seeded):
    def program(seed):
        draw = seeded(seed)
        first, second = (cached("rows", lambda: [os.urandom(8), draw()]) for _ in range(2))
        return first[0], second[0], [first[1], second[1], draw()]

    for seed in (1, 2):
        draw = seeded(seed)
        expected = [draw() for _ in range(3)]
        built = program(seed)
        assert built[2] == expected
        assert program(seed) == built


@pytest.mark.parametrize("use", [lambda: None, lambda: (np.random.seed(0), np.random.rand())])
def test_ranks_with_their_own_seeds_share_a_build_that_does_not_depend_on_them(use):
    results = []
    for rank in range(2):
        np.random.seed(rank)
        results.append(through_cached(use))
    assert results[0] == results[1]


def test_a_file_that_is_already_open_counts_with_its_position(tmp_path):
    def program():
        with open(tmp_path / "rows") as file:
            return through_cached(file.readline), through_cached(lambda: file.readline()), file.read()

    for text in ("a\nb\nc", "dd\nee\nff"):
        (tmp_path / "rows").write_text(text)
        first, second, rest = program()
        assert [first[1], second[1], rest] == text.splitlines(keepends=True)
        assert program() == (first, second, rest)


@pytest.mark.parametrize(
    ("show", "sees_the_rank"),
    [
        ("{0.subset}".format, False),
        (operator.attrgetter("subset"), False),
        (str, True),
        (pickle.dumps, True),
    ],
)
def test_attributes_that_the_code_does_not_name_count_if_they_are_read(show, sees_the_rank):
    def program(subset, rank):
        arguments = argparse.Namespace(subset=subset, rank=rank)
        result = cached("rows", lambda: [os.urandom(8), show(arguments)])
        assert result[1] == show(arguments)
        return result[0]

    assert program("train", 0) == program("train", 0) != program("val", 0)
    assert (program("train", 0) != program("train", 1)) == sees_the_rank
    assert "__getattribute__" not in vars(argparse.Namespace)


@pytest.mark.parametrize("size", [None, 4])
def test_what_a_function_remembers_of_a_file_is_never_stale(tmp_path, size):
    read = functools.lru_cache(size)(lambda: (tmp_path / "rows").read_text())

    def program(*, is_warm):
        read.cache_clear()
        if is_warm:
            read()
        return through_cached(read)

    for text in ("a", "bb"):
        (tmp_path / "rows").write_text(text)
        assert program(is_warm=True) == program(is_warm=True)
        assert program(is_warm=True)[1] == program(is_warm=False)[1] == text
    (tmp_path / "rows").write_text("ccc")
    assert through_cached(read)[1] == read() == "bb"
    assert program(is_warm=False)[1] == "ccc"


def test_what_cannot_be_described_builds_anew_unless_a_version_stands_for_it():
    def selected(number, **options):
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            database.execute(f"create table rows as select {number}")
            return cached("rows", lambda: database.execute("select * from rows").fetchone(), **options)[0]

    def listed(rows):
        return cached("rows", lambda: rows, version=1)[0]

    assert [selected(1), selected(2), selected(3, version=1), selected(4, version=1)] == [1, 2, 3, 3]
    assert [listed(iter([number])) for number in (1, 2)] == [1, 2]
