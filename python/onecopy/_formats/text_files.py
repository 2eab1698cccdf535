"""Reads the small text files that describe a data set."""

import json
import os
import re
import stat

from onecopy._errors import FileError, InputError, file_error

MIB = 2**20
MAX_LIST_BYTES = 256 * MIB  # a list of images


def read_bytes(path: str, limit: int) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise FileError(f"{path}: expected a file, found a folder, pipe or device. Check the path.")
        if status.st_size > limit:
            raise InputError(
                f"{path}: it is larger than the limit of {limit // MIB} MiB. Check that it is the right file."
            )
        with open(path, "rb") as file:
            return file.read()
    except FileError:
        raise
    except OSError as error:
        raise file_error(path, "read it", error, "Check the path and its permissions.") from None


def read_text(path: str, limit: int) -> str:
    content = read_bytes(path, limit)
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start}: expected text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path}: expected text, found a zero byte. Save the file as UTF-8.")
    return text


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """Each line that is not blank, without the space around it, after its number."""
    lines = map(str.strip, re.split(r"\r\n?|\n", text))
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def first_text(path: str, size: int) -> str:
    """The start of a file, to tell its kind by. Empty if it cannot be read."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            content = file.read(size)
    except OSError:
        return ""
    return content.decode(json.detect_encoding(content), errors="replace")
