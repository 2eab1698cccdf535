"""vision.Pipeline."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

from onecopy import _core
from onecopy._errors import ArgumentTypeError, InputError, checked_choice, checked_integer
from onecopy._os.resources import cores_of_rank
from onecopy.vision._arguments import checked_number, is_opencv
from onecopy.vision._batch import Batch
from onecopy.vision._delivery import Delivery
from onecopy.vision._feed import Capacity, Epoch, Feed
from onecopy.vision._iterator import BatchIterator
from onecopy.vision._labels import report_validation, wanted_labels
from onecopy.vision._position import Position
from onecopy.vision._ranks import rank_and_world_size
from onecopy.vision._recipe import Recipe, Settings
from onecopy.vision._source import Source
from onecopy.vision._stats import Stats

if TYPE_CHECKING:
    import torch
    import typing_extensions
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    from onecopy.vision._options import Options, Transforms

    Item = typing_extensions.TypeVar("Item", default=Any)
else:
    Item = TypeVar("Item")

_MAX_DEFAULT_THREADS = 16


def _remainder(drop_last: bool, exactly_once: bool, endless: bool, repeats: bool) -> _core.Remainder:
    if exactly_once and (drop_last or endless or repeats):
        raise InputError("exactly_once cannot go with drop_last, endless or repeat_threshold. Leave one out.")
    if drop_last or exactly_once:
        return _core.Remainder.DROP if drop_last else _core.Remainder.KEEP
    return _core.Remainder.FILL_BATCHES if endless else _core.Remainder.REPEAT


class Pipeline(Generic[Item]):
    """Batches of decoded, transformed and padded images with their labels, made by native threads.

    Each `iter()` is the next epoch. A batch depends only on the seed, the epoch and the rank, never on
    `threads`.

    Args:
        dataset: A `Detection`, `Segmentation`, `ImageFolder`, `Records`, `Video` or `Cameras`.
        transforms: This module's transforms, or a function from the epoch's number to a list of them.
        batch_size: Samples in a batch, on this rank.
        shuffle: Another order in each epoch.
        seed: Of the order and of every transform. Give all ranks the same.
        drop_last: Leave out a last batch that would be short.
        group_by_aspect: Keep landscapes and portraits in separate batches. The default follows `shuffle`.
        skip_empty: Leave out images with no annotation but crowds.
        repeat_threshold: LVIS's repeat-factor sampling: categories in under this share of the images come
            more often.
        endless: Go from one epoch into the next without stopping.
        exactly_once: For evaluation: repeat no sample to even out the ranks.
        first_label: The label of the first category. torchvision's detectors need 1.
        masks: "bits" gives `batch.masks`, and "polygons" gives `batch.polygons`.
        keypoints: True gives `batch.keypoints`. Pass their names if the categories do not list them.
        oriented_boxes: True gives `batch.oriented_boxes`.
        crowds: Keep crowds (and VOC's difficult objects), and mark them in `batch.crowds`.
        interpolation: Whose bilinear resize to match: "pillow" or "opencv".
        bgr: Channels in OpenCV's order.
        channels_last: Lay out `batch.images` as torch's `channels_last` does.
        rank: This process's share of the data. By default from torch.distributed, or from RANK.
        world_size: The number of shares. By default from torch.distributed, or from WORLD_SIZE.
        threads: That decode. The default is this rank's share of the cores, up to 16.
        output: "torch" for tensors, or "numpy" for arrays.
        device: Where to copy each batch, one step ahead.
        then: A function of a batch, whose result the iterator gives instead.
        on_error: With "skip", a bad image or annotation is left out, counted in `stats()` and warned of.

    Raises:
        onecopy.Error: If an argument is wrong, or a record is and `on_error` is "raise". A bad image file
            raises when its batch is due.

    Example:
        >>> steps = [vision.Resize(640, keep_ratio=True), vision.RandomFlip()]
        >>> for batch in vision.Pipeline(vision.Detection("data.yaml"), steps, batch_size=16, shuffle=True):
        ...     print(batch.images.shape, batch.boxes[0])
    """

    @overload
    def __init__(
        self: Pipeline[Batch[torch.Tensor]],
        dataset: Source,
        transforms: Transforms = (),
        *,
        output: Literal["torch"] = ...,
        then: None = None,
        **options: Unpack[Options],
    ) -> None: ...
    @overload
    def __init__(
        self: Pipeline[Batch[NDArray[Any]]],
        dataset: Source,
        transforms: Transforms = (),
        *,
        output: Literal["numpy"],
        then: None = None,
        **options: Unpack[Options],
    ) -> None: ...
    @overload
    def __init__(
        self,
        dataset: Source,
        transforms: Transforms = (),
        *,
        output: Literal["torch", "numpy"] = ...,
        then: Callable[[Batch[Any]], Item],
        **options: Unpack[Options],
    ) -> None: ...
    def __init__(
        self,
        dataset: Source,
        transforms: Transforms = (),
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        group_by_aspect: bool | None = None,
        skip_empty: bool = False,
        repeat_threshold: float = 0.0,
        endless: bool = False,
        exactly_once: bool = False,
        first_label: int = 0,
        masks: str | None = None,
        keypoints: bool | Sequence[str] = False,
        oriented_boxes: bool = False,
        crowds: bool = False,
        interpolation: str = "pillow",
        bgr: bool = False,
        channels_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        output: str = "torch",
        device: torch.device | str | int | None = None,
        then: Callable[[Batch[Any]], Any] | None = None,
        on_error: str = "raise",
    ) -> None:
        if not isinstance(dataset, Source):
            raise ArgumentTypeError(
                "dataset must be a vision.Detection, Segmentation, Records, ImageFolder, Video or Cameras, "
                f"not {type(dataset).__name__}. Wrap it in one of those."
            )
        if then is not None and not callable(then):
            raise ArgumentTypeError(f"then must be a function of a batch, not {then!r}.")
        self._dataset, self._then, self._endless = dataset, then, bool(endless)
        self._batch_size = checked_integer("batch_size", batch_size, 1)
        self._skips = checked_choice("on_error", on_error, "raise", "skip") == "skip"
        self._delivery = Delivery(output, device)
        if threads is None:
            threads = min(cores_of_rank(), _MAX_DEFAULT_THREADS)
        threads = checked_integer("threads", threads, 1, 1024)
        self._capacity = Capacity(threads, self._batch_size * (dataset._views or 1))

        seed = checked_integer("seed", seed, -(2**63), 2**64 - 1) % 2**64
        wanted = wanted_labels(
            dataset._contents,
            first_label=first_label,
            crowds=crowds,
            masks=masks,
            keypoints=keypoints,
            oriented_boxes=oriented_boxes,
        )
        settings = Settings(
            source=dataset,
            wanted=wanted,
            is_opencv=is_opencv(interpolation),
            bgr=bool(bgr),
            channels_last=bool(channels_last),
            seed=seed,
            skips_bad_records=self._skips,
        )
        self._recipe_of: Callable[[int], Recipe]
        if callable(transforms) and not isinstance(transforms, type):
            self._recipe_of = lambda epoch: settings.recipe(transforms(epoch))
        else:
            recipe = settings.recipe(transforms)
            self._recipe_of = lambda epoch: recipe

        rank, world_size = rank_and_world_size(rank, world_size)
        threshold = checked_number("repeat_threshold", repeat_threshold, 0, 1)
        remainder = _remainder(drop_last, exactly_once, endless, threshold > 0)
        grouped = bool(shuffle if group_by_aspect is None else group_by_aspect)
        self._sampling = _core.Sampling(
            batch_size=self._batch_size,
            shuffle=bool(shuffle),
            grouped=grouped,
            remainder=remainder,
            seed=seed,
            rank=rank,
            world_size=world_size,
        )
        self._keeps_in_step = world_size > 1 and not exactly_once
        self._samples, validation, first_fault = dataset._native.validate_for_pipeline(
            wanted,
            skips_bad_records=self._skips,
            skips_empty=bool(skip_empty),
            repeat_threshold=threshold,
            threads=threads,
        )
        report_validation(
            dataset._contents,
            validation,
            first_fault,
            wants_crowds=bool(crowds),
            wants_masks=masks is not None,
        )
        self._layout = {
            "samples": len(self._samples),
            "batch_size": self._batch_size,
            "shuffle": bool(shuffle),
            "seed": seed,
            "group_by_aspect": grouped,
            "drop_last": bool(drop_last),
            "exactly_once": bool(exactly_once),
            "repeat_threshold": threshold,
            "world_size": world_size,
        }
        # Where the next `iter()` starts, and how far the caller has come. They differ during an epoch.
        self._next = self._position = Position()
        self._counted: tuple[int, int] | None = None
        self._stats = Stats(dataset._name, has_warned_of_records=bool(first_fault))
        self._stats.counts["bad_images"] = validation.spoiled_images

    def __len__(self) -> int:
        """Batches in this epoch. Every rank has as many, except with `exactly_once`."""
        if self._endless:
            raise ArgumentTypeError("an endless pipeline has no length. Count the steps yourself.")
        epoch = self._position.epoch
        if not self._counted or self._counted[0] != epoch:
            self._counted = epoch, self._sampling.count(self._samples, epoch)
        return -(-self._counted[1] // self._batch_size)

    def __bool__(self) -> bool:
        return self._endless or len(self) > 0

    def __iter__(self) -> Iterator[Item]:
        position = Position(self._next.epoch, self._next.step)
        iterator = BatchIterator(self, position)
        self._position, self._next = position, Position(position.epoch + 1)
        return iterator

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next `iter()`. Later ones count on from it."""
        # A loop calls this before each epoch, the resumed one too.
        if checked_integer("epoch", epoch, 0, 2**63) != self._next.epoch:
            self._next = Position(int(epoch))
        self._position = self._next

    def state_dict(self) -> dict[str, Any]:
        """Plain, versioned data that says how far the latest iterator has come. It suits every rank."""
        return self._position.to_state(self._layout)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Make the next `iter()` go on from there, without loading what was skipped. `{}` starts afresh."""
        is_empty = isinstance(state_dict, dict) and not state_dict
        self._next = self._position = (
            Position() if is_empty else Position.from_state(state_dict, self._layout)
        )

    def stats(self) -> dict[str, Any]:
        """Counts over all epochs, the `seconds` of each stage, and which of them is the `bottleneck`."""
        return self._stats.report()

    def _epoch(self, number: int) -> Epoch:
        keys = self._sampling.order(self._samples, number)
        if self._endless and not len(keys):
            raise InputError(
                f"{self._dataset._name}: {len(self._samples)} samples make no batch. Leave out endless."
            )
        return Epoch(number, self._recipe_of(number), keys, self._batch_size)

    def _feed(self, epoch: Epoch, step: int, is_endless: bool, delivery: Delivery | None = None) -> Feed:
        epoch_after = (lambda number: self._epoch(number + 1)) if is_endless else None
        return Feed(epoch, step, epoch_after, self._capacity, self._dataset, delivery or self._delivery)
