"""Waits for requests in a way that Ctrl-C can end. obstore's own wait cannot, nor can an executor's exit."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")

_MAX_THREADS = 16


def side_by_side(calls: Sequence[Callable[[], Result]]) -> list[Result]:
    futures: list[Future[Result]] = [Future() for _ in calls]
    pending = deque(zip(calls, futures, strict=True))

    def work() -> None:
        with contextlib.suppress(IndexError):  # nothing is left
            while True:
                call, future = pending.popleft()
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)

    for _ in range(min(len(calls), _MAX_THREADS)):
        threading.Thread(target=work, name="onecopy-request", daemon=True).start()
    try:
        return [future.result() for future in futures]
    finally:
        pending.clear()
