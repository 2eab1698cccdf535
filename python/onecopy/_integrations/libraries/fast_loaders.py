"""`--fast`: native threads may take the place of a loader's workers, and any other loader is recorded."""

import contextvars
import functools
from collections.abc import Callable
from typing import Any

from onecopy._environment import is_fast
from onecopy._integrations.watcher import require

_is_deciding = contextvars.ContextVar("is_deciding", default=False)


@functools.cache
def _recorded() -> Callable[..., Any]:
    from onecopy._fast import RECORDER

    return RECORDER.run


def _record_batches_of(fetcher_class: Any) -> None:
    """This reaches every process that makes batches, however it was started."""
    stock = fetcher_class.fetch

    @functools.wraps(stock)
    def fetch(fetcher: Any, request: Any) -> Any:
        return _recorded()(stock, fetcher, request) if is_fast() else stock(fetcher, request)

    fetcher_class.fetch = fetch


def _note_own_iterator(loader: Any) -> None:
    if is_fast() and not _is_deciding.get():
        from onecopy import _fast

        _fast.note_own_iterator(loader)


def hook_torch(torch: Any) -> None:
    loader_class, fetching = torch.utils.data.DataLoader, torch.utils.data._utils.fetch
    require(loader_class, "_get_iterator")
    require(fetching, "_MapDatasetFetcher", "_IterableDatasetFetcher")
    stock = loader_class._get_iterator
    iterator_class = torch.utils.data.dataloader._BaseDataLoaderIter
    stock_init = iterator_class.__init__

    @functools.wraps(stock_init)
    def init_iterator(iterator: Any, loader: Any, *more: Any, **named: Any) -> None:
        _note_own_iterator(loader)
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
    _record_batches_of(fetching._MapDatasetFetcher)
    _record_batches_of(fetching._IterableDatasetFetcher)


def hook_our_fetchers(fetching: Any) -> None:
    _record_batches_of(fetching.MapFetcher)
    _record_batches_of(fetching.StreamFetcher)


def hook_our_loader(library: Any) -> None:
    stock = library.DataLoader.__iter__

    @functools.wraps(stock)
    def iterate(loader: Any) -> Any:
        _note_own_iterator(loader)
        return stock(loader)

    library.DataLoader.__iter__ = iterate
