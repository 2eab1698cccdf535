"""Describes the settings and the code that a verdict holds for, so that any change leads to a new trial."""

import enum
import functools
import hashlib
import importlib
import numbers
import os
import sys
import types
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import torch

import onecopy
from onecopy import _core
from onecopy._cache import digests_of
from onecopy._fast.declarations import Declaration
from onecopy._fast.reach import Reach
from onecopy._fast.unsupported import full_name
from onecopy._reachable_code import CodeWalk, cell_values, with_nested

_MAX_ITEMS = 256  # a longer container holds records
_VERSIONED = ("numpy", "torch", "cv2", "PIL", "numba")
# These differ from rank to rank and from run to run, and move no pixel.
_OF_THE_RUN = frozenset({"RANK", "LOCAL_RANK", "WORLD_SIZE", "NUM_THREADS", "VERBOSE"})
# Pillow fills these with its formats, as files ask for them.
_REGISTRIES = frozenset({"ID", "OPEN", "EXTENSION", "MIME", "SAVE", "DECODERS", "_initialized"})
# Through these torch calls a program's own functions.
_TABLES_OF_TORCH = {
    "torch.nn.modules.module": {"_global_forward_hooks", "_global_forward_pre_hooks"},
    "torch.utils.data._utils.collate": {"default_collate_fn_map"},
}


def digest_of(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


@functools.cache
def _of_code(code: types.CodeType) -> str:
    parts = (
        (each.co_code, each.co_names, [_plain(value) for value in each.co_consts])
        for each in with_nested(code)
    )
    return digest_of(list(parts))


def _plain(value: object, depth: int = 3) -> object:
    """Returns what is the same in every process for an equal setting. A path or a record is no setting."""
    if isinstance(value, str):
        return "a path" if os.sep in value or "/" in value else value
    if value is None or isinstance(value, numbers.Number | bytes | enum.Enum | torch.dtype):
        return repr(value)
    if isinstance(value, np.ndarray | torch.Tensor) and np.prod(value.shape) <= _MAX_ITEMS:
        return _plain(value.tolist(), depth)
    if isinstance(value, functools.partial):
        return _plain([value.func, value.args, value.keywords])
    if isinstance(value, types.MethodType):
        return _plain(value.__func__)
    if isinstance(value, types.FunctionType):
        return value.__globals__.get("__name__"), _of_code(value.__code__)
    if isinstance(value, list | tuple | set | frozenset | dict) and depth and len(value) <= _MAX_ITEMS:
        items = [_plain(each, depth - 1) for each in (value.items() if isinstance(value, dict) else value)]
        return sorted(items, key=ascii) if isinstance(value, set | frozenset) else items
    return full_name(value if isinstance(value, type) else type(value))


def settings_of(declarations: Iterable[Declaration], collate_fn: object = None) -> list[object]:
    """Returns each object's class, the attributes that its table reads, and any code that it holds."""
    found: list[object] = [_plain(collate_fn)]
    for each in declarations:
        held = {
            name: _plain(value)
            for name, value in sorted(getattr(each.thing, "__dict__", {}).items())
            if name not in each.ignores and (name in each.reads or callable(value) or name.endswith("_hooks"))
        }
        found.append((list(map(full_name, type(each.thing).__mro__)), held))
    return found


@functools.cache
def installation() -> str:
    """Describes onecopy's own files and the interpreter."""
    home = os.path.dirname(onecopy.__file__)
    files = [
        os.path.join(top, name) for top, _, names in os.walk(home) for name in names if name.endswith(".py")
    ]
    stamps = [(each.st_size, each.st_mtime_ns) for each in map(os.stat, sorted([*files, _core.__file__]))]
    return digest_of([sys.version, sys.prefix, stamps])


class _ReachedWalk(CodeWalk):
    """It goes one step from the code that ran. While all that this names is the same, the same code runs."""

    def __init__(self, names: set[str]) -> None:
        super().__init__()
        self._names = names
        # These say where each fact was found, for a `CodeWatch`.
        self.members: list[tuple[Mapping[str, object], str]] = []
        self.containers: list[Collection[object]] = []

    def label(self, function: types.FunctionType) -> str:
        return f"{function.__globals__.get('__name__')} {_of_code(function.__code__)}"

    def add_setting(self, place: str, value: object) -> None:
        self.facts.add(f"{place} {_plain(value)}")

    def _add_member(self, owner: str, namespace: Mapping[str, object], name: str) -> None:
        place, value = f"{owner}.{name}", namespace[name]
        if callable(value) or hasattr(type(value), "__get__"):
            self.facts.add(f"{place} {full_name(type(value))}")
            self.add(place, value)
        elif name in _OF_THE_RUN or (owner.startswith("PIL") and name in _REGISTRIES):
            return
        elif isinstance(value, dict | list | set):
            if "cache" in name.lower() or len(value) > _MAX_ITEMS:
                return
            self.containers.append(value)
        if not callable(value):
            self.add_setting(place, value)
        self.members.append((namespace, name))

    def add_global(self, namespace: Mapping[str, object], name: str) -> None:
        module = str(namespace.get("__name__"))
        if callable(namespace[name]) or module.partition(".")[0] not in sys.stdlib_module_names:
            self._add_member(module, namespace, name)

    def visit_function(self, place: str, function: types.FunctionType) -> None:
        self.add_setting(self.label(function), [function.__defaults__, function.__kwdefaults__])
        for value in filter(callable, cell_values(function)):  # what a decorator wraps
            self.add(f"inside {self.label(function)}", value)

    def visit_class(self, kind: type) -> None:
        for base in kind.__mro__[:-1]:
            self.containers.append(vars(base))
            for name, member in list(vars(base).items()):
                if name in self._names or (name.startswith("__") and isinstance(member, types.FunctionType)):
                    self._add_member(full_name(base), vars(base), name)


def _class_named(module: str, name: str) -> object:
    return functools.reduce(
        lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module)
    )


def walk_of(reach: Reach, declarations: Iterable[Declaration]) -> _ReachedWalk:
    walk = _ReachedWalk(set().union(*reach.modules.values()))
    for name, mentioned in reach.modules.items():
        # The trial's process may have imported it, and this one not yet.
        namespace = vars(sys.modules.get(name) or importlib.import_module(name))
        walk.add_file(name, namespace.get("__file__"))
        walk.follow(mentioned, [namespace])
    for name, mentioned in _TABLES_OF_TORCH.items():
        walk.follow(mentioned, [vars(sys.modules[name])])
    classes = [_class_named(*each) for each in reach.classes]
    walk.run([*classes, *(type(each.thing) for each in declarations)])
    return walk


def fingerprint_of(reach: Reach, declarations: Iterable[Declaration]) -> str:
    """Returns what is equal only while the code that ran in the trial would run again, and do the same."""
    walk = walk_of(reach, declarations)
    versions = [getattr(sys.modules.get(name), "__version__", None) for name in _VERSIONED]
    return digest_of([sorted(walk.facts), walk.stamps(), versions, digests_of(sorted(reach.variables))])
