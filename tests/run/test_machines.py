"""torchrun with gloo across two hosts: network namespaces, each with a cache of its own."""

import json
import os
import subprocess

import pytest

from children import ONECOPY, TORCHRUN
from sample_coco import write_coco
from support import python_path
from systems import needs_torchrun

SCRIPT = """
import json, os, signal, sys, torch
from pycocotools.coco import COCO
from torch import distributed
from sample_datasets import Calls, is_first_time

distributed.init_process_group("gloo")
rank, coco = distributed.get_rank(), COCO(sys.argv[1])

def load(i):
    if rank == 3 and is_first_time("killed"):
        os.kill(os.getpid(), signal.SIGKILL)
    return coco.loadImgs(i)[0]["id"]

dataset, seen = Calls(len(coco.imgs), load), []
sampler = torch.utils.data.DistributedSampler(dataset)
for batch in torch.utils.data.DataLoader(dataset, 2, sampler=sampler, num_workers=1):
    distributed.all_reduce(torch.ones(1))
    seen.append(batch.tolist())
with open(f"rank{rank}.json", "w") as file:
    json.dump([seen, os.fstat(coco.imgs.backing_rows().store.descriptor).st_ino], file)
distributed.destroy_process_group()
"""


@pytest.fixture
def hosts():
    names = [f"onecopy-{os.getpid()}-{n}" for n in range(2)]

    def ip(*arguments):
        subprocess.run(["ip", *arguments], check=True, capture_output=True)

    try:
        try:
            for name in names:
                ip("netns", "add", name)
            ip("-n", names[0], "link", "add", "wire", "type", "veth", "peer", "wire", "netns", names[1])
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"cannot make network namespaces: {error}")
        for number, name in enumerate(names, 1):
            ip("-n", name, "address", "add", f"192.0.2.{number}/24", "dev", "wire")
            for device in ("lo", "wire"):
                ip("-n", name, "link", "set", device, "up")
        yield names
    finally:
        subprocess.run(
            ["sh", "-c", 'for name; do ip netns delete "$name"; done', "sh", *names], capture_output=True
        )


@needs_torchrun
def test_each_host_imports_once_and_a_killed_worker_disturbs_no_rank(tmp_path, hosts):
    (tmp_path / "train.py").write_text(SCRIPT)
    path = write_coco(tmp_path, [{"id": i} for i in range(30)])
    torchrun = [*TORCHRUN, "--nnodes=2", "--nproc-per-node=2"]
    jobs = [
        subprocess.Popen(
            [
                "ip",
                "netns",
                "exec",
                host,
                *ONECOPY,
                "run",
                *torchrun,
                f"--node-rank={number}",
                "--master-addr=192.0.2.1",
                "train.py",
                path,
            ],
            cwd=tmp_path,
            env={
                **os.environ,
                "GLOO_SOCKET_IFNAME": "wire",
                "ONECOPY_CACHE": str(tmp_path / host),
                "PYTHONPATH": python_path("tests"),
            },
        )
        for number, host in enumerate(hosts)
    ]
    try:
        assert [job.wait(150) for job in jobs] == [0, 0]
    finally:
        for job in jobs:
            job.terminate()
    steps, files = zip(*(json.loads((tmp_path / f"rank{r}.json").read_text()) for r in range(4)), strict=True)
    assert (tmp_path / "killed").exists()
    assert [len(batches) for batches in steps] == [4] * 4
    assert {index for batches in steps for batch in batches for index in batch} == set(range(30))
    stores = [[store.stat().st_ino for store in (tmp_path / host).glob("*/*.onecopy")] for host in hosts]
    assert stores == [[files[0]], [files[2]]] == [[files[1]], [files[3]]]
