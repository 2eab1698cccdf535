"""How far a pipeline has come, and its form as a checkpoint. docs/pipeline.md describes that form."""

from dataclasses import dataclass, field
from typing import Any

from onecopy._errors import InputError

_KIND = "onecopy.vision.Pipeline"
_VERSION = 1

# All that an epoch's order depends on, but for the rank.
Layout = dict[str, int | float | str]


@dataclass
class Position:
    epoch: int = 0
    step: int = 0  # batches of that epoch that the caller has been given
    # Of an order that a sampler gave: the rank, and a checksum of the order up to the step and a bit further.
    fingerprint: list[int] | None = field(default=None, compare=False)
    is_finished: bool = field(default=False, compare=False)  # the step was the epoch's last
    saved_layout: Layout | None = field(default=None, compare=False)  # of the state that it was loaded from

    @property
    def is_in_mid_epoch(self) -> bool:
        return self.step > 0 and not self.is_finished

    def move_to(
        self, epoch: int, step: int = 0, fingerprint: list[int] | None = None, is_finished: bool = False
    ) -> None:
        self.epoch, self.step, self.fingerprint, self.is_finished = epoch, step, fingerprint, is_finished
        self.saved_layout = None

    def mismatch_with(self, layout: Layout) -> str | None:
        """Returns why the rest of the epoch would be other samples under `layout`, if it would."""
        if not (self.is_in_mid_epoch and (saved := self.saved_layout)):
            return None
        if ("shuffle" in saved) != ("shuffle" in layout):  # only the pipeline's own order has it
            then, now = ("no sampler", "one") if "shuffle" in saved else ("a sampler", "none")
            return f"the state was saved with {then}, and this pipeline has {now}. Resume with the same."
        name = next((name for name, value in layout.items() if saved.get(name, value) != value), None)
        if name == "checksum":
            return (
                "the state was saved with as many samples as this pipeline has, but with other ones or in "
                "another order. Resume with the same dataset, and seed any random split."
            )
        return name and (
            f"the state was saved with {name}={saved[name]}, and this pipeline has {name}={layout[name]}. "
            "Resume with the same."
        )

    def to_state(self, layout: Layout) -> dict[str, Any]:
        return {
            "kind": _KIND,
            "version": _VERSION,
            "epoch": self.epoch,
            "step": self.step,
            "layout": dict(layout),
            **({"sampler": list(self.fingerprint)} if self.fingerprint and self.step else {}),
            **({"is_finished": True} if self.is_finished else {}),
        }

    @classmethod
    def from_state(cls, state: Any) -> "Position":
        if not isinstance(state, dict) or state.get("kind") != _KIND:
            raise InputError(f"this is not a state of {_KIND}: pass what its state_dict() returned.")
        if state.get("version") != _VERSION:
            raise InputError(
                f"the pipeline state has version {state.get('version')}, and this onecopy reads version "
                f"{_VERSION}. Upgrade onecopy."
            )
        epoch, step, layout, fingerprint = map(state.get, ("epoch", "step", "layout", "sampler"))
        if not (
            type(epoch) is int
            and type(step) is int
            and 0 <= epoch <= 2**63
            and step >= 0
            and isinstance(layout, dict)
            and (fingerprint is None or (isinstance(fingerprint, list) and len(fingerprint) == 2))
        ):
            raise InputError("the pipeline state is damaged. Use another checkpoint.")
        return cls(epoch, step, fingerprint, bool(step and state.get("is_finished")), dict(layout))
