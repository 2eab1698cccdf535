"""Says what becomes of a loader that no table takes: it is recorded, or `--fast` does nothing for it."""

import sys
from typing import Any

from torch.utils.data import _DatasetKind

from onecopy._fast.recording import RECORDER, current_setup, find_decoders
from onecopy._fast.reporting import Name, keep_on_cpu, leave, must_be_fast
from onecopy._fast.trial import in_child
from onecopy._fast.unsupported import Unsupported
from onecopy._run import notices, settings

_SECONDS = 120


def first_batch_gains(loader: Any) -> bool:
    """Makes one batch in a fork. If that fails, the loader will say why for itself."""

    def work(folder: str) -> bool:
        try:
            kind, collates = loader._dataset_kind, loader._auto_collation
            fetcher = _DatasetKind.create_fetcher(kind, loader.dataset, collates, loader.collate_fn, False)
            return RECORDER.gains_in(fetcher.fetch, next(iter(loader._index_sampler)))
        except Exception:
            return True

    try:
        return bool(in_child(work, _SECONDS))
    except Unsupported:
        return True


def record_or_leave(loader: Any, name: Name, no_table: str | None) -> None:
    """`no_table` says why none takes it, and follows "because". With `--exact` none was asked."""
    setup = current_setup()
    RECORDER.start_anew()
    obstacle, is_cached = None, find_decoders()
    if not is_cached and not setup.operations:
        obstacle = setup.problem or "the program has not imported Pillow, whose work --fast would record"
        if "cv2" in sys.modules and settings.pixel_cache() is None:
            obstacle += ". With --cache-pixels, OpenCV would decode each image only once"
    elif must_be_fast(loader) and not first_batch_gains(loader):
        obstacle = "its first batch does nothing with Pillow or torchvision that --fast can record"
    if obstacle:
        leave(loader, name, f"{no_table}. Also, {obstacle}" if no_table else obstacle)
        return
    if setup.problem:
        notices.left_alone("some operations on images", setup.problem)
    notices.will_record(name.text, no_table, subject=name.subject, is_cached=is_cached)
    if settings.renders_on_gpu():
        keep_on_cpu(loader, name, "its loader is recorded, and only a table's can use the GPU")
