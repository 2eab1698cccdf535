"""`onecopy run --fast`: runs a framework's own loader on the native threads, if it knows every step.

This package is the same for every framework. `iterator_for` is handed a `Registry` of their tables, which are
written with the other names here.
"""

from onecopy._fast import point_steps
from onecopy._fast.comparison import OF_ALL_STEPS, OF_ONE_STEP, Tolerance
from onecopy._fast.declarations import declare
from onecopy._fast.draws import Arrange, Call, Draw, dropped, unit_for, units_for_order, units_of
from onecopy._fast.functions import has_stock_methods, is_function, without_arguments
from onecopy._fast.iterator import shares_of_workers
from onecopy._fast.outlook import Outlook, outlook_for
from onecopy._fast.points import (
    Database,
    DatabaseObject,
    PointTranslation,
    Sweep,
    frame_record,
    odd_frame_record,
)
from onecopy._fast.probes import Probe, ProbeInstance, Probes
from onecopy._fast.recording import RECORDER
from onecopy._fast.registry import Registry, Wrapper
from onecopy._fast.takeover import indexed_dataset, iterator_for, note_own_iterator
from onecopy._fast.translation import (
    BatchMaker,
    Conventions,
    Frame,
    ImageTranslation,
    Indices,
    Made,
    Move,
    NotNative,
    Order,
    Table,
    Translation,
    Trial,
    assembled,
    mirror_of,
)
from onecopy._fast.trial import in_child
from onecopy._fast.unsupported import Unsupported, full_name, require, require_values

__all__ = [
    "OF_ALL_STEPS",
    "OF_ONE_STEP",
    "RECORDER",
    "Arrange",
    "BatchMaker",
    "Call",
    "Conventions",
    "Database",
    "DatabaseObject",
    "Draw",
    "Frame",
    "ImageTranslation",
    "Indices",
    "Made",
    "Move",
    "NotNative",
    "Order",
    "Outlook",
    "PointTranslation",
    "Probe",
    "ProbeInstance",
    "Probes",
    "Registry",
    "Sweep",
    "Table",
    "Tolerance",
    "Translation",
    "Trial",
    "Unsupported",
    "Wrapper",
    "assembled",
    "declare",
    "dropped",
    "frame_record",
    "full_name",
    "has_stock_methods",
    "in_child",
    "indexed_dataset",
    "is_function",
    "iterator_for",
    "mirror_of",
    "note_own_iterator",
    "odd_frame_record",
    "outlook_for",
    "point_steps",
    "require",
    "require_values",
    "shares_of_workers",
    "unit_for",
    "units_for_order",
    "units_of",
    "without_arguments",
]
