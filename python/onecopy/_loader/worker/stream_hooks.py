"""What a library's hook may tell a worker about its stream, so that a replacement can take it over."""

from collections.abc import Callable
from typing import TypeVar

from onecopy._loader.worker.session import Session

_Seed = TypeVar("_Seed")
_Position = TypeVar("_Position")

_session: Session | None = None
_takes_positions = False


def serve_stream_hooks(session: Session, *, takes_positions: bool) -> None:
    """Directs the functions below to this worker's session."""
    global _session, _takes_positions
    _session, _takes_positions = session, takes_positions


def recorded_seed(seed: _Seed) -> _Seed:
    """Returns the seed that a stream took from the clock, or in a replay the one that it took before."""
    return _session.replay.seed(seed) if _session else seed


def register_stream_position(get: Callable[[], _Position], put: Callable[[_Position], None]) -> None:
    """Spares a stream the replay. Call it as the stream is opened.

    `put` moves the stream on to a position that `get` gave. With the generators, that must be all its state.
    """
    if _session and _takes_positions:
        _session.generators.add("position", get, put)
        _session.replay.has_position = True
