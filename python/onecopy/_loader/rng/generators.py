"""The states of a worker's random generators, cheaply enough to go with every batch."""

import functools
import pickle
import random
import struct
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from onecopy import _core
from onecopy._object_graph import class_members, module_of, near_the_top

GeneratorStates = dict[str, Any]  # by the generator's path
_PYTHON: Any = random._inst
_NUMPY: Any = np.random.mtrand._rand
_GLOBALS = {"random": _PYTHON, "numpy.random": _NUMPY, "torch": torch.default_generator}

_TWISTER_BYTES = 4 * 625  # the Mersenne Twister's words, and the position in them
_MAX_LOOKED_INTO = 256  # a longer container holds records


def _memory_of(value: object) -> memoryview:
    return _core.view_memory(id(value), type(value).__basicsize__)


# getstate and get_state take up to 40 us, and a copy of the same bytes 0.2. Where those bytes lie in an
# object is found by giving one a known state.
@functools.cache
def _python_twister() -> slice:
    probe = random.Random(1)
    *words, position = probe.getstate()[1]
    start = bytes(_memory_of(probe)).index(struct.pack("625I", position, *words))
    return slice(start, start + _TWISTER_BYTES)


@functools.cache
def _numpy_spare_normal() -> slice:
    probe = np.random.RandomState(1)
    probe.standard_normal()
    spare = struct.pack("d", probe.get_state(legacy=False)["gauss"])
    start = bytes(_memory_of(probe)).index(spare)
    return slice(start - 8, start + 8)  # with the flag that says whether there is one


def _numpy_twister(generator: Any) -> memoryview | None:
    bits = generator._bit_generator
    is_twister = type(bits) is np.random.MT19937
    return _core.view_memory(bits.ctypes.state_address, _TWISTER_BYTES) if is_twister else None


def generator_state(generator: Any) -> Any:
    """Returns a state that compares with ==, and is good for any process of this same Python."""
    kind = type(generator)
    if kind is random.Random:
        return bytes(_memory_of(generator)[_python_twister()]), generator.gauss_next
    if kind is torch.Generator:
        state = generator.get_state()
        return bytes(_core.view_memory(state.data_ptr(), state.numel()))
    if kind is np.random.RandomState:
        if twister := _numpy_twister(generator):
            return bytes(twister), bytes(_memory_of(generator)[_numpy_spare_normal()])
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(generator.bit_generator.state)


def _set_generator_state(generator: Any, state: Any) -> None:
    kind = type(generator)
    if kind is random.Random:
        _memory_of(generator)[_python_twister()], generator.gauss_next = state
    elif kind is torch.Generator:
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    elif kind is np.random.Generator:
        generator.bit_generator.state = pickle.loads(state)
    elif twister := _numpy_twister(generator):
        twister[:], _memory_of(generator)[_numpy_spare_normal()] = state
    else:
        generator.set_state(pickle.loads(state))


@functools.lru_cache(maxsize=1)
def _global_memory(bit_generator: object) -> list[memoryview]:
    """Returns where random's and NumPy's global states lie, for as long as NumPy's has that bit generator."""
    views = [_memory_of(_PYTHON)[_python_twister()]]
    if twister := _numpy_twister(_NUMPY):
        views += [twister, _memory_of(_NUMPY)[_numpy_spare_normal()]]
    return views


class GlobalStates:
    """This is a quicker copy of the three global generators' states, for this process alone."""

    def __init__(self) -> None:
        self._views = _global_memory(_NUMPY._bit_generator)
        self._copies = list(map(bytes, self._views))
        self._spare_normal, self._torch = _PYTHON.gauss_next, torch.default_generator.get_state()
        self._other_numpy = generator_state(_NUMPY) if len(self._views) == 1 else None
        self._owner = _NUMPY._bit_generator  # of the memory

    def restore(self) -> None:
        for view, copy in zip(self._views, self._copies, strict=True):
            view[:] = copy
        _PYTHON.gauss_next = self._spare_normal
        torch.default_generator.set_state(self._torch)
        if self._other_numpy:
            _set_generator_state(_NUMPY, self._other_numpy)


