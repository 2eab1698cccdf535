"""Where the cache is, and the names of the files in it."""

import contextlib
import functools
import json
import os
import stat
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onecopy._errors import warn
from onecopy._os import files

_SUFFIX = ".onecopy"


@dataclass(frozen=True)
class CacheFolder:
    root: Path

    def store(self, identity: str) -> Path:
        return self.root / f"{identity}{_SUFFIX}"

    def note(self, identity: str) -> Path:
        """Says what a store was built from. A store without one goes after its last user."""
        return self.root / f"{identity}.note"

    def key(self, key: str) -> Path:
        """Names the store that a source and its options gave."""
        return self.root / f"{key}.key"

    def stamp(self, key: str) -> Path:
        """Remembers a source's content hash, for as long as its size, times and inode stay."""
        return self.root / f"{key}.stamp"

    def lock(self, key: str, attempt: int) -> Path:
        return self.root / f"{key}-{attempt}.lock"

    def said(self, run: str, key: str) -> Path:
        """Marks a message as printed, in a run whose name begins with its first process's id."""
        return self.root / f"{run}-{key}.said"

    def tally(self) -> Path:
        """Has the cache's size, so that adding a store need not list the others."""
        return self.root / "stores.tally"

    def stores(self) -> list[Path]:
        return sorted(self.root.glob(f"*{_SUFFIX}"))


def read_record(path: Path) -> Any:
    """The content of one of the cache's small files. None if it is missing, damaged or another user's."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return json.load(file) if os.fstat(file.fileno()).st_uid == os.geteuid() else None
    except (OSError, ValueError):
        return None


def write_record(path: Path, content: object) -> None:
    # Without it the work is only done again.
    with contextlib.suppress(OSError), files.replacing(path) as descriptor:
        os.write(descriptor, json.dumps(content).encode())


def _private_in(folder: str) -> Path:
    """In folders that others may use too, each user has a private one."""
    return Path(folder, f"onecopy-{os.geteuid()}")


def _chosen() -> Path | None:
    chosen = os.environ.get("ONECOPY_CACHE")
    return _private_in(os.path.abspath(os.path.expanduser(chosen))) if chosen else None


def _candidates() -> Iterator[Path]:
    if chosen := _chosen():
        yield chosen
    else:
        home_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        if os.path.isabs(home_cache):
            yield Path(home_cache, "onecopy")
    yield _private_in("/var/tmp")
    with contextlib.suppress(OSError):
        yield _private_in(tempfile.gettempdir())


_is_on_network = functools.cache(files.is_on_network)


def _objection(path: Path) -> str | None:
    """Make the folder ready, or say why it cannot be used."""
    # A sandbox may show a local disk as a network's, so the user has the last word.
    if path != _chosen() and _is_on_network(path):
        return "it is on a network file system"
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode) and status.st_uid == os.geteuid():
            status = path.stat()
        if status.st_uid != os.geteuid():
            return "it belongs to another user"
        if status.st_mode & 0o077:
            path.chmod(0o700)
    except OSError as error:
        return error.strerror
    return None if os.access(path, os.W_OK) else "it is read-only"


def cache_folder() -> CacheFolder | None:
    """The first usable folder, made if need be. None if there is no writable disk."""
    refusals: list[str] = []
    for path in _candidates():
        if objection := _objection(path):
            refusals.append(f"{path} ({objection})")
            continue
        if refusals and os.environ.get("ONECOPY_CACHE"):
            warn(f"the cache cannot be in {refusals[0]}, so it is in {path}.")
        return CacheFolder(path)
    warn(
        f"no folder can hold the cache: {', '.join(refusals)}. Stores are kept in memory, so each process "
        "builds its own. Set ONECOPY_CACHE to a folder on a local disk."
    )
    return None
