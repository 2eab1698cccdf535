"""What a framework's table makes of a dataset: records, steps, and the way back to its own samples."""

import abc
from collections.abc import Callable, Hashable, Iterable
from dataclasses import astuple, dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from onecopy._fast.comparison import OF_ALL_STEPS, OF_ONE_STEP, Tolerance
from onecopy._fast.declarations import declare
from onecopy._fast.draws import Arrange, Call
from onecopy._fast.functions import passed_on_to
from onecopy._fast.probes import Probes
from onecopy._fast.unsupported import Unsupported, full_name
from onecopy.vision._engine import Extras, Pixels, PointBatch, RenderedBatch
from onecopy.vision._transforms import Step, identity_of

Indices = NDArray[np.int64]
Move = Callable[[torch.Tensor], torch.Tensor]
Made = TypeVar("Made", bound=RenderedBatch | PointBatch)  # what the threads make of a batch
# It takes the samples' indices, what the threads made of them, and whether to pin. It gives what collate_fn,
# and then torch's `pin_memory`, would give. It may raise NotNative.
BatchMaker = Callable[[Indices, Made, bool], object]

Context = TypeVar("Context")
Translator = Callable[[Any, Context], list[Step]]


@dataclass(frozen=True)
class _Entry(Generic[Context]):
    translator: Translator[Context]
    reads: str
    ignores: str
    draws: Arrange | None


class Table(Generic[Context]):
    """It holds a library's transforms, by the exact names of their classes."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry[Context]] = {}

    def entry(
        self, *names: str, reads: str = "", ignores: str = "", draws: Arrange | None = None
    ) -> Callable[[Translator[Context]], Translator[Context]]:
        """Adds a translator. The other arguments are those of `declare`."""

        def add(translator: Translator[Context]) -> Translator[Context]:
            self._entries |= dict.fromkeys(names, _Entry(translator, reads, ignores, draws))
            return translator

        return add

    def translate(self, steps: Iterable[Any], context: Context) -> list[Step]:
        translated = []
        for step in steps:
            if (inner := passed_on_to(step)) is not None:
                declare(step, reads=" ".join(vars(step)))
                translated += self.translate([inner], context)
                continue
            if (entry := self._entries.get(full_name(type(step)))) is None:
                name = getattr(step, "__qualname__", None) or full_name(type(step))
                raise Unsupported(
                    f"it has the step {name}, which onecopy does not know (docs/fast.md has the list)"
                )
            declare(step, reads=entry.reads, ignores=entry.ignores, draws=entry.draws)
            translated += entry.translator(step, context)
        return translated


@dataclass(frozen=True, kw_only=True)
class Trial:
    """This is a copy of a dataset, with probes for its records.

    Attributes:
        step: The one step that it is to try. None stands for the loading and packing, or for all the steps.
        least_samples: A trial of one step with small images makes more, up to `most_samples`.
        prepare: It is called with each index before the framework makes that sample, to reset a step's state.
            Our partner for the unit `unit_for(row, len(dataset))` is that row.
    """

    dataset: Any
    step: object = None
    tolerance: Tolerance = OF_ONE_STEP
    least_samples: int = 24
    most_samples: int = 128
    prepare: Callable[[int], None] | None = None


@dataclass(frozen=True, kw_only=True)
class Conventions:
    applies_exif: bool
    is_opencv: bool
    bgr: bool = False
    crowds: bool = False
    masks: str = "none"  # or another _core.MaskForm
    mask_ratio: int = 1
    mirror: tuple[int, ...] = ()  # where each keypoint goes on a flip; empty if none are wanted
    oriented_boxes: bool = False
    outline_points: int = 0
    follows_mmdet: bool = False  # in which instances are kept, and when their boxes are clipped
    follows_detectron2: bool = False  # in how boxes and polygons are moved
    clamps_oriented_boxes: bool = False  # as older releases of Ultralytics do
    label_values: tuple[int, ...] = ()  # the label for each value in a semantic mask; empty without masks
    reduces: bool = False
    is_ragged: bool = True


def mirror_of(sources: Iterable[int]) -> tuple[int, ...]:
    """Returns where each keypoint goes. The frameworks list where each comes from."""
    listed = list(map(int, sources))
    if sorted(listed) != list(range(len(listed))):
        raise Unsupported(f"its keypoints are flipped by {listed}, which is no order of them")
    return tuple(map(listed.index, range(len(listed))))


_OF_INSTANCES = frozenset({"boxes", "labels", "crowds", "keypoints", "oriented_boxes"})


class Frame:
    """This is one image of a rendered batch. Its labels are NumPy arrays, and its pixels may be on a GPU."""

    __slots__ = ("batch", "number", "size")

    def __init__(self, batch: RenderedBatch, at: int) -> None:
        self.batch, self.number = batch, at
        height, width = batch.size_list[at]
        self.size = height, width

    @property
    def image(self) -> Pixels:
        return self.batch.image(self.number)

    def __getitem__(self, field: str) -> Any:
        """Returns its own part of one of the batch's fields."""
        batch, at = self.batch, self.number
        if field in _OF_INSTANCES:
            return getattr(batch, field)[batch.offset_list[at] : batch.offset_list[at + 1]]
        if field == "masks":
            return batch.masks(at).numpy()
        if field == "polygons":
            return batch.polygons(at)
        whole = getattr(batch, field)
        return (whole.numpy() if isinstance(whole, Pixels) else whole)[at]

    @property
    def original_size(self) -> tuple[int, int]:
        return tuple(self["original_sizes"].tolist())


def assembled(kind: Any, **attributes: Any) -> Any:
    """Makes an object without its constructor, whose checks and copies would be most of the trainer's work.

    The self-check compares the attributes with those of one that the framework made.
    """
    made = object.__new__(kind)
    vars(made).update(attributes)
    return made


