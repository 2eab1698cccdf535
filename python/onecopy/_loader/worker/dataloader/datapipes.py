"""What torch's loader does for DataPipes: one shuffling seed for all, and a shard for each."""

from typing import Any

import torch
import torch.distributed
from torch.utils.data import IterDataPipe, MapDataPipe, graph_settings

from onecopy._distributed import group_rank_and_size
from onecopy._loader.protocol import Epoch


def sample_shared_seed(dataset: object, generator: torch.Generator | None) -> int | None:
    if not isinstance(dataset, IterDataPipe):
        return None
    seed = torch.empty((), dtype=torch.int64).random_(generator=generator)
    if group_rank_and_size():
        group: Any = torch.distributed.new_group(backend="gloo")
        torch.distributed.broadcast(seed, src=0, group=group)
    return int(seed)


def apply_seed(dataset: Any, epoch: Epoch) -> None:
    if epoch.shared_seed is not None:
        graph_settings.apply_random_seed(dataset, torch.Generator().manual_seed(epoch.shared_seed))


def apply_sharding(dataset: object, epoch: Epoch, worker_id: int, num_workers: int) -> None:
    if isinstance(dataset, IterDataPipe | MapDataPipe):
        graph_settings.apply_sharding(
            dataset, num_workers * epoch.world_size, worker_id * epoch.world_size + epoch.rank
        )
