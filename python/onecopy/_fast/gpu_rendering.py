"""`--gpu`: says which loaders may render on the GPU, finds that GPU, and hands its batches to the trainer."""

import collections
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from onecopy._fast.functions import name_of_function
from onecopy._fast.native_loader import NativeLoader
from onecopy._fast.reporting import Name, keep_on_cpu, must_be_fast, refusal_of_cpu
from onecopy._fast.translation import Translation
from onecopy._run import notices, settings
from onecopy.vision._engine import RenderedBatch, gpu

# A prefetcher reads a batch on a stream that we do not know. By the time that it has asked for this many
# more, it has made the trainer's stream wait for that one, so torch can tell when the memory is free.
_KEPT_BATCHES = 2
# To free these in a forked child would call CUDA.
_inherited: list[object] = []


def is_possible() -> bool:
    """Tells whether `--gpu` was given, and nothing shows so far that this process cannot follow it."""
    return settings.renders_on_gpu() and gpu.obstacle() is None and gpu.failed() is None


def why_on_cpu(loader: DataLoader[Any], native: NativeLoader) -> str | None:
    translations = [part.translation for part in native.parts]
    if reason := next(filter(None, (each.why_on_cpu for each in translations)), None):
        return reason
    if native.has_snapshot:
        return None
    collate_fn = native.collate_fn
    collates = all(each.collates_on_gpu(collate_fn) for each in translations)
    if loader.num_workers and (collates or translations[0].batch_maker(collate_fn)):
        return "its samples are made in worker processes, which cannot use the trainer's GPU"
    if not collates:
        name = name_of_function(collate_fn)
        return f"its collate_fn, {name}, would get the images, and may need them on the CPU"
    return next(filter(None, (each.why_on_cpu_without_workers for each in translations)), None)


class GpuRendering:
    """It serves one iterator. Its batches come from the CPU until the program has a tensor on some GPU."""

    def __init__(self, loader: DataLoader[Any], name: Name) -> None:
        self._name = name
        self._gpu: gpu.Gpu | None = None
        self._kept: collections.deque[list[object]] = collections.deque(maxlen=_KEPT_BATCHES)
        self._is_required = must_be_fast(loader)
        self._has_rendered = self._has_decoded = False

    def __del__(self) -> None:
        if self._gpu and self._gpu.is_inherited:
            _inherited.append(self._kept)

    def _used_by_program(self) -> int | None:
        try:
            return gpu.used_by_program()
        except RuntimeError:
            _no_gpu(self._name, "the program's allocator does not tell which GPU it uses", self._is_required)
            return None

    def current(self) -> gpu.Gpu | None:
        """Returns where a batch that is submitted now is to be rendered."""
        if self._gpu is None and (index := self._used_by_program()) is not None:
            self._gpu = gpu.opened(index, settings.decodes_on_gpu())
            if self._gpu.native is None:
                _no_gpu(self._name, self._gpu.problem, self._is_required)
        return None if self._gpu is None or self._gpu.is_inherited else self._gpu

    def is_usable(self) -> bool:
        """Opens the program's GPU, if it has one by now. Returns False if that renders no batches."""
        self.current()
        if self._gpu:
            self._report(self._gpu)
        return not (self._gpu and self._gpu.problem)

    def outlook(self) -> str:
        """Returns the end of the loader's line."""
        return "renders on the GPU" if self._gpu else "will render on the GPU once the program uses one"

    def _report(self, used: gpu.Gpu) -> None:
        for work, why in used.troubles():
            notices.on_cpu(work, why)
        if used.decodes and not self._has_decoded and used.counts["decoded"]:
            self._has_decoded = True
            notices.decoded_on_gpu()

    def receive(self, parts: list[RenderedBatch]) -> None:
        """Makes the parts of one batch safe to use. Afterwards all of them are on the GPU, or none."""
        if (used := self._gpu) is None or used.is_inherited:
            return
        there = [each for each in parts if each.has_gpu_images]
        if used.decodes or len(there) < len(parts):
            self._report(used)
        self._kept.append([each.pixel_block for each in there])
        if not there:
            return
        used.hand_over([*there])
        if not self._has_rendered:
            self._has_rendered = True
            notices.rendered_on_gpu(self._name.text)
        if len(there) < len(parts):
            for each in there:
                each.bring_to_host()

    def collated(self, collate: Callable[[], tuple[Any, bool]], translation: Translation[Any]) -> Any:
        """Collates the batch that was last received, and makes the result as safe to use as its parts.

        `collate` also tells whether the batch's own samples have kept it on the CPU. It is then copied, or a
        program that joins the images of two batches would fail at the first damaged file.
        """
        if (used := self._gpu) is None or used.is_inherited or (used.problem and not self._kept[-1]):
            return collate()[0]

        def lent(images: torch.Tensor) -> torch.Tensor:
            if needs_copy:
                with contextlib.suppress(RuntimeError):  # for lack of memory
                    images = gpu.copied_to(images, torch.device("cuda", used.index))
            if images.is_cuda:
                self._kept[-1].append(images)
                images.record_stream(stream)
            return images

        with used.beside_model() as stream:
            batch, needs_copy = collate()
            for tensor in _on_gpu_in(batch):  # as labels are, where that is the default device
                tensor.record_stream(stream)
            return translation.with_moved_images(batch, lent)


def _no_gpu(name: Name, why: str, is_required: bool) -> None:
    if is_required:
        raise refusal_of_cpu(name, why)
    notices.on_cpu("images are rendered", why)


def rendering_for(loader: DataLoader[Any], native: NativeLoader, name: Name) -> GpuRendering | None:
    """Returns None, and says why, if `--gpu` does nothing for this loader."""
    if why := gpu.obstacle():
        _no_gpu(name, why, must_be_fast(loader))
        return None
    if failed := gpu.failed():  # what has gone wrong in the middle of a job must not end it
        _no_gpu(name, failed.problem, must_be_fast(loader) and failed.native is None)
        return None
    if why := why_on_cpu(loader, native):
        keep_on_cpu(loader, name, why)
        return None
    rendering = GpuRendering(loader, name)
    notices.awaits_gpu()
    return rendering if rendering.is_usable() else None


def _is_on_gpu(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_cuda


def _on_gpu_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _on_gpu_in(each)
    elif _is_on_gpu(value):
        yield value


def pinned(batch: Any) -> Any:
    """Does what torch's `pin_memory` does, but passes over the tensors on a GPU, which that refuses."""
    kind = type(batch)
    if kind is dict:
        return {name: pinned(each) for name, each in batch.items()}
    if kind is list or kind is tuple:
        return type(pin_memory(kind()))(map(pinned, batch))
    if _is_on_gpu(batch) or any(map(_is_on_gpu, getattr(batch, "__dict__", {}).values())):
        return batch
    return pin_memory(batch)
