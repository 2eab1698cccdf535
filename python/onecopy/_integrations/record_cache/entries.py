"""Builds a dataset's records into the cache, or finds them there."""

import functools
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from onecopy._cache import (
    CacheFolder,
    Inputs,
    Source,
    StoreFile,
    Watch,
    build_once,
    cache_folder,
    noting_variables,
)
from onecopy._integrations.fallback import report_failure
from onecopy._integrations.freed_heap import release_freed_memory
from onecopy._integrations.record_cache import provenance, reachable_code
from onecopy._integrations.stored_records import storable
from onecopy._os.memory import private_memory
from onecopy._run import notices
from onecopy._sending import sending
from onecopy._sizes import format_size
from onecopy._store import writer_of


@dataclass
class BuiltRecords:
    records: list[Any]
    effects: Any  # whatever else the building did, to be done again in each process
    objection: str = ""  # why it must not be cached


@dataclass
class CachedRecords:
    store: StoreFile
    effects: Any
    announce: Callable[[], None]  # for the caller, once it has decided to use them


@dataclass
class BuildSpec:
    """Everything that a dataset's records follow from."""

    name: str  # only for people
    packages: list[str]  # the framework's
    code: list[Any]  # the functions and classes that the build starts from
    arguments: Any
    files: list[str]
    build: Callable[[], BuiltRecords]


class _Build:
    """Runs the framework's code once at most, and remembers how that ended."""

    def __init__(self, build: Callable[[], BuiltRecords]) -> None:
        self._build = build
        self.built: BuiltRecords | None = None
        self.error: Exception | None = None

    def __call__(self) -> BuiltRecords:
        try:
            self.built = self.built or self._build()
        except Exception as error:
            self.error = error
            raise
        return self.built


class _Entry:
    """Two stores of the cache: one of the records, and one row about them."""

    def __init__(self, folder: CacheFolder, name: str, key: Any, files: list[str], build: _Build) -> None:
        self._folder, self._files, self._build = folder, files, build
        self._sources = [Source.read(os.path.abspath(path), folder) for path in files]
        self._name = f"{name} of {', '.join(files)}"
        self._key = [key, [source.path for source in self._sources]]

    def _store(self, part: object, rows: Iterator[Any], inputs: Inputs | None = None) -> StoreFile:
        options, write = [part, self._key], writer_of(rows, is_dict=False)
        watch = None if inputs is None else Watch(inputs, {})
        return build_once(self._folder, self._name, options, self._sources, write, watch=watch)

    def records(self, inputs: Inputs) -> StoreFile:
        """`inputs` are the environment variables that the build reads, as `about` has them."""

        def rows() -> Iterator[Any]:
            yield from map(storable, self._build().records)  # built now, if the cache has let go of them

        return self._store(["records", inputs], rows())

    def about(self) -> Any:
        inputs: Inputs = {}

        def rows() -> Iterator[Any]:
            started, memory = time.perf_counter(), private_memory()
            with provenance.other_inputs(self._files) as others, noting_variables(inputs):
                built = self._build()
            cost = {"seconds": time.perf_counter() - started, "memory": max(0, private_memory() - memory)}
            try:
                objection = built.objection or (others[0] if others else "")
                with sending():
                    effects = pickle.dumps(built.effects, 4)
            except Exception as error:
                objection = f"what it sets cannot be pickled ({error})"
            if objection:
                yield {"objection": objection}
            else:
                self.records(inputs)  # before the others, who wait for this row, look for them
                yield {**cost, "effects": effects, "time": time.time(), "inputs": inputs}

        return self._store("about", rows(), inputs).root.value(0)


def report_uncached(name: str, why: str, *, at_once: bool = False) -> None:
    """Says why each rank builds these records."""
    notices.left_alone(f"the loading of {name}", why, at_once=at_once)


def _key(spec: BuildSpec) -> list[Any] | str:
    """Or why these records can have none."""
    if not all(map(os.path.isfile, spec.files)):
        return "its annotations are not a local file"
    try:
        arguments = provenance.plain_key(spec.arguments)
    except TypeError as error:
        return f"one of its arguments is a {error}, which is not a plain value"
    try:
        code = reachable_code.describe(spec.code, spec.packages)
    except reachable_code.ForeignCodeError as error:
        return f"it may call {error}, which is the program's own code"
    sources = [provenance.source_key(package) for package in [*spec.packages, "onecopy"]]
    if not all(sources):
        return "source files have changed since this process began"
    return [sys.version, sources, code, arguments]


def _open_cached(spec: BuildSpec, build: _Build) -> CachedRecords | None:
    name, key, folder = spec.name, _key(spec), cache_folder()
    if isinstance(key, str) or not folder:
        report_uncached(name, key if isinstance(key, str) else "no folder can hold the cache")
        return None
    started = time.time()
    entry = _Entry(folder, name, key, spec.files, build)
    about = entry.about()
    if "objection" in about:
        report_uncached(name, about["objection"], at_once=True)
        return None
    store = entry.records(about["inputs"])
    is_new = about["time"] >= started
    who = "The other ranks, and later runs, skip" if is_new else "Kept from before, so each rank skips"
    message = (
        f"replaced the loading of {name}: {len(store.root):,} records in one copy of "
        f"{format_size(store.size)}. {who} a build that took {about['seconds']:.1f} s and "
        f"{format_size(about['memory'])}."
    )
    announce = functools.partial(notices.replaced, f"the loading of {name}", message, subject=store.identity)
    return CachedRecords(store, pickle.loads(about["effects"]), announce)


def cached_records(spec: BuildSpec) -> CachedRecords | BuiltRecords | None:
    """Where they cannot be cached, it gives what this process built in finding that out, or None.

    It raises only what the framework's own code does.
    """
    build, cached = _Build(spec.build), None
    try:
        cached = _open_cached(spec, build)
    except Exception as error:
        if build.error is None:
            report_failure(f"the loading of {spec.name}", error)
    if build.error is not None:
        raise build.error
    if cached and build.built:
        build.built = None
        release_freed_memory()
    return cached or build.built
