"""The pipeline's own order: shuffled, weighted, repeated or grouped, and shared among the ranks."""

import functools
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._errors import InputError, checked_integer
from onecopy.vision._arguments import checked_number
from onecopy.vision._datasets import Datasets
from onecopy.vision._epoch import ListedEpoch
from onecopy.vision._position import Layout

# Where in a key the number of an index that a dataset has several times goes.
_COPY_SHIFT = np.uint64(44)
_OF_OWN_ORDER = ("shuffle", "group_by_aspect", "skip_empty", "repeat_threshold", "exactly_once")


def _checked_weights(weights: Iterable[float], length: int) -> NDArray[np.float64]:
    try:
        found = np.array(weights if hasattr(weights, "__len__") else list(weights), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"weights must be numbers, one for each sample: {error}") from None
    if found.shape != (length,):
        raise InputError(
            f"weights has the shape {found.shape}, and the dataset has {length} samples. Give one for each."
        )
    if len(wrong := np.flatnonzero(~(np.isfinite(found) & (found >= 0)))):
        raise InputError(f"weights[{wrong[0]}] is {found[wrong[0]]}. Each must be finite, and 0 or more.")
    return found


def chosen_samples(
    datasets: Datasets, of_parts: list[_core.Samples], weights: Iterable[float] | None
) -> _core.Samples:
    """Returns those of the parts' samples that the dataset names, in its order."""
    if datasets.is_whole and weights is None:
        return of_parts[0]
    sound = np.concatenate(
        [
            each.keys.astype(np.int64) + first
            for each, first in zip(of_parts, datasets.first_rows, strict=True)
        ]
    )
    rows = datasets.rows_at(np.arange(len(datasets)))
    is_sample = np.isin(rows, sound)
    rows = rows[is_sample]
    places = np.searchsorted(sound, rows)
    order = np.argsort(rows, kind="stable")
    copies = np.empty(len(rows), np.uint64)
    copies[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    repeats = np.concatenate([np.array(each.repeats, np.float32) for each in of_parts])
    chances = np.zeros(0)
    if weights is not None:
        chances = _checked_weights(weights, len(datasets))[is_sample]
        if not chances.any():
            raise InputError("weights gives no sample any weight.")
        chances /= chances.max()
    return _core.Samples(
        keys=rows.astype(np.uint64) + (copies << _COPY_SHIFT),
        aspects=np.concatenate([each.aspects for each in of_parts])[places],
        repeats=repeats[places] if len(repeats) else repeats,
        weights=chances,
    )


def _refuse_beside(sampler: str, given: dict[str, Any]) -> None:
    clashes = [name for name in _OF_OWN_ORDER if given[name]]
    if given["weights"] is not None:
        clashes.append("weights")
    if sampler == "batch_sampler":
        of_batches = {"sampler": None, "batch_size": 1, "drop_last": False}
        clashes += [name for name, default in of_batches.items() if given[name] is not default]
    if clashes:
        raise InputError(
            f"{sampler} gives the order, so it cannot go with {' or '.join(clashes)}. Leave one out."
        )


@dataclass(kw_only=True)
class OrderOptions:
    batch_size: int
    shuffle: bool
    seed: int
    group_by_aspect: bool | str
    drop_last: bool
    exactly_once: bool
    endless: bool
    repeat_threshold: float
    is_weighted: bool

    @classmethod
    def checked(cls, given: dict[str, Any]) -> "OrderOptions":
        """Returns the options among a pipeline's arguments, and raises if one is wrong."""
        for sampler in ("sampler", "batch_sampler"):
            if given[sampler] is not None:
                _refuse_beside(sampler, given)
        grouping = given["shuffle"] if given["group_by_aspect"] is None else given["group_by_aspect"]
        options = cls(
            batch_size=checked_integer("batch_size", given["batch_size"], 1),
            shuffle=bool(given["shuffle"]),
            seed=checked_integer("seed", given["seed"], -(2**63), 2**64 - 1) % 2**64,
            group_by_aspect="sort" if grouping == "sort" else bool(grouping),
            drop_last=bool(given["drop_last"]),
            exactly_once=bool(given["exactly_once"]),
            endless=bool(given["endless"]),
            repeat_threshold=checked_number("repeat_threshold", given["repeat_threshold"], 0, 1),
            is_weighted=given["weights"] is not None,
        )
        options.remainder()
        return options

    def remainder(self) -> _core.Remainder:
        if self.exactly_once and (
            self.drop_last or self.endless or self.repeat_threshold or self.is_weighted
        ):
            raise InputError(
                "exactly_once cannot go with drop_last, endless, repeat_threshold or weights. Leave one out."
            )
        if self.is_weighted and self.repeat_threshold:
            raise InputError("weights cannot go with repeat_threshold. Leave one out.")
        if self.group_by_aspect == "sort" and (self.shuffle or not self.exactly_once):
            raise InputError(
                "group_by_aspect='sort' is for evaluation. Pass exactly_once=True, and do not shuffle."
            )
        if self.drop_last or self.exactly_once:
            return _core.Remainder.DROP if self.drop_last else _core.Remainder.KEEP
        return _core.Remainder.FILL_BATCHES if self.endless else _core.Remainder.REPEAT


class OwnOrder:
    def __init__(self, samples: _core.Samples, options: OrderOptions, rank: int, world_size: int) -> None:
        self._samples, self._options = samples, options
        self._sampling = _core.Sampling(
            batch_size=options.batch_size,
            shuffle=options.shuffle,
            grouped=options.group_by_aspect is True,
            remainder=options.remainder(),
            seed=options.seed,
            rank=rank,
            world_size=world_size,
            sorts_by_aspect=options.group_by_aspect == "sort",
        )
        self._counted: tuple[int, int] | None = None

    @functools.cached_property
    def _checksum(self) -> int:
        """Tells apart sets of samples that have one length, such as two random splits."""
        samples = self._samples
        shapes = samples.aspects.tobytes() if self._options.group_by_aspect else b""
        return zlib.crc32(samples.keys.tobytes() + shapes + np.array(samples.repeats, np.float32).tobytes())

    def layout(self) -> Layout:
        options = self._options
        names = (
            "batch_size",
            "shuffle",
            "seed",
            "group_by_aspect",
            "drop_last",
            "exactly_once",
            "repeat_threshold",
            "is_weighted",
        )
        chosen = {name: getattr(options, name) for name in names}
        return {"samples": len(self._samples), **chosen, "checksum": self._checksum}

    def epoch(self, number: int) -> ListedEpoch:
        return ListedEpoch(number, self._sampling.order(self._samples, number), self._options.batch_size)

    def sample_count(self, epoch: int) -> int:
        if not self._counted or self._counted[0] != epoch:
            self._counted = epoch, self._sampling.count(self._samples, epoch)
        return self._counted[1]

    def steps(self, epoch: int) -> int:
        return -(-self.sample_count(epoch) // self._options.batch_size)

    def epoch_chosen_elsewhere(self) -> int | None:
        return None
