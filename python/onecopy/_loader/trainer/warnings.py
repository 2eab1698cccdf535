"""Warnings that a loader gives only once."""

import re

from onecopy._errors import warn


def warn_once(message: str, given: set[str]) -> None:
    """`given` remembers the earlier ones."""
    # The figures in a message vary; its words tell whether it is the same one.
    if (words := re.sub(r"[\d.,]+( [KMGT]i?B| B)?", "", message)) not in given:
        given.add(words)
        warn(message)
