"""Describes the code that a build can call, as it is in this process, so that any patch shows.

It follows the names in each function's bytecode to modules, classes and other functions. That finds more
than will run, which at worst costs a build that could have been skipped.
"""

import builtins
import dis
import functools
import importlib.util
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from onecopy._integrations.record_cache import provenance

# Programs often patch these, and they only carry messages.
_IGNORED_MODULES = frozenset({"sys", "logging", "warnings", "tqdm", "typing"})
_IGNORED_BUILT_INS = frozenset({"print", "input", "breakpoint", "__import__"})
# What a framework calls in these is checked, but not what that calls in turn: it would be all of them.
_LEAF_PACKAGES = frozenset({"onecopy", "torch", "torchvision", "numpy", "scipy", "matplotlib"})
_FOLLOWED_IN_STANDARD_LIBRARY = frozenset({"json", "pickle", "copy", "csv", "xml"})


class ForeignCodeError(Exception):
    """The build may call code that is neither the framework's nor an installed package's."""


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_nested(constant)


def _imports_in(code: types.CodeType, package: str | None) -> Iterator[str]:
    """The modules that a function imports when it runs, and what it takes from each, which may be more."""
    if dis.opmap["IMPORT_NAME"] not in code.co_code[::2]:  # far quicker than to disassemble it
        return
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (package or not level.argval):
            module = importlib.util.resolve_name("." * level.argval + step.argval, package)
            yield from (_package_of(module), module, *(f"{module}.{name}" for name in taken.argval or ()))


def _package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def _is_followed(package: str) -> bool:
    if package in sys.stdlib_module_names:
        return package in _FOLLOWED_IN_STANDARD_LIBRARY
    return package not in _LEAF_PACKAGES


