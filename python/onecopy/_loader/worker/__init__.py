"""What runs in the fork server, and in the workers of either kind of loader."""

from onecopy._loader.worker.fork_server import (
    ForkServerProcess,
    ForkServerSetup,
    SpawnedStart,
    WorkerMain,
    run_fork_server,
    run_spawned_fork_server,
)
from onecopy._loader.worker.memory_guard import MemoryGuard, memory_policy
from onecopy._loader.worker.open_files import file_positions, give_own_positions, rewind_files
from onecopy._loader.worker.spawned import run_spawned_worker
from onecopy._loader.worker.trainer_link import TrainerLink, unsendable_error

__all__ = [
    "ForkServerProcess",
    "ForkServerSetup",
    "MemoryGuard",
    "SpawnedStart",
    "TrainerLink",
    "WorkerMain",
    "file_positions",
    "give_own_positions",
    "memory_policy",
    "rewind_files",
    "run_fork_server",
    "run_spawned_fork_server",
    "run_spawned_worker",
    "unsendable_error",
]
