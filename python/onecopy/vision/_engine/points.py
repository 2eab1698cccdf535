"""Point clouds, the engine's other kind of sample. Only the tables of `--fast` make them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onecopy import _core

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, kw_only=True)
class PointRecipe:
    """All that a batch of point clouds depends on, but for its epoch and its samples."""

    mixes: ClassVar[bool] = False

    native: _core.PointRecipe
    columns: int
    has_velocities: bool


class Cloud(NamedTuple):
    """This is one finished sample. Its last fields are the draws that moved the whole scene.

    Attributes:
        place: Its place among the samples that were submitted.
        note: What the table stored with its frame.
        block: The bytes of its points, which may be pinned.
        boxes: (K, 7), or (K, 9) with velocities.
        rotation: The matrix by which a point, as a row, was multiplied.
    """

    place: int
    note: bytes
    block: NDArray[np.uint8] | torch.Tensor
    point_count: int
    boxes: NDArray[np.float32]
    labels: NDArray[np.int64]
    rotation: NDArray[np.float32]
    angle: float
    scale: float
    shift: list[float]
    mirrors_y: bool
    mirrors_x: bool


class PointBatch:
    """It has a cloud for each sample that did not fail. Its other attributes are as in `RenderedBatch`."""

    def __init__(self, engine: _core.Engine, recipe: PointRecipe) -> None:
        """Takes the engine's oldest batch."""
        fields, self.failures, waiting, working = recipe.native.take(engine, recipe.has_velocities)
        self.clouds, self._columns = list(map(Cloud._make, fields)), recipe.columns
        self.seconds = waiting, 0.0, working, 0.0
        self.damage: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self.clouds)

    @property
    def samples(self) -> NDArray[np.int64]:
        """Each cloud's place among those that were submitted."""
        return np.array([cloud.place for cloud in self.clouds], np.int64)

    def points(self, cloud: Cloud) -> torch.Tensor:
        """Returns a cloud's float32 rows, without a copy."""
        import torch

        shape = cloud.point_count, self._columns
        if isinstance(cloud.block, np.ndarray):
            return torch.from_numpy(np.ndarray(shape, np.float32, cloud.block))
        return cloud.block.view(torch.float32).as_strided(shape, (self._columns, 1))