def _is_generator(value: Any) -> bool:
    kind = type(value)
    if kind is torch.Generator:
        return bool(value.device.type == "cpu")
    return kind is random.Random or kind is np.random.RandomState or kind is np.random.Generator


def _holds_records(value: object) -> bool:
    if module_of(type(value)).startswith("onecopy."):
        return True
    kinds: tuple[Any, ...] = (list, tuple, dict, set)
    return any(issubclass(type(value), kind) and kind.__len__(value) > _MAX_LOOKED_INTO for kind in kinds)


def _namespaces(value: Any, is_root: bool) -> Iterator[tuple[str, Any]]:
    """Yields where a generator may be kept apart from the attributes: in the class, and in a root's
    module."""
    if module_of(type(value)) != "builtins":
        yield from ((f"<class {depth}>", members) for depth, members in enumerate(class_members(type(value))))
    if is_root:
        function = value.func if type(value) is functools.partial else value
        if type(function) is types.FunctionType:
            yield "<module>", function.__globals__
        elif module := sys.modules.get(module_of(type(function))):
            yield "<module>", vars(module)


def own_generators(roots: dict[str, object]) -> dict[str, Any]:
    """Returns the generators near the top of the dataset and its transforms, by path. It calls nothing of the
    user's."""
    found: dict[int, tuple[str, Any]] = {}
    looked_into = set()
    walk = near_the_top(roots)
    for path, value in walk:
        kind = type(value)
        if _is_generator(value):
            found.setdefault(id(value), (path, value))
            walk.skip_contents()
        elif _holds_records(value):
            walk.skip_contents()
        elif path in roots or id(kind) not in looked_into:
            looked_into.add(id(kind))
            for place, namespace in _namespaces(value, path in roots):
                for name, member in list(namespace.items()):
                    if _is_generator(member):
                        found.setdefault(id(member), (f"{path}.{place}.{name}", member))
    for generator in _GLOBALS.values():
        found.pop(id(generator), None)
    return dict(found.values())


class GeneratorTracker:
    """It tells which states have changed, so that the trainer always has what a replacement needs."""

    def __init__(self, roots: dict[str, object], *, has_globals: bool) -> None:
        self._roots, self._globals = roots, _GLOBALS if has_globals else {}
        self._generators: dict[str, Any] = {}
        self._others: dict[str, tuple[Callable[[], object], Callable[[Any], None]]] = {}
        self._reported: GeneratorStates = {}
        self._calls = 0

    def add(self, name: str, get: Callable[[], object], put: Callable[[Any], None]) -> None:
        """Tracks something that is no generator, but is saved and restored like one."""
        self._others[name] = get, put

    def look_again(self) -> None:
        """Generators are often made at an epoch's first sample."""
        self._calls = 0

    def _look(self) -> None:
        self._generators = {**self._globals, **own_generators(self._roots)}

    def own_states(self) -> GeneratorStates:
        """Returns the present states of the dataset's own generators."""
        if self._calls < 3:
            self._look()
        return {
            path: generator_state(each) for path, each in self._generators.items() if path not in _GLOBALS
        }

    def changes(self) -> GeneratorStates:
        self._calls += 1
        if self._calls in (1, 2) or self._calls % 256 == 0:
            self._look()
        states = {path: generator_state(generator) for path, generator in self._generators.items()}
        states.update((name, get()) for name, (get, _) in self._others.items())
        changed = {path: state for path, state in states.items() if self._reported.get(path) != state}
        self._reported = states
        return changed

    def restore(self, states: GeneratorStates) -> bool:
        """Restores the states. Returns False if some have no generator here, perhaps because it is made on
        first use."""
        self._look()
        is_whole = True
        for path, state in states.items():
            if path in self._others:
                self._others[path][1](state)
            elif path in self._generators and type(generator_state(self._generators[path])) is type(state):
                _set_generator_state(self._generators[path], state)
            else:
                is_whole = False
        return is_whole
