"""Returns to the system the memory that building a dataset has used and freed."""

import gc
from typing import Any

from onecopy import _core
from onecopy._store.share import discover, reallocate


def release_freed_memory() -> None:
    gc.collect()
    _core.return_freed_memory()


def release_freed_memory_around(dataset: Any) -> None:
    """What the dataset keeps of its build, such as a list of ids, lies scattered over the freed heap and
    holds all of it. So that is let go of, or made again in one place."""
    candidates, tables = discover(dataset)
    for table in tables:
        table.release()
    reallocate(candidates)
    release_freed_memory()
