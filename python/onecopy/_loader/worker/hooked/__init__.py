"""What a worker runs under `onecopy run`: torch's own loop, between queues of ours."""

from onecopy._loader.worker.hooked.loop import run_hooked_worker

__all__ = ["run_hooked_worker"]
