"""The ranks that a launcher started on this machine: what it says of them, and which processes they are."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

# torchrun, DeepSpeed, Open MPI, MPICH and Intel MPI, MVAPICH, Horovod.
_SIZES = (
    "LOCAL_WORLD_SIZE",
    "LOCAL_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "HOROVOD_LOCAL_SIZE",
)
# The innermost launcher comes first: srun may start mpirun's daemon, and either may start torchrun.
_RANKS = (
    "LOCAL_RANK",
    "HOROVOD_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "SLURM_LOCALID",
)


def number_in_environment(name: str) -> int:
    """0 if it is missing or no number."""
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0


def _slurm_tasks() -> int:
    """srun lists them by node, as in `8(x2),4`. SLURM_TASKS_PER_NODE is only what the job was granted."""
    node = number_in_environment("SLURM_NODEID")
    for tasks, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")):
        node -= int(nodes or 1)
        if node < 0:
            return int(tasks)
    return 0


def announced_ranks() -> int:
    """0 where no launcher says. One task of srun or mpirun may start many ranks, so the largest counts."""
    return max(_slurm_tasks(), *map(number_in_environment, _SIZES))


def _local_rank_of(process: Any) -> int | None:
    """From the environment that it was started with."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        environment = process.environ()
        return next(
            (int(environment[name]) for name in _RANKS if environment.get(name, "").isdecimal()), None
        )
    return None


def _numbered(process: Any) -> Iterator[tuple[int, int]]:
    """Everything beneath the launcher, which is the first ancestor to have no rank. Lightning's is rank 0."""
    while _local_rank_of(process) is not None and (parent := process.parent()):
        process = parent
    for member in process.children(recursive=True):
        if (rank := _local_rank_of(member)) is not None:
            yield member.pid, rank


def _spawned(process: Any) -> Iterator[tuple[int, int]]:
    """The siblings that multiprocessing started, as under mp.spawn and detectron2's launch."""
    import psutil

    # Spawned ones differ only in the numbers of their pipes.
    def kind(member: Any) -> str:
        with contextlib.suppress(psutil.Error):
            return re.sub(r"\d+", "", " ".join(member.cmdline()))
        return ""

    own = kind(process)
    siblings = [member.pid for member in process.parent().children() if kind(member) == own]
    return ((pid, rank) for rank, pid in enumerate(siblings))


def running_ranks() -> dict[int, int]:
    """The local rank of each process of this job that can be found, by process id."""
    import multiprocessing

    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process()
        found = dict(_numbered(process))
        if not any(found.values()) and multiprocessing.parent_process() and process.parent():
            return dict(_spawned(process))
        return found
    return {}
