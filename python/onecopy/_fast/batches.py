"""Sends a sampler's batches to the driver, and makes the framework's own of what comes back."""

import array
import collections
import contextlib
import dataclasses
import itertools
import time
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch.utils.data._utils.pin_memory import pin_memory

from onecopy._fast.gpu_rendering import GpuRendering, pinned
from onecopy._fast.native_loader import NativeLoader
from onecopy._fast.translation import Indices, NotNative, Order
from onecopy._loader import rng
from onecopy._run import notices
from onecopy.vision._engine import (
    WINDOW_LENGTH,
    Driver,
    Pinning,
    PointBatch,
    PointRecipe,
    Positions,
    Recipe,
    RenderedBatch,
    Stats,
)


@dataclass(slots=True)
class _Run:
    """These samples of a batch follow each other and share a recipe. The threads make them together."""

    part: int
    indices: Indices  # within that part
    orders: list[Order] | None  # None if each sample is the image of its own index
    recipe: Recipe | PointRecipe
    first: int  # position
    end: int
    rendered: RenderedBatch | PointBatch | None = None


@dataclass(slots=True)
class Request:
    """The sampler has asked for this batch."""

    indices: list[Any]
    seed: int | None
    runs: list[_Run] = field(default_factory=list)  # none, if the threads cannot take its indices
    image_count: int = 0
    needs_host: bool = False  # the framework's own code must make or join its samples

    @property
    def rendered(self) -> list[RenderedBatch]:
        """Those of its runs of images that the threads have finished."""
        return [run.rendered for run in self.runs if isinstance(run.rendered, RenderedBatch)]

    @property
    def pixel_count(self) -> int:
        """The number of pixels in its rendered images."""
        return sum(int(each.sizes.prod(1).sum()) for each in self.rendered)

    @property
    def has_gpu_images(self) -> bool:
        return any(each.has_gpu_images for each in self.rendered)

    def bring_to_host(self) -> None:
        self.needs_host = True
        for each in self.rendered:
            each.bring_to_host()


def _without_advice(problem: str) -> str:
    """Removes the end of an error's text, which is meant for the users of a Pipeline."""
    return problem.partition(" This is image id")[0].partition(" Or pass on_error=")[0]


