"""Opens a JSON file as a store, importing it if the cache does not have it."""

import os

from onecopy import _core
from onecopy._errors import FileError
from onecopy._os.resources import usable_cores
from onecopy._progress import progress_bar
from onecopy._store.build_once import build_once
from onecopy._store.folder import cache_folder
from onecopy._store.sources import Source
from onecopy._store.store_file import StoreFile

# One thread at a time reads and one writes, so more than these would only wait.
_MAX_THREADS = 16


def open_json(path: str, indexed: dict[str, list[str]] | None = None) -> StoreFile:
    """`indexed` names the top-level lists that must be tables, and the fields to index in each."""
    if os.path.isdir(path):
        raise FileError(f"{path}: expected a JSON file, found a folder. Give the path of the file itself.")
    path = os.path.join(os.getcwd(), path)
    lists = indexed or {}

    def write(descriptor: int, target: bytes) -> None:
        threads = min(usable_cores(), _MAX_THREADS)
        title = f"Importing {os.path.basename(path)}"
        with progress_bar(title, os.path.getsize(path), delay=0.5) as show:
            _core.import_json(os.fsencode(path), descriptor, target, lists, threads, _core.CHUNK_BYTES, show)

    folder = cache_folder()
    store = build_once(folder, path, ["json", lists, _core.CHUNK_BYTES], [Source.read(path, folder)], write)
    store.origin = open_json, (path, lists)
    return store


def member_table(table: _core.Table, key: str) -> _core.Table | None:
    """The table that a member of a JSON object was stored as, if it was."""
    rows = table.find(key)
    return table.child(rows[-1]) if rows else None
