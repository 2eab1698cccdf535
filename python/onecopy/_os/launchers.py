"""The ranks that a launcher started on this machine: what it says of them, and which processes they are.

`onecopy run` imports this before every command, so it imports little.
"""

import os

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
    b"LOCAL_RANK",
    b"HOROVOD_LOCAL_RANK",
    b"OMPI_COMM_WORLD_LOCAL_RANK",
    b"MPI_LOCALRANKID",
    b"MV2_COMM_WORLD_LOCAL_RANK",
    b"SLURM_LOCALID",
)
_PARENT, _START_TIME = 1, 19  # among the fields of /proc/PID/stat that follow the name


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


def _read(pid: int, name: str) -> bytes:
    """Empty for a process that has ended, or is another user's."""
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def _stat_field(pid: int, position: int) -> int:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return int(fields[position]) if len(fields) > position else 0


def _local_rank_of(pid: int) -> int | None:
    """From the environment that it was started with."""
    environment = dict(entry.partition(b"=")[::2] for entry in _read(pid, "environ").split(b"\0"))
    return next((int(environment[name]) for name in _RANKS if environment.get(name, b"").isdigit()), None)


def _launcher() -> int:
    """The nearest of this process and its ancestors that was given no rank. Lightning's is rank 0 itself."""
    pid = os.getpid()
    while _local_rank_of(pid) is not None and (parent := _stat_field(pid, _PARENT)):
        pid = parent
    return pid


def launcher_of_ranks() -> tuple[int, int] | None:
    """The id and start time of the process that started this one, if it says that it started several."""
    if announced_ranks() <= 1 or (pid := _launcher()) == os.getpid():
        return None
    return pid, _stat_field(pid, _START_TIME)


def _command_of(pid: int) -> bytes:
    """Without digits: processes that multiprocessing spawned differ in the numbers of their pipes."""
    return _read(pid, "cmdline").translate(None, b"0123456789")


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
