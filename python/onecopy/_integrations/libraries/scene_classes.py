"""Gives the nuScenes devkit's class, and Lyft's, stores for their big tables."""

import functools
import os
from typing import Any

from onecopy._datasets.scenes import StoredScenes
from onecopy._formats import scene_tables
from onecopy._integrations.libraries.open_attempt import OpenAttempt
from onecopy._integrations.watcher import require
from onecopy._integrations.writers import let_libraries_write_proxies
from onecopy._store import hook_made
from onecopy._store.edits import stored_rows

_STEPS = ("__load_table__", "__make_reverse_index__")


class _StockSteps:
    __slots__ = ("_owner", "_steps")
    _owner: Any
    _steps: dict[str, Any]

    def __load_table__(self, *arguments: Any, **options: Any) -> Any:
        return self._steps["__load_table__"](self._owner, *arguments, **options)

    def __make_reverse_index__(self, verbose: bool) -> None:
        self._steps["__make_reverse_index__"](self._owner, verbose)


class _Loading(StoredScenes, _StockSteps):
    """Our two loading steps, done on the attributes of the library's object. Its own are in slots, so
    that object keeps nothing of ours but the proxies."""

    __slots__ = ("_folder", "_store", "attempt")

    def __init__(self, owner: Any, steps: dict[str, Any], name: str, folder: Any, optional: Any) -> None:
        self.__dict__ = vars(owner)
        self._owner, self._steps, self._folder = owner, steps, os.fsdecode(folder)
        self.attempt = OpenAttempt(name, folder)
        self._store = self.attempt.run(lambda: scene_tables.open_tables(folder, optional))


def hook_scenes(stock: Any, folder_attribute: str, optional: tuple[str, ...]) -> None:
    require(stock, *_STEPS, "getind", "field2token")
    stock_init, steps = stock.__init__, {name: getattr(stock, name) for name in _STEPS}
    # By the id of each object under construction. None until it loads its first table.
    loadings: dict[int, _Loading | None] = {}

    @functools.wraps(stock_init)
    def construct(self: Any, *arguments: Any, **options: Any) -> None:
        if not isinstance(self, StoredScenes):
            loadings[id(self)] = None
        try:
            stock_init(self, *arguments, **options)
        finally:
            loading = loadings.pop(id(self), None)
        if loading:
            loading.attempt.announce(vars(self).values())

    def wrap(name: str) -> Any:
        @functools.wraps(steps[name])
        def step(self: Any, *arguments: Any, **options: Any) -> Any:
            if id(self) not in loadings or not hasattr(self, folder_attribute):
                return steps[name](self, *arguments, **options)
            if not loadings[id(self)]:
                folder = getattr(self, folder_attribute)
                loadings[id(self)] = _Loading(self, steps, stock.__name__, folder, optional)
            result = getattr(loadings[id(self)], name)(*arguments, **options)
            return hook_made(result) if stored_rows(result) else result

        return step

    stock.__init__, stock.field2token = construct, StoredScenes.field2token
    for name in _STEPS:
        setattr(stock, name, wrap(name))
    let_libraries_write_proxies()
