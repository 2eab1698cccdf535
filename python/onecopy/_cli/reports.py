"""The file that `--report` names."""

import os
from pathlib import Path

from onecopy._errors import FileError, file_error


def check_report_path(path: str | None) -> None:
    """Before the job runs, and not after it."""
    if path and (os.path.isdir(path) or not os.access(os.path.dirname(path) or ".", os.W_OK)):
        raise FileError(f"{path}: cannot write the report there. Give another path.")


def write_report(path: str, text: str) -> None:
    try:
        Path(path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise file_error(path, "write the report", error, "Give another path.") from None
