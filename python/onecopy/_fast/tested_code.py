"""Whether the code that would load a sample is code that the translations were tested against.

Versions say too little: libraries are patched, forked and released every few days. So each function that a
step can reach is compared, by its syntax tree, with those in tested_code.txt, which
scripts/record-tested-code writes.
"""

import ast
import functools
import hashlib
import inspect
import linecache
import sys
import types
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from onecopy._fast.unsupported import Unsupported

LISTED = Path(__file__).with_suffix(".txt")
LIBRARIES = frozenset(
    {
        "detectron2",
        "fvcore",
        "mmcv",
        "mmdet",
        "mmengine",
        "mmtrack",
        "rfdetr",
        "timm",
        "torchvision",
        "ultralytics",
    }
)
_FOUNDATIONS = sys.stdlib_module_names | {"PIL", "cv2", "iopath", "numpy", "onecopy", "pycocotools", "torch"}
# The methods by which libraries run a step or ask a dataset for a sample.
_ENTRIES = ("__call__", "__getitem__", "__getitems__", "forward", "get_indexes", "get_transform", "transform")
_HELPER_DEPTH = 2  # further down lie logging and file systems, which change often and move no pixel
_UNTESTED_FIELDS = ("annotation", "returns", "type_comment", "type_params", "kind", "ctx")


@functools.cache
def tested_digests() -> Collection[str]:
    return frozenset(line.partition(" ")[0] for line in LISTED.read_text(encoding="utf-8").splitlines())


def _spelled(node: Any) -> str:
    """Spells a tree alike in every Python, whatever its layout, comments, docstrings and types are."""
    if isinstance(node, list):
        return ",".join(_spelled(each) for each in node if not _is_docstring(each))
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [(name, value) for name, value in ast.iter_fields(node) if name not in _UNTESTED_FIELDS]
    parts = [f"{name}={_spelled(value)}" for name, value in fields if value is not None and value != []]
    return f"{type(node).__name__}({';'.join(parts)})"


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@functools.lru_cache(maxsize=16)
def _definitions(file: str) -> dict[int, ast.AST]:
    """Returns a file's functions, by the line at which Python says that each starts."""
    nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))
    return {
        min([node.lineno, *(each.lineno for each in node.decorator_list)]): node
        for node in nodes
        if isinstance(node, ast.FunctionDef)
    }


@functools.cache
def _digest(name: str, code: types.CodeType, file: str) -> str:
    """Digests a function with the name by which it was reached, so that none can stand in for another."""
    definition = _definitions(file).get(code.co_firstlineno)
    spelled = _spelled(definition) if definition else repr((code.co_code, code.co_names))
    return hashlib.sha256(f"{name} {spelled}".encode()).hexdigest()[:12]


def _module_of(function: types.FunctionType) -> str:
    """Returns its module's name. Unlike `__module__`, that is not copied onto a wrapper."""
    return str(function.__globals__.get("__name__"))


def package_of(function: types.FunctionType) -> str:
    return _module_of(function).partition(".")[0]


def _unit_of(function: types.FunctionType) -> str:
    """Returns the code within which helpers are compared. torchvision's functional API is left out."""
    return _module_of(function) if package_of(function) == "torchvision" else package_of(function)


def _functions_in(value: Any) -> Iterator[types.FunctionType]:
    """Yields the functions behind decorators and descriptors."""
    if isinstance(value, types.FunctionType):
        yield value
    if not isinstance(value, type | types.ModuleType):
        for name in ("__wrapped__", "__func__", "func", "fget"):
            inner = inspect.getattr_static(value, name, None)
            if isinstance(inner, types.MemberDescriptorType):
                inner = getattr(value, name, None)
            if callable(inner) and inner is not value:
                yield from _functions_in(inner)


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)


def _globals_of(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """Yields the globals that it names, and what it may name in the libraries' modules among them."""
    names = _names_in(function.__code__)
    for name in sorted(names & function.__globals__.keys()):
        value = function.__globals__[name]
        if not isinstance(value, types.ModuleType):
            yield name, value
        elif value.__name__.partition(".")[0] in LIBRARIES:
            yield from ((inner, vars(value)[inner]) for inner in sorted(names & vars(value).keys()))


def digest_of(name: str, function: types.FunctionType) -> str:
    return _digest(name, function.__code__, function.__code__.co_filename)


def is_tested(name: str, function: types.FunctionType) -> bool:
    return digest_of(name, function) in tested_digests()


def _refuse(place: str, function: Any) -> Unsupported:
    module = _module_of(function) if isinstance(function, types.FunctionType) else function.__module__
    if module.partition(".")[0] in LIBRARIES:
        return Unsupported(f"{module}.{function.__qualname__} is not the code that onecopy was tested with")
    return Unsupported(f"{place} is overridden or patched, in {module}")


def _check(name: str, function: types.FunctionType, place: str, depth: int) -> None:
    if package_of(function) in _FOUNDATIONS:
        return
    if package_of(function) not in LIBRARIES or not is_tested(name, function):
        raise _refuse(place, function)
    for inner, value in _globals_of(function):
        place = f"{inner} in {_module_of(function)}"
        if isinstance(value, type) and value.__module__.partition(".")[0] not in LIBRARIES | _FOUNDATIONS:
            raise _refuse(place, value)
        for helper in _functions_in(value):
            is_compared = depth < _HELPER_DEPTH and _unit_of(helper) == _unit_of(function)
            if is_compared or package_of(helper) not in LIBRARIES:
                _check(inner, helper, place, depth + 1)


def require_tested_function(function: Any) -> None:
    for each in _functions_in(function):
        _check(each.__name__, each, each.__qualname__, 0)


def is_tested_function(function: object, name: str) -> bool:
    """Tells whether it is the library's function of that full name, as it was tested."""
    if (
        not isinstance(function, types.FunctionType)
        or f"{_module_of(function)}.{function.__qualname__}" != name
    ):
        return False
    try:
        require_tested_function(function)
    except Unsupported:
        return False
    return True


def _passing_on(self: Any, image: Any) -> Any:
    return self.step(image)


def passed_on_to(step: object) -> Any:
    """Returns the step within one that only does `return self.inner(image)`, as torchvision's presets do."""
    call = inspect.getattr_static(type(step), "__call__", None)
    if not isinstance(call, types.FunctionType) or call.__code__.co_code != _passing_on.__code__.co_code:
        return None
    [name] = call.__code__.co_names
    is_plain = not hasattr(type(step), name) and type(step).__getattribute__ is object.__getattribute__
    return getattr(step, "__dict__", {}).get(name) if is_plain else None


def require_tested(thing: object, *more_entries: str, supplying: Collection[str] = ()) -> None:
    """Checks a step or a dataset. The methods in `supplying` only give records, so may be anybody's."""
    kind, pending, seen = type(thing), [*_ENTRIES, *more_entries], set(supplying)
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        for base in kind.__mro__:
            member = vars(base).get(name)
            functions = list(_functions_in(member))
            if functions and name in vars(thing):
                raise Unsupported(f"{name} is patched on its {kind.__name__}")
            if (
                callable(member)
                and not functions
                and not isinstance(member, type)
                and base.__module__ != "builtins"
            ):
                raise Unsupported(f"{kind.__name__}.{name} is patched, with a {type(member).__name__}")
            for function in functions:
                _check(name, function, f"{kind.__name__}.{name}", 0)
                if package_of(function) in LIBRARIES:
                    pending += _names_in(function.__code__)
    if getattr(thing, "_forward_hooks", None) or getattr(thing, "_forward_pre_hooks", None):
        raise Unsupported(f"its {kind.__name__} has a forward hook")
