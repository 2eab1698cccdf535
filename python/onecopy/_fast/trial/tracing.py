"""Watches a framework make a sample: which code runs, and which step makes each draw."""

import contextlib
import functools
import gc
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from onecopy._fast.declarations import Declaration
from onecopy._fast.draws import Call, Draw
from onecopy._fast.functions import passed_on_to
from onecopy._fast.reach import Reach
from onecopy._reachable_code import installed_folders, package_of

# The libraries that have tables. Their code is tried, wherever it is installed.
LIBRARIES = frozenset(
    {
        *("detectron2", "fvcore", "mmcv", "mmdet", "mmdet3d", "mmengine", "mmseg", "mmtrack"),
        *("rfdetr", "timm", "torchvision", "ultralytics"),
    }
)
# The fingerprint has the versions of these, and does not look into them.
FOUNDATIONS = sys.stdlib_module_names | {"numpy", "onecopy", "torch"}

# A module's body is no part of a sample, and neither is numba's compiler.
_PREPARING = ("importlib._bootstrap", "numba.core.dispatcher")


class ForeignCode(BaseException):
    """The program's own code was about to run. No dataset may take this for a bad file and try again."""


def _names_in(code: types.CodeType) -> set[str]:
    """A string may name an attribute too, for `getattr`."""
    strings = (each for each in code.co_consts if type(each) is str and each.isidentifier())
    return {*code.co_names, *strings, code.co_name}


_installed_folders = functools.cache(installed_folders)


def _is_installed(namespace: dict[str, Any]) -> bool:
    file = namespace.get("__file__")
    is_program = namespace.get("__name__") in ("__main__", "__mp_main__")
    return not is_program and isinstance(file, str) and os.path.abspath(file).startswith(_installed_folders())


class Tracer:
    """It stops the program's own code before that runs, since a trial cannot vouch for what has state."""

    def __init__(self, reach: Reach, declarations: list[Declaration]) -> None:
        self._reach = reach
        self._declared = {id(each.thing): each for each in declarations}
        # An attribute may hold a supplier too: a function is known by its code, and an object by its id.
        held = [
            getattr(each.thing, "__dict__", {}).get(name) for each in declarations for name in each.supplying
        ]
        held = [each.func if isinstance(each, functools.partial) else each for each in filter(callable, held)]
        self._suppliers = {id(getattr(each, "__code__", each)) for each in held}
        self._is_method: dict[types.CodeType, bool] = {}  # of the code that was admitted and is watched
        self._stack = [Call(None, "")]
        self._supplying = 0  # how many methods that only give records are running

    def note(self, draw: Draw) -> None:
        self._stack[-1].items.append(draw)

    def _admit(self, frame: types.FrameType, owner: Any) -> bool:
        """Notes code when it first runs. Returns whether its calls are watched."""
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        package = package_of(module)
        if module.startswith("namedtuple_") or (package in FOUNDATIONS and module != "unittest.mock"):
            return False
        is_override = id(owner) in self._declared or code.co_name in ("__getitem__", "__call__")
        is_trusted = package in LIBRARIES or package == "PIL" or passed_on_to(owner) is not None
        if not is_trusted and (not _is_installed(frame.f_globals) or (is_override and self._is_ours(owner))):
            name = f"{type(owner).__name__}.{code.co_name}" if owner is not None else code.co_name
            place = f"{os.path.basename(code.co_filename)}, line {code.co_firstlineno}"
            raise ForeignCode(
                f"it runs {name} of {module} ({place}), "
                "which overrides or patches the library's code. Leave that out, if you can"
            )
        names = _names_in(code)
        self._reach.modules.setdefault(module, set()).update(names)
        if package in LIBRARIES:
            self._reach.mentioned |= names
        return code.co_argcount > 0

    def _is_ours(self, owner: object) -> bool:
        return any(package_of(base.__module__) in LIBRARIES for base in type(owner).__mro__)

    def _until_return(self, frame: types.FrameType, then: Callable[[], object]) -> Any:
        def follow(frame: types.FrameType, event: str, argument: object) -> Any:
            if event == "return":
                then()
            return follow

        frame.f_trace_lines = False
        return follow

    def _end_supply(self) -> None:
        self._supplying -= 1

    def _on_call(self, frame: types.FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if self._supplying or (self._is_method.get(code) is False and not self._suppliers):
            return None
        if frame.f_globals.get("__name__") in _PREPARING:
            self._supplying += 1
            return self._until_return(frame, self._end_supply)
        first = code.co_varnames[0] if code.co_argcount else ""
        owner = frame.f_locals.get(first)
        declared = self._declared.get(id(owner))
        is_supplier = id(code) in self._suppliers or id(owner) in self._suppliers
        if is_supplier or (declared and code.co_name in declared.supplying):
            self._supplying += 1
            return self._until_return(frame, self._end_supply)
        owner = owner if declared or first in ("self", "cls") else None
        if code not in self._is_method:
            self._is_method[code] = self._admit(frame, owner)
        if not self._is_method[code] or owner is None:
            return None
        kind = owner if isinstance(owner, type) else type(owner)
        self._reach.classes.add((kind.__module__, kind.__qualname__))
        if not declared or self._stack[-1].thing is owner:
            return None
        self._stack[-1].items.append(call := Call(owner, code.co_name))
        self._stack.append(call)
        return self._until_return(frame, self._stack.pop)

    @contextlib.contextmanager
    def watching(self) -> Iterator[Call]:
        """Gives the call that holds all that this thread draws and calls within the block."""
        self._stack, self._supplying = [Call(None, "")], 0
        root, before = self._stack[0], sys.gettrace()
        collects = gc.isenabled()
        gc.disable()  # a collection runs callbacks and finalizers, which would pass for a step's code
        sys.settrace(self._on_call)
        try:
            yield root
        finally:
            sys.settrace(before)
            if collects:
                gc.enable()
