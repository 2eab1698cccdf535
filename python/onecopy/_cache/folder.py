"""Where the cache is, and the names of the files in it."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from onecopy._errors import warn
from onecopy._os import files

_SUFFIX = ".onecopy"


@dataclass(frozen=True)
class CacheFolder:
    root: Path

    def store(self, identity: str) -> Path:
        return self.root / f"{identity}{_SUFFIX}"

    def metadata(self, identity: str) -> Path:
        """Says what a store was built from. A store without one goes after its last user."""
        return self.root / f"{identity}.note"

    def key(self, key: str) -> Path:
        """Names the store that a source and its options gave."""
        return self.root / f"{key}.key"

    def stamp(self, key: str) -> Path:
        """Remembers a source's content hash, for as long as its size, times and inode stay."""
        return self.root / f"{key}.stamp"

    def verdicts(self, key: str) -> Path:
        """Holds what `--fast` found when it tried a loader's steps."""
        return self.root / f"{key}.verdict"

    def lock(self, key: str, attempt: int) -> Path:
        return self.root / f"{key}-{attempt}.lock"

    def run_marker(self, run: str, key: str) -> Path:
        """A file that lives as long as a run, whose name begins with its first process's id."""
        return self.root / f"{run}-{key}.said"

    def size_summary(self) -> Path:
        """Has the cache's size, so that adding a store need not list the others."""
        return self.root / "stores.tally"

    def stores(self) -> list[Path]:
        return sorted(self.root.glob(f"*{_SUFFIX}"))


def read_json(path: Path) -> object:
    """The content of one of the cache's small files. None if it is missing, damaged or another user's."""
    try:
        with open(files.open_without_blocking(path), "rb") as file:
            return json.load(file) if files.is_own(os.fstat(file.fileno())) else None
    except (OSError, ValueError):
        return None


def write_json(path: Path, content: object) -> None:
    # Without it the work is only done again.
    with contextlib.suppress(OSError), files.replacing(path) as descriptor:
        os.write(descriptor, json.dumps(content).encode())


def _private_in(folder: str) -> Path:
    """In folders that others may use too, each user has a private one."""
    return Path(folder, f"onecopy-{files.user_id()}")


def _chosen() -> Path | None:
    chosen = os.environ.get("ONECOPY_CACHE")
    return _private_in(os.path.abspath(os.path.expanduser(chosen))) if chosen else None


def _candidates() -> Iterator[Path]:
    if chosen := _chosen():
        yield chosen
    elif root := files.user_cache_root():
        yield root / "onecopy"
    yield from map(_private_in, files.temporary_roots())


_is_on_network = functools.cache(files.is_on_network)


def _prepare(path: Path) -> str | None:
    """Make the folder ready, or say why it cannot be used."""
    # A sandbox may show a local disk as a network's, so the user has the last word.
    if path != _chosen() and _is_on_network(path):
        return f"it may be on a network file system: {files.file_system_of(path)}"
    try:
        if not files.make_private_folder(path):
            return "it belongs to another user"
    except OSError as error:
        return error.strerror
    return None if os.access(path, os.W_OK) else "it is read-only"


def cache_folder() -> CacheFolder | None:
    """The first usable folder, made if need be. None if there is no writable disk."""
    rejected: list[str] = []
    for path in _candidates():
        if problem := _prepare(path):
            rejected.append(f"{path} ({problem})")
            continue
        if rejected and os.environ.get("ONECOPY_CACHE"):
            warn(f"the cache cannot be in {rejected[0]}, so it is in {path}.")
        return CacheFolder(path)
    warn(
        f"no folder can hold the cache: {', '.join(rejected)}. Stores are kept in memory, so each process "
        "builds its own. Set ONECOPY_CACHE to a folder on a local disk."
    )
    return None
