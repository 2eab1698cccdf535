import copy
import logging
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torchvision
from torch.utils.data import ConcatDataset, Subset

import onecopy
from children import run_python
from replay import share_everything
from sample_coco import draw_coco, noise, write_coco
from sample_datasets import Calls
from support import exact
from systems import needs_linux


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "onecopy")
    return caplog


def records(count=5000):
    return [{"id": i, "box": [i + 0.5] * 4} for i in range(count)]


class Slotted:
    __slots__ = ("rows",)


def mixed():
    dataset = Calls(3, abs)
    dataset.rows, dataset.slotted = records(), Slotted()
    dataset.alias, dataset.slotted.rows = dataset.rows, records()
    dataset.by_id = {row["id"]: row for row in dataset.rows}
    dataset.options = {"paths": [Path(f"{i}.jpg") for i in range(30_000)], "small": records(10)}
    dataset.boxes = np.asfortranarray(np.arange(400_000.0).reshape(-1, 4))
    return dataset


def contents(dataset):
    lists = (dataset.rows, dataset.slotted.rows, dataset.by_id.items(), dataset.options["paths"])
    return exact([*map(list, lists), dataset.boxes])


def test_big_parts_move_through_wrappers_and_behave_as_before(log):
    wrapper = Subset(ConcatDataset([mixed()]), [0])
    assert onecopy.share(wrapper) is wrapper
    ours, theirs = wrapper.dataset.datasets[0], mixed()
    for name in ("rows", "slotted.rows", "by_id", "options['paths']", "boxes"):
        assert f"moved dataset.dataset.datasets[0].{name} (" in log.text
    assert ours.alias is ours.rows
    assert type(ours.options["small"]) is list
    assert (type(ours.boxes), ours.boxes.flags.f_contiguous, ours.boxes.ctypes.data % 64) == (
        np.ndarray,
        True,
        0,
    )
    assert len(ForkingPickler.dumps([ours.rows, ours.by_id, ours.options])) < 2000
    other = onecopy.share(mixed())
    for dataset in (ours, theirs):
        dataset.by_id[7]["box"][0] = None
        dataset.boxes[5] = -1
        dataset.options["paths"].append(Path("more"))
    assert contents(ours) == contents(copy.deepcopy(ours)) == contents(theirs)
    assert contents(other) == contents(mixed())


def test_what_something_else_refers_to_keeps_its_identity(log):
    rows, array = records(), np.zeros(1 << 18)
    dataset = SimpleNamespace(rows=rows, array=array, viewed=np.ones(1 << 18), own=records())
    view, record, part = dataset.viewed[:2], dataset.own[3], dataset.own[4]["box"]
    onecopy.share(dataset)
    assert dataset.rows is rows
    assert dataset.array is array
    assert view.base is dataset.viewed
    assert "left dataset.rows alone: something else refers to it" in log.text
    assert "moved dataset.own" in log.text
    part.clear()
    assert dataset.own[3] is record
    assert dataset.own[4]["box"] == []


def test_objects_that_a_store_would_change_stay(log):
    dataset = SimpleNamespace(twice=records() * 2, odd=[*records(), object()])
    onecopy.share(dataset)
    assert type(dataset.twice) is type(dataset.odd) is list
    assert "left dataset.odd alone" in log.text
    with pytest.raises(onecopy.Error, match="SharedList"):
        onecopy.share(records())


def test_torchvisions_datasets_give_the_same_samples(tmp_path, monkeypatch):
    share_everything(monkeypatch)
    path = draw_coco(tmp_path, 12)
    (tmp_path / "class").mkdir()
    for i in range(6):
        noise(4, 4, i).save(tmp_path / f"class/{i}.png")

    def both():
        return ConcatDataset([
            torchvision.datasets.CocoDetection(tmp_path, path, np.array),
            torchvision.datasets.ImageFolder(tmp_path, np.array),
        ])  # fmt: skip

    shared = onecopy.share(both())
    assert type(shared.datasets[0].coco.anns) is not dict
    assert type(shared.datasets[1].samples) is not list
    assert exact(list(shared)) == exact(list(both()))


def test_list_of_a_drop_ins_edited_records_lets_go_of_them(tmp_path):
    path = write_coco(tmp_path, [{"id": i, "file_name": f"{i}.jpg"} for i in range(20_000)])
    dataset = SimpleNamespace(coco=onecopy.COCO(path))
    dataset.data_infos = [i.update(filename=i["file_name"]) or i for i in dataset.coco.imgs.values()]
    onecopy.share(dataset)
    assert len(ForkingPickler.dumps(dataset)) < 20_000
    assert dataset.data_infos[9] is dataset.coco.imgs[9]
    assert dataset.data_infos[19_999]["filename"] == "19999.jpg"


@needs_linux("call that gives freed memory back")
def test_memory_goes_back_to_the_system_and_equal_data_is_one_file(tmp_path, cache):
    boxes = [
        {"id": i, "image_id": i // 4, "category_id": i % 9, "bbox": [i + 0.5] * 30} for i in range(80_000)
    ]
    code = """
        import os, sys, onecopy
        from pycocotools.coco import COCO
        from onecopy._os.memory import private_memory
        share, start = onecopy.share, private_memory()
        first = COCO(sys.argv[1])
        full = private_memory()
        share(first)
        left = private_memory()
        stores = set(os.listdir(sys.argv[2]))
        second = share(COCO(sys.argv[1]))
        print((left - start) / (full - start), stores == set(os.listdir(sys.argv[2])))
    """
    path = write_coco(tmp_path, [{"id": i} for i in range(20_000)], boxes)
    left, is_one_copy = run_python(code, path, cache.root).split()[-2:]
    assert float(left) < 0.15
    assert is_one_copy == "True"
