"""The memory of ranks and their workers after one pass over a dataset, less that with no data."""

import importlib
import multiprocessing
from collections.abc import Callable, Sequence
from typing import Any

from harness import MIB, Row, in_fresh_process, proportional_memory, require_equal

# The samples' keys, and a function that reads one and counts its annotations.
Pass = tuple[Sequence[Any], Callable[[Any], int]]
_RANKS, _WORKERS = 8, 4


def stay_until_measured(everyone: Any, results: Any, annotations: int = 0) -> None:
    """Each process of a job ends with this, so that all are alive when any is measured."""
    everyone.wait()
    results.put((proportional_memory(), annotations))
    everyone.wait()


def run_job(
    run_rank: Callable[..., None], arguments: tuple[Any, ...], ranks: int, workers: int
) -> dict[str, Any]:
    """Each rank gets the arguments, then its number, a barrier and a queue."""
    context, count = multiprocessing.get_context("spawn"), ranks * (workers + 1)
    everyone, results = context.Barrier(count), context.Queue()
    processes = [
        context.Process(target=run_rank, args=(*arguments, rank, everyone, results)) for rank in range(ranks)
    ]
    for process in processes:
        process.start()
    figures = [results.get(timeout=900) for _ in range(count)]
    for process in processes:
        process.join()
    return {"pss": sum(pss for pss, _ in figures), "annotations": sum(read for _, read in figures)}


def _rank(opener: tuple[str, str], path: str | None, rank: int, everyone: Any, results: Any) -> None:
    """Each worker reads its share, as in an epoch."""
    keys, read = getattr(importlib.import_module(opener[0]), opener[1])(path)

    def work(worker: int) -> None:
        share = range(rank * _WORKERS + worker, len(keys), _RANKS * _WORKERS)
        stay_until_measured(everyone, results, sum(read(keys[i]) for i in share))

    workers = [multiprocessing.get_context("fork").Process(target=work, args=(w,)) for w in range(_WORKERS)]
    for worker in workers:
        worker.start()
    stay_until_measured(everyone, results)


def summed_memory(opener: tuple[str, str], path: str | None) -> dict[str, Any]:
    return run_job(_rank, (opener, path), _RANKS, _WORKERS)


def memory_row(
    open_for_a_pass: Callable[[str | None], Pass], path: str, annotations: int, target: int
) -> Row:
    opener = open_for_a_pass.__module__, open_for_a_pass.__name__
    full, empty = (in_fresh_process(summed_memory, opener, given) for given in (path, None))
    require_equal("the annotations read and those in the file", full["annotations"], annotations)
    memory = (full["pss"] - empty["pss"]) / MIB
    name = f"memory of {_RANKS} ranks x {_WORKERS} workers after a pass"
    return Row(name, f"{memory:,.0f} MiB", "not run", "", f"{target:,} MiB", memory <= target)
