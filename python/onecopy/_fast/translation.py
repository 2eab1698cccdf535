"""What each framework's module makes of a dataset: records, steps, and the way back to its own samples."""

import abc
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from onecopy._fast.obstacles import Obstacle, full_name
from onecopy._fast.tested_code import passed_on_to, require_tested
from onecopy.vision._engine import Pixels, RenderedBatch
from onecopy.vision._transforms import Step

Context = TypeVar("Context")
Translator = Callable[[Any, Context], list[Step]]


class Table(Generic[Context]):
    """A library's transforms, by the exact names of their classes."""

    def __init__(self) -> None:
        self._entries: dict[str, Translator[Context]] = {}

    def entry(self, *names: str) -> Callable[[Translator[Context]], Translator[Context]]:
        def add(translator: Translator[Context]) -> Translator[Context]:
            self._entries |= dict.fromkeys(names, translator)
            return translator

        return add

    def translate(self, steps: Iterable[Any], context: Context) -> list[Step]:
        translated = []
        for step in steps:
            if (inner := passed_on_to(step)) is not None:
                translated += self.translate([inner], context)
                continue
            if (translator := self._entries.get(full_name(type(step)))) is None:
                name = getattr(step, "__qualname__", None) or full_name(type(step))
                raise Obstacle(f"it has the step {name}, which onecopy does not know")
            require_tested(step)
            translated += translator(step, context)
        return translated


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
    reduces: bool = False
    is_ragged: bool = True


def mirror_of(sources: Iterable[int]) -> tuple[int, ...]:
    """The frameworks list where each keypoint comes from."""
    listed = list(map(int, sources))
    if sorted(listed) != list(range(len(listed))):
        raise Obstacle(f"its keypoints are flipped by {listed}, which is no order of them")
    return tuple(map(listed.index, range(len(listed))))


_OF_INSTANCES = frozenset({"boxes", "labels", "crowds", "keypoints", "oriented_boxes"})


class Frame:
    """One image of a rendered batch, as NumPy arrays."""

    __slots__ = ("_at", "_batch", "size")

    def __init__(self, batch: RenderedBatch, at: int) -> None:
        self._batch, self._at = batch, at
        height, width = batch.size_list[at]
        self.size = height, width

    @property
    def image(self) -> Any:
        return self._batch.image(self._at).numpy()

    def __getitem__(self, field: str) -> Any:
        """Returns its own part of one of the batch's fields."""
        batch, at = self._batch, self._at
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
    """Without its constructor, whose checks and copies would be most of the trainer's share of the work.

    The trial compares the attributes with those of one that the framework made.
    """
    made = object.__new__(kind)
    vars(made).update(attributes)
    return made


class Order(NamedTuple):
    """What the threads are to make for one sample."""

    rows: list[int]
    variant: Hashable = None  # chooses the steps
    note: Any = None  # for `sample`


class NotNative(Exception):
    """The framework must make this sample itself. The text follows "because"."""


class Translation(abc.ABC):
    conventions: Conventions
    is_random = False  # if not, its samples must equal the framework's
    wants_pixel_cache = False  # unless the run says otherwise
    pixel_step = 1.0  # what one level of uint8 has become in its samples

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    @abc.abstractmethod
    def holder(self) -> object:
        """What holds the records, or an iterator of such. While its pickle stays the same, so do they."""

    @abc.abstractmethod
    def records(self) -> Iterable[dict[str, Any]]:
        """Canonical ones. They depend on `holder()` and `conventions` alone."""

    @abc.abstractmethod
    def steps(self, variant: Hashable) -> list[Step]: ...

    @abc.abstractmethod
    def sample(self, index: int, order: Order, frames: list[Frame], has_images: bool) -> Any:
        """What `dataset[index]` would give. Without `has_images`, a placeholder stands for each image."""

    def order(self, index: int) -> Order:
        return Order([index])

    def comparable(self, batch: Any) -> Any:
        """A batch or a list of samples, without what may differ and mean the same."""
        return batch

    def stacks(self, collate_fn: Any, batch_size: int) -> bool:
        """Whether that function is known to stack the images, so that `with_images` can spare the copy."""
        return False

    def with_images(self, batch: Any, images: Any) -> Any:
        """Puts a tensor of all the images into a batch that was collated without them."""
        raise NotImplementedError
