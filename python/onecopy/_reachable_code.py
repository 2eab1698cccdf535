"""Walks the code that can be called, as it is in this process, for `cached`, the record cache and `--fast`.

It follows the names in each function's bytecode to modules, classes and other functions. That finds more
than will run, which at worst costs a build that could have been skipped.
"""

import abc
import builtins
import dis
import functools
import importlib.machinery
import importlib.util
import os
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

# Programs often patch these, and they only carry messages.
_IGNORED_MODULES = frozenset({"sys", "logging", "warnings", "tqdm", "typing"})
_IGNORED_BUILT_INS = frozenset({"print", "input", "breakpoint", "__import__"})


def with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from with_nested(constant)


def imports_in(code: types.CodeType, package: str | None) -> Iterator[str]:
    """The modules that a function imports when it runs, and what it takes from each, which may be more."""
    if dis.opmap["IMPORT_NAME"] not in code.co_code[::2]:  # far quicker than to disassemble it
        return
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (package or not level.argval):
            module = importlib.util.resolve_name("." * level.argval + step.argval, package)
            yield from (package_of(module), module, *(f"{module}.{name}" for name in taken.argval or ()))


def package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def is_ignored(module_name: object) -> bool:
    return package_of(module_name) in _IGNORED_MODULES


def installed_folders() -> tuple[str, ...]:
    """Returns the folders of onecopy, the standard library and the installed packages."""
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    folders += [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    return os.path.dirname(__file__) + os.sep, "<frozen", *folders


def unimported_module(name: str) -> importlib.machinery.ModuleSpec | None:
    """Finds a top-level module without running any code of it. Returns None for a submodule."""
    return None if "." in name or name in sys.modules else importlib.util.find_spec(name)


def cell_values(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue


def _is_our_wrapper(value: Any) -> bool:
    return (
        type(value) is types.FunctionType
        and package_of(value.__globals__.get("__name__")) == "onecopy"
        and value.__closure__ is not None
    )


class CodeWalk(abc.ABC):
    """Collects facts that are equal only where the same code would run. A subclass says how far it goes."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}  # holds each object, so that no id is used twice
        self._pending: list[tuple[str, Any]] = []
        self._unwrapped: set[tuple[str, int]] = set()
        self.facts: set[str] = set()
        self.files: set[str] = set()

    @abc.abstractmethod
    def add_setting(self, place: str, value: object) -> None:
        """Adds a constant, a default or a bound argument, which steers code as much as a patch does."""

    @abc.abstractmethod
    def add_global(self, namespace: Mapping[str, object], name: str) -> None:
        """Adds a variable of a module, whose name a function mentions."""

    @abc.abstractmethod
    def visit_function(self, place: str, function: types.FunctionType) -> None:
        """Adds what a function holds, and calls `follow_names` if the walk is to go on through it."""

    @abc.abstractmethod
    def visit_class(self, kind: type) -> None:
        """Adds the bases and members of a class."""

    def label(self, function: types.FunctionType) -> str:
        return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"

    def add_file(self, place: str, file: object) -> None:
        if isinstance(file, str):
            self.files.add(file)

    def add_unimported(self, spec: importlib.machinery.ModuleSpec) -> None:
        """A module cannot have been patched before its import, but it matters which one would be imported."""
        if spec.has_location:
            self.add_file(spec.name, spec.origin)

    def stamps(self) -> list[tuple[str, int, int]]:
        statuses = {file: os.stat(file) for file in sorted(self.files) if os.path.isfile(file)}
        return [(file, status.st_size, status.st_mtime_ns) for file, status in statuses.items()]

    def run(self, roots: Iterable[Any]) -> None:
        for root in roots:
            self.add("", root)
        while self._pending:
            self.visit(*self._pending.pop())

    def add(self, place: str, value: Any) -> None:
        if _is_our_wrapper(value):
            # Some are installed by the first build, which must not change the next one's description.
            if (place, id(value)) not in self._unwrapped:  # a wrapper may refer to itself
                self._unwrapped.add((place, id(value)))
                for wrapped in filter(callable, cell_values(value)):
                    self.add(place, wrapped)
            return
        if type(value) is types.FunctionType:
            self.facts.add(f"{place} {self.label(value)}")
        elif issubclass(type(value), type | types.BuiltinFunctionType):
            self.facts.add(f"{place} {value.__module__}.{value.__name__}")
        self._queue(place, value)

    def _queue(self, place: str, value: Any) -> None:
        if id(value) not in self._seen:
            self._seen[id(value)] = value
            self._pending.append((place, value))

    def visit(self, place: str, value: Any) -> None:
        kind = type(value)
        if kind is types.FunctionType:
            module = str(value.__globals__.get("__name__"))
            if not module.startswith("namedtuple_") and not is_ignored(module):
                self.visit_function(place, value)
        elif issubclass(kind, type):
            self.visit_class(value)
        elif kind is property:
            self.add(place, value.fget)
            if value.fset:
                self.add(place, value.fset)
        elif kind in (classmethod, staticmethod, types.MethodType):
            self.add(place, value.__func__)
        elif kind in (functools.partial, functools.partialmethod):
            self.add(place, value.func)
            self.add_setting(place, [value.args, value.keywords])
        elif kind in (dict, list, tuple):  # a table of handlers, perhaps
            for item in list(value.values() if kind is dict else value):
                if callable(item) or package_of(type(item).__module__) != "builtins":
                    self.add(place, item)
        elif kind is functools._lru_cache_wrapper:
            self.add(place, value.__wrapped__)
        elif kind.__module__ != "builtins":
            self._queue(place, kind)
            if kind.__dictoffset__ and hasattr(kind, "__get__"):  # a method in a decorator that is an object
                for held in list(vars(value).values()):
                    if type(held) is types.FunctionType:
                        self.add(place, held)

    def _imported_namespaces(self, code: types.CodeType, package: str | None) -> Iterator[dict[str, Any]]:
        for name in imports_in(code, package):
            if name in sys.modules:
                yield getattr(sys.modules[name], "__dict__", {})
            elif spec := unimported_module(name):
                self.add_unimported(spec)

    def follow_names(self, namespace: dict[str, Any], codes: list[types.CodeType]) -> None:
        """Bytecode does not say which name is looked up where, so each is tried in every module it names."""
        names = {name for code in codes for name in code.co_names} - _IGNORED_BUILT_INS
        namespaces = [namespace, vars(builtins)]
        for code in codes:
            namespaces += self._imported_namespaces(code, namespace.get("__package__"))
        self.follow(names, namespaces)

    def follow(self, names: set[str], namespaces: list[dict[str, Any]]) -> None:
        """Adds what these names mean in those modules, and in the modules that they lead to."""
        for each in namespaces:  # which grows
            if is_ignored(each.get("__name__")):
                continue
            for name in sorted(each.keys() & names):
                if issubclass(type(value := each[name]), types.ModuleType):
                    if not any(vars(value) is known for known in namespaces):
                        namespaces.append(vars(value))
                else:
                    self.add_global(each, name)
