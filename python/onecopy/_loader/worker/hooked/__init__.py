"""What a worker runs under `onecopy run`: torch's own loop, between queues of ours."""

from onecopy._loader.worker.hooked.loop import run_hooked_worker
from onecopy._loader.worker.hooked.replay import recorded_seed, register_stream_position

__all__ = ["recorded_seed", "register_stream_position", "run_hooked_worker"]
