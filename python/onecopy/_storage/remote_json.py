"""A JSON file at a URL, as a store. It is downloaded once a machine, and again when it has changed."""

import os
import secrets
import tempfile

from onecopy._cache import StoreFile, build_once, cache_folder
from onecopy._errors import Error, FileError, file_error
from onecopy._os.files import descriptor_path
from onecopy._progress import progress_bar
from onecopy._storage import remote
from onecopy._storage.urls import shown
from onecopy._store import import_json_into


def open_remote_json(url: str, indexed: dict[str, list[str]]) -> StoreFile:
    name, folder, expected = shown(url), cache_folder(), remote.head(url)

    def write(descriptor: int, target: bytes) -> None:
        with tempfile.TemporaryFile(dir=folder.root if folder else None) as file:
            with progress_bar(f"Downloading {os.path.basename(name)}", expected.size, delay=0.5) as show:

                def keep(chunk: bytes) -> None:
                    try:
                        file.write(chunk)
                        file.flush()
                    except OSError as error:
                        raise file_error(name, "download it", error, "Free some disk space.") from None
                    show(file.tell())

                if remote.download(url, keep) != expected:
                    raise FileError(f"{name}: it changed while it was read. Try again.")
            path = str(descriptor_path(file.fileno()))
            try:
                import_json_into(descriptor, target, name, path, indexed)
            except Error as error:
                raise type(error)(str(error).replace(path, name)) from None

    store = build_once(
        folder, name, ["remote json", url, expected.tag or secrets.token_hex(), indexed], [], write
    )
    store.origin = open_remote_json, (url, indexed)
    return store
