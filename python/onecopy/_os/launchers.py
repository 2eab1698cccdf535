"""The ranks that a launcher started on this machine: what it says of them, and which processes they are.

`onecopy run` imports this before every command, so it imports little.
"""

import os

from onecopy._os import process_facts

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
    for entry in os.environ.get("SLURM_STEP_TASKS_PER_NODE", "").split(","):
        tasks, _, nodes = entry.removesuffix(")").partition("(x")
        node -= int(nodes) if nodes.isdecimal() else 1
        if node < 0:
            return int(tasks) if tasks.isdecimal() else 0
    return 0


def announced_ranks() -> int:
    """0 where no launcher says. One task of srun or mpirun may start many ranks, so the largest counts."""
    return max(_slurm_tasks(), *map(number_in_environment, _SIZES))


def _local_rank_of(pid: int) -> int | None:
    """From the environment that it was started with."""
    environment = process_facts.environment_of(pid)
    return next((int(environment[name]) for name in _RANKS if environment.get(name, "").isdecimal()), None)


def _launcher() -> int:
    """The nearest of this process and its ancestors that was given no rank. Lightning's is rank 0 itself."""
    pid = os.getpid()
    while _local_rank_of(pid) is not None and (parent := process_facts.parent_of(pid)):
        pid = parent
    return pid


def launcher_of_ranks() -> tuple[int, int] | None:
    """The id and start time of the process that started this one, if it says that it started several."""
    if announced_ranks() <= 1 or (pid := _launcher()) == os.getpid():
        return None
    return pid, process_facts.start_time_of(pid)


def _command_of(pid: int) -> str:
    """Without digits: processes that multiprocessing spawned differ in the numbers of their pipes."""
    return "".join(each for each in process_facts.command_of(pid) if not each.isdigit())


def running_ranks() -> dict[int, int]:
    """The local rank of each process of this job that can be found, by process id."""
    import multiprocessing

    import psutil

    try:
        members = [member.pid for member in psutil.Process(_launcher()).children(recursive=True)]
        found = {pid: rank for pid in members if (rank := _local_rank_of(pid)) is not None}
        if any(found.values()) or not multiprocessing.parent_process():
            return found
        # Under mp.spawn and detectron2's launch, no rank is in the environment.
        siblings = [member.pid for member in psutil.Process(os.getppid()).children()]
    except psutil.Error:
        return {}
    own = _command_of(os.getpid())
    return {pid: rank for rank, pid in enumerate(pid for pid in siblings if _command_of(pid) == own)}
