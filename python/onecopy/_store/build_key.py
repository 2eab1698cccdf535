"""Describes the function that `cached` is given: the program's own code that it reaches, and its values."""

import argparse
import dis
import functools
import gc
import hashlib
import importlib.machinery
import io
import marshal
import os
import pathlib
import stat
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Set
from typing import NamedTuple

from onecopy._cache import StoreFile, key_of, stamp_of
from onecopy._object_graph import SCALARS, children_of
from onecopy._reachable_code import (
    CodeWalk,
    cell_values,
    imports_in,
    installed_folders,
    is_ignored,
    package_of,
    unimported_module,
    with_nested,
)
from onecopy._store.cursors import Cursor, cursor_of, global_cursors

# Code that has one of these names may read attributes that it does not name.
_READS_ANY_ATTRIBUTE = frozenset({"vars", "__dict__", "getattr", "asdict", "astuple"})
_ENTRY_POINTS = ("__call__", "__getattr__", "__getitem__", "__iter__")
_READS_A_GENERATOR = frozenset(
    {"initial_seed", "getstate", "get_state", "get_rng_state"}
)  # and draws nothing
# Their objects, such as locks, hide nothing that records are made from.
_MODULES_WITHOUT_DATA = ("_abc", "_thread", "_contextvars", "_queue", "builtins", "functools", "weakref")
_MAX_DEPTH = 32


class Description(NamedTuple):
    digest: str  # differs where the code or the values differ that the build can reach
    holders: dict[int, object]  # of these, it covers only the attributes in `names`
    names: Set[str]
    cursors: dict[str, Cursor]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _constant(value: object) -> object:
    if isinstance(value, types.CodeType):
        return _code_digest(value)
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def _code_digest(code: types.CodeType) -> str:
    """Line numbers are left out, so that an edit elsewhere in the file changes nothing."""
    names = code.co_names, code.co_varnames, code.co_freevars
    handlers = getattr(code, "co_exceptiontable", b"")
    return key_of(
        (code.co_code + handlers).hex(), names, code.co_argcount, list(map(_constant, code.co_consts))
    )


def _unlike_any_other() -> str:
    """Stands for what cannot be described, so that no earlier result is taken."""
    return os.urandom(16).hex()


def _file_content(file: io.IOBase, cursor: Cursor) -> object:
    try:
        if file.closed:
            return repr(getattr(file, "name", None))
        if not file.readable():  # a log
            return None
        if isinstance(file, io.StringIO | io.BytesIO):
            return [_digest(ascii(file.getvalue()).encode()), cursor.state()]
        if stat.S_ISREG((status := os.fstat(file.fileno())).st_mode) and (position := cursor.state()):
            return [
                stamp_of(str(getattr(file, "name", "")), status),
                repr(getattr(file, "encoding", "")),
                position,
            ]
    except (OSError, ValueError, AttributeError):  # a member of an archive has no descriptor
        pass
    return _unlike_any_other()


