"""Ray Train, on a cluster of two nodes on this machine, each with a cache of its own."""

import json

from children import run_hooked
from sample_coco import write_coco

SCRIPT = """
import json, os, signal, sys, ray, ray.train.torch, torch
from ray.cluster_utils import Cluster
folder = sys.argv[1]

def train():
    from pycocotools.coco import COCO
    from sample_datasets import Calls, is_first_time
    rank, coco = ray.train.get_context().get_world_rank(), COCO(f"{folder}/coco.json")

    def load(i):
        if rank == 1 and is_first_time(f"{folder}/killed"):
            os.kill(os.getpid(), signal.SIGKILL)
        return coco.loadImgs(i)[0]["id"]

    loader, seen = torch.utils.data.DataLoader(Calls(len(coco.imgs), load), 2, num_workers=1), []
    for batch in ray.train.torch.prepare_data_loader(loader):
        torch.distributed.all_reduce(torch.ones(1))
        seen.append(batch.tolist())
    json.dump(seen, open(f"{folder}/rank{rank}.json", "w"))

cluster = Cluster()
try:
    for node in range(2):
        os.environ["ONECOPY_CACHE"] = f"{folder}/node{node}"
        cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=10**8)
    ray.init(address=cluster.address)
    scaling = ray.train.ScalingConfig(num_workers=2)
    storage = ray.train.RunConfig(storage_path=f"{folder}/results")
    ray.train.torch.TorchTrainer(train, scaling_config=scaling, run_config=storage).fit()
finally:
    ray.shutdown()
    cluster.shutdown()
"""


def test_each_node_imports_once_and_a_killed_worker_disturbs_no_rank(tmp_path):
    write_coco(tmp_path, [{"id": i} for i in range(15)])
    run_hooked(SCRIPT, tmp_path, env={"RAY_USAGE_STATS_ENABLED": "0", "GLOO_SOCKET_IFNAME": "lo"})
    steps = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(2)]
    assert (tmp_path / "killed").exists()
    assert [len(batches) for batches in steps] == [4, 4]
    assert {index for batches in steps for batch in batches for index in batch} == set(range(15))
    assert [len(list(tmp_path.glob(f"node{node}/*/*.onecopy"))) for node in range(2)] == [1, 1]
