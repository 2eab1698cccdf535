"""What runs in the fork server, and in the workers of either kind of loader."""

from onecopy._loader.worker.fork_server import (
    ForkServerProcess,
    ForkServerSetup,
    SpawnedStart,
    WorkerMain,
    run_fork_server,
    run_spawned_fork_server,
)
from onecopy._loader.worker.memory_guard import memory_policy
from onecopy._loader.worker.open_files import file_positions, give_own_positions, rewind_files
from onecopy._loader.worker.replay import Replay
from onecopy._loader.worker.session import Session, init_with_other_seeds
from onecopy._loader.worker.spawned import run_spawned_worker
from onecopy._loader.worker.stream_hooks import recorded_seed, register_stream_position, serve_stream_hooks
from onecopy._loader.worker.trainer_link import TrainerLink, unsendable_error

__all__ = [
    "ForkServerProcess",
    "ForkServerSetup",
    "Replay",
    "Session",
    "SpawnedStart",
    "TrainerLink",
    "WorkerMain",
    "file_positions",
    "give_own_positions",
    "init_with_other_seeds",
    "memory_policy",
    "recorded_seed",
    "register_stream_position",
    "rewind_files",
    "run_fork_server",
    "run_spawned_fork_server",
    "run_spawned_worker",
    "serve_stream_hooks",
    "unsendable_error",
]
