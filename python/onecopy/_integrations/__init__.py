"""The hooks behind `onecopy run` and `onecopy.install`.

Every Python beneath a run imports this as it starts, so it imports next to nothing. A framework that `--fast`
knows has a package of its own, with its hooks and its table. `libraries` has the hooks for the rest, and the
other modules here are what they all have in common.
"""

from onecopy._integrations.hooks import (
    hook_libraries_for_our_loader,
    install,
    prepare_environment,
    table_registry,
)
from onecopy._integrations.parts import PARTS, checked_parts
from onecopy._integrations.watcher import when_imported

__all__ = [
    "PARTS",
    "checked_parts",
    "hook_libraries_for_our_loader",
    "install",
    "prepare_environment",
    "table_registry",
    "when_imported",
]

install.__module__ = "onecopy"  # the name that pickles hold
