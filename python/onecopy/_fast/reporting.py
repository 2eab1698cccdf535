"""Gives each loader its one line, or under `--strict` its error."""

import collections
from collections.abc import Sized
from typing import Any, NamedTuple

from torch.utils.data import IterableDataset

from onecopy._errors import LoaderError
from onecopy._run import notices, settings

# A program that makes its dataset anew in each epoch gets no more lines than this.
_MAX_NAMESAKES = 4
_namesakes: collections.defaultdict[str, list[int]] = collections.defaultdict(list)
_SAMPLERS_IN_ORDER = ("Sequential", "Inference", "Ordered")
_MAX_NESTING = 8


class Name(NamedTuple):
    """`text` is what to call a dataset, and `subject` tells it from another of the same class and size."""

    text: str
    subject: str


def name_of(dataset: object) -> Name:
    is_sized = isinstance(dataset, Sized) and not isinstance(dataset, IterableDataset)
    name = notices.dataset_name(dataset) + (f" ({len(dataset):,} samples)" if is_sized else "")  # type: ignore[arg-type]
    seen = _namesakes[name]
    if id(dataset) not in seen and len(seen) < _MAX_NAMESAKES:
        seen.append(id(dataset))
    return Name(name, f"{name} {seen.index(id(dataset)) if id(dataset) in seen else 0}")


def _innermost_sampler(loader: Any) -> object:
    """Batch samplers, and the streams of detectron2, each hold the next."""
    holder = loader.dataset if isinstance(loader.dataset, IterableDataset) else loader
    for _ in range(_MAX_NESTING):
        own = getattr(holder, "__dict__", {})
        inner = [own[name] for name in ("batch_sampler", "sampler") if own.get(name) is not None]
        if not inner:
            break
        holder = inner[0]
    return holder


def is_for_training(loader: Any) -> bool:
    """Takes every loader for a training one, unless its sampler is known to keep the order."""
    sampler = _innermost_sampler(loader)
    is_in_order = any(word in type(sampler).__name__ for word in _SAMPLERS_IN_ORDER)
    return not is_in_order and getattr(sampler, "__dict__", {}).get("shuffle") is not False


def must_be_fast(loader: Any) -> bool:
    """Tells whether `--strict` applies to it."""
    return settings.is_strict() and is_for_training(loader)


def refusal_of_cpu(name: Name, reason: str) -> LoaderError:
    return LoaderError(
        f"--strict: the training loader of {name.text} would run without --gpu, because {reason}. "
        "Without --strict it would render on the CPU."
    )


def keep_on_cpu(loader: Any, name: Name, reason: str) -> None:
    """Says that `--gpu` does nothing for a loader. `reason` follows "because"."""
    if must_be_fast(loader):
        raise refusal_of_cpu(name, reason)
    notices.on_cpu(f"the images of {name.text} are rendered", reason)


def leave(loader: Any, name: Name, reason: str) -> None:
    """Says that `--fast` does nothing for a loader. `reason` follows "because"."""
    if must_be_fast(loader):
        raise LoaderError(
            f"--strict: the training loader of {name.text} would run without --fast, because {reason}. "
            "Without --strict it would train at its usual speed."
        )
    notices.left_slow(name.text, reason, subject=name.subject)
