"""`--fast`: each time that a DataLoader would start its workers, native threads may take their place."""

import functools
from typing import Any

from onecopy._environment import is_fast
from onecopy._integrations.watcher import require


def hook_torch(torch: Any) -> None:
    loader_class = torch.utils.data.DataLoader
    require(loader_class, "_get_iterator")
    stock = loader_class._get_iterator

    @functools.wraps(stock)
    def get_iterator(loader: Any) -> Any:
        from onecopy import _fast
        from onecopy._integrations.tables import REGISTRY
        from onecopy._integrations.ultralytics import ram_cache

        if is_fast() and (iterator := _fast.iterator_for(loader, REGISTRY, stock)) is not None:
            ram_cache.leave_to_pixel_cache(loader.dataset)
            return iterator
        ram_cache.fill(loader.dataset)
        return stock(loader)

    loader_class._get_iterator = get_iterator
