"""Gives torch's own DataLoader our worker processes.

The class, its iterator and its worker loop stay torch's. Only the multiprocessing context is ours, and
only for the code that starts the workers.
"""

import multiprocessing
import sys
import types
from multiprocessing import context as contexts
from typing import Any

from onecopy._integrations.parts import parts_left_out
from onecopy._integrations.watcher import require
from onecopy._run import notices, waits

# The iterators whose use of a context we know, by the module and the name of the class.
_KNOWN_ITERATORS = {
    "torch.utils.data.dataloader": "_MultiProcessingDataLoaderIter",
    "torchdata.stateful_dataloader.stateful_dataloader": "_StatefulMultiProcessingDataLoaderIter",
}
_STOCK_CONTEXTS = [
    type(multiprocessing.get_context(name)) for name in multiprocessing.get_all_start_methods()
]


def _name_of(loader: Any) -> str:
    module, name = type(loader).__module__, type(loader).__name__
    if module.startswith(("torch.", "torchdata.")):
        return f"{module.partition('.')[0]}'s {name}"
    return name if module == "__main__" else f"{module}.{name}"


def _objection(given: Any, frame: types.FrameType) -> str | None:
    known = _KNOWN_ITERATORS.get(frame.f_globals.get("__name__", ""))
    if known not in [base.__name__ for base in type(frame.f_locals["self"]).__mro__]:
        return f"{type(frame.f_locals['self']).__name__} starts them in a way of its own"
    is_default = given is None or type(given) is contexts.DefaultContext
    chosen = multiprocessing.get_context() if is_default else given
    if type(chosen) not in _STOCK_CONTEXTS:
        return f"its multiprocessing context, {type(chosen).__name__}, is not one of Python's own"
    return None


def _our_context(given: Any, iterator: Any, loader: Any) -> Any:
    # Late, since most processes that import torch start no worker.
    from onecopy._integrations.writers import let_libraries_write_proxies
    from onecopy._loader.trainer.hooked import Context

    real = multiprocessing if given is None else given
    sharing = let_libraries_write_proxies if "lists" not in parts_left_out() else None
    return Context(real, iterator, _name_of(loader), prepare_for_proxies=sharing)


def hook_torch(torch: Any) -> None:
    library = torch.utils.data.dataloader
    require(library, "_BaseDataLoaderIter", "_MultiProcessingDataLoaderIter", "_SingleProcessDataLoaderIter")
    require(torch, "_UntypedStorage" if hasattr(torch, "_UntypedStorage") else "UntypedStorage")
    stock = vars(library.DataLoader)["multiprocessing_context"]

    def get_context(loader: Any) -> Any:
        given, frame = stock.fget(loader), sys._getframe(1)
        iterator = frame.f_locals.get("self") if frame.f_code.co_name == "__init__" else None
        is_iterator = issubclass(type(iterator), library._BaseDataLoaderIter)
        # Before the base class is set up, a subclass is only looking, and has yet to call torch's code.
        if not is_iterator or "_sampler_iter" not in vars(iterator):
            return given
        try:
            if not (objection := _objection(given, frame)):
                return _our_context(given, iterator, loader)
        except Exception as error:
            objection = f"onecopy failed with {error!r}"
        notices.left_alone(f"the workers of {_name_of(loader)}", objection)
        return given

    library.DataLoader.multiprocessing_context = stock.getter(get_context)
    for kind in (library._SingleProcessDataLoaderIter, library._MultiProcessingDataLoaderIter):
        kind._next_data = waits.counted(kind._next_data)
