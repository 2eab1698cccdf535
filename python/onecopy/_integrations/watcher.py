"""Calls a hook once its library has been imported, and never imports one itself.

Every Python beneath a run imports this as it starts, so it imports next to nothing.
"""

from __future__ import annotations

import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# These import the libraries whose hooks need them, so those hooks wait until they are whole.
_OUR_DROP_INS = "onecopy._datasets."


def _report(library: str, error: Exception) -> None:
    from onecopy._environment import run_name
    from onecopy._errors import warn
    from onecopy._run import notices

    why = f"its hook failed ({type(error).__name__}: {error})"
    if run_name():
        notices.left_alone(library, why)
    else:
        warn(f"left {library} alone, because {why}.")


class _WatchedLoader:
    def __init__(self, loader: Any, watcher: _Watcher) -> None:
        self._loader, self._watcher = loader, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._watcher.under_way.add(name)
        try:
            self._loader.exec_module(module)
        finally:
            self._watcher.under_way.discard(name)
        self._watcher.call_ready_hooks()


class _Watcher:
    def __init__(self) -> None:
        self.pending: list[tuple[str, Callable[[Any], None]]] = []
        self.under_way: set[str] = set()
        self._searching: set[tuple[str, int]] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        is_watched = name.startswith(_OUR_DROP_INS) or any(name == wanted for wanted, _ in self.pending)
        # Another finder may ask all the others, as we do.
        if not is_watched or (search := (name, _thread.get_ident())) in self._searching:
            return None
        self._searching.add(search)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._searching.discard(search)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _WatchedLoader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def call_ready_hooks(self) -> None:
        if any(name.startswith(_OUR_DROP_INS) for name in list(self.under_way)):
            return
        for entry in list(self.pending):
            name, hook = entry
            if entry in self.pending and sys.modules.get(name) and name not in self.under_way:
                self.pending.remove(entry)
                try:
                    hook(sys.modules[name])
                except Exception as error:  # whatever this release of it lacks, the import must go on
                    _report(name, error)


_watcher = _Watcher()
_registered: set[tuple[str, Callable[[Any], None]]] = set()


def when_imported(name: str, hook: Callable[[Any], None]) -> None:
    """Call `hook` with that module, once: now, if it is imported already."""
    if (name, hook) in _registered:
        return
    _registered.add((name, hook))
    _watcher.pending.append((name, hook))
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
    _watcher.call_ready_hooks()


def require(owner: Any, *names: str) -> None:
    """Raises if `owner` lacks one of the names. A hook calls it before it changes anything."""
    if missing := [name for name in names if not hasattr(owner, name)]:
        raise AttributeError(f"{owner.__name__} has no {', '.join(missing)}")


def rebind(name: str, original: Any, replacement: Any) -> None:
    """Replaces `original` in every module that has imported it under that name."""
    for module in list(sys.modules.values()):
        if type(module) is type(sys) and vars(module).get(name) is original:
            setattr(module, name, replacement)
