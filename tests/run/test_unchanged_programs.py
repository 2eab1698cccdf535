"""Programs with no onecopy in them print the same under `onecopy run` as without it."""

import shutil

from children import run_hooked, run_python
from sample_coco import draw_coco, write_coco
from sample_scenes import write_scenes
from support import DATA, needs_data
from systems import needs_fork, needs_posix

LOADERS = """
    import os, signal, sys, torch
    from torch.utils.data import DataLoader, get_worker_info
    from sample_datasets import Calls, draws, is_first_time

    class Endless(DataLoader):
        def __iter__(self):
            while True:
                yield from super().__iter__()

    torch.manual_seed(0)
    drawing = Calls(8, lambda i: (i, draws(), get_worker_info().id))
    for persistent in (False, True):
        loader = DataLoader(drawing, 2, True, num_workers=2, persistent_workers=persistent, collate_fn=list)
        print(list(loader), list(loader), torch.rand(1), type(loader), hasattr(loader, "state_dict"))

    def fragile(i):
        if i == 3 and len(sys.argv) > 1 and is_first_time(sys.argv[1]):
            os.kill(os.getpid(), 9)
        return i

    print([int(batch) for _, batch in zip(range(12), Endless(Calls(5, fragile), num_workers=2))])
"""


@needs_fork  # for its lambdas, in the plain run
def test_torchs_loader_gives_the_same_draws_and_survives_a_kill(tmp_path):
    output, notices = run_hooked(LOADERS, tmp_path / "killed")
    assert output == run_python(LOADERS)
    assert (tmp_path / "killed").exists()
    assert sum("torch's DataLoader" in notice for notice in notices) == 1


@needs_data
def test_dataset_classes_give_the_same_answers(tmp_path):
    code = """
        import contextlib, hashlib, json, sys
        import numpy, torchvision
        from lvis import LVIS
        from lyft_dataset_sdk.lyftdataset import LyftDataset
        from nuscenes import NuScenes

        class Filtered(torchvision.datasets.CocoDetection):  # in the manner of maskrcnn-benchmark
            def __init__(self, root):
                super().__init__(root, f"{root}/coco.json")
                boxes = lambda i: self.coco.loadAnns(self.coco.getAnnIds(imgIds=i, iscrowd=None))
                self.ids = [i for i in self.ids if all(box["bbox"][2] > 4 for box in boxes(i))]

        root, data = sys.argv[1:]
        with contextlib.redirect_stdout(sys.stderr):
            dataset, lvis = Filtered(root), LVIS(f"{data}/lvis/lvis_val_100.json")
        nusc = NuScenes("v1.0-mini", root, False)
        lyft = LyftDataset(f"{data}/nuscenes/lyft", f"{data}/nuscenes/lyft/v1.01-train", False)
        print([(numpy.array(image).sum(), boxes) for image, boxes in dataset])
        chosen = lvis.load_anns(lvis.get_ann_ids(cat_ids=[3]))
        whole = [dataset.coco.dataset, chosen, nusc.sample, lyft.sample]
        print(hashlib.md5(json.dumps(whole).encode()).hexdigest(), isinstance(nusc, NuScenes))
    """
    draw_coco(tmp_path, 6)
    write_scenes(tmp_path)
    expected = run_python(code, tmp_path, DATA)
    output, notices = run_hooked(code, tmp_path, DATA)
    assert output == expected
    assert [notice.split()[2] for notice in notices] == ["COCO:", "LVIS:", "NuScenes:", "LyftDataset:"]


def write_boxes(folder, count=600):
    boxes = [
        {"id": i, "image_id": i % 7, "category_id": 1, "bbox": [i, 2, 3, 4], "area": 9} for i in range(count)
    ]
    return write_coco(folder, [{"id": i} for i in range(7)], boxes)


