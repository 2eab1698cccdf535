"""Notes what a build uses that its code does not show: global generators, and attributes it does not name."""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator

from onecopy._cache import Inputs, digests_of, key_of
from onecopy._store.build_key import Description, describe_value
from onecopy._store.cursors import SEEDERS, global_cursors

_READ_ALL = ("__dict__", "__getstate__", "__reduce__", "__reduce_ex__")
_CACHED_PROPERTY = functools.cached_property.__get__.__code__
_lock = threading.Lock()
_listeners: dict[tuple[object, str], tuple[object, list[Callable[..., None]]]] = {}


@contextlib.contextmanager
def _before_each_call(owner: object, name: str, listener: Callable[..., None]) -> Iterator[None]:
    """Builds on several threads share one wrapper, so that they may end in any order."""
    with _lock:
        is_first = (owner, name) not in _listeners
        own, listeners = _listeners.setdefault((owner, name), (vars(owner).get(name), []))
        listeners.append(listener)
        if is_first:
            function = getattr(owner, name)

            def call(*arguments: object, **options: object) -> object:
                for each in tuple(listeners):
                    each(*arguments)
                return function(*arguments, **options)

            setattr(owner, name, call)
    try:
        yield
    finally:
        with _lock:
            listeners.remove(listener)
            if not listeners:
                del _listeners[owner, name]
                if own is None:
                    delattr(owner, name)
                else:
                    setattr(owner, name, own)


class BuildWatch:
    """Its inputs are named as in "generator:torch", and "attribute:2:split" for the holder numbered 2."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._cursors = {**description.cursors, **global_cursors()}
        self.inputs: Inputs = {}
        self.effects: dict[str, str] = {}  # the state in which the build left each cursor that it moved

    def _digest(self, name: str) -> str:
        kind, _, subject = name.partition(":")
        if kind == "generator":
            return key_of(subject in self._cursors and self._cursors[subject].state())
        if kind != "attribute":
            return digests_of([name])[name]
        number, _, attribute = subject.partition(":")
        holder = self._description.holders[int(number)]
        return describe_value(
            holder if attribute in _READ_ALL else inspect.getattr_static(holder, attribute, None)
        )

    def digests_of(self, names: Iterable[str]) -> Inputs:
        return {name: self._digest(name) for name in names}

    def replay(self) -> None:
        """What the program draws next must not depend on which process built, or in which run."""
        for name in self.effects.keys() & self._cursors.keys():
            self._cursors[name].move_to(self.effects[name])

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        holders, covered = self._description.holders, self._description.names
        numbers = {id(holder): number for number, holder in holders.items()}
        before = {name: cursor.state() for name, cursor in self._cursors.items()}
        seeded: set[str] = set()  # by the build before it drew, so that the earlier state does not matter

        def note_attribute(holder: object, attribute: str) -> None:
            if attribute not in covered and attribute != "__class__" and id(holder) in numbers:
                name = f"attribute:{numbers[id(holder)]}:{attribute}"
                # A cached property asks for `__dict__` only to keep its own value there.
                if name not in self.inputs and sys._getframe(2).f_code is not _CACHED_PROPERTY:
                    self.inputs[name] = ""  # since taking its digest may read it too
                    self.inputs[name] = self._digest(name)

        def noting_seed(module: str) -> Callable[..., None]:
            def note(*_: object) -> None:
                if module not in seeded and self._cursors[module].state() == before[module]:
                    seeded.add(module)

            return note

        modules = SEEDERS.keys() & before.keys()
        with contextlib.ExitStack() as patches:
            for kind in set(map(type, holders.values())):
                patches.enter_context(_before_each_call(kind, "__getattribute__", note_attribute))
            for name in modules:
                patches.enter_context(_before_each_call(sys.modules[name], SEEDERS[name], noting_seed(name)))
            yield
        for name, cursor in self._cursors.items():
            if (state := cursor.state()) and (state != before[name] or name in seeded):
                self.effects[name] = state
        for name in (modules & self.effects.keys()) - seeded:
            self.inputs[f"generator:{name}"] = key_of(before[name])
