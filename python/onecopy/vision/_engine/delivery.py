"""Turns a batch's arrays into what a pipeline's caller asked for: arrays, tensors, or tensors on a device."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._errors import InputError, checked_choice, warn
from onecopy.vision._engine import gpu
from onecopy.vision._engine.pinning import Pinning
from onecopy.vision._engine.rendered import Pixels, RenderedBatch

if TYPE_CHECKING:
    import torch

    Array = NDArray[Any] | torch.Tensor


@dataclass
class Shipment:
    """What a model computes with, in the form and at the place that were asked for."""

    arrays: dict[str, Array]
    masks: list[Array]
    copied: torch.cuda.Event | None = None  # on a GPU, they are complete once it has happened


@dataclass
class _Rendering:
    """A pipeline that renders on its device has one of these for all its iterators."""

    decodes: bool
    latest: gpu.Gpu | None = None
    warned: set[str] = field(default_factory=set)


class Delivery:
    """Where and in which form batches go. `send` may run on another thread than `receive`, a batch ahead."""

    def __init__(
        self,
        output: str,
        device: torch.device | str | int | None,
        normalizes: bool = False,
        renders: bool = False,
        decodes: bool = False,
    ) -> None:
        if decodes and not renders:
            raise InputError("decode_on_device needs render_on_device=True. Pass that too, or leave it out.")
        if renders and device is None:
            raise InputError("render_on_device needs device='cuda'. Pass that too, or leave it out.")
        if normalizes and device is None:
            raise InputError("normalize_on_device needs device=. Pass that too, or leave it out.")
        self._torch: Any = None
        self._rendering = _Rendering(decodes) if renders else None
        self._gpu: gpu.Gpu | None = None  # is set by `bound`
        self._device: torch.device | None = None
        self._stream: torch.cuda.Stream | None = None
        self._streams: dict[int, torch.cuda.Stream] = {}
        self.pinning: Pinning | None = None  # is set by `bound`, for a GPU
        self.copies = False  # whether batches leave the CPU
        if checked_choice("output", output, "torch", "numpy") == "numpy":
            if device is not None:
                raise InputError("device= needs output='torch'.")
            return
        try:
            import torch
        except ImportError as error:
            raise InputError(
                f"batches are torch tensors, but {error}. Install torch, or pass output='numpy'."
            ) from None
        self._torch = torch
        try:
            self._device = None if device is None else torch.device(device)
        except (RuntimeError, TypeError) as error:
            raise InputError(f"device={device!r} is not a device of torch: {error}") from None
        self.copies = self._device is not None and self._device.type != "cpu"
        if renders and self._device and self._device.type != "cuda":
            raise InputError(f"render_on_device needs a CUDA device, not {device!r}. Leave it out.")
        # is_available() would start the driver, which a process that goes on to fork must not do.
        if self._device and self._device.type == "cuda" and not gpu.cuda().device_count():
            raise InputError(f"device={device!r}, but torch finds no GPU. Leave out device=.")

    def bound(self) -> Delivery:
        """Returns the delivery for one iterator, in which "cuda" has become the caller's current device."""
        if self._device is None or self._device.type != "cuda":
            return self
        cuda, bound = gpu.cuda(), copy.copy(self)
        index = cuda.current_device() if self._device.index is None else self._device.index
        # torch keeps freed memory by stream, so a new one for each epoch would hold more and more.
        if index not in self._streams:
            self._streams[index] = cuda.Stream(index)
        bound._device, bound._stream = self._torch.device("cuda", index), self._streams[index]
        bound.pinning = Pinning(index, masks=True)
        if self._rendering:
            bound._gpu = self._rendering.latest = gpu.opened(index, self._rendering.decodes)
        return bound

    @property
    def renderer(self) -> _core.Gpu | None:
        """The GPU that is to render the images, if any."""
        return self._gpu.native if self._gpu else None

    def report(self) -> dict[str, Any]:
        return {"gpu": gpu.report(self._rendering.latest)} if self._rendering else {}

    def on_host(self, array: NDArray[Any]) -> Array:
        """Returns an array that stays on the CPU, as a tensor if those were asked for."""
        return self._torch.from_numpy(array) if self._torch else array

    def _converted(self, rendered: RenderedBatch, value: Pixels | NDArray[Any]) -> Array:
        if not self._torch:
            return value.numpy() if isinstance(value, Pixels) else value
        tensor = value.tensor() if isinstance(value, Pixels) else rendered.tensor(value)
        if self._device is None or not self.copies:
            return tensor
        return tensor.to(self._device) if self._stream is None else gpu.copied_to(tensor, self._device)

    def _shipment(
        self, rendered: RenderedBatch, arrays: dict[str, Pixels | NDArray[Any]], masks: Iterable[Pixels]
    ) -> Shipment:
        return Shipment(
            {name: self._converted(rendered, value) for name, value in arrays.items()},
            [self._converted(rendered, each) for each in masks],
        )

    def send(
        self, rendered: RenderedBatch, arrays: dict[str, Pixels | NDArray[Any]], masks: Iterable[Pixels]
    ) -> Shipment:
        """Converts parts of a batch, of which "images" must be one."""
        if self._stream is None:
            shipment = self._shipment(rendered, arrays, masks)
            _normalize(rendered, shipment)
            return shipment
        with gpu.cuda().device(self._device), gpu.cuda().stream(self._stream):
            shipment = self._shipment(rendered, arrays, masks)
            has_left_host = self._stream.record_event()
            if rendered.has_gpu_images:
                rendered.hold_back(self._stream.cuda_stream)
            _normalize(rendered, shipment)
            shipment.copied = self._stream.record_event()
        # Only then can torch reuse the pinned blocks. This thread is a step ahead, and can wait.
        has_left_host.synchronize()
        return shipment

    def receive(self, shipment: Shipment) -> None:
        """Makes a shipment safe to use on the calling thread's stream."""
        if self._stream is None:
            return
        stream = gpu.cuda().current_stream(self._device)
        stream.wait_event(shipment.copied)
        # Otherwise their memory could go to the next copy while the model still reads it.
        tensors: list[Any] = [*shipment.arrays.values(), *shipment.masks]
        for tensor in tensors:
            tensor.record_stream(stream)
        if self._gpu and self._rendering:
            for work, why in self._gpu.troubles():
                if work not in self._rendering.warned:
                    self._rendering.warned.add(work)
                    warn(f"{work} on the CPU, because {why}.")


def split(instances: Array, offsets: list[int]) -> list[Array]:
    """Returns each image's part of an array of all instances, without copying."""
    if isinstance(instances, np.ndarray):
        return [instances[start:end] for start, end in itertools.pairwise(offsets)]
    # After a plain split, an edit of one part would make autograd refuse the others.
    return list(
        instances.unsafe_split_with_sizes([end - start for start, end in itertools.pairwise(offsets)])
    )


def _normalize(rendered: RenderedBatch, shipment: Shipment) -> None:
    """Applies a `Normalize` that was left for the device. The arithmetic is the native threads'."""
    normalize = rendered.recipe.normalize
    if not (normalize and rendered.recipe.normalizes_on_device):
        return
    import torch

    pixels: Any = shipment.arrays["images"]
    figures = [normalize._mean, [1 / each for each in normalize._std]]
    mean, factor = torch.tensor(figures, dtype=torch.float32, device=pixels.device)[..., None, None]
    images = (pixels - mean).mul_(factor).to(getattr(torch, normalize._dtype))
    if not rendered.is_uniform:
        for image, (height, width) in zip(images, rendered.size_list, strict=True):
            image[:, height:] = image[:, :, width:] = 0
    shipment.arrays["images"] = images