class NativeBatches:
    """It queues batches: `add`, `submit`, `wait` and `drop_oldest`. It serves one epoch at a time."""

    def __init__(
        self,
        loader: NativeLoader,
        driver: Driver,
        seed: int,
        pinning: Pinning | None = None,
        rendering: GpuRendering | None = None,
    ) -> None:
        self._rendering = rendering
        self.loader, self._driver, self._seed, self._pinning = loader, driver, seed, pinning
        self.stats = Stats(loader.name, warns=False)
        self._recipes: dict[tuple[int, Hashable], Recipe | PointRecipe] = {}
        self._epoch = 0
        self.start_epoch()

    def start_epoch(self) -> None:
        """Drops what is left of the last epoch."""
        self._driver.cancel()
        self._epoch += 1
        self._keys = array.array("Q")  # each NumPy call would cost ten times as much after a model's step
        self._keys_start = 0  # the position of the first of them
        self._waiting: collections.deque[Request] = collections.deque()
        self._submitted: collections.deque[Request] = collections.deque()

    def follow_files(self) -> None:
        """Workers that last read each file anew in every epoch, so ours must too. It raises Unsupported."""
        for part in self.loader.parts:
            if part.follow_files():
                self._recipes.clear()

    def __len__(self) -> int:
        return len(self._waiting) + len(self._submitted)

    @property
    def lacks_partners(self) -> bool:
        """An epoch's first samples take their partners from those that follow them."""
        is_early = self._keys_start + len(self._keys) < WINDOW_LENGTH
        return is_early and any(run.recipe.mixes for request in self._waiting for run in request.runs)

    def _add_run(self, request: Request, part: int, indices: Indices, orders: list[Order] | None) -> None:
        variant = orders[0].variant if orders else None
        if (recipe := self._recipes.get((part, variant))) is None:
            recipe = self._recipes[part, variant] = self.loader.parts[part].recipe(variant, self._seed)
        rows = [row for order in orders for row in order.rows] if orders else indices.tolist()
        first = self._keys_start + len(self._keys)
        # Each place has its own random numbers. Ranks differ by their seeds and their samples, as in torch.
        place = first if request.seed is None else request.seed + request.image_count
        self._keys.fromlist([(at & 0xFFFFFFFF) << 32 | row for at, row in enumerate(rows, place)])
        request.image_count += len(rows)
        request.runs.append(_Run(part, indices, orders, recipe, first, first + len(rows)))

    def _add_part(self, request: Request, part: int, indices: Indices) -> None:
        translation = self.loader.parts[part].translation
        if not translation.has_orders:
            self._add_run(request, part, indices, None)
            return
        start = 0
        for _, group in itertools.groupby(
            map(translation.order, indices.tolist()), lambda order: order.variant
        ):
            orders = list(group)
            self._add_run(request, part, indices[start : start + len(orders)], orders)
            start += len(orders)

    def add(self, indices: Iterable[Any], seed: int | None = None) -> Request:
        """Queues a batch. Its random numbers come from `seed`, or else from its place in the epoch."""
        request = Request(list(indices), seed)
        if (located := self.loader.locate_any(request.indices)) is None:
            self._waiting.append(request)
            return request
        parts, own = located
        if parts is None:
            self._add_part(request, 0, own)
        else:
            starts = [0, *(np.flatnonzero(np.diff(parts)) + 1).tolist(), len(own)]
            for start, end in itertools.pairwise(starts):
                self._add_part(request, int(parts[start]), own[start:end])
        self._waiting.append(request)
        return request

    def add_apart(self, indices: Iterable[Any]) -> None:
        """Queues a batch whose orders may draw from the global generators, which are not the trainer's."""
        with rng.preserved():
            rng.seed_all(rng.derive_seed(self._seed, self._epoch, "at", self._keys_start + len(self._keys)))
            self.add(indices)

    def _can_join(self, request: Request) -> bool:
        """Tells whether the batch makers can make one batch of its runs."""
        return len(request.runs) == 1 or (
            bool(request.runs) and self.loader.parts[0].translation.join_batches is not None
        )

    def _suits_gpu(self, request: Request) -> bool:
        return self._can_join(request) if self.loader.batch_makers else bool(request.runs)

    def _follow(self, scripts: list[list[float]]) -> None:
        scripted: dict[int, Recipe | PointRecipe] = {}
        for run in (run for request in self._waiting for run in request.runs):
            if id(run.recipe) not in scripted:
                native: Any = run.recipe.native.with_scripts(scripts)
                scripted[id(run.recipe)] = dataclasses.replace(run.recipe, native=native)
            run.recipe = scripted[id(run.recipe)]

    def submit(self, scripts: list[list[float]] | None = None) -> None:
        """Hands all that has been added to the threads. A trial gives a script for each image."""
        if scripts:
            self._follow(scripts)
        gpu = self._rendering.current() if self._rendering and self._waiting else None
        if gpu and self._pinning and self._pinning.device != gpu.index:
            self._pinning = Pinning(gpu.index)  # or the threads would start a context on the current one
        while self._waiting:
            self._submitted.append(request := self._waiting.popleft())
            renderer = gpu.native if gpu and self._suits_gpu(request) else None
            for run in request.runs:
                positions = Positions.around(run.first, run.end, self._keys, self._keys_start)
                continues = run is not request.runs[0]
                self._driver.submit(run.recipe, self._epoch, positions, self._pinning, continues, renderer)
                del self._keys[: positions.start - self._keys_start]
                self._keys_start = positions.start

    def wait(self, timeout: float | None = None) -> Request | None:
        """Returns the oldest batch once it is rendered. Returns None after `timeout` seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        for run in self._submitted[0].runs:
            if run.rendered is None:
                run.rendered = self._driver.take(deadline and deadline - time.monotonic())
                if run.rendered is None:
                    return None
                self.stats.count(run.rendered)
        if self._rendering:
            self._rendering.receive(self._submitted[0].rendered)
        return self._submitted[0]

    def drop_oldest(self) -> None:
        self._submitted.popleft()

    def _native_samples(self, run: _Run) -> Iterator[Any]:
        """Yields each sample, or in its place a NotNative that says why there is none."""
        rendered, translation = run.rendered, self.loader.parts[run.part].translation
        assert rendered is not None
        numbers = {place: number for number, place in enumerate(rendered.samples.tolist())}
        failures, place = iter(rendered.failures), 0
        for index, order in zip(run.indices.tolist(), run.orders or itertools.repeat(None), strict=False):
            order = order or Order([index])
            places, place = range(place, place + len(order.rows)), place + len(order.rows)
            problems = [str(next(failures)) for each in places if each not in numbers]
            # A damaged image may be a partner in any sample of a batch that mixes.
            suspects = rendered.damage if run.recipe.mixes else [numbers.get(each, -1) for each in places]
            problems += [rendered.damage[number] for number in suspects if number in rendered.damage]
            try:
                if problems:
                    raise NotNative(_without_advice(problems[0]))
                yield translation.sample_in(rendered, [numbers[each] for each in places], index, order)
            except NotNative as reason:
                yield reason

    def native_samples(self, request: Request) -> list[Any]:
        """Returns the samples of a rendered batch. Raises NotNative if the threads could not make one."""
        samples = [sample for run in request.runs for sample in self._native_samples(run)]
        if not samples:
            raise NotNative(f"their sampler gives {request.indices!r:.60}")
        for sample in samples:
            if isinstance(sample, NotNative):
                raise sample
        return samples

    def samples(self, request: Request) -> list[Any]:
        """Returns the samples of a rendered batch. The framework's own code makes those that ours cannot.

        That code may get over what ours does not, and else raises what it always would.
        """
        loader = self.loader
        if not request.runs:
            notices.left_some(f"batches of {loader.name}", f"their sampler gives {request.indices!r:.60}")
            return [loader.dataset[index] for index in request.indices]
        if request.has_gpu_images:
            with contextlib.suppress(NotNative):
                if not loader.batch_makers:  # whose collate_fn need not take images on a GPU
                    return self.native_samples(request)
            request.bring_to_host()
        samples: list[Any] = []
        for run in request.runs:
            for index, sample in zip(run.indices.tolist(), self._native_samples(run), strict=True):
                if isinstance(sample, NotNative):
                    notices.left_some(f"samples of {loader.name}", str(sample))
                    request.needs_host = True
                    # Only a snapshot's part is safe from edits, and only it is sure to give finished samples.
                    if loader.has_snapshot:
                        sample = loader.parts[run.part].translation.dataset[index]
                    else:
                        sample = loader.dataset[request.indices[len(samples)]]
                samples.append(sample)
        return samples

    def collated(self, request: Request) -> object:
        """Returns what collate_fn gives for the samples of a rendered batch."""

        def collate() -> tuple[object, bool]:
            batch = self.loader.collate_fn(self.samples(request))
            return batch, request.needs_host or not self._suits_gpu(request)

        if self._rendering is None:
            return collate()[0]
        return self._rendering.collated(collate, self.loader.parts[0].translation)

    def native_batch(self, request: Request) -> object:
        """Returns what collate_fn, and then pinning, would give. Raises NotNative if it cannot."""
        loader, pieces = self.loader, []
        join = loader.parts[0].translation.join_batches
        if not loader.batch_makers:
            raise NotNative("its table makes no whole batches")
        if not self._can_join(request):
            raise NotNative("its samples need several recipes")
        for run in request.runs:
            assert run.rendered is not None
            if run.rendered.failures or run.rendered.damage:
                request.bring_to_host()
                self.native_samples(request)  # which raises, with the reason
            pieces.append(loader.batch_makers[run.part](run.indices, run.rendered, self._pinning is not None))
        return join(pieces) if join and len(pieces) > 1 else pieces[0]

    def batch(self, request: Request) -> object:
        """Returns what a worker and the pinning thread would give for a rendered batch."""
        with contextlib.suppress(NotNative):
            return self.native_batch(request)
        with rng.preserved():  # a worker's draws are not the trainer's
            rng.seed_all(rng.derive_seed(self._seed, self._epoch, self.stats.counts["batches"]))
            batch = self.collated(request)
        if not self._pinning:
            return batch
        return pinned(batch) if self._rendering else pin_memory(batch)
