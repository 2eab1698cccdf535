"""Stores outside the cache: the durable form."""

import os
from pathlib import Path

from onecopy._cache import StoreFile, Write, cache_folder, open_cached, open_regular, publish
from onecopy._errors import InputError, file_error
from onecopy._os import files


def copy_of(store: StoreFile) -> Write:
    def write(descriptor: int, name: bytes) -> None:
        store.root.verify()
        try:
            files.copy_content(store.descriptor, descriptor)
        except OSError as error:
            raise file_error(os.fsdecode(name), "write it", error, "Check the free space.") from None

    return write


def save(path: Path, write: Write) -> None:
    try:
        with files.replacing(Path(os.path.realpath(path))) as descriptor:
            write(descriptor, os.fsencode(path))
            os.fsync(descriptor)
    except OSError as error:
        if error.strerror is None:  # already one of ours
            raise
        raise file_error(path, "save it", error, "Check the folder. The file is as it was.") from None


def open_saved(path: str, allow_pickle: bool) -> StoreFile:
    try:
        store = StoreFile(open_regular(Path(path)), Path(path))
    except OSError as error:
        raise file_error(path, "open it", error, "Check the path.") from None
    if store.root.has_pickles and not allow_pickle:
        raise InputError(
            f"{path} holds pickled objects, and loading those can run any code. If you trust the file, "
            "open it with allow_pickle=True."
        )
    if files.is_on_network(Path(path)):
        folder = cache_folder()
        local_copy = open_cached(folder, store.identity) if folder else None
        store = local_copy or publish(folder, copy_of(store))
    store.origin = open_saved, (os.path.abspath(path), allow_pickle)
    return store