SAVING = """
    import contextlib, copy, pickle, sys
    from multiprocessing.reduction import ForkingPickler
    import cloudpickle, joblib, torch
    from lvis import LVIS
    from nuscenes import NuScenes
    from pycocotools.coco import COCO

    source, target = sys.argv[1:]
    with contextlib.redirect_stdout(sys.stderr):
        coco, lvis = COCO(f"{source}/coco.json"), LVIS(f"{source}/coco.json")
    coco.anns[5]["bbox"].append("edited")
    coco.createIndex()
    sent = ForkingPickler.dumps(coco)
    print(len(coco.loadRes(COCO(f"{source}/coco.json").dataset["annotations"]).anns))
    print(len(sent) < 3000, type(coco.anns) is dict)
    nusc = NuScenes("v1.0-mini", source, False)
    everything = [coco, lvis, nusc, copy.deepcopy(coco), pickle.loads(sent), coco.anns[5]]
    for name, library in {"cloud": cloudpickle, "job": joblib}.items():
        with open(f"{target}/{name}", "wb") as file:
            library.dump(everything, file)
    torch.save({"step": torch.ones(1), "data": [coco.dataset, coco.anns]}, f"{target}/torch")
    assert torch.load(f"{target}/torch", weights_only=True)["data"] == [coco.dataset, coco.anns]
"""
LOADING = """
    import hashlib, pickle, sys
    sys.modules["onecopy"] = None
    import joblib
    with open(f"{sys.argv[1]}/cloud", "rb") as file:
        loaded = [pickle.load(file), joblib.load(f"{sys.argv[1]}/job")]
    for coco, lvis, nusc, *twins, record in loaded:
        assert record is coco.anns[5]
        for each in (coco, *twins):
            assert each.anns[5] is each.dataset["annotations"][5] is each.imgToAnns[5][0]
            print(sorted(vars(each)), type(each.catToImgs), type(each.catToImgs[1]), each.anns[5])
        whole = [vars(coco), lvis.dataset, lvis.img_ann_map, nusc.sample, nusc.sample_data, nusc._token2ind]
        print(hashlib.md5(repr(whole).encode()).hexdigest(), sorted(vars(nusc)), type(nusc))
"""


def test_what_a_program_saves_opens_without_onecopy_or_the_source(tmp_path, cache):
    source, plain, hooked = folders = [tmp_path / name for name in ("source", "plain", "hooked")]
    for folder in folders:
        folder.mkdir()
    write_boxes(source)
    write_scenes(source)
    assert run_hooked(SAVING, source, hooked)[0].endswith("600\nTrue False")
    assert run_python(SAVING, source, plain).endswith("600\nFalse True")
    shutil.rmtree(source)
    shutil.rmtree(cache.root)
    assert run_python(LOADING, hooked) == run_python(LOADING, plain)


@needs_posix("limit on the size of a file")
def test_library_loads_the_file_itself_when_the_cache_cannot_take_it(tmp_path):
    code = """
        import contextlib, resource, signal, sys
        from lvis import LVIS
        from nuscenes import NuScenes
        from pycocotools.coco import COCO
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        path = f"{sys.argv[1]}/coco.json"
        with contextlib.redirect_stdout(sys.stderr):
            tables = [COCO(path).anns, LVIS(path).anns, NuScenes("v1.0-mini", sys.argv[1], False).sample]
        print([(type(table).__name__, len(table)) for table in tables])
    """
    write_boxes(tmp_path)
    write_scenes(tmp_path)
    output, notices = run_hooked(code, tmp_path)
    assert output == "[('dict', 600), ('dict', 600), ('list', 6)]"
    assert [notice.split()[1:3] for notice in notices] == [["left", n] for n in ("COCO", "LVIS", "NuScenes")]
    assert all("File too large" in notice for notice in notices)


def test_a_bad_file_raises_the_librarys_own_error_and_own_indexes_are_not_called_shared(tmp_path):
    code = """
        import contextlib, sys, warnings
        from pycocotools.coco import COCO
        warnings.simplefilter("error")

        class BySegment(COCO):
            def createIndex(self):
                self.anns = {record["id"]: [record] for record in self.dataset["annotations"]}

        for name in ("missing", "cut", "results", "no id", "repeats", "coco.json"):
            try:
                with contextlib.redirect_stdout(sys.stderr):
                    coco = (BySegment if name == "coco.json" else COCO)(f"{sys.argv[1]}/{name}")
                print(len(coco.anns), len(coco.imgs))
            except Exception as error:
                print(repr(error))
    """
    write_boxes(tmp_path)
    contents = {
        "cut": '{"images": [',
        "results": "[]",
        "no id": '{"images": [{}]}',
        "repeats": '{"images": [{"id": 1}, {"id": 1}]}',
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(content)
    output, notices = run_hooked(code, tmp_path)
    assert output == run_python(code, tmp_path)
    [notice] = [notice for notice in notices if "coco.json" in notice]
    assert "left COCO of coco.json alone, because its own indexes keep 600 of the 607 records" in notice
