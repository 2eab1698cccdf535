"""`onecopy run --fast`: runs a framework's own loader on the native threads, if it knows every step.

This package is the same for every framework. `iterator_for` is handed a `Registry` of their tables, which are
written with the other names here.
"""

from onecopy._fast.registry import Registry, Wrapper
from onecopy._fast.takeover import iterator_for
from onecopy._fast.tested_code import is_tested_function, require_tested, require_tested_function
from onecopy._fast.translation import (
    BatchMaker,
    Conventions,
    Frame,
    Indices,
    NotNative,
    Order,
    Table,
    Translation,
    assembled,
    mirror_of,
)
from onecopy._fast.unsupported import Unsupported, full_name, require, require_values

__all__ = [
    "BatchMaker",
    "Conventions",
    "Frame",
    "Indices",
    "NotNative",
    "Order",
    "Registry",
    "Table",
    "Translation",
    "Unsupported",
    "Wrapper",
    "assembled",
    "full_name",
    "is_tested_function",
    "iterator_for",
    "mirror_of",
    "require",
    "require_tested",
    "require_tested_function",
    "require_values",
]
