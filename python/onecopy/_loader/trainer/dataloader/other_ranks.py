"""Resuming from a state that another rank saved, or a job with another number of ranks."""

from typing import Any

import numpy as np
import torch
from torch.utils import data

from onecopy._loader import rng
from onecopy._loader.trainer.dataloader.progress import WORLD_SIZE, Progress, ResumeMismatch

_RANDOM_SAMPLERS = (data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)
_ROUND_ROBIN_MODULES = ("torch.utils.data.distributed", "torchdata.stateful_dataloader.sampler")


def _seed_in(text: str) -> int:
    generator = torch.Generator()
    generator.set_state(torch.from_numpy(rng.text_to_array(text, np.uint8)))
    return generator.initial_seed()


def is_seeded_apart(saved: Progress, rank: int, generators: dict[str, torch.Generator]) -> bool:
    """Tells whether the state is another rank's, whose generators had other seeds than this rank's have."""
    if saved.rank == rank or "global" not in saved.random_states:
        return False
    own = [name for name in generators if name != "loader" and name in saved.random_states]
    if not own:
        return _seed_in(saved.random_states["global"]["torch"]) != torch.initial_seed()
    return any(_seed_in(saved.random_states[name]) != generators[name].initial_seed() for name in own)


def samples_independently(samplers: list[Any]) -> bool:
    """Tells whether the samplers surely do no sharing out, so that ranks differ by their seeds alone."""
    return all(type(sampler) in (data.BatchSampler, *_RANDOM_SAMPLERS) for sampler in samplers)


def shards_round_robin(samplers: list[Any]) -> bool:
    """Tells whether rank r of n surely takes items r, r + n and so on of an order that all ranks have."""
    *outer, inner = samplers
    return (
        all(type(sampler) is data.BatchSampler for sampler in outer)
        and isinstance(inner, data.DistributedSampler)
        and type(inner).__iter__.__module__ in _ROUND_ROBIN_MODULES
    )


def is_torchs_order(samplers: list[Any]) -> bool:
    """Tells whether any rank's state fits every rank."""
    is_sequential = all(type(sampler) in (data.BatchSampler, data.SequentialSampler) for sampler in samplers)
    return is_sequential or samples_independently(samplers) or shards_round_robin(samplers)


def adapt_to_world_size(progress: Progress, world_size: int, samplers: list[Any]) -> None:
    """Divides the rest of the epoch among the ranks that there are now, or raises ResumeMismatch."""
    before = progress.layout.get(WORLD_SIZE, world_size)
    if before == world_size:
        return
    change = f"the loader state was saved by {before} ranks, and there are now {world_size}"
    if not shards_round_robin(samplers):
        raise ResumeMismatch(
            f"{change}. Only a DistributedSampler's epoch can be divided anew. Resume with {before} ranks."
        )
    batch_size = progress.layout["batch_size"] or 1
    seen = (progress.skipped_samples + progress.position * batch_size) * before
    if seen % world_size or progress.ahead:
        raise ResumeMismatch(
            f"{change}, who cannot divide the {seen} samples that were seen evenly. "
            f"Resume with {before} ranks."
        )
    progress.layout[WORLD_SIZE] = world_size
    progress.position, progress.skipped_samples = divmod(seen // world_size, batch_size)
    progress.last_indices = progress.next_indices = progress.sampler_state = None
