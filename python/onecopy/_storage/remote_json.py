"""A JSON file at a URL, as a store. It is downloaded once a machine, and again when it has changed."""

import os
import secrets
import tempfile

from onecopy._cache import StoreFile, build_once, cache_folder
from onecopy._errors import Error
from onecopy._os.files import descriptor_path
from onecopy._progress import progress_bar
from onecopy._storage import remote
from onecopy._storage.urls import identity_of, shown, without_secret
from onecopy._store import import_json_into


def open_remote_json(url: str, indexed: dict[str, list[str]]) -> StoreFile:
    remote.connect(url)
    name, folder, expected = shown(url), cache_folder(), remote.head(url)

    def write(descriptor: int, target: bytes) -> None:
        with tempfile.TemporaryFile(dir=folder.root if folder else None) as file:
            with progress_bar(f"Downloading {os.path.basename(name)}", expected.size, delay=0.5) as show:
                remote.download(url, expected, file, show)
            path = str(descriptor_path(file.fileno()))
            try:
                import_json_into(descriptor, target, name, path, indexed)
            except Error as error:
                raise type(error)(str(error).replace(path, name)) from None

    options = ["remote json", identity_of(url), expected.tag or secrets.token_hex(), indexed]
    store = build_once(folder, name, options, [], write, waits_for_server=True)
    store.origin = open_remote_json, (without_secret(url), indexed)  # the record cache keeps handles on disk
    return store
