"""`vision.Pipeline`, which ties a dataset, its order and its transforms to the native threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

import numpy as np

from onecopy import _core
from onecopy._errors import ArgumentTypeError, InputError, checked_choice, checked_integer
from onecopy._resuming import allow_restart_or_raise, checked_on_resume_mismatch, is_restart_allowed
from onecopy.vision._arguments import is_opencv
from onecopy.vision._batch import Batch
from onecopy.vision._datasets import Datasets
from onecopy.vision._engine import Delivery, Origins, Settings, Stats, default_threads
from onecopy.vision._epoch import Epoch, ListedEpoch
from onecopy.vision._feed import Drivers, Feed, Schedule
from onecopy.vision._iterator import BatchIterator
from onecopy.vision._labels import report_validation, wanted_labels
from onecopy.vision._order import OrderOptions, OwnOrder, chosen_samples
from onecopy.vision._position import Layout, Position
from onecopy.vision._ranks import rank_and_world_size
from onecopy.vision._sampler_order import SampledEpoch, SamplerOrder
from onecopy.vision._source import Source
from onecopy.vision._trainers import EpochSampler, detectron2_iteration
from onecopy.vision._transforms import is_albumentations, listed

if TYPE_CHECKING:
    import torch
    import typing_extensions
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    from onecopy.vision._options import Dataset, Options, Transforms

    Item = typing_extensions.TypeVar("Item", default=Any)
else:
    Item = TypeVar("Item")


@dataclass
class _Share:
    """The parts of a pipeline that depend on its rank."""

    world_size: int
    order: OwnOrder | SamplerOrder
    drivers: Drivers
    is_settled: bool  # if not, no launcher had spoken yet


class Pipeline(Generic[Item]):
    """Batches of decoded, transformed and padded images with their labels, made by native threads.

    Each `iter()` is the next epoch. A batch depends only on the seed, the epoch and the rank, never on
    `threads`.

    Args:
        dataset: A `Detection`, `Segmentation`, `ImageFolder`, `Records`, `Video` or `Cameras`. Or a list of
            them, or torch's `Subset` or `ConcatDataset` of them.
        transforms: A list of steps, or a function from the epoch's number to such a list. A step is one of
            this module's transforms, a `function(sample, rng)` that changes a `Sample`, or an Albumentations
            `Compose`.
        batch_size: Samples in a batch, on this rank.
        shuffle: Gives each epoch another order.
        seed: The seed of the order and of every transform. Give all ranks the same.
        drop_last: Leave out a last batch that would be short.
        group_by_aspect: Keep landscapes and portraits in separate batches. The default follows `shuffle`.
            That goes by their annotated sizes, and saves padding. The last batches mix what is left of both.
            "sort" orders them by their shape, for evaluation.
        weights: A weight for each sample. An epoch is then as many draws with replacement, shared among the
            ranks.
        sampler: As for torch's DataLoader: it gives this rank's indices, in place of the pipeline's own
            order.
        batch_sampler: The same, in whole batches.
        skip_empty: Leave out images with no annotation but crowds.
        repeat_threshold: LVIS's repeat-factor sampling: categories in under this share of the images come
            more often. LVIS uses 0.001. It works within each dataset, and epochs differ a little in length.
        endless: Go from one epoch into the next without stopping. An epoch's last batch is filled up with
            its first samples.
        exactly_once: For evaluation: repeat no sample to even out the ranks. They may then differ by a step.
        first_label: The label of the first category. torchvision's detectors need 1.
        masks: "bits" gives `batch.masks`, "polygons" `batch.polygons`, and "overlap" `batch.instance_maps`.
            "packed" gives `batch.masks` with eight pixels in a byte.
        mask_ratio: How many times smaller than the images `batch.instance_maps` are.
        keypoints: True gives `batch.keypoints`. Pass their names if the categories do not list them.
        oriented_boxes: True gives `batch.oriented_boxes`.
        crowds: Keep crowds (and VOC's difficult objects), and mark them in `batch.crowds`.
        interpolation: Whose resizes and warps to match: "pillow", or "opencv", which does not antialias.
        bgr: Channels in OpenCV's order.
        channels_last: Lay out `batch.images` as torch's `channels_last` does.
        rank: This process's share of the data. By default from torch.distributed, or from RANK.
        world_size: The number of shares. By default from torch.distributed, or from WORLD_SIZE. 1 turns
            sharding off.
        threads: How many threads decode. The default is this rank's share of the cores, up to 16. Ranks are
            counted under torchrun, srun, mpirun, Lightning and `mp.spawn`. A rank that its launcher has bound
            to some cores uses all of those.
        output: "torch" for tensors, or "numpy" for arrays, which needs no torch.
        device: Where to copy each batch, one step ahead.
        then: A function of a batch, whose result the iterator gives instead. It runs on your thread.
        on_error: With "skip", a bad image or annotation is left out, counted in `stats()` and warned of.
        cache_pixels: True, or a size such as "20G": keep decoded images in the machine's cache, for all ranks
            and later runs. Batches are the same with and without it.
        cache_downloads: The same for the files that come from a URL.
        reduced_decoding: Decode a large JPEG at 1/2, 1/4 or 1/8 where the output needs no more. That changes
            its pixels a little.
        normalize_on_device: Copy uint8 pixels to `device`, and apply `Normalize` there. It adds nothing to
            `render_on_device`, which normalises as it renders. With `PhotometricDistortion`, whose values do
            not fit into uint8, the CPU still normalises. `RandomErasing` cannot follow that `Normalize`.
        render_on_device: Resize, warp, mix and colour the images on `device`, which must be a CUDA one. They
            have the same bytes. What the GPU cannot make, the CPU does, with a warning.
        decode_on_device: With `render_on_device`: the card's JPEG decoder takes the images that the threads
            have no time for. Their pixels may differ by one, which later steps magnify.
        on_resume_mismatch: What to do with a state from mid-epoch that would miss or repeat samples: "raise",
            or "restart" to start that epoch anew. The default is ONECOPY_ON_RESUME_MISMATCH, or else "raise".

    Raises:
        onecopy.Error: If an argument is wrong, or a record is and `on_error` is "raise". A bad image file
            raises when its batch is due.

    Examples:
        >>> steps = [vision.Resize(640, keep_ratio=True), vision.RandomFlip()]
        >>> for batch in vision.Pipeline(vision.Detection("data.yaml"), steps, batch_size=16, shuffle=True):
        ...     print(batch.images.shape, batch.boxes[0])
    """

    _outline_points = 0  # see WantedLabels in src/records/annotation.h

    @overload
    def __init__(
        self: Pipeline[Batch[torch.Tensor]],
        dataset: Dataset,
        transforms: Transforms = (),
        *,
        output: Literal["torch"] = ...,
        then: None = None,
        **options: Unpack[Options],
    ) -> None: ...
    @overload
    def __init__(
        self: Pipeline[Batch[NDArray[Any]]],
        dataset: Dataset,
        transforms: Transforms = (),
        *,
        output: Literal["numpy"],
        then: None = None,
        **options: Unpack[Options],
    ) -> None: ...
    @overload
    def __init__(
        self,
        dataset: Dataset,
        transforms: Transforms = (),
        *,
        output: Literal["torch", "numpy"] = ...,
        then: Callable[[Batch[Any]], Item],
        **options: Unpack[Options],
    ) -> None: ...
    def __init__(
        self,
        dataset: Dataset,
        transforms: Transforms = (),
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        group_by_aspect: bool | str | None = None,
        weights: Iterable[float] | None = None,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Iterable[int]] | None = None,
        skip_empty: bool = False,
        repeat_threshold: float = 0.0,
        endless: bool = False,
        exactly_once: bool = False,
        first_label: int = 0,
        masks: str | None = None,
        mask_ratio: int = 1,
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
        cache_pixels: bool | int | str = False,
        cache_downloads: bool | int | str = False,
        reduced_decoding: bool = False,
        normalize_on_device: bool = False,
        render_on_device: bool = False,
        decode_on_device: bool = False,
        on_resume_mismatch: str | None = None,
    ) -> None:
        self._arguments = {name: value for name, value in locals().items() if name != "self"}
        self.dataset, self._datasets = dataset, Datasets(dataset)
        if then is not None and not callable(then):
            raise ArgumentTypeError(f"then must be a function of a batch, not {then!r}.")
        self._then, self._endless = then, bool(endless)
        self._skips = checked_choice("on_error", on_error, "raise", "skip") == "skip"
        self._on_resume_mismatch = checked_on_resume_mismatch(on_resume_mismatch)
        self._delivery = Delivery(
            output, device, bool(normalize_on_device), bool(render_on_device), bool(decode_on_device)
        )
        self._threads = None if threads is None else checked_integer("threads", threads, 1, 1024)
        self._options = OrderOptions.checked(self._arguments)
        wanted = wanted_labels(
            self._datasets,
            first_label=first_label,
            crowds=crowds,
            masks=masks,
            mask_ratio=mask_ratio,
            keypoints=keypoints,
            oriented_boxes=oriented_boxes,
            outline_points=self._outline_points,
        )
        self._origins = Origins(self._datasets.parts, cache_pixels, cache_downloads, bool(reduced_decoding))
        self._settings = Settings(
            datasets=self._datasets,
            wanted=wanted,
            is_opencv=is_opencv(interpolation),
            bgr=bool(bgr),
            channels_last=bool(channels_last),
            seed=self._options.seed,
            skips_bad_records=self._skips,
            origins=self._origins,
            packs_masks=masks == "packed",
            normalizes_on_device=bool(normalize_on_device) and not render_on_device,
            has_unnamed_keypoints=keypoints is True and self._datasets.has_unnamed_keypoints,
        )
        self._recipe = None
        if not callable(transforms) or isinstance(transforms, type) or is_albumentations(transforms):
            self._arguments["transforms"] = listed(transforms)
            self._recipe = self._settings.recipe(self._arguments["transforms"])
        self._stats = Stats(self._datasets.name)
        of_parts = [
            self._validated(part, own)
            for part, own in zip(self._datasets.parts, wanted.of_parts, strict=True)
        ]
        self._samples = chosen_samples(self._datasets, of_parts, weights)
        self._latest_share = self._new_share()
        # Where the next `iter()` starts, and how far the caller has come. They differ during an epoch.
        self._next = self._position = Position()
        self._waiting: Position | None = None  # of an iterator that has given no batch yet
        self._redirected: Position | None = None  # the same, if it is to start at `_next` instead
        self._is_fresh = True  # nobody has said where to start, or taken a batch

    def _thread_count(self) -> int:
        return self._threads or default_threads()

    def _validated(self, part: Source, wanted: _core.WantedLabels) -> _core.Samples:
        given = self._arguments
        samples, validation, first_fault = part._native.validate_for_pipeline(
            wanted,
            skips_bad_records=self._skips,
            skips_empty=bool(given["skip_empty"]),
            repeat_threshold=self._options.repeat_threshold,
            threads=self._thread_count(),
        )
        report_validation(
            part._contents,
            validation,
            first_fault,
            skips=self._skips,
            wants_crowds=bool(given["crowds"]),
            wants_masks=given["masks"] is not None,
        )
        self._stats.has_warned_of_records |= bool(first_fault)
        self._stats.counts["bad_images"] += validation.spoiled_images
        return samples

    def _new_share(self) -> _Share:
        given = self._arguments
        found = rank_and_world_size(given["rank"], given["world_size"])
        rank, world_size = found or (0, 1)
        order: OwnOrder | SamplerOrder
        if given["batch_sampler"] is not None:
            order = SamplerOrder(
                given["batch_sampler"], True, self._datasets, self._options, rank, world_size
            )
        elif given["sampler"] is not None:
            order = SamplerOrder(given["sampler"], False, self._datasets, self._options, rank, world_size)
        else:
            order = OwnOrder(self._samples, self._options, rank, world_size)
        images = self._options.batch_size * (self._datasets.views or 1)
        drivers = Drivers(self._thread_count(), self._datasets.is_remote, images)
        return _Share(world_size, order, drivers, is_settled=found is not None)

    @property
    def _share(self) -> _Share:
        """A trainer may start its process group only after it was handed the pipeline."""
        if not self._latest_share.is_settled and rank_and_world_size(None, None):
            self._latest_share = self._new_share()
        return self._latest_share

    @property
    def _keeps_in_step(self) -> bool:
        return self._share.world_size > 1 and not self._options.exactly_once

    @property
    def sampler(self) -> EpochSampler:
        """A sampler for trainers, which call its `set_epoch` and take its length."""
        return EpochSampler(self)

    @property
    def batch_sampler(self) -> None:
        """This is always None. Lightning expects it of whatever has a `sampler`."""

    @property
    def categories(self) -> list[dict[str, Any]]:
        """Label `first_label + i` stands for `categories[i]`.

        Those of several datasets are matched by name.
        """
        return [dict(record) for record in self._datasets.categories]

    def __len__(self) -> int:
        """Counts this epoch's batches. Every rank has as many, except with `exactly_once` or a sampler."""
        if self._endless:
            raise ArgumentTypeError("an endless pipeline has no length. Count the steps yourself.")
        return self._share.order.steps(self._position.epoch)

    def __bool__(self) -> bool:
        return self._endless or isinstance(self._share.order, SamplerOrder) or len(self) > 0

    def __iter__(self) -> Iterator[Item]:
        if (chosen := self._share.order.epoch_chosen_elsewhere()) is not None:
            self.set_epoch(chosen)
        position = replace(self._next)
        iterator = BatchIterator(self, position)
        self._position = self._waiting = position
        self._next, self._redirected = Position(position.epoch + 1), None
        return iterator

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next `iter()`. Later ones count on from it."""
        # A loop calls this before each epoch, the resumed one too.
        if checked_integer("epoch", epoch, 0, 2**63) != self._next.epoch:
            self._next = Position(int(epoch))
        self._position, self._is_fresh = self._next, False

    def state_dict(self) -> dict[str, Any]:
        """Returns plain, versioned data that says how far the latest iterator has come.

        It suits every rank, unless the sampler is not one of torch's.
        """
        return self._position.to_state(self._layout())

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Makes the next `iter()` go on from there, without loading what was skipped. `{}` starts afresh.

        Raises:
            onecopy.Error: If the state is from mid-epoch and does not fit: see `on_resume_mismatch`. A
                sampler's order is checked when the epoch is iterated.
        """
        is_empty = isinstance(state_dict, dict) and not state_dict
        position = Position() if is_empty else Position.from_state(state_dict)
        self._restarts(position, position.mismatch_with(self._layout()))
        self._next = self._position = position
        self._is_fresh, self._redirected = False, self._waiting

    def stats(self) -> dict[str, Any]:
        """Returns counts over all epochs, the `seconds` of each stage, and which is the `bottleneck`.

        Besides `images` and `batches`, the counts are:

        - `skipped`: images that did not load.
        - `bad_images`: images with a bad record. They are in no epoch, and count once.
        - `bad_annotations`: instances with a bad record.
        - `empty_boxes`, `empty_masks`: instances with no area inside their image.
        - `cropped_out`, `too_small`: sound instances that a crop left out, or a resize shrank to nothing.
        - `damaged_images`: images that were kept, though some of their pixels may be wrong.

        With `cache_pixels`, "pixel_cache" has its `hits`, `misses`, `hit_rate`, `bytes` and `budget`.

        With `render_on_device`, "gpu" has figures that the process's pipelines on that GPU share: the
        `batches` rendered there, those that were not since it was `out_of_memory`, the images `decoded` there
        and `checked` against the CPU, and the `bytes` held besides batches. Its `problem` and
        `decoding_problem` are empty, or say why the CPU has taken over.
        """
        of_caches = self._origins.report(self._stats.counts["images"], self._stats.decoded)
        return self._stats.report() | of_caches | self._delivery.report()

    def __getstate__(self) -> dict[str, Any]:
        """Returns the arguments and the position, from which each spawned rank works out its own share."""
        # A pipeline that leaves these two off keeps the pickle that any release can load.
        arguments = {
            name: value
            for name, value in self._arguments.items()
            if name not in ("render_on_device", "decode_on_device") or value
        }
        return {"arguments": arguments, "next": self._next, "outline_points": self._outline_points}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._outline_points = state["outline_points"]
        Pipeline.__init__(self, **state["arguments"])
        self._next = self._position = state["next"]
        self._is_fresh = self._next == Position()

    def _layout(self) -> Layout:
        return {**self._share.order.layout(), "world_size": self._share.world_size}

    def _sample_count(self) -> int:
        return self._share.order.sample_count(self._position.epoch)

    def _choose_epoch(self, epoch: int) -> None:
        """Either the iterator that is waiting goes on from there, or the next one does."""
        if self._waiting and not self._redirected:
            self._next, self._redirected = replace(self._waiting), self._waiting
        self.set_epoch(epoch)

    def _begin(self, position: Position) -> Position:
        """Returns where an iterator that was made at `position` starts, once its first batch is due."""
        if position is not self._waiting:
            return position
        if self._is_fresh and self._endless and (step := detectron2_iteration()):
            position = self._position = Position(0, step)
        elif self._redirected is position:
            if self._next != position:
                position = replace(self._next)
            self._position, self._next = position, Position(position.epoch + 1)
        self._waiting, self._is_fresh = None, False
        return position

    def _schedule(self, epoch: int) -> Schedule:
        recipe = self._recipe or self._settings.recipe(self._arguments["transforms"](epoch))
        return Schedule(self._share.order.epoch(epoch), recipe)

    def _restarts(self, position: Position, mismatch: str | None) -> bool:
        """Raises a mismatch, or moves `position` to the start of its epoch if the user allows that."""
        if mismatch:
            allow_restart_or_raise(mismatch, self._on_resume_mismatch)
            position.move_to(position.epoch)
        return bool(mismatch)

    def _schedule_from(self, position: Position) -> Schedule:
        """Returns the schedule that an iterator starts with, and moves `position` to where it does start."""
        # The ranks may have been counted only since the state was loaded.
        self._restarts(position, position.mismatch_with(self._layout()))
        if position.is_finished and self._endless:
            position.move_to(position.epoch + 1)
        schedule, order = self._schedule(position.epoch), self._share.order
        if position.is_finished:  # under another layout, its step may not be the last
            return Schedule(ListedEpoch(position.epoch, np.zeros(0, np.uint64), 1), schedule.recipe)
        if isinstance(order, SamplerOrder) and isinstance(schedule.epoch, SampledEpoch):
            may_restart = is_restart_allowed(self._on_resume_mismatch)
            if self._restarts(position, order.mismatch_with(position, schedule.epoch, may_restart)):
                return self._schedule(position.epoch)
        return schedule

    def _schedule_after(self, finished: Epoch) -> Schedule:
        if not finished.steps:
            raise InputError(
                f"{self._datasets.name}: {len(self._samples)} samples make no batch. Leave out endless."
            )
        return self._schedule(finished.number + 1)

    def _feed(
        self, schedule: Schedule, step: int, is_endless: bool, delivery: Delivery | None = None
    ) -> Feed:
        next_schedule = self._schedule_after if is_endless else None
        return Feed(schedule, step, next_schedule, self._share.drivers, delivery or self._delivery)
