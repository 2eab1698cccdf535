"""Tells what `--fast` would do with a loader, without starting it."""

from typing import Any, NamedTuple

from torch.utils.data import DataLoader

from onecopy._core import ExitGuard
from onecopy._fast.gpu_rendering import is_possible, why_on_cpu
from onecopy._fast.recording import current_setup
from onecopy._fast.registry import Registry
from onecopy._fast.second_gear import first_batch_gains
from onecopy._fast.takeover import indexed_dataset, native_loader_for
from onecopy._fast.unsupported import Unsupported
from onecopy._run import settings


class Outlook(NamedTuple):
    no_table: str | None  # why none takes the loader. It follows "because"
    is_recorded: bool  # whether recording finds work in it, if no table takes it
    renders_on_gpu: bool


def outlook_for(loader: DataLoader[Any], registry: Registry) -> Outlook:
    """Follows this process's settings, and needs the hooks of `--fast` to be installed."""
    try:
        if settings.is_exact():
            raise Unsupported("--exact uses none")
        if type(loader)._get_iterator is not DataLoader._get_iterator:
            raise Unsupported(f"this {type(loader).__name__} makes its own iterator")
        with ExitGuard():
            native = native_loader_for(loader, indexed_dataset(loader, registry), registry)
    except Unsupported as reason:
        return Outlook(str(reason), bool(current_setup().operations) and first_batch_gains(loader), False)
    return Outlook(None, False, is_possible() and why_on_cpu(loader, native) is None)
