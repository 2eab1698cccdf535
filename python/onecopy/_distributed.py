"""Which rank this is. Nothing here imports torch: a program that has a process group has done so."""

import sys


def group_rank_and_size() -> tuple[int, int] | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None