def _cell_values(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue


def _is_our_wrapper(value: Any) -> bool:
    return (
        type(value) is types.FunctionType
        and _package_of(value.__globals__.get("__name__")) == "onecopy"
        and value.__closure__ is not None
    )


class _Walk:
    def __init__(self, packages: Iterable[str]) -> None:
        self._folders = provenance.trusted_folders(packages, or_installed=True)
        self._seen: dict[int, Any] = {}  # holds each object, so that no id is used twice
        self._pending: list[tuple[str, Any]] = []
        self._unwrapped: set[tuple[str, int]] = set()
        self.facts: set[str] = set()
        self.files: set[str] = set()

    def run(self, roots: Iterable[Any]) -> None:
        for root in roots:
            self._add("", root)
        while self._pending:
            self._visit(*self._pending.pop())

    def _add(self, place: str, value: Any) -> None:
        if _is_our_wrapper(value):
            # Some are installed by the first build, which must not change the next one's description.
            if (place, id(value)) not in self._unwrapped:  # a wrapper may refer to itself
                self._unwrapped.add((place, id(value)))
                for wrapped in filter(callable, _cell_values(value)):
                    self._add(place, wrapped)
            return
        if type(value) is types.FunctionType:
            code = value.__code__
            self.facts.add(f"{place} {code.co_filename}:{code.co_firstlineno}")
        elif issubclass(type(value), type | types.BuiltinFunctionType):
            self.facts.add(f"{place} {value.__module__}.{value.__name__}")
        self._queue(place, value)

    def _queue(self, place: str, value: Any) -> None:
        if id(value) not in self._seen:
            self._seen[id(value)] = value
            self._pending.append((place, value))

    def _add_setting(self, place: str, value: Any) -> None:
        """Constants, defaults and bound arguments steer code as much as a patch does."""
        try:
            self.facts.add(f"{place} {provenance.plain_key(value)}")
        except (TypeError, RecursionError):
            self._add(place, value)

    def _add_file(self, place: str, file: object) -> None:
        if not isinstance(file, str) or not file.startswith(self._folders):
            raise ForeignCodeError(place)
        self.files.add(file)

    def _add_member(self, owner: str, name: str, value: Any) -> None:
        if name.isupper() and not name.startswith("_"):
            self._add_setting(f"{owner}.{name}", value)
        self._add(f"{owner}.{name}", value)

    def _visit(self, place: str, value: Any) -> None:
        kind = type(value)
        if kind is types.FunctionType:
            self._visit_function(place, value)
        elif issubclass(kind, type):
            self._visit_class(value)
        elif kind is property:
            self._add(place, value.fget)
        elif kind in (classmethod, staticmethod, types.MethodType):
            self._add(place, value.__func__)
        elif kind in (functools.partial, functools.partialmethod):
            self._add(place, value.func)
            self._add_setting(place, [value.args, value.keywords])
        elif kind in (dict, list, tuple):  # a table of handlers, perhaps
            for item in list(value.values() if kind is dict else value):
                if callable(item) or _package_of(type(item).__module__) != "builtins":
                    self._add(place, item)
        elif kind.__module__ == "unittest.mock":
            raise ForeignCodeError(place)
        elif kind is functools._lru_cache_wrapper:
            self._add(place, value.__wrapped__)
        elif kind.__module__ != "builtins":
            self._queue(place, kind)

    def _visit_class(self, kind: type) -> None:
        if _package_of(kind.__module__) in _IGNORED_MODULES or not _is_followed(_package_of(kind.__module__)):
            return
        for base in kind.__bases__:
            self._add(f"a base of {kind.__name__}", base)
        for name, member in list(vars(kind).items()):
            # Other data in a class is the state of a run, such as its loggers.
            if name.isupper() or callable(member) or hasattr(type(member), "__get__"):
                self._add_member(kind.__name__, name, member)

    def _visit_function(self, place: str, function: types.FunctionType) -> None:
        namespace = function.__globals__
        module, file = str(namespace.get("__name__")), namespace.get("__file__")
        package = _package_of(module)
        if module.startswith("namedtuple_") or package in _IGNORED_MODULES:
            return
        self._add_file(place or function.__name__, file)
        for value in _cell_values(function):  # what a decorator wraps
            if callable(value):
                self._add(f"inside {function.__qualname__}", value)
            elif isinstance(value, str | int | float):
                self._add_setting(f"inside {function.__qualname__}", value)
        if _is_followed(package):
            self._add_setting(function.__qualname__, [function.__defaults__, function.__kwdefaults__])
            self._follow_names(namespace, list(_with_nested(function.__code__)))

    def _imported_namespaces(self, code: types.CodeType, package: str | None) -> Iterator[dict[str, Any]]:
        for name in _imports_in(code, package):
            if name in sys.modules:
                yield getattr(sys.modules[name], "__dict__", {})
            elif "." not in name and (spec := importlib.util.find_spec(name)) and spec.has_location:
                # It cannot have been patched yet, but it matters which one would be imported.
                self._add_file(name, spec.origin)

    def _follow_names(self, namespace: dict[str, Any], codes: list[types.CodeType]) -> None:
        """Bytecode does not say which name is looked up where, so each is tried in every module it names."""
        names = {name for code in codes for name in code.co_names} - _IGNORED_BUILT_INS
        namespaces = [namespace, vars(builtins)]
        for code in codes:
            namespaces += self._imported_namespaces(code, namespace.get("__package__"))
        for each in namespaces:  # which grows
            owner = str(each.get("__name__"))
            if _package_of(owner) in _IGNORED_MODULES:
                continue
            is_standard = _package_of(owner) in sys.stdlib_module_names
            for name in sorted(each.keys() & names):
                if issubclass(type(value := each[name]), types.ModuleType):
                    if not any(vars(value) is known for known in namespaces):
                        namespaces.append(vars(value))
                elif callable(value) or not (is_standard or name.startswith("_")):  # the rest is state
                    self._add_member(owner, name, value)


def describe(roots: Iterable[Any], packages: Iterable[str]) -> list[Any]:
    """Equal only where the same code would run. Raises ForeignCodeError, with the place of the patch."""
    walk = _Walk(packages)
    walk.run(roots)
    stamps = []
    for file in filter(os.path.isfile, sorted(walk.files)):
        status = os.stat(file)
        stamps.append((file, status.st_size, status.st_mtime_ns))
    return [sorted(walk.facts), stamps]
