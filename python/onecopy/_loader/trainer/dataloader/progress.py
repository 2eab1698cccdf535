"""How far an epoch has come, and its form as a checkpoint. docs/loader.md describes that form."""

import contextlib
import copy
import pickle
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

from onecopy._distributed import group_rank_and_size
from onecopy._errors import InputError
from onecopy._loader.protocol import ResumePoint
from onecopy._loader.transport import dumps

_VERSION = 1
WORLD_SIZE = "world_size"  # in a layout. It may differ, and older states lack it
_LATER_FIELDS = ("next_indices", "skipped_samples")  # which older states lack


class ResumeMismatch(Exception):
    """The epoch cannot be finished without missing or repeating samples. The message says what differs."""


def rank_and_world_size() -> tuple[int, int]:
    return group_rank_and_size() or (0, 1)


def layout_of(loader: DataLoader[Any]) -> dict[str, Any]:
    layout: dict[str, Any] = {
        "iterable": isinstance(loader.dataset, IterableDataset),
        "batch_size": getattr(loader.batch_sampler, "batch_size", None),
        WORLD_SIZE: rank_and_world_size()[1],
    }
    if layout["iterable"]:
        layout["num_workers"] = max(1, loader.num_workers)
    else:
        with contextlib.suppress(TypeError, NotImplementedError):
            layout["len(dataset)"] = len(loader.dataset)  # type: ignore[arg-type]
    if isinstance(sampler := getattr(loader.batch_sampler, "sampler", loader.sampler), DistributedSampler):
        for name in ("seed", "shuffle"):
            if isinstance(value := getattr(sampler, name, None), int):
                layout[f"sampler.{name}"] = value
    return layout


def _point_to_state(point: ResumePoint) -> dict[str, Any]:
    state = point._asdict()
    del state["snapshot_states"]
    state["seeds"] = list(point.seeds)
    for name in ("snapshot", "start"):
        state[name] = state[name] and pickle.loads(state[name])
    return state


def _point_from_state(state: dict[str, Any]) -> ResumePoint:
    pickled = {name: dumps(state[name]) for name in ("snapshot", "start") if state.get(name)}
    return ResumePoint(**{**state, **pickled})


@dataclass
class Progress:
    """It counts only what the caller has been given, and refers to no worker. Its fields are public keys."""

    layout: dict[str, Any]  # what a loader must have in common with this one to resume it
    rank: int
    base_seed: int = 0
    shared_seed: int | None = None
    age: int = 0
    is_finished: bool = False
    # What to do, from which random states, to make the sampler give the same order again.
    opening: list[str] = field(default_factory=list)
    random_states: dict[str, Any] = field(default_factory=dict)
    sampler_epoch: int | None = None
    position: int = 0  # every batch before this one was delivered
    ahead: set[int] = field(default_factory=set)  # and these were too, out of order
    last_indices: list[int] | None = None  # of the batch before `position`
    sampler_state: dict[str, Any] | None = None  # of a stateful sampler, at `position`
    points: list[ResumePoint] = field(default_factory=list)
    next_worker: int = 0
    next_indices: list[int] | None = None  # of the batch at `position`, if a stateful sampler had given it
    skipped_samples: int = 0  # before the first batch, since the number of ranks changed

    @property
    def is_unstarted(self) -> bool:
        """Tells whether the caller has been given no batch of this epoch."""
        return not (self.position or self.ahead or self.skipped_samples or any(p.steps for p in self.points))

    def check_layout(self, layout: dict[str, Any]) -> None:
        """Raises ResumeMismatch unless a loader with that layout can finish this epoch."""
        for name, value in layout.items():
            if name != WORLD_SIZE and (saved := self.layout.get(name, value)) != value:
                raise ResumeMismatch(
                    f"the loader state was saved with {name}={saved}, and this loader has {name}={value}. "
                    "Resume with the same."
                )

    def to_state(self) -> dict[str, Any]:
        state = {"version": _VERSION, **vars(self), "ahead": sorted(self.ahead)}
        state["points"] = list(map(_point_to_state, self.points))
        return copy.deepcopy(state)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Progress":
        if not isinstance(state, dict) or "version" not in state:
            raise InputError(
                "this is not a state of onecopy.DataLoader: pass what its state_dict() returned."
            )
        if state["version"] != _VERSION:
            raise InputError(
                f"the loader state has version {state['version']}, and this onecopy reads version "
                f"{_VERSION}. Upgrade onecopy."
            )
        try:
            names = [name for name in cls.__dataclass_fields__ if name in state or name not in _LATER_FIELDS]
            fields = {name: copy.deepcopy(state[name]) for name in names}
            points = list(map(_point_from_state, fields["points"]))
            return cls(
                **{
                    **fields,
                    "layout": dict(fields["layout"]),
                    "ahead": set(fields["ahead"]),
                    "points": points,
                }
            )
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"the loader state is damaged ({error!r}). Use another checkpoint.") from None
