"""How many ranks share this machine, and how many cores each has, under each launcher."""

import json
import os
import subprocess
import sys

import pytest

from children import TORCHRUN
from onecopy._os import launchers, resources
from systems import needs_fork, needs_linux, needs_torchrun


@pytest.mark.parametrize(
    ("environment", "ranks"),
    [
        ({}, 1),
        ({"LOCAL_WORLD_SIZE": "many"}, 1),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4", "SLURM_STEP_TASKS_PER_NODE": "1(x2)"}, 4),
        ({"MPI_LOCALNRANKS": "6"}, 6),
        ({"SLURM_STEP_TASKS_PER_NODE": "8"}, 8),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x2),4,2(x3)", "SLURM_NODEID": "1"}, 8),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x2),4,2(x3)", "SLURM_NODEID": "2"}, 4),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x2),4,2(x3)", "SLURM_NODEID": "5"}, 2),
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x4)", "LOCAL_WORLD_SIZE": "8"}, 8),
        ({"SLURM_TASKS_PER_NODE": "8"}, 1),  # a batch script that calls no srun
    ],
)
def test_launchers_that_say_how_many_ranks_they_started(monkeypatch, environment, ranks):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert resources.local_ranks() == ranks


# Three of six ranks are here. Each reports once all have started, and stays until all have reported.
RANK = """
import json, multiprocessing, os, pathlib, subprocess, sys, time
from onecopy._os import resources

def meet(stage, rank, content=None):
    pathlib.Path(f"{stage}{rank}").write_text(json.dumps(content))
    while len(list(pathlib.Path().glob(f"{stage}?"))) < int(sys.argv[2]):
        time.sleep(0.01)

def train(rank):
    meet("started", rank)
    meet("report", rank, [resources.local_ranks(), resources.cores_of_rank()])

if __name__ == "__main__":
    os.environ["WORLD_SIZE"] = "6"
    if "LOCAL_RANK" in os.environ:
        train(os.environ["LOCAL_RANK"])
    elif sys.argv[1] == "as Lightning":
        again = [sys.executable, *sys.argv]
        others = [subprocess.Popen(again, env={**os.environ, "LOCAL_RANK": rank}) for rank in "12"]
        os.environ["LOCAL_RANK"] = "0"
        train(0)
        [other.wait() for other in others]
    else:
        context = multiprocessing.get_context(sys.argv[1])
        ranks = [context.Process(target=train, args=[rank]) for rank in range(3)]
        [rank.start() for rank in ranks]
        [rank.join() for rank in ranks]
"""


def reports(folder, *command):
    (folder / "rank.py").write_text(RANK)
    subprocess.run(command, cwd=folder, check=True, timeout=150)
    return [json.loads(path.read_text()) for path in sorted(folder.glob("report?"))]


@pytest.mark.parametrize("launch", ["as Lightning", "spawn", pytest.param("fork", marks=needs_fork)])
def test_ranks_are_counted_where_no_launcher_says(tmp_path, launch):
    assert [ranks for ranks, _ in reports(tmp_path, sys.executable, "rank.py", launch, "3")] == [3, 3, 3]


@needs_torchrun
def test_torchruns_ranks_share_its_cores(tmp_path):
    torchrun = [*TORCHRUN, "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    share = max(1, resources.usable_cores() // 2)
    assert reports(tmp_path, *torchrun, "rank.py", "", "2") == [[2, share]] * 2


@pytest.mark.parametrize(
    ("cores_of", "share"),
    [
        (lambda rank: range(96), 12),
        (lambda rank: range(12 * rank, 12 * rank + 12), 12),  # each has its own
        (lambda rank: range(rank // 4 * 48, rank // 4 * 48 + 48), 12),  # four to a NUMA node
        (lambda rank: range(24), 3),  # the whole job is under taskset
        (lambda rank: range(2 * rank, 2 * rank + 2), 2),
    ],
)
@needs_linux("cgroups and sched_getaffinity")
def test_bound_cores_are_not_divided_again(tmp_path, monkeypatch, cores_of, share):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")
    monkeypatch.setattr("onecopy._os.linux.cgroups._CGROUPS", str(tmp_path))
    monkeypatch.setattr(launchers, "running_ranks", lambda: {rank: rank for rank in range(8)})
    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(cores_of(pid)))
    assert resources.cores_of_rank() == share
