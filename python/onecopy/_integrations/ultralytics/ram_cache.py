"""Under `--fast`, puts off Ultralytics' cache=ram, since the pixel cache may take its place."""

import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import ConcatDataset, Subset

from onecopy._environment import is_fast
from onecopy._integrations.watcher import require

# A dataset has this attribute while its cache is put off. Copies and pickles of the dataset keep it.
_PUT_OFF = "_onecopy_wants_ram"

_unclaimed: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
_stock_fills: dict[type, Callable[[Any], object]] = {}


def _is_put_off(dataset: object) -> bool:
    return _PUT_OFF in getattr(dataset, "__dict__", ())


def _innermost(dataset: object) -> Iterator[object]:
    if type(dataset) is Subset:
        yield from _innermost(dataset.dataset)
    elif type(dataset) is ConcatDataset:
        for each in dataset.datasets:
            yield from _innermost(each)
    else:
        yield dataset


def leave_to_pixel_cache(dataset: object) -> None:
    """Notes that native threads load this dataset."""
    for each in _innermost(dataset):
        _unclaimed.pop(id(each), None)


def fill(dataset: object) -> None:
    """Fills the caches that a loader of `dataset` may read, before torch's own iterator runs it."""
    for base, stock_fill in _stock_fills.items():
        reached = list(_innermost(dataset))
        if not all(isinstance(each, base) for each in reached):
            # Nothing says what another class holds, and a plain run would have filled them all.
            reached += _unclaimed.values()
        for each in filter(_is_put_off, reached):
            delattr(each, _PUT_OFF)
            stock_fill(each)


def hook_dataset(library: Any) -> None:
    base = library.BaseDataset
    require(base, "check_cache_ram", "cache_images")
    stock_check, stock_fill = base.check_cache_ram, base.cache_images

    @functools.wraps(stock_check)
    def check_cache_ram(self: Any, *arguments: Any, **options: Any) -> Any:
        if not is_fast():
            return stock_check(self, *arguments, **options)
        setattr(self, _PUT_OFF, True)
        _unclaimed[id(self)] = self
        return True

    @functools.wraps(stock_fill)
    def cache_images(self: Any) -> None:
        if not _is_put_off(self):
            stock_fill(self)

    _stock_fills[base] = lambda dataset: stock_check(dataset) and stock_fill(dataset)
    base.check_cache_ram, base.cache_images = check_cache_ram, cache_images
