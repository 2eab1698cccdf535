"""Makes big lists lend private copies of their records, and tells the user."""

import importlib
import pathlib
import sys
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._inherited.search import Left, Protectable, search
from onecopy._run import notices

_MIN_KEPT_BYTES, _MAX_KEPT_BYTES = 2 << 20, 16 << 20
_MAX_SHARE_OF_TIME = 0.03
_WHY_GIVEN_UP = {
    _core.Retreat.SCANNED: "a worker read it so often that sharing it would have cost time",
    _core.Retreat.KEPT: "a worker edited, moved or kept so many records that sharing would have cost memory",
    _core.Retreat.SLICED: "a worker took a long slice of it, which refers to the real records",
}


def _introduce_types() -> None:
    package = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    array_api = importlib.import_module(f"{package}._multiarray_umath")._ARRAY_API
    scalars = [np.dtype(code).type for code in np.typecodes["AllInteger"] + "efdFD"]
    _core.set_lendable_types(array_api, scalars, pathlib.PosixPath)


class Protection:
    def __init__(self, paths: dict[int, str]) -> None:
        self._paths = paths  # by account

    def sweep(self) -> None:
        """Drops the copies that are unchanged and no longer in use. A worker calls it after each batch."""
        if not self._paths:
            return
        for account, retreat in _core.sweep_loans():
            if path := self._paths.get(account):
                notices.left_alone(f"{path} from some point on", _WHY_GIVEN_UP[retreat], at_once=False)


def _start_lending(finding: Protectable) -> int:
    max_kept_bytes = min(max(finding.size // 8, _MIN_KEPT_BYTES), _MAX_KEPT_BYTES)
    return _core.start_lending(finding.lists, max_kept_bytes, _MAX_SHARE_OF_TIME)


def protect(roots: dict[str, Any]) -> Protection:
    """Call it in the process that workers are forked from, never in the trainer: it changes the type of
    the lists that it finds, in place."""
    paths: dict[int, str] = {}
    if "t" in getattr(sys, "abiflags", ""):
        notices.left_alone("the dataset's lists", "this is a free-threaded Python", at_once=False)
        return Protection(paths)
    try:
        _introduce_types()
        for finding in list(search(roots)):
            if isinstance(finding, Left):
                notices.left_alone(finding.what, finding.why, at_once=False)
                continue
            paths[_start_lending(finding)] = finding.path
            notices.replaced(
                f"{finding.path} in forked workers",
                f"forked workers read the records of {finding.path} without copying their pages.",
            )
    except Exception as error:
        why = f"looking through it failed with {type(error).__name__}"
        notices.left_alone("the rest of the dataset" if paths else "the dataset", why, at_once=False)
    return Protection(paths)