class _BuildWalk(CodeWalk):
    """An installed package counts by the files that the program calls into, and is not followed."""

    def __init__(self, *, trusts_hidden: bool = False, reads_all: bool = False) -> None:
        super().__init__()
        self._trusts_hidden = trusts_hidden
        self._cursors: dict[str, Cursor] = {}
        self._installed = installed_folders()
        self._names: set[str] = {"vars"} if reads_all else set()  # of all that the program's code reads
        # The objects of which only the attributes with those names count, with the names added so far.
        self._holders: list[tuple[object, set[str]]] = []
        self._digests: dict[int, tuple[object, str]] = {}

    def _is_own(self, module: str, file: object) -> bool:
        """Code with no file is a notebook's, or that of `python -c`."""
        if isinstance(file, str):
            return not file.startswith(self._installed)
        return module.partition(".")[0] not in sys.stdlib_module_names

    def _is_own_class(self, kind: type) -> bool:
        return self._is_own(kind.__module__, getattr(sys.modules.get(kind.__module__), "__file__", None))

    def _is_run_by_a_library(self, kind: type) -> bool:
        """Whether a library's code calls its methods or reads its attributes, as that of `nn.Module` does."""
        owners = (next((base for base in kind.__mro__ if name in vars(base)), None) for name in _ENTRY_POINTS)
        return any(owner and not self._is_own_class(owner) for owner in owners)

    def _is_read_by_name(self, kind: type) -> bool:
        """Whether only the attributes that the program's code names can matter in such an object."""
        if kind is argparse.Namespace:
            return True
        # A kind of string, list or enum has a value besides its attributes, and a `__new__` that sets it.
        has_only_attributes = not any("__new__" in vars(base) for base in kind.__mro__[:-1])
        return has_only_attributes and self._is_own_class(kind) and not self._is_run_by_a_library(kind)

    def describe(self, build: object) -> Description:
        self.add_setting("build", build)
        self.run([])
        while self._add_named_attributes():
            self.run([])
        if "argv" in self._names:
            self.add_setting("argv", sys.argv)
        if self._names & _READS_A_GENERATOR:
            self.add_setting("generators", [cursor.state() for cursor in global_cursors().values()])
        # A spawned process has its main script under another name.
        facts = sorted(fact.replace("__mp_main__", "__main__") for fact in self.facts)
        holders = {
            number: holder
            for number, (holder, _) in enumerate(self._holders)
            if self._is_read_by_name(type(holder)) and not self._names & _READS_ANY_ATTRIBUTE
        }
        return Description(key_of(facts, self.stamps()), holders, self._names, self._cursors)

    def _add_named_attributes(self) -> bool:
        """Returns whether there were any more."""
        found = False
        for number, (holder, added) in enumerate(self._holders):  # which grows
            for step, value in children_of(holder, None):
                if step not in added and (step[1:] in self._names or self._names & _READS_ANY_ATTRIBUTE):
                    added.add(step)
                    self.add_setting(f"object {number}{step}", value)
                    found = True
        return found

    def label(self, function: types.FunctionType) -> str:
        file = function.__globals__.get("__file__")
        if not self._is_own(str(function.__globals__.get("__name__")), file):
            return super().label(function)
        return f"{file and os.path.realpath(file)} {_code_digest(function.__code__)}"

    def add_setting(self, place: str, value: object) -> None:
        """A variable often holds `self` or the program's arguments, of which most say nothing of the data."""
        kind = type(value)
        if not self._is_read_by_name(kind):
            self.facts.add(f"{place} {self._value_digest(place, value, 0)}")
            return
        if not any(value is holder for holder, _ in self._holders):
            self._holders.append((value, set()))
        number = next(number for number, (holder, _) in enumerate(self._holders) if holder is value)
        self.facts.add(f"{place} object {number}")
        self.add(place, kind)

    def _value_digest(self, place: str, value: object, depth: int) -> str:
        if type(value) in (str, int, float, bool, type(None)):
            return ascii(value)
        if id(value) not in self._digests:
            self._digests[id(value)] = value, "a part of itself"
            self._digests[id(value)] = value, key_of(type(value).__name__, self._content(place, value, depth))
        return self._digests[id(value)][1]

    def _content(self, place: str, value: object, depth: int) -> object:
        def digest(part: object) -> str:
            return self._value_digest(place, part, depth + 1)

        kind, torch = type(value), sys.modules.get("torch")
        if kind is StoreFile:
            return vars(value)["identity"]
        if is_ignored(kind.__module__) or depth > _MAX_DEPTH:
            return None
        if kind is types.ModuleType:
            return vars(value).get("__name__")
        if cursor := cursor_of(value):
            self._cursors[str(len(self._cursors))] = cursor
            self.add(place, kind)
            return _file_content(value, cursor) if isinstance(value, io.IOBase) else cursor.state()
        if kind is types.BuiltinFunctionType:  # which may be a bound method, as `rng.random` is
            self.add_setting(f"{place}.__self__", getattr(value, "__self__", None))
        if kind is types.FunctionType or issubclass(kind, type | types.BuiltinFunctionType):
            self.add(place, value)
            return self.label(value) if type(value) is types.FunctionType else getattr(value, "__name__", "")
        if kind in (property, classmethod, staticmethod):
            self.add(place, value)
            return None
        if type(value) is types.MethodType:
            self.add_setting(f"{place}.__self__", value.__self__)
            return digest(value.__func__)
        if torch and isinstance(value, torch.Tensor):
            return [
                str(value.dtype),
                digest(value.detach().cpu().to_dense().flatten().contiguous().view(torch.uint8).numpy()),
                value.shape,
            ]
        if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray | numpy.generic):
            content = digest(value.tolist()) if value.dtype.hasobject else _digest(value.tobytes())
            return [str(value.dtype), value.shape, content]
        self.add(place, kind)
        if kind in (set, frozenset):
            return sorted(map(digest, value))  # type: ignore[call-overload]
        if kind in (list, tuple, dict, bytes, bytearray):
            try:
                return _digest(marshal.dumps(value, 2))  # type: ignore[arg-type]  # far quicker
            except ValueError:
                pass
        if isinstance(value, os.PathLike):
            return ascii(os.fspath(value))
        keys = list(map(digest, dict.keys(value))) if issubclass(kind, dict) else []  # type: ignore[arg-type]
        parts = [digest(part) for _, part in children_of(value, None)]
        if kind is functools._lru_cache_wrapper:  # a result that it remembers is not read again
            parts += [digest(part) for part in gc.get_referents(value) if not isinstance(part, type)]
        # A value such as a date or a regular expression has no attributes, and shows its content.
        shown = repr(value) if not parts or isinstance(value, SCALARS) else ""
        if " at 0x" not in shown or kind is str:
            return [keys, parts, shown]
        if isinstance(value, Iterator):
            return _unlike_any_other()
        if kind.__module__ in _MODULES_WITHOUT_DATA or package_of(kind.__module__) == "onecopy":
            return None
        try:
            return digest(value.__reduce_ex__(4))
        except Exception:  # such as a connection to a database
            return None if self._trusts_hidden else _unlike_any_other()

    def visit_function(self, place: str, function: types.FunctionType) -> None:
        namespace, name = function.__globals__, function.__qualname__
        is_own = self._is_own(str(namespace.get("__name__")), namespace.get("__file__"))
        for number, value in enumerate(cell_values(function)):
            if is_own:
                self.add_setting(f"{place} cell {number}", value)
            elif callable(value):  # what a library's decorator wraps
                self.add(f"inside {name}", value)
        if not is_own:
            self.add_file(place, namespace.get("__file__"))
            return
        self.add_setting(f"{place} defaults", [function.__defaults__, function.__kwdefaults__])
        codes = list(with_nested(function.__code__))
        steps = (step for code in codes for step in dis.get_instructions(code))
        self._names.update(
            step.argval for step in steps if step.opcode in dis.hasname and step.opname != "STORE_ATTR"
        )
        self.follow_names(namespace, codes)

    def visit_class(self, kind: type) -> None:
        if not self._is_own_class(kind):
            self.add_file(kind.__name__, getattr(sys.modules.get(kind.__module__), "__file__", None))
            return
        for base in kind.__bases__:
            self.add(f"a base of {kind.__name__}", base)
        self._holders.append((types.SimpleNamespace(**vars(kind)), {".__dict__"}))
        for name, member in list(vars(kind).items()):
            may_be_called_unnamed = name.startswith("__") or self._is_run_by_a_library(kind)
            if type(member) is types.FunctionType and may_be_called_unnamed:
                self.add(f"{kind.__name__}.{name}", member)

    def add_global(self, namespace: Mapping[str, object], name: str) -> None:
        if name not in self._names:  # `self.rank = 0` reads no variable called rank
            return
        if self._is_own(owner := str(namespace.get("__name__")), namespace.get("__file__")):
            self.add_setting(f"{owner}.{name}", namespace[name])
        elif callable(namespace[name]):
            self.add(f"{owner}.{name}", namespace[name])

    def add_unimported(self, spec: importlib.machinery.ModuleSpec) -> None:
        """A module of the program's counts by its files, and by those of the modules that it imports."""
        if not self._is_own(
            spec.name, spec.origin or next(iter(spec.submodule_search_locations or ()), None)
        ):
            self.add_file(spec.name, spec.origin)
            return
        folders = map(pathlib.Path, spec.submodule_search_locations or ())
        sources = {str(path) for folder in folders for path in folder.rglob("*.py")} | {spec.origin or ""}
        for source in sorted(filter(os.path.isfile, sources - self.files)):
            self.add_file(spec.name, source)
            for name in _modules_imported_by(source):
                if file := getattr(sys.modules.get(name), "__file__", None):
                    self.add_file(name, file)
                elif inner := unimported_module(name):
                    self.add_unimported(inner)


def _modules_imported_by(source: str) -> Set[str]:
    try:
        code = compile(pathlib.Path(source).read_bytes(), source, "exec")
    except (OSError, SyntaxError, ValueError):  # an extension, or a file that nothing can import
        return set()
    return {name for inner in with_nested(code) for name in imports_in(inner, None)}


def describe_value(value: object) -> str:
    return _BuildWalk(reads_all=True).describe(value).digest


def describe_build(build: Callable[[], object], *, trusts_hidden: bool) -> Description:
    """With `trusts_hidden`, the caller answers for the objects whose content cannot be seen."""
    return _BuildWalk(trusts_hidden=trusts_hidden).describe(build)
