"""Tells a pickle that is sent to a process on this machine from one that may be saved."""

import contextlib
import sys
import threading
import types
from collections.abc import Iterator

_SENDERS = ("multiprocessing.reduction", "copy")
_CALLED_BY_PICKLERS = ("__reduce_ex__", "__reduce__", "__getstate__")

_this_thread = threading.local()


@contextlib.contextmanager
def sending() -> Iterator[None]:
    """Declares that all that this thread pickles within it is for a process on this machine."""
    before = getattr(_this_thread, "is_sending", False)
    _this_thread.is_sending = True
    try:
        yield
    finally:
        _this_thread.is_sending = before


def is_sending() -> bool:
    """Tells `__reduce__` or `__getstate__` whether its result stays on this machine and is not kept.

    That is so within `sending()`, for multiprocessing and for the `copy` module. The result may then hold
    handles and credentials. Any other pickle may be saved, so it must hold the data and no secret.
    """
    if getattr(_this_thread, "is_sending", False):
        return True
    # A pickler does not tell an object who it is, so this looks for the code that started it. Frames
    # further out say nothing: a signal's handler may save a checkpoint in the middle of a deep copy.
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith("onecopy.") and frame.f_code.co_name not in _CALLED_BY_PICKLERS:
            return module in _SENDERS
        frame = frame.f_back
    return False
