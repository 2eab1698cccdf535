"""Gives torch's own DataLoader our workers.

The class stays torch's, with its subclasses and every name that was bound to it. It gains no state_dict,
which would make Lightning resume in another way than it did.
"""

import functools
from typing import Any

from onecopy._integrations.watcher import require
from onecopy._run.notices import say_once


@functools.cache
def _adopter() -> Any:
    """Made late: importing our loader imports torch."""
    from onecopy._loader.loader import DataLoader

    class Adopted:
        """A torch DataLoader, as our iterator needs to see it."""

        _layout, _take_options, _begin = DataLoader._layout, DataLoader._take_options, DataLoader.__iter__

        def __init__(self: Any, loader: Any) -> None:
            self._loader, self._iterator = loader, loader._iterator
            self._take_options(in_order=getattr(loader, "in_order", True), seeding="worker")
            # So that a warning is given once, and not in every epoch.
            self._stats = vars(loader).setdefault("_onecopy_stats", self._stats)

        def __getattr__(self, name: str) -> Any:
            return getattr(self._loader, name)

    return Adopted


def hook_torch(torch: Any) -> None:
    stock = torch.utils.data.DataLoader
    require(stock, "_get_iterator", "_index_sampler", "_auto_collation", "check_worker_number_rationality")
    require(torch, "_UntypedStorage" if hasattr(torch, "_UntypedStorage") else "UntypedStorage")
    pipes = torch.utils.data.IterDataPipe, torch.utils.data.MapDataPipe
    can_seed_pipes = hasattr(torch.utils.data.graph_settings, "apply_random_seed")
    stock_iter, stock_maker = stock.__iter__, stock._get_iterator

    @functools.wraps(stock_iter)
    def iterate(self: Any) -> Any:
        has_stock_workers = type(getattr(self, "_iterator", None)).__module__.startswith("torch")
        if not self.num_workers or type(self)._get_iterator is not stock_maker or has_stock_workers:
            return stock_iter(self)
        if not can_seed_pipes and isinstance(self.dataset, pipes):
            return stock_iter(self)
        say_once(
            "loader",
            "replaced the workers of torch's DataLoader: they use no /dev/shm, and one that dies is "
            "replaced.",
        )
        adopted = _adopter()(self)
        iterator = adopted._begin()
        self._iterator = adopted._iterator
        return iterator

    stock.__iter__ = iterate
