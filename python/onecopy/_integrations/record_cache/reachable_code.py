"""Describes the code that a framework's build can call, as it is in this process, so that any patch shows."""

import sys
import types
from collections.abc import Iterable, Mapping

from onecopy._integrations.record_cache import provenance
from onecopy._reachable_code import CodeWalk, cell_values, is_ignored, package_of, with_nested

# What a framework calls in these is checked, but not what that calls in turn: it would be all of them.
_LEAF_PACKAGES = frozenset({"onecopy", "torch", "torchvision", "numpy", "scipy", "matplotlib"})
_FOLLOWED_IN_STANDARD_LIBRARY = frozenset({"json", "pickle", "copy", "csv", "xml"})


class ForeignCodeError(Exception):
    """The build may call code that is neither the framework's nor an installed package's."""


def _is_followed(package: str) -> bool:
    if package in sys.stdlib_module_names:
        return package in _FOLLOWED_IN_STANDARD_LIBRARY
    return package not in _LEAF_PACKAGES


class _FrameworkWalk(CodeWalk):
    def __init__(self, packages: Iterable[str]) -> None:
        super().__init__()
        self._folders = provenance.trusted_folders(packages, or_installed=True)

    def add_setting(self, place: str, value: object) -> None:
        try:
            self.facts.add(f"{place} {provenance.plain_key(value)}")
        except (TypeError, RecursionError):
            self.add(place, value)

    def add_file(self, place: str, file: object) -> None:
        if not isinstance(file, str) or not file.startswith(self._folders):
            raise ForeignCodeError(place)
        super().add_file(place, file)

    def _add_member(self, owner: str, name: str, value: object) -> None:
        if name.isupper() and not name.startswith("_"):
            self.add_setting(f"{owner}.{name}", value)
        self.add(f"{owner}.{name}", value)

    def add_global(self, namespace: Mapping[str, object], name: str) -> None:
        owner = str(namespace.get("__name__"))
        is_standard = package_of(owner) in sys.stdlib_module_names
        if callable(namespace[name]) or not (is_standard or name.startswith("_")):  # the rest is state
            self._add_member(owner, name, namespace[name])

    def visit(self, place: str, value: object) -> None:
        if type(value).__module__ == "unittest.mock":
            raise ForeignCodeError(place)
        super().visit(place, value)

    def visit_class(self, kind: type) -> None:
        if is_ignored(kind.__module__) or not _is_followed(package_of(kind.__module__)):
            return
        for base in kind.__bases__:
            self.add(f"a base of {kind.__name__}", base)
        for name, member in list(vars(kind).items()):
            # Other data in a class is the state of a run, such as its loggers.
            if name.isupper() or callable(member) or hasattr(type(member), "__get__"):
                self._add_member(kind.__name__, name, member)

    def visit_function(self, place: str, function: types.FunctionType) -> None:
        namespace = function.__globals__
        self.add_file(place or function.__name__, namespace.get("__file__"))
        for value in cell_values(function):  # what a decorator wraps
            if callable(value):
                self.add(f"inside {function.__qualname__}", value)
            elif isinstance(value, str | int | float):
                self.add_setting(f"inside {function.__qualname__}", value)
        if _is_followed(package_of(namespace.get("__name__"))):
            self.add_setting(function.__qualname__, [function.__defaults__, function.__kwdefaults__])
            self.follow_names(namespace, list(with_nested(function.__code__)))


def describe(roots: Iterable[object], packages: Iterable[str]) -> list[object]:
    """Returns what is equal only where the same code would run.

    Raises ForeignCodeError, with the place of the patch.
    """
    walk = _FrameworkWalk(packages)
    walk.run(roots)
    return [sorted(walk.facts), walk.stamps()]
