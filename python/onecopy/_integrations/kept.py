"""Records that one process per machine builds, and that later runs reuse."""

import gc
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy._integrations import provenance
from onecopy._integrations.packed import pack
from onecopy._os.memory import private_memory
from onecopy._run.notices import say_once
from onecopy._sizes import format_size
from onecopy._store.build_once import build_once
from onecopy._store.containers import writer_of
from onecopy._store.folder import CacheFolder, cache_folder
from onecopy._store.sources import Source
from onecopy._store.store_file import StoreFile


@dataclass
class Built:
    records: list[Any]
    effects: Any  # whatever else the building did, to be done again in each process
    objection: str = ""  # why it must not be kept


@dataclass
class Kept:
    store: StoreFile
    effects: Any


class _Entry:
    """Two stores of the cache: one of the records, and one row about them."""

    def __init__(
        self, folder: CacheFolder, name: str, key: Any, files: list[str], build: Callable[[], Built]
    ) -> None:
        self._folder, self._files, self._build = folder, files, build
        self._sources = [Source.read(os.path.abspath(path), folder) for path in files]
        self._name, self._key = (
            f"{name} of {', '.join(files)}",
            [key, [source.path for source in self._sources]],
        )
        self.built: Built | None = None

    def _store(self, part: str, rows: Iterator[Any]) -> StoreFile:
        return build_once(
            self._folder, self._name, [part, self._key], self._sources, writer_of(rows, is_dict=False)
        )

    def records(self) -> StoreFile:
        def rows() -> Iterator[Any]:
            self.built = self.built or self._build()  # if the cache has let go of them since
            yield from map(pack, self.built.records)

        return self._store("records", rows())

    def about(self) -> Any:
        def rows() -> Iterator[Any]:
            started, memory = time.perf_counter(), private_memory()
            with provenance.other_inputs(self._files) as others:
                self.built = self._build()
            cost = {"seconds": time.perf_counter() - started, "memory": max(0, private_memory() - memory)}
            try:
                objection, effects = (
                    self.built.objection or "".join(others[:1]),
                    pickle.dumps(self.built.effects, 4),
                )
            except Exception as error:
                objection = f"what it sets cannot be pickled ({error})"
            if objection:
                yield {"objection": objection}
            else:
                self.records()  # before the others, who wait for this row, look for them
                yield {**cost, "effects": effects, "time": time.time()}

        return self._store("about", rows()).root.value(0)


def keep_records(
    name: str, packages: list[str], arguments: Any, files: list[str], build: Callable[[], Built]
) -> Kept | Built | None:
    """The kept records. Where they cannot be kept: what this process built in finding that out, or None."""
    code = [provenance.source_key(package) for package in [*packages, "onecopy"]]
    try:
        key = [sys.version, code, provenance.plain_key(arguments)]
    except TypeError:
        return None
    folder = cache_folder()
    if not folder or not all(code) or not all(map(os.path.isfile, files)):
        return None
    started = time.time()
    entry = _Entry(folder, name, key, files, build)
    about = entry.about()
    if "objection" in about:
        say_once(name + about["objection"], f"{name} is built in each rank, because {about['objection']}.")
        return entry.built
    store = entry.records()
    if entry.built:
        entry.built = None
        gc.collect()
        _core.return_freed_memory()
    who = (
        "The other ranks, and later runs, skip"
        if about["time"] >= started
        else "Kept from before, so each rank skips"
    )
    say_once(
        store.identity,
        f"replaced the loading of {name}: {len(store.root):,} records in one copy of "
        f"{format_size(store.size)}. "
        f"{who} {about['seconds']:.1f} s and {format_size(about['memory'])}.",
    )
    return Kept(store, pickle.loads(about["effects"]))


def announce_sharing(name: str, store: StoreFile) -> None:
    say_once(
        store.identity,
        f"shared the {len(store.root):,} records of {name}: ranks with equal records have one copy of "
        f"{format_size(store.size)}.",
    )
