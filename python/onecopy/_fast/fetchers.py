"""Makes a batch's samples on native threads beneath torch's own iterator, where torch would make them.

That is in the trainer if the loader has no workers, and else in each worker. collate_fn then runs as ever.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import _DatasetKind, get_worker_info

from onecopy._fast.batches import NativeBatches
from onecopy._fast.datasets import translated
from onecopy._fast.declarations import collecting, require_defaults
from onecopy._fast.drivers import IdleDriver
from onecopy._fast.edits import EditWatch
from onecopy._fast.gpu_rendering import GpuRendering, pinned
from onecopy._fast.native_loader import NativeLoader
from onecopy._fast.self_check import checked_loader
from onecopy._fast.trial import CodeWatch, settings_of
from onecopy._fast.unsupported import Unsupported
from onecopy._run import notices
from onecopy.vision._engine import default_threads

_MOST_PATCHES = 4  # in an epoch, since each may need a trial


def _collated(batches: NativeBatches, indices: list[Any]) -> object:
    # From the generator that the framework's steps would use, so that seeds work as in a plain run.
    loader = batches.loader
    batches.add(indices, loader.parts[0].translation.draw_seed() if loader.is_random else None)
    try:
        batches.submit()
        request = batches.wait()
        batches.drop_oldest()
    except BaseException:  # as Ctrl-C, after which torch goes on with the next batch
        batches.start_epoch()
        raise
    assert request is not None
    return batches.collated(request)


class NativeFetcher:
    """It stands in for torch's fetcher. As there, an edit or a patch counts from the next batch on."""

    def __init__(
        self,
        native: NativeLoader,
        idle_driver: IdleDriver,
        stream: Iterator[list[Any]] | None,
        rendering: GpuRendering | None = None,
        pins: bool = False,
    ) -> None:
        """With `pins` it does the iterator's pinning, which would fail on images that are on a GPU."""
        self._rendering, self._pins = rendering, pins
        self._dataset, self._collate_fn, self._registry = native.dataset, native.collate_fn, native.registry
        self._idle_driver, self._driver, self._stream = idle_driver, idle_driver.borrow(), stream
        self._batches: NativeBatches | None = None
        self._has_stored_edits, self._patches = False, 0
        self._seconds: dict[str, float] = {}
        self._use(native)

    def __del__(self) -> None:
        self._idle_driver.give_back(self._driver)

    def stage_seconds(self) -> dict[str, float]:
        return self._seconds

    def _use(self, native: NativeLoader) -> None:
        native.remember_records()
        self._settings, self._code = (
            settings_of(native.declarations),
            CodeWatch(native.reach, native.declarations),
        )
        suits_gpu = all(part.translation.collates_on_gpu(self._collate_fn) for part in native.parts)
        rendering = self._rendering if suits_gpu else None  # an edit may have changed its samples' form
        self._batches = NativeBatches(native, self._driver, seed=0, rendering=rendering)
        self._seconds = self._batches.stats.seconds = self._seconds or self._batches.stats.seconds
        self._edits = EditWatch(self._dataset)

    def _translate_again(self) -> None:
        try:
            self._use(checked_loader(self._dataset, self._collate_fn, self._registry, replaces_workers=False))
        except Unsupported as reason:
            notices.left_some(f"batches of {type(self._dataset).__name__}", f"after an edit, {reason}")
            self._batches = None

    def _follow_steps(self, native: NativeLoader) -> None:
        """Translates the dataset again. Its records are stored again only if they or the steps are others."""
        try:
            with collecting() as declarations:
                translations, locate = translated(self._dataset, self._registry)
            require_defaults(declarations, native.reach.mentioned)
            is_same = (
                settings_of(declarations) == self._settings
                and len(translations) == len(native.parts)
                and all(
                    part.adopt(translation)
                    for part, translation in zip(native.parts, translations, strict=True)
                )
            )
        except Exception:
            is_same = False
        if is_same and native.default_dtype == torch.get_default_dtype():
            native.locate, self._edits = locate, EditWatch(self._dataset)
        else:
            self._translate_again()

    def _has_edited_record(self, native: NativeLoader, indices: list[Any]) -> bool:
        if (located := native.locate_any(indices)) is None:
            return False
        parts, own = located
        numbers = [0] * len(own) if parts is None else parts.tolist()
        return any(
            native.parts[part].is_edited(index) for part, index in zip(numbers, own.tolist(), strict=True)
        )

    def _follow_patch(self) -> None:
        self._patches += 1
        if self._patches <= _MOST_PATCHES:
            self._translate_again()
            return
        notices.left_some(
            f"batches of {type(self._dataset).__name__}", "the program keeps patching its library"
        )
        self._batches = None

    def _can_make(self, indices: list[Any]) -> bool:
        if self._batches is not None and self._code.has_seen_patch():
            self._follow_patch()
        if self._batches is not None and self._edits.has_seen_edit():
            self._follow_steps(self._batches.loader)
        if self._batches is None or not self._has_edited_record(self._batches.loader, indices):
            return self._batches is not None
        if self._has_stored_edits:  # a program that edits at every step must not wait for a store each time
            notices.left_some(
                f"batches of {self._batches.loader.name}", "the program keeps editing its records"
            )
            return False
        self._has_stored_edits = True
        self._translate_again()
        return self._batches is not None

    def fetch(self, indices: Any) -> object:
        indices = next(self._stream) if self._stream else list(indices)
        if self._can_make(indices) and self._batches is not None:
            batch = _collated(self._batches, indices)
        else:
            batch = self._collate_fn([self._dataset[index] for index in indices])
        return pinned(batch) if self._pins else batch


class WorkerFetcher(NativeFetcher):
    """`onecopy profile` times this one as a worker's."""

    _has_started = False

    def start_epoch(self) -> "WorkerFetcher":
        """A worker that lasts asks for its fetcher anew in each epoch."""
        try:
            if self._has_started and self._batches is not None:
                self._batches.follow_files()
        except Unsupported:
            self._translate_again()
        self._has_started = True
        return self


class WorkerStart:
    """This takes the place of worker_init_fn. It gives torch's loop our fetcher, and calls that function."""

    def __init__(self, init: Callable[[int], None] | None, native: NativeLoader) -> None:
        self.init, self._collate_fn, self._registry = init, native.collate_fn, native.registry
        native.remember_records()  # once, for all the workers of every epoch
        self._native: NativeLoader | None = native
        self._threads, self._reach = default_threads(), native.reach

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the translation. A spawned worker translates its own copy of the dataset."""
        return {**vars(self), "_native": None}

    def _install_fetcher(self, dataset: Any, threads: int) -> None:
        native = self._native or NativeLoader(dataset, self._collate_fn, self._registry)
        native.reach = self._reach
        fetcher = WorkerFetcher(native, IdleDriver(threads), stream=None)
        stock: Callable[..., object] = _DatasetKind.create_fetcher

        def create_fetcher(kind: int, given: object, *more: Any) -> object:
            # The dataset may run a loader of its own.
            return fetcher.start_epoch() if given is dataset else stock(kind, given, *more)

        _DatasetKind.create_fetcher = staticmethod(create_fetcher)  # type: ignore[method-assign]

    def __call__(self, worker_id: int) -> None:
        info = get_worker_info()
        assert info is not None
        try:
            self._install_fetcher(info.dataset, math.ceil(self._threads / info.num_workers))
        except Exception as error:
            notices.left_some(f"batches of {type(info.dataset).__name__}", f"in a worker, {error}")
        if self.init:  # last, so that the fetcher sees its edits
            self.init(worker_id)
