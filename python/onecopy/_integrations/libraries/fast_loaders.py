"""`--fast`: each time that a DataLoader would start its workers, native threads may take their place."""

import functools
from collections.abc import Callable
from typing import Any

from onecopy._environment import is_fast
from onecopy._integrations.libraries.mmengine_arrays import deferred_records
from onecopy._integrations.stored_records import StoredRecords
from onecopy._integrations.watcher import require

# On a dataset of Ultralytics that asked for cache=ram, and has yet to fill it.
_WANTS_RAM = "_onecopy_wants_ram"
_fill_ram_cache: list[Callable[[Any], object]] = []


def _identity_in_store(holder: Any) -> object:
    """Of records that the other hooks have moved into a store, or of an mmengine dataset that has such."""
    records = holder if type(holder) is StoredRecords else None
    if hasattr(holder, "serialize_data"):
        records = deferred_records(holder)
    return None if records is None else records.identity


def hook_torch(torch: Any) -> None:
    loader_class = torch.utils.data.DataLoader
    require(loader_class, "_get_iterator")
    stock = loader_class._get_iterator

    @functools.wraps(stock)
    def get_iterator(loader: Any) -> Any:
        from onecopy import _fast

        wants_ram = _WANTS_RAM in getattr(loader.dataset, "__dict__", ())
        if is_fast() and (iterator := _fast.iterator_for(loader, _identity_in_store, wants_ram)) is not None:
            return iterator
        if wants_ram:
            delattr(loader.dataset, _WANTS_RAM)
            _fill_ram_cache[0](loader.dataset)
        return stock(loader)

    loader_class._get_iterator = get_iterator


def hook_ultralytics(library: Any) -> None:
    """Puts off cache=ram until it is known whether the machine's pixel cache takes its place."""
    base = library.BaseDataset
    require(base, "check_cache_ram", "cache_images")
    stock_check, stock_fill = base.check_cache_ram, base.cache_images

    @functools.wraps(stock_check)
    def check_cache_ram(self: Any, *arguments: Any, **options: Any) -> Any:
        if not is_fast():
            return stock_check(self, *arguments, **options)
        setattr(self, _WANTS_RAM, True)
        return True

    @functools.wraps(stock_fill)
    def cache_images(self: Any) -> None:
        if _WANTS_RAM not in vars(self):
            stock_fill(self)

    _fill_ram_cache[:] = [lambda dataset: stock_check(dataset) and stock_fill(dataset)]
    base.check_cache_ram, base.cache_images = check_cache_ram, cache_images
