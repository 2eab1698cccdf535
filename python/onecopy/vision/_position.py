"""How far a pipeline has come, and its form as a checkpoint. docs/pipeline.md describes that form."""

from dataclasses import dataclass, field
from typing import Any

from onecopy._errors import InputError, warn

_KIND = "onecopy.vision.Pipeline"
_VERSION = 1


@dataclass
class Position:
    epoch: int = 0
    step: int = 0  # batches of that epoch that the caller has been given
    # Of an order that a sampler gave: the rank, and a checksum of its start.
    fingerprint: list[int] | None = field(default=None, compare=False)

    def follow(self, epoch: int, step: int, fingerprint: list[int] | None) -> None:
        saved = self.fingerprint
        if (
            epoch == self.epoch
            and saved
            and fingerprint
            and saved[0] == fingerprint[0]
            and saved != fingerprint
        ):
            warn(
                f"the sampler gives epoch {epoch} another order than when the state was saved, so some of "
                "its samples will come twice and others not at all. Give it a set_epoch, or no generator of "
                "its own."
            )
        self.epoch, self.step, self.fingerprint = epoch, step, fingerprint

    def to_state(self, layout: dict[str, Any]) -> dict[str, Any]:
        """`layout` is all that an epoch's order depends on, but for the rank."""
        return {
            "kind": _KIND,
            "version": _VERSION,
            "epoch": self.epoch,
            "step": self.step,
            "layout": dict(layout),
            **({"sampler": list(self.fingerprint)} if self.fingerprint and self.step else {}),
        }

    @classmethod
    def from_state(cls, state: Any, layout: dict[str, Any]) -> "Position":
        if not isinstance(state, dict) or state.get("kind") != _KIND:
            raise InputError(f"this is not a state of {_KIND}: pass what its state_dict() returned.")
        if state.get("version") != _VERSION:
            raise InputError(
                f"the pipeline state has version {state.get('version')}, and this onecopy reads version "
                f"{_VERSION}. Upgrade onecopy."
            )
        epoch, step, saved = state.get("epoch"), state.get("step"), state.get("layout")
        if not (
            type(epoch) is int
            and type(step) is int
            and 0 <= epoch <= 2**63
            and step >= 0
            and isinstance(saved, dict)
        ):
            raise InputError("the pipeline state is damaged. Use another checkpoint.")
        for name, value in layout.items():
            if step and saved.get(name, value) != value:
                raise InputError(
                    f"the pipeline state was saved in mid-epoch with {name}={saved[name]}, and this "
                    f"pipeline has {name}={value}. Resume with the same, or call set_epoch({epoch}) to "
                    "start that epoch again."
                )
        return cls(epoch, step, state.get("sampler"))
