"""Keeps forked workers from copying the big lists that they inherit."""

from onecopy._inherited.protection import Protection, protect

__all__ = ["Protection", "protect"]
