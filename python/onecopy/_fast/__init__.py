"""`onecopy run --fast`: runs a framework's own loader on the native threads, if it knows every step."""

from onecopy._fast.takeover import iterator_for

__all__ = ["iterator_for"]
