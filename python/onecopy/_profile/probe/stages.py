"""Tells from a stack what a worker is doing: reading, a transform, collating, moving, or other work."""

import functools
import linecache
import re
import sysconfig
from pathlib import Path
from types import CodeType, FrameType

from onecopy._os.files import with_slashes
from onecopy._profile.records import COLLATING, DATASET, MOVING, READING, TRANSFORM

Stage = tuple[str, str]

_READERS = re.compile(
    r"/(PIL/(ImageFile|\w+ImagePlugin)|torchvision/io/|h5py/|fsspec/|urllib3/|imageio/|mmengine/fileio/"
    r"|numpy/lib/_?(npyio|format)|(tarfile|zipfile|gzip|socket|ssl|http|sqlite3)(/|\.py)"
    r"|onecopy/_fast/recording/cache/)"
)
_READING_CALL = re.compile(r"\b(im)?(open|p?read|load|decode|fromfile|download)\w*\(")
_READING_NAME = re.compile(r"_*(im)?(open|read|load|decode|download)", re.IGNORECASE)
_TRANSFORM_METHODS = frozenset({"__call__", "forward", "transform", "apply", "apply_image"})
_CONTAINERS = re.compile(r"Compose|Sequential|Lambda|OneOf|List$|Wrapper$|^Random(Apply|Choice|Order)$")
_TRANSPORT = ("/onecopy/_loader/transport/", "/multiprocessing/reduction")
_LIBRARIES = (
    *(with_slashes(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
    with_slashes(f"{Path(__file__).parents[2]}/"),  # an editable install is in none of those
)


@functools.cache
def _path_of(code: CodeType) -> str:
    return with_slashes(code.co_filename)


@functools.cache
def _is_reader(code: CodeType) -> bool:
    path = _path_of(code)
    return bool(_READERS.search(path)) or (path.endswith("/PIL/Image.py") and code.co_name == "open")


@functools.cache
def _line_of(code: CodeType, number: int) -> str:
    return linecache.getline(code.co_filename, number)


def _line(frame: FrameType) -> str:
    return _line_of(frame.f_code, frame.f_lineno or 0)


def _owner(frame: FrameType) -> str:
    """The class of a method's object, which may be a subclass of the one that has the code."""
    code = frame.f_code
    if not code.co_argcount or code.co_varnames[0] != "self":
        return ""
    return type(frame.f_locals.get("self")).__name__


def _name(frame: FrameType) -> str:
    return f"{_owner(frame)}.{frame.f_code.co_name}".lstrip(".")


def _is_programs(frame: FrameType) -> bool:
    return not _path_of(frame.f_code).startswith(_LIBRARIES)


def _innermost_transform(stack: list[FrameType]) -> str | None:
    for depth, frame in enumerate(stack):
        if frame.f_code.co_name in _TRANSFORM_METHODS and (owner := _owner(frame)):
            if hasattr(type(frame.f_locals.get("self")), "__get__"):
                continue  # it decorates a transform's method, as mmcv's cache_randomness does
            if not _CONTAINERS.search(owner):
                # A library's class may only call the program's function, as Hugging Face's formatter does.
                called = [] if _is_programs(frame) else list(filter(_is_programs, stack[:depth]))
                return _name(called[-1]) if called else owner
            if depth:  # a function in a Compose
                return _name(stack[depth - 1])
    return None


def stage_of_fetch(leaf: FrameType, root: CodeType) -> Stage | None:
    """`root` is the code that calls the fetcher. None if that is not on the stack."""
    stack, frame = [], leaf
    while frame.f_code is not root:
        stack.append(frame)
        if frame.f_back is None:
            return None
        frame = frame.f_back
    if not stack:
        return None
    if "collate_fn(" in _line(stack[-1]) or any("collate" in each.f_code.co_name for each in stack):
        return COLLATING, ""
    own = next(filter(_is_programs, stack), None)
    transform = _innermost_transform(stack)
    if transform and _READING_NAME.match(transform):
        return READING, transform
    if any(_is_reader(each.f_code) for each in stack) or _READING_CALL.search(_line(leaf)):
        return READING, ""
    if _READING_NAME.match(leaf.f_code.co_name) and not transform:
        return READING, _name(leaf)
    if transform:
        return TRANSFORM, transform
    sample = next((each for each in stack if each.f_code.co_name == "__getitem__"), stack[-1])
    return DATASET, _name(own or sample)


def stage_of_sending(leaf: FrameType) -> Stage | None:
    """For a stack with no fetcher in it. None unless it is making a batch ready for another process."""
    is_pickling, frame = False, leaf
    while frame.f_back:
        name = frame.f_code.co_name
        if name in ("dumps", "send_batch", "dump", "locate_views"):
            is_pickling |= any(part in _path_of(frame.f_code) for part in _TRANSPORT)
        frame = frame.f_back
    return (MOVING, "sending") if is_pickling else None
