"""The trainer's record of one batch that it has asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from onecopy._loader.protocol import Outcome


@dataclass(slots=True)
class Task:
    position: int
    indices: bytes = b""  # pickled
    sampler_state: dict[str, Any] | None = None  # just after it gave these indices
    worker_id: int = 0
    result: Callable[[], Outcome] | None = None
    # The rest is the failure policy's.
    deaths: int = 0
    retry_cost: int = 0
    probe: tuple[int, ...] = ()
    probe_cost: int = 0
    excluded: dict[int, str] = field(default_factory=dict)
