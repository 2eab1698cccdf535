"""From the native arrays to the fields of a batch, as tensors on a device if need be."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from onecopy._errors import InputError, checked_choice
from onecopy.vision._batch import FOR_MODELS, mapped
from onecopy.vision._datasets import Datasets
from onecopy.vision._engine import Recipe

_LISTS = ("boxes", "labels", "masks", "polygons", "keypoints", "oriented_boxes", "crowds")
_ARRAYS = ("sizes", "original_sizes", "matrices")

Fields = dict[str, Any]


def _soft_labels(made: dict[str, Any], recipe: Recipe, datasets: Datasets) -> Any:
    soft = np.zeros((len(made["rows"]), recipe.first_label + len(datasets.categories)), np.float32)
    for sample, label, weight in made["label_weights"]:
        if label >= soft.shape[1]:
            raise InputError(
                f"{datasets.name}: mixing gives a weight for each class, but there is a label {label} and "
                f"only {len(datasets.categories)} categories. Name them all, as in Records(..., categories=)."
            )
        soft[sample, label] += weight
    return soft


def fields_of(made: dict[str, Any], recipe: Recipe, datasets: Datasets) -> Fields:
    fields = {
        "boxes": [],
        **{
            name: made[name]
            for name in (*_LISTS, *_ARRAYS, "label_maps", "instance_maps", "paths")
            if name in made
        },
    }
    fields["images"] = recipe.images(made)
    fields["image_ids"] = list(map(datasets.image_id, made["rows"]))
    fields["indices"] = np.array(made["rows"], np.int64)
    if "label_weights" in made:
        fields["soft_labels"] = _soft_labels(made, recipe, datasets)
    if np.isnan(made["matrices"]).any():  # some step did not say how it moves pixels
        del fields["matrices"]
    if views := datasets.views:
        for name, value in fields.items():
            if isinstance(value, list):
                fields[name] = [value[first : first + views] for first in range(0, len(value), views)]
            else:
                fields[name] = value.reshape(-1, views, *value.shape[1:])
    datasets.parts[0]._complete(fields)
    return fields


def _convert(fields: Fields, names: tuple[str, ...], convert: Callable[[Any], Any]) -> None:
    fields.update((name, mapped(fields[name], convert)) for name in names if name in fields)


class Delivery:
    """`send` may run on another thread than `receive`, and a batch ahead of it."""

    def __init__(self, output: str, device: Any, normalizes: bool = False) -> None:
        if normalizes and device is None:
            raise InputError("normalize_on_device needs device=. Pass that too, or leave it out.")
        self._torch: Any = None
        self._device: Any = None
        self._stream: Any = None
        self._streams: dict[int, Any] = {}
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
        # is_available() would start the driver, which a process that goes on to fork must not do.
        if self._is_cuda and not torch.cuda.device_count():
            raise InputError(f"device={device!r}, but torch finds no GPU. Leave out device=.")

    @property
    def _is_cuda(self) -> bool:
        return self._device is not None and self._device.type == "cuda"

    def bound(self) -> "Delivery":
        """For one iterator. "cuda" means the caller's device of now, which another thread does not know."""
        if not self._is_cuda:
            return self
        cuda, bound = self._torch.cuda, copy.copy(self)
        index = cuda.current_device() if self._device.index is None else self._device.index
        # torch keeps freed memory by stream, so a new one for each epoch would hold more and more.
        if index not in self._streams:
            self._streams[index] = cuda.Stream(index)
        bound._device, bound._stream = self._torch.device("cuda", index), self._streams[index]
        return bound

    def prepare_thread(self) -> None:
        """As on torch's own thread: pinning would copy in parallel, on cores that are busy decoding."""
        if self._is_cuda:
            self._torch.set_num_threads(1)

    @property
    def copies(self) -> bool:
        return self._device is not None and self._device.type != "cpu"

    @property
    def gpu(self) -> int | None:
        """Of one that is bound."""
        return None if self._stream is None else int(self._device.index)

    def send(self, fields: Fields, recipe: Recipe) -> None:
        if self._torch:
            _convert(fields, (*FOR_MODELS, *_ARRAYS, "indices"), self._torch.from_numpy)
        if self._stream is not None:
            return self._send_to_gpu(fields, recipe)
        if self.copies:
            _convert(fields, FOR_MODELS, lambda tensor: tensor.to(self._device))
        recipe.normalize_on_device(fields)

    def _send_to_gpu(self, fields: Fields, recipe: Recipe) -> None:
        on_host = dict(fields)
        with self._torch.cuda.device(self._device), self._torch.cuda.stream(self._stream):
            # The pool's memory is pinned already, so pin_memory() copies only the small arrays.
            _convert(
                fields, FOR_MODELS, lambda tensor: tensor.pin_memory().to(self._device, non_blocking=True)
            )
            has_left_host = self._stream.record_event()
            recipe.normalize_on_device(fields)
            fields["copied"] = self._stream.record_event()
        # Only then may the pool have its memory back. This thread is a step ahead, and can wait.
        has_left_host.synchronize()
        del on_host

    def receive(self, fields: Fields) -> None:
        if self._stream is None:
            return
        stream = self._torch.cuda.current_stream(self._device)
        stream.wait_event(fields.pop("copied"))
        # Otherwise their memory could go to the next copy while the model still reads it.
        for name in fields.keys() & FOR_MODELS:
            mapped(fields[name], lambda tensor: tensor.record_stream(stream))
