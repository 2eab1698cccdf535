"""The steps of a sample of points, as values. `src/points/recipe.h` says what each does."""

from dataclasses import dataclass
from typing import NamedTuple

from onecopy import _core

AGE, MAX_COLUMNS = _core.AGE_COLUMN, _core.MAX_POINT_COLUMNS

Numbers = tuple[float, ...]


class Layout(NamedTuple):
    """A file has rows of `width` numbers. A sample takes x, y and z, and then the columns in `features`."""

    width: int
    features: tuple[int, ...]

    def native(self) -> _core.PointLayout:
        return _core.PointLayout(self.width, self.features)


@dataclass(frozen=True, kw_only=True)
class Sweeps:
    layout: Layout
    count: int
    takes_first: bool
    drops_near: bool
    pads: bool

    def native(self) -> _core.Sweeps:
        return _core.Sweeps(self.layout.native(), self.count, self.takes_first, self.drops_near, self.pads)


class Quota(NamedTuple):
    """A scene is to have `wanted` objects of this label, of which the database has `available`."""

    label: int
    wanted: int
    available: int


@dataclass(frozen=True, kw_only=True)
class Paste:
    quotas: tuple[Quota, ...]
    rate: float
    layout: Layout
    follows_ground: bool

    def native(self, objects: _core.Table, frames: _core.Table) -> _core.Paste:
        """`objects` has those of each quota, in their order."""
        quotas, first_row = [], 0
        for label, wanted, available in self.quotas:
            quotas.append((label, wanted, first_row, available))
            first_row += available
        return _core.Paste(objects, frames, quotas, self.rate, self.layout.native(), self.follows_ground)


@dataclass(frozen=True, kw_only=True)
class ObjectNoise:
    deviations: Numbers
    angle: Numbers
    tries: int

    def native(self) -> _core.ObjectNoise:
        return _core.ObjectNoise(self.deviations, self.angle, self.tries)


@dataclass(frozen=True, kw_only=True)
class GlobalMove:
    angle: Numbers
    scale: Numbers
    draws_scale: bool
    deviations: Numbers

    def native(self) -> _core.GlobalMove:
        return _core.GlobalMove(self.angle, self.scale, self.draws_scale, self.deviations)


@dataclass(frozen=True, kw_only=True)
class Mirror:
    y_chance: float
    x_chance: float

    def native(self) -> _core.Mirror:
        return _core.Mirror(self.y_chance, self.x_chance)


@dataclass(frozen=True)
class BoxFilter:
    bounds: Numbers

    def native(self) -> _core.BoxFilter:
        return _core.BoxFilter(self.bounds)


@dataclass(frozen=True)
class LabelFilter:
    count: int

    def native(self) -> _core.LabelFilter:
        return _core.LabelFilter(self.count)


SceneStep = Paste | ObjectNoise | GlobalMove | Mirror | BoxFilter | LabelFilter


@dataclass(frozen=True, kw_only=True)
class PointSteps:
    """These are all the steps of a sample. Its draws come in the order of the fields."""

    layout: Layout
    sweeps: Sweeps | None = None
    of_scene: tuple[SceneStep, ...] = ()
    point_range: Numbers | None = None
    shuffles: bool = False
    replacements: int | None = None
    has_velocities: bool = False

    @property
    def paste(self) -> Paste | None:
        return next((step for step in self.of_scene if isinstance(step, Paste)), None)
