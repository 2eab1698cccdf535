"""How far an epoch has come, and its form as a checkpoint. docs/loader.md describes that form."""

import contextlib
import copy
import pickle
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from onecopy._distributed import group_rank_and_size
from onecopy._errors import InputError
from onecopy._loader.protocol import ResumePoint
from onecopy._loader.transport import dumps

_VERSION = 1
WORLD_SIZE = "world_size"  # in a layout. It may differ, and older states lack it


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
    return layout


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

    def to_state(self) -> dict[str, Any]:
        state = {"version": _VERSION, **vars(self), "ahead": sorted(self.ahead)}
        state["points"] = [
            {
                "steps": point.steps,
                "snapshot": point.snapshot and pickle.loads(point.snapshot),
                "snapshot_steps": point.snapshot_steps,
                "is_finished": point.is_finished,
            }
            for point in self.points
        ]
        return copy.deepcopy(state)

    @classmethod
    def from_state(cls, state: dict[str, Any], layout: dict[str, Any]) -> "Progress":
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
            fields = {name: copy.deepcopy(state[name]) for name in cls.__dataclass_fields__}
            points = [
                ResumePoint(**{**point, "snapshot": point["snapshot"] and dumps(point["snapshot"])})
                for point in fields["points"]
            ]
            progress = cls(**{**fields, "ahead": set(fields["ahead"]), "points": points})
            fixed = {name: value for name, value in layout.items() if name != WORLD_SIZE}
            differing = [name for name, value in fixed.items() if progress.layout.get(name, value) != value]
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"the loader state is damaged ({error!r}). Use another checkpoint.") from None
        if differing and not progress.is_finished:
            name = differing[0]
            raise InputError(
                f"the loader state was saved in mid-epoch with {name}={progress.layout[name]}, and this "
                f"loader has {name}={layout[name]}. Resume with the same, or load {{}} to start the epoch "
                "again."
            )
        return progress
