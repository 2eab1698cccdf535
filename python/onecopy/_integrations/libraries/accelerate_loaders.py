"""accelerate builds a loader of torch's class from the one it is given. This makes it ours again."""

import functools
import inspect
from typing import Any

from onecopy._integrations.watcher import rebind, require
from onecopy._loader.trainer.dataloader import DataLoader


def _ours_like(rebuilt: Any, given: Any) -> Any:
    loader = object.__new__(DataLoader)
    vars(loader).update(vars(rebuilt))
    options = inspect.signature(loader._take_options).parameters
    loader._take_options(**{name: getattr(given, name) for name in options})
    return loader


def _keeping_ours(stock: Any) -> Any:
    @functools.wraps(stock)
    def rebuild(dataloader: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(dataloader, DataLoader):
            return stock(dataloader, *arguments, **options)
        # Ours has a state of its own, so torchdata's loader is not needed for that.
        is_saved = options.pop("use_stateful_dataloader", False)
        result = stock(dataloader, *arguments, **options)
        if "base_dataloader" not in vars(result):
            return _ours_like(result, dataloader) if type(result) is DataLoader.__base__ else result
        result.base_dataloader = _ours_like(result.base_dataloader, dataloader)
        result.use_stateful_dataloader, result.dl_state_dict = is_saved, result.base_dataloader.state_dict()
        return result

    return rebuild


def hook_accelerate(library: Any) -> None:
    names = ("prepare_data_loader", "skip_first_batches")
    require(library, "DataLoaderAdapter", *names)
    for name in names:
        rebind(name, getattr(library, name), _keeping_ours(getattr(library, name)))
