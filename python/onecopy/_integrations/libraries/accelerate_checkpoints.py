"""accelerate reads ahead of the step, forgets the epoch, and has all ranks write their states to one file.

This makes its checkpoints of our loader exact.
"""

import functools
import inspect
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from onecopy._integrations.watcher import rebind, require
from onecopy._loader.trainer.dataloader import DataLoader, adopt_generators
from onecopy._resuming import allow_restart_or_raise

_EPOCH = "accelerate_epoch"  # our key in the loader's state, which the loader ignores


def _is_ours(adapter: Any) -> bool:
    return isinstance(getattr(adapter, "base_dataloader", None), DataLoader)


def _noting_epoch(stock: Any) -> Any:
    @functools.wraps(stock)
    def update(adapter: Any) -> None:
        stock(adapter)
        if _is_ours(adapter):
            adapter.dl_state_dict[_EPOCH] = getattr(adapter, "iteration", 0) + adapter.end_of_dataloader

    return update


def _keeping_state_before(stock: Any) -> Any:
    """Rank 0 reads the next step's batches, one for each rank, before it gives out this step's."""

    @functools.wraps(stock)
    def fetch(dispatcher: Any, iterator: Any) -> Any:
        if not _is_ours(dispatcher):
            return stock(dispatcher, iterator)
        dispatcher._update_state_dict()
        before = dispatcher.dl_state_dict
        batches = stock(dispatcher, iterator)
        dispatcher.dl_state_dict = before
        return batches

    return fetch


def _dispatchers_state(dispatcher: Any, state: dict[str, Any]) -> dict[str, Any]:
    """Only rank 0 reads batches, so only its state says how far the epoch has come."""
    if dispatcher.state.process_index:
        return {}
    if state.get("rank") and not state.get("_iterator_finished"):
        allow_restart_or_raise(
            f"rank 0 reads the batches of all ranks, and the loader state is that of rank {state['rank']}. "
            "Use a checkpoint that rank 0 saved.",
            dispatcher.base_dataloader.on_resume_mismatch,
        )
        return {}
    return state


def _loading(stock: Any, library: Any) -> Any:
    @functools.wraps(stock)
    def load(adapter: Any, state_dict: Any) -> None:
        if not _is_ours(adapter) or not isinstance(state_dict, dict):
            stock(adapter, state_dict)
            return
        is_dispatcher = issubclass(type(adapter), library.DataLoaderDispatcher)
        stock(adapter, _dispatchers_state(adapter, state_dict) if is_dispatcher else state_dict)
        if isinstance(adapter.base_dataloader._index_sampler, library.BatchSamplerShard):
            adopt_generators(adapter.base_dataloader)
        adapter.dl_state_dict = state_dict
        if _EPOCH in state_dict:
            adapter.iteration = state_dict[_EPOCH]

    return load


def hook_adapters(library: Any) -> None:
    require(library, "DataLoaderAdapter", "DataLoaderDispatcher", "BatchSamplerShard")
    adapter, dispatcher = library.DataLoaderAdapter, library.DataLoaderDispatcher
    require(adapter, "_update_state_dict", "load_state_dict")
    dispatcher._fetch_batches = _keeping_state_before(dispatcher._fetch_batches)
    adapter._update_state_dict = _noting_epoch(adapter._update_state_dict)
    adapter.load_state_dict = _loading(adapter.load_state_dict, library)


def _saved_adapters(arguments: dict[str, Any]) -> Iterator[tuple[int, Any]]:
    for place, adapter in enumerate(arguments["dataloaders"]):
        if _is_ours(adapter) and adapter.use_stateful_dataloader:
            yield place, adapter


def _file(folder: str, place: int, rank: int) -> Path:
    return Path(folder, f"onecopy_loader_{place}_rank_{rank}.bin")


def _step_of(state: dict[str, Any]) -> tuple[int, int]:
    """Returns the epoch, and the number of its batches that were given."""
    from_streams = sum(point["steps"] - point["is_finished"] for point in state["points"])
    batches = state["position"] + len(state["ahead"]) + from_streams
    return state.get(_EPOCH, 0), 0 if state["is_finished"] else batches


def _saving_each_rank(stock: Any) -> Any:
    """No rank waits for another here, since many programs call save_state on rank 0 alone."""

    @functools.wraps(stock)
    def save(*positional: Any, **named: Any) -> Any:
        result = stock(*positional, **named)
        arguments = inspect.signature(stock).bind(*positional, **named).arguments
        for place, adapter in _saved_adapters(arguments):
            torch.save(
                adapter.state_dict(), _file(arguments["output_dir"], place, arguments["process_index"])
            )
        return result

    return save


def _loading_each_rank(stock: Any, read: Any) -> Any:
    @functools.wraps(stock)
    def load(*positional: Any, **named: Any) -> Any:
        bound = inspect.signature(stock).bind(*positional, **named)
        arguments = bound.arguments
        arguments["dataloaders"] = list(arguments["dataloaders"])
        for place, adapter in _saved_adapters(arguments):
            paths = [_file(arguments["input_dir"], place, rank) for rank in (0, arguments["process_index"])]
            states = [read(path, **arguments.get("load_kwargs") or {}) for path in paths if path.exists()]
            if states:
                # This rank's file is left from an earlier checkpoint if rank 0 alone saved over that.
                adapter.load_state_dict(states[-1 if _step_of(states[-1]) == _step_of(states[0]) else 0])
                arguments["dataloaders"][place] = types.SimpleNamespace(dataset=None)  # which loads nothing
        return stock(*bound.args, **bound.kwargs)

    return load


def hook_checkpointing(library: Any) -> None:
    require(library, "save_accelerator_state", "load_accelerator_state", "load")
    save, load = library.save_accelerator_state, library.load_accelerator_state
    rebind("save_accelerator_state", save, _saving_each_rank(save))
    rebind("load_accelerator_state", load, _loading_each_rank(load, library.load))
