"""Finds the inputs that a build does not declare, so that they can be part of its key."""

import contextlib
import copy
import os
import stat
import sys
import types
from collections.abc import Iterable, Iterator, Mapping

from onecopy._cache.file_reads import FileUse, watching_files
from onecopy._cache.sources import key_of, stamp_of

# Each input, such as "variable:HOME" or "file:/data/a.json", with a digest: a value may be a secret.
Inputs = dict[str, str]

_ALL_VARIABLES = "variables:"  # the list of their names, which a build reads by iterating
_MESSAGE_PACKAGES = ("logging", "warnings", "linecache")
_ENVIRON = type(os.environ)
_stock_getitem, _stock_iter = _ENVIRON.__getitem__, _ENVIRON.__iter__
# The variables that each build under way has read, by the frame that started it.
_builds: dict[types.FrameType, set[str]] = {}


def _present_value(name: str, environment: Mapping[str, str]) -> object:
    kind, _, subject = name.partition(":")
    if name == _ALL_VARIABLES:
        return sorted(environment)
    if kind == "variable":
        return environment.get(subject)
    try:
        if kind == "listing":
            return sorted(os.listdir(subject))
        status = os.stat(subject)
    except (OSError, ValueError):
        return None
    return stamp_of(subject, status)[2:] if stat.S_ISREG(status.st_mode) else "no regular file"


def digests_of(names: Iterable[str], environment: Mapping[str, str] = os.environ) -> Inputs:
    return {name: key_of(_present_value(name, environment)) for name in names}


def _packages_between(frame: types.FrameType | None, outermost: types.FrameType) -> list[str] | None:
    """Lists those of the callers, the nearest first. Returns None within an import or a message."""
    packages = []
    while frame and frame is not outermost:
        packages.append(str(frame.f_globals.get("__name__")).partition(".")[0])
        if frame.f_code.co_filename.startswith("<frozen importlib") or packages[-1] in _MESSAGE_PACKAGES:
            return None
        frame = frame.f_back
    return packages


def _note_variable(name: str) -> None:
    for outermost, names in list(_builds.items()):
        if name not in names and (packages := _packages_between(sys._getframe(2), outermost)):
            reader = next((each for each in packages if each not in sys.stdlib_module_names), None)
            if reader != "onecopy":  # whose settings never change the records
                names.add(name)


def _getitem(environ: "os._Environ[str]", name: str) -> str:
    if isinstance(name, str | bytes):
        _note_variable(f"variable:{os.fsdecode(name)}")
    return _stock_getitem(environ, name)


def _iter(environ: "os._Environ[str]") -> Iterator[str]:
    _note_variable(_ALL_VARIABLES)
    return _stock_iter(environ)


@contextlib.contextmanager
def noting_variables(inputs: Inputs) -> Iterator[None]:
    """Adds the environment variables that any thread reads within it, as they were before."""
    before, outermost = copy.deepcopy(os.environ), sys._getframe(2)
    _builds[outermost] = set()
    # On the class, since programs hold `os.environ` itself under other names.
    _ENVIRON.__getitem__, _ENVIRON.__iter__ = _getitem, _iter  # type: ignore[method-assign]
    try:
        yield
    finally:
        names = _builds.pop(outermost)
        if not _builds:
            _ENVIRON.__getitem__, _ENVIRON.__iter__ = _stock_getitem, _stock_iter  # type: ignore[method-assign]
    inputs.update(digests_of(names, before))


@contextlib.contextmanager
def noting_files(inputs: Inputs, ignored: Iterable[str]) -> Iterator[None]:
    """Adds the files and folders that any thread reads within it, but for those at or under `ignored`."""
    prefixes = tuple(os.path.join(path, "") for path in (*ignored, "/proc", "/sys", "/dev"))
    outermost = sys._getframe(2)
    read: Inputs = {}
    written: set[str] = set()

    def note(use: FileUse) -> None:
        if (use.path + os.sep).startswith(prefixes) or not _packages_between(use.caller, outermost):
            return
        name = f"{'listing' if use.is_listing else 'file'}:{use.path}"
        if use.is_writing:
            written.add(name)
        elif name not in read:
            read[name] = ""  # since taking its digest uses it too
            read.update(digests_of([name]))  # now, so that a change during the build shows at the next open

    with watching_files(note):
        yield
    # What the build wrote or removed is its own scratch space.
    for name in read.keys() - written:
        is_gone = not os.path.exists(name.partition(":")[2])
        inputs[name] = key_of(None) if is_gone else read[name]
