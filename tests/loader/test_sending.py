"""What spawned workers receive."""

import multiprocessing
import shutil
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest
import torch

import onecopy
from children import run_python
from onecopy._loader.spawn import load_payload, main_module, write_payload
from onecopy._loader.trainer.dataloader.loader import _job_of
from onecopy._os import IS_LINUX
from onecopy._os.memory import private_memory
from sample_datasets import Calls, descendants
from systems import WINDOWS


def spawned(dataset, **options):
    defaults = {"batch_size": None, "num_workers": 1, "collate_fn": lambda sample: sample}
    return onecopy.DataLoader(dataset, multiprocessing_context="spawn", **{**defaults, **options})


def holding(length, function, **attributes):
    """A dataset whose sample i is function(dataset, i), in the worker."""
    dataset = Calls(length, lambda index: function(torch.utils.data.get_worker_info().dataset, index))
    vars(dataset).update(attributes)
    return dataset


def as_received(monkeypatch, share_records=True, **attributes):
    """The dataset after the very pickling that workers get, without the cost of starting one."""
    monkeypatch.setattr(main_module, "prepare", lambda _: None)
    payload = write_payload(_job_of(spawned(holding(0, None, **attributes), share_records=share_records)))
    try:
        return load_payload(payload).dataset
    finally:
        payload.close()


def records(count=20_000):
    return [{"id": i, "name": f"{i:0200d}", "boxes": [[i, 0.5]]} for i in range(count)]


def test_views_lambdas_local_classes_stores_and_shared_memory_arrive_working(cache):
    class Local:
        pickled = 0

        def __getstate__(self):
            Local.pickled += 1
            return {"scale": 3}

    def sample(dataset, index):
        dataset.shared[index] = dataset.counter[index] = index + 1
        dataset.private[index] = dataset.array[index] = 9
        return (
            list(dataset.names),
            list(dataset.pairs),
            dataset.local.scale,
            dataset.rows[-1],
            int(dataset.view[index]),
        )

    private = torch.zeros(100_000)
    dataset = holding(
        2,
        sample,
        names={"car": 1}.keys(),
        pairs={"a": 1}.items(),
        local=Local(),
        rows=onecopy.SharedList(range(9)),
        shared=torch.zeros(2).share_memory_(),
        counter=multiprocessing.RawArray("i", 2),
        private=private,
        view=private[:5],
        array=np.zeros(100_000),
    )
    shutil.rmtree(cache.root, ignore_errors=WINDOWS)  # Windows keeps what is mapped
    assert list(spawned(dataset, num_workers=2)) == [(["car"], [("a", 1)], 3, 8, 9)] * 2
    assert (dataset.shared.tolist(), list(dataset.counter), Local.pickled) == ([1, 2], [1, 2], 1)
    assert not any([private.any(), private.is_shared(), dataset.array.any()])


def test_large_list_and_arrays_cost_a_worker_little_and_its_edits_stick():
    def sample(dataset, index):
        before = private_memory()
        dataset.records[7]["boxes"][0].append(index)
        total = sum(record["id"] for record in dataset.records) + int(dataset.array.sum())
        return total, dataset.records[7]["boxes"], before, private_memory()

    [(*_, empty)] = spawned(holding(1, sample, records=records(8), array=np.ones(1)))
    dataset = holding(2, sample, records=records(300_000), array=np.ones(20_000_000))
    _, (total, boxes, _, used) = spawned(dataset)
    assert (total, boxes) == (sum(range(300_000)) + 20_000_000, [[7, 0.5, 0, 1]])
    if IS_LINUX or WINDOWS:  # elsewhere, a file's pages count as private while one process maps them
        assert used - empty < 10 << 20
    assert (type(dataset.records), dataset.records[7]["boxes"]) == (list, [[7, 0.5]])


