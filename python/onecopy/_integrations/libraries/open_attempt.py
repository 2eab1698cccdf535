"""One try at opening a library's annotations as a store, and what the user is told of it."""

import itertools
import os
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from onecopy._run import notices
from onecopy._sizes import format_size
from onecopy._store.edits import stored_rows

_Result = TypeVar("_Result")
# A program may open a file for each of a thousand videos.
_MAX_ANNOUNCED = 8
_announced = itertools.count()


class OpenAttempt:
    def __init__(self, name: str, path: Any) -> None:
        """`name` is that of the library's class."""
        self._name, self._source = name, os.path.basename(os.fsdecode(path))
        self._started = time.perf_counter()
        self._failure = ""

    def run(self, open_store: Callable[[], _Result]) -> _Result | None:
        """Returns None after any error.

        The library then loads the file, and raises if the fault is the file's.
        """
        try:
            return open_store()
        except Exception as error:
            self._failure = f"it could not be shared ({str(error).rstrip('.') or type(error).__name__})"
            return None

    def announce(self, members: Iterable[Any]) -> None:
        """Call once the object is whole, with whatever of it may be proxies."""
        tables = [rows for member in members if (rows := stored_rows(member))]
        for rows in tables:
            rows.release()
        held = sum(rows.held_count() for rows in tables)
        count = sum(len(rows.table) for rows in tables)
        at_once = next(_announced) < _MAX_ANNOUNCED
        if self._failure or 2 * held > count:
            why = self._failure or f"its own indexes keep {held:,} of the {count:,} records in each process"
            notices.left_alone(f"{self._name} of {self._source}", why, at_once=at_once)
        elif tables and at_once:
            store = max((rows.store for rows in tables), key=lambda store: store.size)
            notices.replaced(
                self._name,
                f"replaced {self._name}: {self._source} opened in {time.perf_counter() - self._started:.2f} "
                f"s, and all processes share one copy of {format_size(store.size)} where each would parse "
                "its own.",
                subject=f"{self._name} {store.identity}",
            )
