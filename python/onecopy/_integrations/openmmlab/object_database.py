"""Shares the ground-truth database that mmdetection3d's ObjectSample pastes objects from."""

import functools
from typing import Any

from onecopy._integrations.fallback import on_failure_leave
from onecopy._integrations.freed_heap import release_freed_memory
from onecopy._integrations.record_lists import references_to, share_records
from onecopy._integrations.watcher import require
from onecopy._integrations.writers import let_libraries_write_proxies
from onecopy._run import notices
from onecopy._sizes import format_size
from onecopy._store.edits import MIN_RECORDS

_WHAT = "mmdetection3d's object database"


def _is_held_as_in_stock(database: Any, name: str) -> bool:
    """Each class has one list, which the database and that class's sampler refer to."""
    sampler = database.sampler_dict.get(name)
    return (
        type(database.db_infos[name]) is list
        and getattr(sampler, "_sampled_list", None) is database.db_infos[name]
        and references_to(database.db_infos, name) == 2
    )


def _share(database: Any) -> None:
    """The samplers keep their order and cursor, so they draw as they would have."""
    infos = database.db_infos
    large = [name for name in infos if len(infos[name]) >= MIN_RECORDS]
    if not large:
        notices.left_alone(_WHAT, f"each class has fewer than {MIN_RECORDS} objects", at_once=False)
        return
    let_libraries_write_proxies()
    count, stores = 0, []
    for name in large:
        shared = share_records(infos[name]) if _is_held_as_in_stock(database, name) else None
        if shared is None:
            notices.left_alone(
                f"the class {name} of {_WHAT}", "it is not plain data, or something else refers to it"
            )
            continue
        infos[name] = database.sampler_dict[name]._sampled_list = shared.proxy
        count += len(shared.proxy) - shared.left
        stores.append(shared.store)
    if stores:
        release_freed_memory()
        notices.replaced(
            _WHAT,
            f"shared {count:,} of the {sum(map(len, infos.values())):,} objects in {_WHAT}: ranks and "
            f"workers read one copy of {format_size(sum(store.size for store in stores))}.",
            subject=" ".join(store.identity for store in stores),
        )


def hook_sampler(library: Any) -> None:
    require(library, "DataBaseSampler", "BatchSampler")
    stock = library.DataBaseSampler.__init__

    @functools.wraps(stock)
    def construct(self: Any, *arguments: Any, **options: Any) -> None:
        stock(self, *arguments, **options)
        with on_failure_leave(_WHAT):
            _share(self)

    library.DataBaseSampler.__init__ = construct
