"""Lightning saves a loader's state as it finds it, on rank 0. This makes it the state of the steps taken."""

import collections
import functools
from importlib import import_module
from typing import Any

import torch

from onecopy._distributed import group_rank_and_size
from onecopy._integrations.watcher import require
from onecopy._loader.trainer.dataloader import DataLoader, needs_own_state, next_epochs_state, progress_of

# Our keys in a loader's state, which the loader ignores.
_NEXT_EPOCH, _RANKS = "next_epoch", "ranks"
_MOST_AHEAD = 2  # a batch in an unfinished step, and one that is prefetched


def _ours(combined: Any) -> dict[int, DataLoader[Any]]:
    """Returns our loaders by their places in Lightning's list of states."""
    loaders = combined.flattened if combined is not None else []
    stateful = [each for each in loaders if hasattr(each, "state_dict") and hasattr(each, "load_state_dict")]
    return {place: each for place, each in enumerate(stateful) if issubclass(type(each), DataLoader)}


def _noting_progress(stock: Any) -> Any:
    @functools.wraps(stock)
    def fetch(fetcher: Any) -> Any:
        before = {place: progress_of(loader) for place, loader in _ours(fetcher._combined_loader).items()}
        batch = stock(fetcher)
        if before:
            vars(fetcher).setdefault("_before_fetches", collections.deque(maxlen=_MOST_AHEAD)).append(before)
        return batch

    return fetch


def _state_after_steps(loop: Any, place: int, loader: DataLoader[Any]) -> dict[str, Any]:
    fetcher, batches = loop._data_fetcher, loop.epoch_loop.batch_progress
    # A training_step that takes `dataloader_iter` fetches for itself, and its fetcher has no `batches`.
    if hasattr(fetcher, "batches") and hasattr(fetcher, "_before_fetches"):
        ahead = len(fetcher.batches) + batches.current.ready - batches.current.processed
        if 0 < ahead <= len(fetcher._before_fetches):
            return dict(fetcher._before_fetches[-ahead][place].to_state())
    ending = {_NEXT_EPOCH: next_epochs_state(loader)} if batches.is_last_batch else {}
    return {**loader.state_dict(), **ending}


def _saving(stock: Any) -> Any:
    @functools.wraps(stock)
    def save(loop: Any) -> Any:
        checkpoint, (_, world_size) = stock(loop), group_rank_and_size() or (0, 1)
        for place, loader in _ours(loop._combined_loader).items():
            state = _state_after_steps(loop, place, loader)
            # Every rank comes here, since save_checkpoint ends with a barrier.
            if loop.trainer.world_size == world_size > 1 and needs_own_state(loader):
                states: list[Any] = [None] * world_size
                torch.distributed.all_gather_object(states, state)
                state = {**state, _RANKS: states}
            checkpoint["combined_loader"][place] = state
        return checkpoint

    return save


def _loading(stock: Any, set_epoch: Any) -> Any:
    @functools.wraps(stock)
    def load(loop: Any) -> None:
        states, batches = loop._combined_loader_states_to_load, loop.epoch_loop.batch_progress
        rank, world_size = group_rank_and_size() or (0, 1)
        # In both cases Lightning gives its first iterator to the next epoch.
        is_from_last_step = batches.is_last_batch and batches.total.completed == batches.total.processed - 1
        starts_epoch = is_from_last_step or not loop.restarting
        for place, loader in _ours(loop._combined_loader).items():
            if place >= len(states):
                continue
            if len(states[place].get(_RANKS, ())) == world_size:
                states[place] = states[place][_RANKS][rank]
            if starts_epoch:
                states[place] = states[place].get(_NEXT_EPOCH, {})
                # Lightning does this only once the iterator has taken its order.
                set_epoch(loader, loop.epoch_progress.current.processed + is_from_last_step)
            if not loop.restarting:  # where it loads no state
                loader.load_state_dict(states[place])
        stock(loop)
        loop._combined_loader_states_to_load = []

    return load


def hook_lightning(library: Any) -> None:
    require(library, "_FitLoop", "_set_sampler_epoch")
    loop, fetcher = library._FitLoop, import_module(f"{library.__package__}.fetchers")._DataFetcher
    require(loop, "on_save_checkpoint", "_load_combined_loader_states")
    fetcher.__next__ = _noting_progress(fetcher.__next__)
    loop.on_save_checkpoint = _saving(loop.on_save_checkpoint)
    loop._load_combined_loader_states = _loading(
        loop._load_combined_loader_states, library._set_sampler_epoch
    )
