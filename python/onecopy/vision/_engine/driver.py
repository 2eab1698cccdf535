"""The only user of the native engine."""

import math
import os
import time

from onecopy import _core
from onecopy._os.resources import cores_of_rank
from onecopy.vision._engine.pinning import Pinning
from onecopy.vision._engine.points import PointBatch, PointRecipe
from onecopy.vision._engine.positions import Positions
from onecopy.vision._engine.recipe import Recipe
from onecopy.vision._engine.rendered import RenderedBatch

_MAX_DEFAULT_THREADS = 16
# This many files may be read at once for each thread that decodes. That hides a latency of about as many
# images' work.
_READERS_PER_THREAD = 16
_MAX_READERS = 128
_MORE_FOR_REMOTE = 3
# `Capacity` in src/engine/engine.h explains these four, and docs/pipeline.md states them.
_READ_AHEAD_PER_THREAD = 4 << 20
_QUICK_FILE_BYTES = 64 << 20
_MAX_FILE_BYTES = 1 << 30
_RENDER_AHEAD_PER_THREAD = 64 << 20
# Python handles a signal only between two native waits.
_WAIT_SECONDS = 0.05


def default_threads() -> int:
    """Returns this rank's share of the cores, up to 16."""
    return min(cores_of_rank(), _MAX_DEFAULT_THREADS)


class Driver:
    """Native threads that make batches, which come back in the order submitted.

    The threads start with the first batch and outlive an epoch. They end with `close()` or with this object.
    One thread at a time may call. What to do about a batch's `failures` is up to the caller.

    A forked child gets threads of its own. But the batches that were under way stay in the parent, so
    until the child cancels those, `submit` and `take` raise.
    """

    keeps_draws = False  # tests set it, to get `RenderedBatch.parameters`

    def __init__(self, threads: int, is_remote: bool = False) -> None:
        self.threads = threads
        self._depth = _MORE_FOR_REMOTE if is_remote else 1
        self._readers = min(_READERS_PER_THREAD * threads, _MAX_READERS) * self._depth
        self._engine: _core.Engine | None = None
        self._pid = os.getpid()
        # The engine numbers these batches, so that no interrupt can put the two out of step.
        self._submitted: dict[int, tuple[Recipe | PointRecipe, Pinning | None]] = {}

    def batches_to_submit(self, images_per_batch: int) -> int:
        """Returns how many batches must be under way to keep every thread and reader busy."""
        rendered = max(2, math.ceil(2 * self.threads / images_per_batch))
        return rendered + 1 + math.ceil(self._readers / images_per_batch)

    @property
    def pending(self) -> int:
        """The number of batches that were submitted, and neither taken nor cancelled."""
        return self._engine.pending if self._engine else 0

    def _started(self) -> _core.Engine:
        if self._engine is None or (not self._engine.pending and self._pid != os.getpid()):
            read_ahead = _READ_AHEAD_PER_THREAD * self.threads * self._depth
            self._engine = _core.Engine(
                threads=self.threads,
                max_readers=self._readers,
                read_ahead_bytes=read_ahead,
                max_quick_file_bytes=_QUICK_FILE_BYTES + read_ahead,
                max_file_bytes=_MAX_FILE_BYTES,
                render_ahead_bytes=_RENDER_AHEAD_PER_THREAD * self.threads,
            )
            self._pid = os.getpid()
        return self._engine

    def submit(
        self,
        recipe: Recipe | PointRecipe,
        epoch: int,
        positions: Positions,
        pinning: Pinning | None = None,
        continues: bool = False,
        gpu: _core.Gpu | None = None,
    ) -> None:
        """Asks for a batch. Any number may wait, since the engine bounds what it reads and renders ahead.

        `continues` says that the trainer takes this batch together with the one before, so that the two count
        as one. Until the next `cancel()`, a position of an epoch must always have the same key. With `gpu`
        the images are rendered there, if they can be.
        """
        engine = self._started()
        self._submitted[engine.taken + engine.pending] = recipe, pinning
        device = pinning.device if pinning else None
        if isinstance(recipe, PointRecipe):
            keys = positions.keys[positions.batch_start : positions.batch_start + positions.batch_size]
            recipe.native.submit(engine, epoch, keys.tobytes(), device, continues)
            return
        engine.submit(
            recipe.native,
            recipe.native_extras,
            epoch,
            positions.start,
            positions.keys.tobytes(),
            positions.batch_start,
            positions.batch_size,
            device,
            pinning is not None and pinning.masks,
            continues,
            self.keeps_draws,
            gpu,
        )

    def take(self, timeout: float | None = None) -> RenderedBatch | PointBatch | None:
        """Returns the oldest batch, of which there must be one, or None after `timeout` seconds.

        After a time-out, or a Ctrl-C while it waits, that batch is still the oldest.
        """
        engine = self._engine
        assert engine is not None, "no batch was submitted"
        if not engine.wait(0.0) and not _is_finished_within(engine, timeout):
            return None
        recipe, pinning = self._submitted[number := engine.taken]
        batch: RenderedBatch | PointBatch
        if isinstance(recipe, PointRecipe):
            batch = PointBatch(engine, recipe)
        else:
            recipe.origins.enforce_budgets()
            batch = RenderedBatch(engine, recipe, pinning)
        del self._submitted[number]
        return batch

    def cancel(self) -> None:
        """Drops the batches that are under way, and the images that they share. It waits for nothing."""
        if self._pid != os.getpid():
            self._engine = None
        if self._engine:
            self._engine.cancel()
        self._submitted.clear()

    def close(self) -> None:
        """Cancels, ends the threads and frees their memory. A later batch starts new ones."""
        self._engine = None
        self._submitted.clear()


def _is_finished_within(engine: _core.Engine, timeout: float | None) -> bool:
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        if engine.wait(min(left, _WAIT_SECONDS)):
            return True
    return False
