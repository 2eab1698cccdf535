"""Opens a JSON file as a store, importing it if the cache does not have it."""

import os

from onecopy import _core
from onecopy._cache import Source, StoreFile, build_once, cache_folder
from onecopy._errors import FileError
from onecopy._os.resources import usable_cores
from onecopy._progress import progress_bar

# One thread at a time reads and one writes, so more than these would only wait.
_MAX_THREADS = 16


def _absolute(path: str) -> str:
    if os.path.isdir(path):
        raise FileError(f"{path}: expected a JSON file, found a folder. Give the path of the file itself.")
    return os.path.join(os.getcwd(), path)


def import_json_into(
    descriptor: int, target: bytes, name: str, files: str | dict[str, str], indexed: dict[str, list[str]]
) -> None:
    """Writes the store of one file, or of an object with these files as its members."""
    paths = [files] if isinstance(files, str) else files.values()
    source = os.fsencode(files) if isinstance(files, str) else {k: os.fsencode(v) for k, v in files.items()}
    threads, title = min(usable_cores(), _MAX_THREADS), f"Importing {os.path.basename(name)}"
    with progress_bar(title, sum(map(os.path.getsize, paths)), delay=0.5) as show:
        _core.import_json(source, descriptor, target, indexed, threads, _core.CHUNK_BYTES, show)


def _imported(name: str, members: dict[str, str] | None, indexed: dict[str, list[str]]) -> StoreFile:
    """Of the file `name`, or else of an object with these files as its members."""
    paths = list(members.values()) if members else [name]

    def write(descriptor: int, target: bytes) -> None:
        import_json_into(descriptor, target, name, members or name, indexed)

    folder = cache_folder()
    options = ["json", list(members or ()), indexed, _core.CHUNK_BYTES]
    return build_once(folder, name, options, [Source.read(path, folder) for path in paths], write)


def open_json(path: str, indexed: dict[str, list[str]] | None = None) -> StoreFile:
    """`indexed` names the top-level lists that must be tables, and the fields to index in each."""
    path = _absolute(path)
    store = _imported(path, None, indexed or {})
    store.origin = open_json, (path, indexed or {})
    return store


def open_json_folder(folder: str, members: list[str], indexed: dict[str, list[str]]) -> StoreFile:
    """As if the files `<member>.json` of this folder were the members of one object."""
    folder = os.path.join(os.getcwd(), folder)
    store = _imported(
        folder, {key: _absolute(os.path.join(folder, f"{key}.json")) for key in members}, indexed
    )
    store.origin = open_json_folder, (folder, members, indexed)
    return store


def member_table(table: _core.Table, key: str) -> _core.Table | None:
    """The table that a member of a JSON object was stored as, if it was."""
    rows = table.find(key)
    return table.child(rows[-1]) if rows else None
