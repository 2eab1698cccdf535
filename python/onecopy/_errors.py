"""Our exceptions. Each is also the built-in one that a caller would expect in its place."""

import operator
import os
import sys
import warnings
from typing import Any

from onecopy import _terminal
from onecopy._environment import is_quiet, run_name
from onecopy._sending import is_sending
from onecopy._sizes import parse_size

# Skipped samples past this many are only counted.
MAX_SKIP_WARNINGS = 10

_shown: set[str] = set()


def _printable_lines(text: str) -> str:
    """A message quotes file names and ids from the user's data. The line breaks are ours, as in a stack."""
    return "\n".join(map(_terminal.printable, text.split("\n")))


class Error(Exception):
    """The base of every error that onecopy raises.

    A message names the file or argument, what was expected and found, and what to do. Most subclasses are
    also the built-in error that fits, so `except ValueError` catches an `InputError`.
    """

    __module__ = "onecopy"

    def __str__(self) -> str:
        return _printable_lines(super().__str__())

    def __reduce__(self) -> tuple[object, ...]:
        """A private subclass is saved as the public error that it is, since only that name will last."""
        kind, *rest = tuple(super().__reduce__())
        if not is_sending():
            kind = next(base for base in type(self).__mro__ if not base.__module__.startswith("onecopy._"))
        return kind, *rest


class InputError(Error, ValueError):
    """A file's content or an argument's value is wrong, or past a limit."""

    __module__ = "onecopy"


class MissingKeyError(InputError, KeyError):
    """A record lacks a key, or refers to a record that does not exist."""

    __module__ = "onecopy"

    def __str__(self) -> str:
        return _printable_lines(Exception.__str__(self))  # KeyError's would quote the message


class MissingLibraryError(Error, ImportError):
    """A feature needs a package that is not installed. The message has the command that installs it."""

    __module__ = "onecopy"


class ArgumentTypeError(Error, TypeError):
    """An argument has the wrong type, or an object does not support the operation."""

    __module__ = "onecopy"


class FileError(Error, OSError):
    """A file or folder cannot be read or written. The message has its path and the system's reason."""

    __module__ = "onecopy"


class MissingFileError(FileError, FileNotFoundError):
    """A file or folder does not exist, or the store that a pickle refers to is gone."""

    __module__ = "onecopy"


class MissingFolderError(MissingFileError, AssertionError):
    """A folder of nuScenes or Lyft tables does not exist. The devkit raises an AssertionError for this."""

    __module__ = "onecopy"


class ImageError(Error, OSError):
    """An image cannot be decoded. It is an OSError, as Pillow's is."""

    __module__ = "onecopy"


class LoaderError(Error, RuntimeError):
    """A loader cannot go on: its workers cannot start, keep dying or timed out."""

    __module__ = "onecopy"


class DamagedStoreError(Error):
    """A store's file is truncated or corrupt, or is not a store."""

    __module__ = "onecopy"


def reason_of(error: OSError) -> str:
    """Windows ends its reasons with a full stop, and leaves a gap for the file's name."""
    return str(error.strerror).rstrip(".").replace("%1", "it")


def file_error(path: object, action: str, cause: OSError, fix: str) -> FileError:
    kind = MissingFileError if isinstance(cause, FileNotFoundError) else FileError
    return kind(f"{path}: cannot {action}: {reason_of(cause)}. {fix}")


def warn(message: str) -> None:
    """Warn at the first frame that is the user's own."""
    if is_quiet():
        return
    message = f"onecopy: {_printable_lines(message)}"
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=level)
    except RuntimeWarning:
        if not run_name():
            raise
        # The program makes warnings errors, and was not written with ours in mind.
        if message not in _shown:
            _shown.add(message)
            _terminal.write(message)


def checked_integer(name: str, value: Any, low: int, high: int = 2**31 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be an integer, not {value!r}.") from None
    if not low <= number <= high:
        raise InputError(f"{name} must be from {low} to {high}, not {number}.")
    return number


def checked_choice(name: str, value: object, *choices: str) -> str:
    if value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")
    return str(value)


def checked_size(name: str, text: str) -> int:
    size = parse_size(text)
    if size is None:
        raise InputError(f"{name} must be a size such as 500M or 20G, not {text!r}.")
    return size


def failure_text(error: Exception) -> str:
    """Returns an error's message as part of a sentence. One that is not ours gets its type before it."""
    return (str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}").rstrip(".")
