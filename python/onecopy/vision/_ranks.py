"""Which share of the data is this process's."""

import os

from onecopy._distributed import group_rank_and_size
from onecopy._errors import InputError, checked_integer


def _from_launcher() -> tuple[int, int] | None:
    if found := group_rank_and_size():
        return found
    rank, world_size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if not rank or not world_size:
        return None
    try:
        return int(rank), int(world_size)
    except ValueError:
        raise InputError(
            f"RANK={rank!r} and WORLD_SIZE={world_size!r} in the environment must be integers. "
            "Correct them, or pass rank= and world_size=."
        ) from None


def rank_and_world_size(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    """Returns the two, or None if neither the arguments nor a launcher say anything yet."""
    if rank is None and world_size is None and not _from_launcher():
        return None
    if rank is None and world_size == 1:
        rank = 0
    if rank is None or world_size is None:
        found_rank, found_size = _from_launcher() or (0, 1)
        if world_size not in (None, found_size):
            raise InputError(f"world_size={world_size} needs rank= too: no launcher says which this is.")
        rank, world_size = found_rank if rank is None else rank, found_size
    world_size = checked_integer("world_size", world_size, 1)
    return checked_integer("rank", rank, 0, world_size - 1), world_size
