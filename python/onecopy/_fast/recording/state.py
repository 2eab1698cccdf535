"""What the recording of this process's current batch has in common."""

import collections
import sys
import threading
import types
import weakref
from dataclasses import dataclass, field
from typing import Any

# On a smaller image, Pillow has done an operation before we have recorded it.
LEAST_PIXELS = 48 * 48
_MORE_FOR_ONE_CHANNEL = 7  # about 128 x 128
_OWN_FRAMES = ("PIL.", "onecopy.")


@dataclass
class State:
    """There is one for the process, since Pillow's classes are the process's too.

    Attributes:
        thread: The one that is making a batch. For any other, our functions are the libraries' own.
        operations: Those that give the installed libraries' bytes.
        holders: The images that were given a stand-in during this batch, and those stand-ins.
        gains: How many operations were recorded or served in this batch.
        copies: How many of those only move pixels. They save time only beside another operation.
        forced: How often each call has needed real pixels of a recorded image.
    """

    thread: int | None = None
    operations: frozenset[str] = frozenset()
    least_pixels: int = LEAST_PIXELS
    holders: "list[weakref.ref[Any]]" = field(default_factory=list)
    gains: int = 0
    copies: int = 0
    forced: collections.Counter[str] = field(default_factory=collections.Counter)

    def serves(self, operation: str) -> bool:
        return self.thread == threading.get_ident() and operation in self.operations

    def is_large(self, pixels: int, mode: str) -> bool:
        """Tells whether recording gains on such an image."""
        return pixels >= self.least_pixels * (1 if mode == "RGB" else _MORE_FOR_ONE_CHANNEL)

    def note_forced(self) -> None:
        """Counts the outermost of Pillow's functions on the stack, which the program has called."""
        frame: types.FrameType | None = sys._getframe(1)
        called = "Image.im"
        while frame and (module := str(frame.f_globals.get("__name__"))).startswith(_OWN_FRAMES):
            if module.startswith("PIL."):
                called = f"{module.removeprefix('PIL.')}.{frame.f_code.co_name}"
            frame = frame.f_back
        self.forced[called.replace("Image.__array_interface__", "numpy.array")] += 1


STATE = State()
