"""`--fast`: each time that a DataLoader would start its workers, native threads may take their place."""

import contextvars
import functools
from typing import Any

from onecopy._environment import is_fast
from onecopy._integrations.watcher import require

_is_deciding = contextvars.ContextVar("is_deciding", default=False)


def hook_torch(torch: Any) -> None:
    loader_class = torch.utils.data.DataLoader
    require(loader_class, "_get_iterator")
    stock = loader_class._get_iterator
    iterator_class = torch.utils.data.dataloader._BaseDataLoaderIter
    stock_init = iterator_class.__init__

    @functools.wraps(stock_init)
    def init_iterator(iterator: Any, loader: Any, *more: Any, **named: Any) -> None:
        if is_fast() and not _is_deciding.get():
            from onecopy import _fast

            _fast.note_own_iterator(loader)
        stock_init(iterator, loader, *more, **named)

    def start(loader: Any) -> Any:
        from onecopy import _fast
        from onecopy._integrations.tables import REGISTRY
        from onecopy._integrations.ultralytics import ram_cache

        if is_fast() and (iterator := _fast.iterator_for(loader, REGISTRY, stock)) is not None:
            ram_cache.leave_to_pixel_cache(loader.dataset)
            return iterator
        ram_cache.fill(loader.dataset)
        return stock(loader)

    @functools.wraps(stock)
    def get_iterator(loader: Any) -> Any:
        token = _is_deciding.set(True)
        try:
            return start(loader)
        finally:
            _is_deciding.reset(token)

    loader_class._get_iterator, iterator_class.__init__ = get_iterator, init_iterator
