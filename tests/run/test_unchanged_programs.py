"""Programs with no onecopy in them print the same under `onecopy run` as without it."""

import pickle

from children import run_hooked, run_python
from sample_coco import draw_coco
from sample_scenes import write_scenes
from support import DATA, needs_data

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
            os.kill(os.getpid(), signal.SIGKILL)
        return i

    print([int(batch) for _, batch in zip(range(12), Endless(Calls(5, fragile), num_workers=2))])
"""


def test_torchs_loader_gives_the_same_draws_and_survives_a_kill(tmp_path):
    output, notices = run_hooked(LOADERS, tmp_path / "killed")
    assert output == run_python(LOADERS)
    assert (tmp_path / "killed").exists()
    assert sum("torch's DataLoader" in notice for notice in notices) == 1


@needs_data
def test_dataset_classes_give_the_same_answers_and_pickles_load_anywhere(tmp_path):
    code = """
        import contextlib, hashlib, json, pickle, sys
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
        pickle.dump(dataset.coco, open(f"{root}/coco.pkl", "wb"))
    """
    draw_coco(tmp_path, 6)
    write_scenes(tmp_path)
    expected = run_python(code, tmp_path, DATA)
    output, notices = run_hooked(code, tmp_path, DATA)
    assert output == expected
    assert [notice.split()[2] for notice in notices] == ["COCO:", "LVIS:", "NuScenes:", "LyftDataset:"]
    assert pickle.loads((tmp_path / "coco.pkl").read_bytes()).getAnnIds(imgIds=102) == [2]
