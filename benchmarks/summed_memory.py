"""The memory of ranks and their workers after one pass over a dataset, less that with no data."""

import importlib
import multiprocessing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness import MIB, Row, in_fresh_process, require_equal
from onecopy._os.resources import read_figures

# The samples' keys, and a function that reads one and counts its annotations.
Pass = tuple[Sequence[Any], Callable[[Any], int]]
_RANKS, _WORKERS = 8, 4


def _rank(opener: tuple[str, str], path: str | None, rank: int, everyone: Any, results: Any) -> None:
    """Each worker reads its share, as in an epoch. All stay until all are measured."""
    keys, read = getattr(importlib.import_module(opener[0]), opener[1])(path)

    def stay(annotations: int) -> None:
        everyone.wait()
        results.put((read_figures(Path("/proc/self/smaps_rollup"))["Pss"], annotations))
        everyone.wait()

    def work(worker: int) -> None:
        stay(sum(read(keys[i]) for i in range(rank * _WORKERS + worker, len(keys), _RANKS * _WORKERS)))

    workers = [multiprocessing.get_context("fork").Process(target=work, args=(w,)) for w in range(_WORKERS)]
    for worker in workers:
        worker.start()
    stay(0)


def summed_memory(opener: tuple[str, str], path: str | None) -> dict[str, Any]:
    context, count = multiprocessing.get_context("spawn"), _RANKS * (_WORKERS + 1)
    everyone, results = context.Barrier(count), context.Queue()
    ranks = [
        context.Process(target=_rank, args=(opener, path, rank, everyone, results)) for rank in range(_RANKS)
    ]
    for rank in ranks:
        rank.start()
    figures = [results.get(timeout=900) for _ in range(count)]
    for rank in ranks:
        rank.join()
    return {"pss": sum(pss for pss, _ in figures), "annotations": sum(read for _, read in figures)}


def memory_row(
    open_for_a_pass: Callable[[str | None], Pass], path: str, annotations: int, target: int
) -> Row:
    opener = open_for_a_pass.__module__, open_for_a_pass.__name__
    full, empty = (in_fresh_process(summed_memory, opener, given) for given in (path, None))
    require_equal("the annotations read and those in the file", full["annotations"], annotations)
    memory = (full["pss"] - empty["pss"]) / MIB
    name = f"memory of {_RANKS} ranks x {_WORKERS} workers after a pass"
    return Row(name, f"{memory:,.0f} MiB", "not run", "", f"{target:,} MiB", memory <= target)
