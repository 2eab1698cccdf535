import collections
import json
import multiprocessing
import pickle
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO

import onecopy
from children import run_python
from sample_sets import SETS
from systems import needs_linux


def explained(dataset):
    return json.loads(onecopy.explain(dataset).to_json())


class Forgetful:
    def __init__(self):
        self.lock, self.cache, self.kept = threading.Lock(), [str(i) for i in range(50_000)], [1]

    def __getstate__(self):
        return {"kept": self.kept}


def test_every_part_that_cannot_be_pickled_is_named_by_path():
    class Local:
        pass

    rows = [{"id": i} for i in range(100_000)]
    rows[77_777]["file"], rows[88_888]["file"] = threading.Lock(), threading.Lock()
    dataset = SimpleNamespace(
        config=SimpleNamespace(class_names={"car": 1}.keys()),
        transforms=[abs, lambda image: image, Local()],
        rows=rows,
        groups=collections.defaultdict(lambda: 0, a=(i for i in "a")),
        fine=[Forgetful(), multiprocessing.Value("i"), np.float32(1), torch.nn.ReLU()],
    )
    findings = {finding["places"][0]["place"]: finding for finding in explained(dataset)["findings"]}
    assert set(findings) == {
        "dataset.config.class_names",
        "dataset.transforms[1]",
        "dataset.transforms[2].__class__",
        "dataset.rows[77777]['file']",
        "dataset.groups['a']",
        "dataset.groups.<state>",
    }
    assert findings["dataset.rows[77777]['file']"]["count"] == 2
    assert "onecopy.DataLoader" in findings["dataset.config.class_names"]["fix"]
    assert "in the worker" in findings["dataset.groups['a']"]["fix"]


def test_pickled_size_is_that_of_pickle_with_each_record_counted_once():
    array = np.zeros(50_000)
    dataset = SimpleNamespace(
        coco=COCO(SETS / "coco/annotations/instances_train2017.json"),
        array=array,
        again=array,
        tensor=torch.zeros(50_000),
        odd=Forgetful(),
    )
    dataset.itself = dataset
    result = explained(dataset)
    assert result["tree"]["pickled"] == pytest.approx(len(pickle.dumps(dataset, 4)), rel=0.05)
    assert result["each_worker"]["spawn"] - result["each_worker"]["fork"] == 600_000
    assert result["findings"] == []


@needs_linux("peak of memory that starts anew at exec")
def test_millions_of_objects_are_weighed_rightly_in_little_memory():
    code = """
        import json, types, onecopy
        from onecopy._os.memory import own_memory
        explain, before = onecopy.explain, own_memory().resident
        rows = [{"name": f"{i}.jpg", "box": [i + k / 8 for k in range(16)]} for i in range(150_000)]
        dataset = types.SimpleNamespace(rows=rows, by_name={row["name"]: row for row in rows})
        built = own_memory().peak
        tree = json.loads(explain(dataset).to_json())["tree"]
        print(tree["count"], tree["objects"] / (built - before), own_memory().peak - built)
    """
    count, ratio, extra = map(float, run_python(code).split())
    assert count == pytest.approx(150_000 * 19, abs=10)
    assert ratio == pytest.approx(1, abs=0.15)
    assert extra < 5 << 20


def test_array_of_objects_is_one_part():
    [part] = explained(SimpleNamespace(rows=np.array([{"id": i} for i in range(999)])))["tree"]["children"]
    assert (part["length"], part["count"], part["children"]) == (999, 1999, [])


def test_it_reads_in_a_terminal_and_a_notebook_and_takes_any_depth():
    chain = None
    for _ in range(5000):
        chain = [chain]
    dataset = SimpleNamespace(
        shared=onecopy.SharedList(range(9999)), parts={"<b>\x1b": ["x" * 90_000], "chain": chain}
    )
    explanation = onecopy.explain(dataset)
    assert "['<b>\\x1b'] (list of 1)" in str(explanation)
    assert "in stores" in str(explanation)
    assert "nested too deeply" in str(explanation)
    assert len(str(explanation).splitlines()) <= 30
    assert "<b>" not in explanation._repr_html_()
