"""A dataset that Ray, torch.distributed, Lightning or deepcopy passes on is still one copy."""

import json
import os
import subprocess
import sys

import pytest

from sample_coco import write_coco
from support import python_path

COUNT = 300_000
SCRIPT = """
import copy, gc, json, os, sys, types, torch, onecopy
from onecopy import _core
from onecopy._os.memory import private_memory

def records(first):
    return [{"id": i, "name": f"{i:040}", "bbox": [i, 0.5, 3, 4]} for i in range(first, first + COUNT)]

def make():
    shared = onecopy.share(types.SimpleNamespace(rows=records(1)))
    return [onecopy.SharedList(records(0)), shared, onecopy.COCO(f"{FOLDER}/coco.json")]

def memory():
    onecopy.COCO, onecopy.share  # whose imports are not to count
    gc.collect()
    _core.return_freed_memory()
    return private_memory()

def report(dataset, before):
    listed, shared, coco = dataset
    parts = listed, shared.rows, coco.dataset["images"]
    counts = [sum(1 for record in part if record["id"] >= 0) for part in parts]
    with open("/proc/self/maps") as maps:
        stores = sorted({line.split()[4] for line in maps if os.environ["ONECOPY_CACHE"] in line})
    result = {"counts": counts, "growth": memory() - before, "stores": stores}
    with open(f"{FOLDER}/{os.getpid()}.result", "w") as file:
        json.dump(result, file)

def with_deepcopy():
    dataset, before = make(), memory()
    report(copy.deepcopy(dataset), before)

def with_ray():
    import ray

    @ray.remote
    class Receiver:
        def start(self):
            self.before = memory()
        def take(self, dataset):
            self.dataset = dataset
        def report(self):
            report(self.dataset, self.before)

    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=3 * 10**8)
    saved = ray.put(make())
    receivers = [Receiver.remote() for _ in range(2)]
    ray.get([each.start.remote() for each in receivers])
    ray.get([each.take.remote(saved) for each in receivers])
    ray.get([each.report.remote() for each in receivers])
    ray.shutdown()

def rank_of_a_group(rank):
    torch.distributed.init_process_group("gloo", f"file://{FOLDER}/group", rank=rank, world_size=2)
    dataset = make() if rank == 0 else [None] * 3
    before = memory()
    torch.distributed.broadcast_object_list(dataset)
    report(dataset, before)
    torch.distributed.barrier()

def with_broadcast():
    torch.multiprocessing.spawn(rank_of_a_group, nprocs=2)

class Measured:
    def __reduce__(self):
        return memory, ()

class Reported:
    "Measures before and after its dataset is unpickled."
    def __init__(self, dataset):
        self.dataset = dataset
    def __reduce__(self):
        return report_on_arrival, (Measured(), self.dataset)

def report_on_arrival(before, dataset):
    report(dataset, before)
    return dataset

if sys.argv[1:] == ["lightning"]:
    import lightning

    class Model(lightning.LightningModule):
        def validation_step(self, batch):
            assert len(self.dataset[0]) == COUNT

def with_lightning():
    model = Model()
    model.dataset = Reported(make())
    options = dict(accelerator="cpu", devices=2, strategy="ddp_spawn", logger=False)
    lightning.Trainer(**options).validate(model, torch.utils.data.DataLoader(range(2)), verbose=False)

if __name__ == "__main__":
    globals()[f"with_{sys.argv[1]}"]()
"""


@pytest.mark.parametrize(
    ("way", "processes"), [("ray", 2), ("broadcast", 2), ("lightning", 2), ("deepcopy", 1)]
)
def test_each_process_maps_the_same_files_and_keeps_nothing_of_its_own(tmp_path, way, processes):
    write_coco(tmp_path, [{"id": i, "file_name": f"{i:040}.jpg"} for i in range(COUNT)])
    (tmp_path / "job.py").write_text(f"COUNT, FOLDER = {COUNT}, {str(tmp_path)!r}\n{SCRIPT}")
    env = {"PYTHONPATH": python_path("tests"), "RAY_USAGE_STATS_ENABLED": "0", "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [sys.executable, "job.py", way], cwd=tmp_path, env=os.environ | env, check=True, timeout=300
    )
    results = [json.loads(path.read_text()) for path in tmp_path.glob("*.result")]
    print(results)
    assert [result["counts"] for result in results] == [[COUNT] * 3] * processes
    assert [result["stores"] for result in results] == [results[0]["stores"]] * processes
    assert len(results[0]["stores"]) == 3
    assert max(result["growth"] for result in results) < 20 << 20  # of 60 MiB; Ray itself takes 10
