"""Notices two mistakes that torch's loader lets pass in silence."""

from collections.abc import Iterator
from typing import Any

from onecopy._loader import rng
from onecopy._loader.protocol import LoaderJob
from onecopy._object_graph import SCALARS, near_the_top


def _near_the_top(job: LoaderJob) -> Iterator[tuple[str, Any]]:
    return iter(near_the_top(job.parts(), scalars=True))


def own_states(job: LoaderJob) -> rng.GeneratorStates:
    found = rng.own_generators(job.parts())
    return {path: rng.generator_state(generator) for path, generator in found.items()}


def repeated_draws_warning(paths: list[str]) -> str:
    others = f" (and {len(paths) - 1} more)" if len(paths) > 1 else ""
    return (
        f"the dataset draws from {paths[0]}{others}, a random generator of its own. Every worker starts with "
        "the same copy of it, so workers and epochs may repeat each other's draws. Draw from random, "
        "numpy.random or torch instead, or seed it in worker_init_fn from get_worker_info().seed."
    )


def settings(job: LoaderJob) -> dict[str, str]:
    """Returns the dataset's plain attributes, and the types and lengths of the rest, by path."""
    found = {}
    for path, value in _near_the_top(job):
        kind = type(value)
        if kind in (*SCALARS, bool):
            found[path] = str(hash(value)) if kind in (str, bytes, int) else repr(value)
        else:
            found[path] = f"{kind.__qualname__} {len(value) if kind in (list, tuple, dict) else ''}"
    return found


def unseen_changes_warning(before: dict[str, str], after: dict[str, str]) -> str | None:
    changed = [path for path, value in after.items() if before.get(path, value) != value]
    if not changed:
        return None
    return (
        f"{', '.join(changed[:5])} changed, but persistent workers keep the dataset as it was when they "
        "started, and cannot see that. Use persistent_workers=False, or keep the value in shared memory."
    )
