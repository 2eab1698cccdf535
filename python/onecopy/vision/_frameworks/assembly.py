"""Makes the frameworks' objects without their constructors, whose checks and copies cost more than the rest.

The tests compare each such object with one that its framework made, and so does the self-check of `--fast`.
"""

from typing import Any


def assembled(kind: type, attributes: dict[str, Any]) -> Any:
    """Returns an instance of `kind`, which takes over `attributes` as its `__dict__`."""
    made: object = object.__new__(kind)
    object.__setattr__(made, "__dict__", attributes)
    return made
