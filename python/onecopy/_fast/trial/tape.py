"""Answers a framework's calls of `random`, `numpy.random` and torch's generator from a list of units.

Each answer is the quantile that the unit names, as in `Random::follow` of src/transforms/random.h.
"""

import bisect
import contextlib
import functools
import itertools
import math
import operator
import random
import threading
import types
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from typing import Any

import numpy as np
import torch

from onecopy._fast.draws import Draw, unit_for
from onecopy._fast.unsupported import Unsupported
from onecopy._reachable_code import package_of

_MAX_DRAWS = 100_000  # some steps loop until a draw suits them
_MAX_SEPARATE = 16  # more normal numbers of one spread at once are noise
_MAX_SHUFFLED = 512  # src/points/cloud.cpp has this too. More points are reversed, with no draw
_OWNERS = frozenset({"random", "numpy", "torch"})


class EndlessDraws(BaseException):
    """It is no Exception, so that no dataset takes it for a bad file and tries again."""


class Tape:
    """It turns units into draws, and tells `note` of each."""

    def __init__(self, units: Iterator[float], note: Callable[[Draw], None]) -> None:
        self._units, self._note = itertools.islice(units, _MAX_DRAWS), note

    def _unit(self) -> float:
        if (unit := next(self._units, None)) is None:
            raise EndlessDraws
        return unit

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        unit = self._unit()
        self._note(Draw("uniform", (unit,), value := low + (high - low) * unit))
        return value

    def integer(self, start: int, stop: int, step: int = 1) -> int:
        choices = range(int(start), int(stop), step)
        if not choices:
            raise ValueError(f"there is no integer from {start} up to {stop}")
        if len(choices) == 1:
            return choices[0]
        number = int(self._unit() * len(choices))
        self._note(Draw("integer", (unit_for(number, len(choices)),), choices[number]))
        return choices[number]

    def weighted(self, weights: Sequence[float]) -> int:
        if len(weights) == 1:
            return 0
        ends, unit = list(itertools.accumulate(map(float, weights))), self._unit()
        self._note(Draw("integer", (unit,), number := bisect.bisect(ends, unit * ends[-1])))
        return number

    def normal(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        """Stands in for the normal quantile with a line, which tells a wrong mean or spread as well."""
        unit = self._unit()
        self._note(Draw("normal", (unit,), value := mu + sigma * 6 * (unit - 0.5)))
        return value

    def beta(self, a: float, b: float) -> float:
        """Stands in for the beta quantile with a line whose middle and slope follow from `a` and `b`."""
        unit = self._unit()
        self._note(Draw("beta", (unit,), value := a / (a + b) + (unit - 0.5) / math.sqrt(a + b + 1)))
        return value

    def noise(self, mean: float, spread: float) -> float:
        """Returns one value for a whole array. It is zero only for standard noise."""
        self._note(Draw("noise", (), (mean, spread)))
        return mean + math.pi * (spread - 1)

    def permutation(self, count: int) -> list[int]:
        order, units = list(range(count)), []
        for left in range(count, 1, -1):
            chosen = int(self._unit() * left)
            order[left - 1], order[chosen] = order[chosen], order[left - 1]
            units.append(unit_for(chosen, left))
        self._note(Draw("permutation", tuple(units), order))
        return order

    def distinct(self, count: int, wanted: int) -> list[int]:
        left = list(range(count))
        return [left.pop(self.integer(0, len(left))) for _ in range(wanted)]

    def shuffle(self, items: MutableSequence[Any]) -> None:
        before = items.copy() if isinstance(items, np.ndarray) else list(items)
        for at, source in enumerate(self.permutation(len(items))):
            items[at] = before[source]


def _of_python(tape: Tape) -> dict[str, Callable[..., Any]]:
    def randrange(start: int, stop: int | None = None, step: int = 1) -> int:
        return tape.integer(0, start) if stop is None else tape.integer(start, stop, step)

    def choices(population: Sequence[Any], weights: Any = None, *, k: int = 1) -> list[Any]:
        if weights is None:
            return [population[tape.integer(0, len(population))] for _ in range(k)]
        return [population[tape.weighted(weights)] for _ in range(k)]

    return {
        "random": tape.uniform,
        "uniform": lambda a, b: tape.uniform(a, b),
        "randint": lambda a, b: tape.integer(a, b + 1),
        "randrange": randrange,
        "getrandbits": lambda k: tape.integer(0, 1 << min(k, 52)),
        "choice": lambda seq: seq[tape.integer(0, len(seq))],
        "choices": choices,
        "sample": lambda population, k: [population[at] for at in tape.distinct(len(population), k)],
        "shuffle": tape.shuffle,
        "gauss": tape.normal,
        "normalvariate": tape.normal,
        "betavariate": lambda alpha, beta: tape.beta(alpha, beta),
    }


def _filled(draw: Callable[..., Any], size: Any, *arguments: Any) -> Any:
    """Draws a number, or an array of them, with arguments that broadcast as NumPy's do."""
    if size is None and not any(map(np.ndim, arguments)):
        return draw(*arguments)
    shape = np.broadcast(*arguments).shape if size is None else np.empty(size, bool).shape
    columns = [np.broadcast_to(each, shape).ravel().tolist() for each in arguments]
    return np.array([draw(*(each[at] for each in columns)) for at in range(math.prod(shape))]).reshape(shape)


def _normals(tape: Tape, mean: Any, spread: Any, size: Any) -> Any:
    if size is not None and np.prod(size) > _MAX_SEPARATE and not np.ndim(spread):
        return np.full(size, tape.noise(mean, spread))
    return _filled(tape.normal, size, mean, spread)


def _of_numpy(tape: Tape) -> dict[str, Callable[..., Any]]:
    def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        drawn = _filled(tape.integer, size, *((0, low) if high is None else (low, high)))
        return drawn.astype(dtype) if isinstance(drawn, np.ndarray) else drawn

    def choice(a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        items = np.arange(a) if np.ndim(a) == 0 else np.asarray(a)
        if not replace and p is None and size is not None:
            return items[np.reshape(tape.distinct(len(items), int(np.prod(size))), size)]
        pick = (lambda: tape.integer(0, len(items))) if p is None else (lambda: tape.weighted(p))
        picked = _filled(pick, size)
        return items[picked if size is None else picked.astype(int)]

    def permutation(x: Any) -> Any:
        items = np.arange(x) if np.ndim(x) == 0 else np.asarray(x)
        return items[tape.permutation(len(items))]

    def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _filled(tape.uniform, size, low, high)

    def units(size: Any = None) -> Any:
        return uniform(size=size)

    def beta(a: Any, b: Any, size: Any = None) -> Any:
        return _filled(tape.beta, size, a, b)

    def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _normals(tape, loc, scale, size)

    return {
        "random": units,
        "random_sample": units,
        "rand": lambda *shape: units(shape or None),
        "uniform": uniform,
        "randint": randint,
        "choice": choice,
        "permutation": permutation,
        "shuffle": tape.shuffle,
        "beta": beta,
        "normal": normal,
        "randn": lambda *shape: _normals(tape, 0.0, 1.0, shape or None),
    }


def _shape(given: tuple[Any, ...], size: Any) -> tuple[int, ...]:
    """torch takes a shape as several numbers, as one sequence, or by name."""
    listed = given if size is None else size
    return tuple(listed[0] if len(listed) == 1 and isinstance(listed[0], Sequence) else listed)


def _floats(values: Any, dtype: torch.dtype | None) -> torch.Tensor:
    return torch.from_numpy(np.asarray(values)).to(dtype or torch.get_default_dtype())


def _of_torch(tape: Tape) -> dict[str, Callable[..., Any]]:
    def randint(*given: Any, low: int = 0, high: Any = None, size: Any = None, dtype: Any = None) -> Any:
        *bounds, size = given if size is None else (*given, size)
        if high is None:
            *bounds, high = bounds
        drawn = _filled(tape.integer, tuple(size), operator.index(bounds[0] if bounds else low), int(high))
        return torch.from_numpy(drawn).to(dtype or torch.int64)

    def rand(*shape: Any, size: Any = None, dtype: Any = None) -> torch.Tensor:
        return _floats(_filled(tape.uniform, _shape(shape, size)), dtype)

    def randn(*shape: Any, size: Any = None, dtype: Any = None) -> torch.Tensor:
        return _floats(_normals(tape, 0.0, 1.0, _shape(shape, size)), dtype)

    def randperm(n: int, device: Any = None) -> torch.Tensor:
        order = np.arange(n)[::-1].copy() if n > _MAX_SHUFFLED else tape.permutation(n)
        return torch.as_tensor(order, dtype=torch.int64, device=device)

    def multinomial(weights: torch.Tensor, num_samples: int, replacement: bool = False) -> torch.Tensor:
        return torch.tensor([tape.weighted(weights.tolist()) for _ in range(num_samples)])

    return {
        "rand": rand,
        "randn": randn,
        "randint": randint,
        "randperm": randperm,
        "multinomial": multinomial,
    }


def _of_tensors(tape: Tape) -> dict[str, Callable[..., Any]]:
    def uniform(tensor: torch.Tensor, low: Any = 0.0, high: Any = 1.0) -> torch.Tensor:
        drawn = _filled(tape.uniform, tuple(tensor.shape), float(low), float(high))
        return tensor.copy_(_floats(drawn, tensor.dtype))

    def normal(tensor: torch.Tensor, mean: float = 0.0, std: float = 1.0) -> torch.Tensor:
        is_noise = tensor.ndim > 1  # as for a patch of an image, however small
        if is_noise:
            return tensor.fill_(tape.noise(mean, std))
        return tensor.copy_(_floats(_normals(tape, mean, std, tuple(tensor.shape)), tensor.dtype))

    return {"uniform_": uniform, "normal_": normal}


def _of_sorting(tape: Tape) -> dict[str, Callable[..., Any]]:
    """NumPy leaves the order of equal items to the CPU. Here they keep theirs, as on the threads."""
    stock = np.argsort
    return {"argsort": lambda a, axis=-1, kind=None, order=None, stable=None: stock(a, axis, "stable", order)}


_GENERATORS = (
    (random, _of_python),
    (np.random, _of_numpy),
    (np, _of_sorting),
    (torch, _of_torch),
    (torch.Tensor, _of_tensors),
)


def _for_this_thread(ours: Callable[..., Any], stock: Callable[..., Any]) -> Callable[..., Any]:
    thread = threading.get_ident()

    def answer(*arguments: Any, **named: Any) -> Any:
        return (ours if threading.get_ident() == thread else stock)(*arguments, **named)

    return answer


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[None]:
    """Within the block the tape answers this thread's draws, and the real generators stay as they are."""
    with contextlib.ExitStack() as undo:
        for owner, answers in _GENERATORS:
            for name, ours in answers(tape).items():
                stock = getattr(owner, name)
                if type(stock) is types.FunctionType:
                    module = stock.__globals__.get("__name__")
                    if package_of(module) not in _OWNERS:
                        raise Unsupported(f"{owner.__name__}.{name} is patched, in {module}")
                is_own = name in vars(owner)
                undo.callback(
                    functools.partial(setattr, owner, name, stock)
                    if is_own
                    else functools.partial(delattr, owner, name)
                )
                setattr(owner, name, _for_this_thread(ours, stock))
        yield
