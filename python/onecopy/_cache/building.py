"""Of the processes that want one store, one builds it and the rest wait."""

import contextlib
import functools
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

from onecopy import _core
from onecopy._cache import eviction
from onecopy._cache.folder import CacheFolder, read_json, write_json
from onecopy._cache.inputs import Inputs, digests_of
from onecopy._cache.publishing import Write, publish
from onecopy._cache.sources import Source, key_of
from onecopy._cache.store_file import StoreFile, open_cached
from onecopy._errors import Error, InputError, warn
from onecopy._os import locks
from onecopy._os.resources import cpu_seconds

# A builder that uses under a hundredth of a core for this long, and gives no heartbeat, counts as stuck.
_STALL_SECONDS = 60.0


class Watch(NamedTuple):
    """What a build fills in as it runs. It is kept with the key."""

    inputs: Inputs  # its store is found only where these are the same
    effects: dict[str, str]  # whoever finds its store gets these back
    digests_of: Callable[[Iterable[str]], Inputs] = digests_of


def _look_up(folder: CacheFolder, key: str, watch: Watch) -> tuple[str, StoreFile | None]:
    """Returns the key for the inputs as this process has them, and the store under it, if there is one."""
    match read_json(folder.key(key)):
        # The check tells a damaged file from one that names another store.
        case {"store": str(identity), "check": check, **rest} if check == key_of(
            key, identity, *rest.values()
        ):
            inputs = cast(Inputs, rest.get("inputs", {}))
            if (ours := watch.digests_of(inputs)) != inputs:
                return _look_up(folder, key_of(key, ours), watch)
            if store := open_cached(folder, identity):
                watch.effects.update(cast(dict[str, str], rest.get("effects", {})))
            return key, store
    return key, None


def _is_settled(folder: CacheFolder, key: str, watch: Watch) -> bool:
    return _look_up(folder, key, watch._replace(effects={})) != (key, None)


def _write_key(folder: CacheFolder, key: str, identity: str, watch: Watch) -> None:
    rest = {name: part for name, part in [("effects", watch.effects), ("inputs", watch.inputs)] if part}
    write_json(folder.key(key), {"store": identity, "check": key_of(key, identity, *rest.values()), **rest})


def _builder_cpu_seconds(lock: int) -> float:
    pid = locks.read_holder(lock)
    return 0.0 if pid is None else cpu_seconds(pid)


@contextlib.contextmanager
def _heartbeat(lock: int) -> Iterator[None]:
    """Lengthens the lock file now and then, for a builder whose waits have their own limits of time."""
    is_done = threading.Event()

    def beat() -> None:
        with contextlib.suppress(OSError):
            while not is_done.wait(_STALL_SECONDS / 10):
                os.lseek(lock, 0, os.SEEK_END)
                os.write(lock, b".")

    thread = threading.Thread(target=beat, name="onecopy-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


def _wait_for_lock(lock: int, is_built: Callable[[], bool]) -> bool:
    """False if the holder makes no progress. True once the lock is ours, or is no longer needed."""
    deadline, used = time.monotonic() + _STALL_SECONDS, None
    beats = os.fstat(lock).st_size
    while not locks.try_exclusive(lock):
        if is_built():
            return True
        if used is None:
            used = _builder_cpu_seconds(lock)
        if time.monotonic() > deadline:
            used, before = _builder_cpu_seconds(lock), used
            beats, beats_before = os.fstat(lock).st_size, beats
            if abs(used - before) < _STALL_SECONDS / 100 and beats == beats_before:
                return False
            deadline = time.monotonic() + _STALL_SECONDS
        time.sleep(0.02)
    locks.write_holder(lock)
    return True


def take_turn(
    folder: CacheFolder, key: str, name: str, is_done: Callable[[], bool], held: contextlib.ExitStack
) -> int | None:
    """Wait until the lock of `key` is in `held`, or until another process has done the work.

    Returns the lock file's descriptor, or None where there can be no lock.
    """
    # Those who give up on a builder meet at the next lock, so that again only one of them builds.
    attempts = itertools.count()
    while True:
        try:
            lock = locks.open_lock_file(folder.lock(key, next(attempts)))
            held.callback(os.close, lock)
            held.callback(locks.release, lock)
            if _wait_for_lock(lock, is_done):
                return lock
        except OSError:
            return None
        warn(f"the process that builds {name} did nothing for {_STALL_SECONDS:.0f} s; going on without it.")


def build_once(
    folder: CacheFolder | None,
    name: str,
    options: object,
    sources: Sequence[Source],
    write: Write,
    *,
    waits_for_server: bool = False,
    watch: Watch | None = None,
) -> StoreFile:
    """The store for these options and the content of these sources. `name` is only for people."""

    def refuse_if_changed() -> None:
        for source in sources:
            if source.has_changed(folder):
                raise InputError(
                    f"{source.path} changed while it was read. Let whatever writes it finish, and try "
                    "again. No store was written."
                ) from None

    def write_unchanged(descriptor: int, target: bytes) -> None:
        try:
            write(descriptor, target)
        except Error:
            refuse_if_changed()  # a half-written file is the likelier cause
            raise
        refuse_if_changed()

    if folder is None:
        return publish(None, write_unchanged)
    watch = watch or Watch({}, {})
    key = key_of(_core.FORMAT_VERSION, options, [source.digest for source in sources])
    key, store = _look_up(folder, key, watch)
    if store:
        return store
    limit = eviction.size_limit()
    with contextlib.ExitStack() as held:
        waited_for, lock = None, None
        while key != waited_for:  # the builder may turn out to have had other inputs
            waited_for = key
            held.close()
            lock = take_turn(folder, key, name, functools.partial(_is_settled, folder, key, watch), held)
            key, store = _look_up(folder, key, watch)
            if store:
                return store
        if waits_for_server and lock is not None:
            held.enter_context(_heartbeat(lock))
        eviction.remove_leftovers_if_due(folder)
        store = publish(folder, write_unchanged)
        metadata = {"name": name, "sources": {source.path: source.digest for source in sources}}
        write_json(folder.metadata(store.identity), metadata)
        _write_key(folder, key, store.identity, watch)
    eviction.make_room_after(folder, store.size, limit)
    return store