def test_which_containers_become_stores(monkeypatch):
    rows, elsewhere = records(), records()
    by_name = {row["name"]: row for row in records()}
    nested = {"train": {"paths": [f"{i:0100d}" for i in range(50_000)]}}
    odd = [*records(), object()]
    found = as_received(
        monkeypatch,
        rows=rows,
        again=rows,
        by_name=by_name,
        nested=nested,
        filtered=elsewhere[1:],
        odd=odd,
        small=records(300),
    )
    assert found.again is found.rows
    assert (found.rows, found.by_name, found.nested) == (rows, by_name, nested)
    stored = [found.rows, found.by_name, found.nested["train"]["paths"], found.filtered]
    assert [type(container).__name__ for container in stored] == [
        "EditableList",
        "EditableDict",
        "EditableList",
        "EditableList",
    ]
    assert type(found.odd) is type(found.small) is list
    assert type(as_received(monkeypatch, share_records=False, rows=rows).rows) is list


def test_records_reachable_two_ways_stay_one_object(monkeypatch):
    rows, indexed, repeated = records(), records(), records()
    repeated[5]["boxes"] = repeated[6]["boxes"]
    found = as_received(
        monkeypatch,
        rows=rows,
        late=[[rows[3]["boxes"]]],
        indexed=indexed,
        by_id=dict(enumerate(indexed)),
        repeated=repeated,
    )
    assert found.rows[3]["boxes"] is found.late[0][0]
    assert found.indexed[4] is found.by_id[4]
    assert found.repeated[5]["boxes"] is found.repeated[6]["boxes"]


@pytest.mark.parametrize(
    ("attributes", "path"),
    [
        ({"reader": holding(0, None, lock=threading.Lock())}, r"dataset\.reader\.lock"),
        ({"rows": sys.__stdin__}, r"dataset\.rows"),
        ({"parts": [1, {"rows": (i for i in ())}]}, r"dataset\.parts\[1\]\['rows'\]"),
        ({"hook": (lambda lock: lambda: lock)(threading.Lock())}, r"dataset\.hook\.<closure>\.lock"),
    ],
)
def test_what_cannot_be_sent_is_named_before_any_worker_starts(attributes, path):
    before = descendants()
    with pytest.raises(onecopy.Error, match=f"^{path} cannot be sent .* worker_init_fn"):
        iter(spawned(holding(1, None, **attributes)))
    assert descendants() == before


NOTEBOOK = """
    import collections, onecopy
    Sample = collections.namedtuple("Sample", "value")
    OFFSET = 10
    class Cell:
        def __len__(self): return 2
        def __getitem__(self, index): return Sample(index + OFFSET)
    batches = list(onecopy.DataLoader(Cell(), None, num_workers=1, multiprocessing_context="spawn"))
    print(batches, type(batches[0]) is Sample)
"""


def test_classes_from_a_notebook_arrive_and_come_back():
    assert run_python(NOTEBOOK) == "[Sample(value=10), Sample(value=11)] True"


def run_script(tmp_path, text):
    (tmp_path / "train.py").write_text(textwrap.dedent(text))
    return subprocess.run(
        [sys.executable, tmp_path / "train.py"], capture_output=True, text=True, timeout=120
    )


def test_script_is_imported_as_under_multiprocessing(tmp_path):
    script = """
        import threading, onecopy
        LOCK = threading.Lock()
        class Base:
            def __len__(self): return 1
            def __getitem__(self, index):
                with LOCK: return __name__
        if __name__ == "__main__":
            class Guarded(Base): pass
            print(*onecopy.DataLoader(Guarded(), None, num_workers=1, multiprocessing_context="spawn"))
    """
    result = run_script(tmp_path, script)
    assert (result.stdout, result.stderr) == ("__mp_main__\n", "")


def test_script_with_no_guard_is_told_so(tmp_path):
    assert 'under `if __name__ == "__main__":`' in run_script(tmp_path, NOTEBOOK).stderr