class Order(NamedTuple):
    """This says what the threads are to make for one sample."""

    rows: list[int]
    variant: Hashable = None  # chooses the steps
    note: Any = None  # for `sample`


class NotNative(Exception):
    """The framework must make this sample itself. The text follows "because"."""


class Translation(abc.ABC, Generic[Made]):
    """A table makes one of these of a dataset. That must not take longer for a larger dataset.

    Attributes:
        is_random: If it is not, its samples must equal the framework's.
        class_count: How many classes its instances may have. The trials then reach each.
        replaces_samples: Whether a partner may take the place of a sample that a step has refused.
        warm_up: How many samples the framework leaves unmixed in each new worker. The threads mix them all.
        has_own_generators: Whether a step draws where no tape can answer it. The trials replace it.
        pixel_step: What one level of uint8 has become in its samples.
        tolerance: How far the loader's own samples may be from the framework's.
        join_batches: If batches of several datasets can be put together at no cost, the function that does.
        why_on_cpu: Why its framework could not take images on a GPU, if so. It follows "because".
        why_on_cpu_without_workers: The same, for a loader that has `num_workers=0`.
    """

    is_random = False
    has_own_generators = False
    replaces_samples = False
    class_count = 0
    warm_up = 0
    pixel_step = 1.0
    tolerance = OF_ALL_STEPS
    join_batches: Callable[[list[Any]], object] | None = None
    why_on_cpu: str | None = None
    why_on_cpu_without_workers: str | None = None

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    @property
    @abc.abstractmethod
    def identity(self) -> Hashable:
        """Two translations have the same one if they make the same of the same records."""

    @property
    @abc.abstractmethod
    def record_settings(self) -> Hashable:
        """This is plain data. The records depend on it and on `holder()` alone."""

    @abc.abstractmethod
    def holder(self) -> object:
        """Returns what holds the records, or an iterator of such. While its pickle stays, so do they."""

    @abc.abstractmethod
    def records(self) -> Iterable[dict[str, Any]]:
        """Yields the records that the threads read."""

    @abc.abstractmethod
    def sample_in(self, batch: Made, numbers: list[int], index: int, order: Order) -> Any:
        """Returns what `dataset[index]` would give, from those items of a batch. It may raise NotNative."""

    @abc.abstractmethod
    def record_fingerprint(self, index: int) -> Hashable:
        """Returns something that stays equal until the program edits what that record was made from."""

    @abc.abstractmethod
    def trials(self, probes: Probes) -> Iterable[Trial]:
        """Yields a trial of the loading and packing, one of each step alone, and one of all the steps."""

    def script(self, calls: Call, units_of: Callable[[Call], list[float]]) -> list[float]:
        """Returns our script for the draws of a sample. `units_of` arranges one call's draws."""
        return units_of(calls)

    @property
    def has_orders(self) -> bool:
        """Without them, each sample is the image of its own index, and all have the same steps."""
        return type(self).order is not Translation.order

    def order(self, index: int) -> Order:
        return Order([index])

    def draw_seed(self) -> int:
        """Draws 32 bits from the global generator that the framework's own steps draw from."""
        return int(torch.randint(2**32, ()))

    def snapshot(self) -> "Translation[Made]":
        """Returns a copy that no later edit reaches. Its `dataset[index]` gives the framework's own sample.

        Only a table that has a batch maker, or that leaves its workers for the GPU, needs one.
        """
        return self

    @property
    def has_batch_maker(self) -> bool:
        """Whether it has one for any collate_fn."""
        return type(self).batch_maker is not Translation.batch_maker

    def batch_maker(self, collate_fn: Any) -> BatchMaker[Made] | None:
        """Returns None if that function, or the making of a sample, belongs in a worker process."""
        return None

    def collates_on_gpu(self, collate_fn: Any) -> bool:
        """Tells whether that function is known to take samples whose images are on a GPU."""
        return False

    def with_moved_images(self, batch: Any, move: Move) -> Any:
        """Returns a collated batch, which it may edit, with `move(tensor)` for each that a GPU would hold."""
        return batch

    def leaves_workers_for_gpu(self) -> bool:
        """Tells whether the trainer may make its samples, although it has no batch maker.

        That pays only where the GPU renders, which a worker's batches cannot use.
        """
        return False

    def comparable(self, batch: Any) -> Any:
        """Returns a batch or a list of samples without what may differ and mean the same."""
        return batch

    def with_their_ties(self, ours: Any, theirs: Any) -> Any:
        """Returns our sample or batch with the framework's answer wherever rounding chose between two."""
        return ours


class ImageTranslation(Translation[RenderedBatch]):
    """Its records are the canonical ones.

    Attributes:
        wants_pixel_cache: Whether it uses the pixel cache, unless the run says otherwise.
        extras: The other forms of the labels that it needs from the threads.
    """

    conventions: Conventions
    wants_pixel_cache = False
    extras = Extras()

    @property
    def identity(self) -> Hashable:
        return type(self).__name__, self.conventions, identity_of(self.steps(None))

    @property
    def record_settings(self) -> Hashable:
        return astuple(self.conventions)

    @abc.abstractmethod
    def steps(self, variant: Hashable) -> list[Step]:
        """Returns the steps for the samples whose order has that variant."""

    @abc.abstractmethod
    def sample(self, index: int, order: Order, frames: list[Frame]) -> Any:
        """Returns what `dataset[index]` would give. It may raise NotNative."""

    def sample_in(self, batch: RenderedBatch, numbers: list[int], index: int, order: Order) -> Any:
        return self.sample(index, order, [Frame(batch, number) for number in numbers])
