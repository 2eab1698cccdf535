"""Our exceptions. Each is also the built-in one that a caller would expect in its place."""

import operator
import os
import sys
import warnings
from typing import Any

from onecopy._progress import printable
from onecopy._run import settings, terminal

# Skipped samples past this many are only counted.
MAX_SKIP_WARNINGS = 10

_shown: set[str] = set()


def _printable_lines(text: str) -> str:
    """A message quotes file names and ids from the user's data. The line breaks are ours, as in a stack."""
    return "\n".join(map(printable, text.split("\n")))


class Error(Exception):
    """The base of every error that onecopy raises."""

    __module__ = "onecopy"

    def __str__(self) -> str:
        return _printable_lines(super().__str__())


class InputError(Error, ValueError):
    """A file's content or an argument's value is wrong."""


class MissingKeyError(InputError, KeyError):
    def __str__(self) -> str:
        return _printable_lines(Exception.__str__(self))  # KeyError's would quote the message


class MissingLibraryError(Error, ImportError):
    pass


class ArgumentTypeError(Error, TypeError):
    pass


class FileError(Error, OSError):
    pass


class MissingFileError(FileError, FileNotFoundError):
    pass


class MissingFolderError(MissingFileError, AssertionError):
    """Where the class that we stand in for asserts."""


class ImageError(Error, OSError):
    pass


class LoaderError(Error, RuntimeError):
    pass


class DamagedStoreError(Error):
    pass


def file_error(path: object, action: str, cause: OSError, fix: str) -> FileError:
    kind = MissingFileError if isinstance(cause, FileNotFoundError) else FileError
    return kind(f"{path}: cannot {action}: {cause.strerror}. {fix}")


def warn(message: str) -> None:
    """Warn at the first frame that is the user's own."""
    if settings.is_quiet():
        return
    message = f"onecopy: {_printable_lines(message)}"
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=level)
    except RuntimeWarning:
        if not settings.run_name():
            raise
        # The program makes warnings errors, and was not written with ours in mind.
        if message not in _shown:
            _shown.add(message)
            terminal.write(message)


def checked_integer(name: str, value: Any, low: int, high: int = 2**31 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be an integer, not {value!r}.") from None
    if not low <= number <= high:
        raise InputError(f"{name} must be from {low} to {high}, not {number}.")
    return number


def checked_choice(name: str, value: Any, *choices: str) -> str:
    if value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")
    return str(value)
