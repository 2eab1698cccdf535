"""Puts a new store into the cache, whole or not at all."""

import contextlib
import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path

from onecopy import _core
from onecopy._cache.folder import CacheFolder
from onecopy._cache.store_file import StoreFile, mark_verified, open_cached, share_in_process
from onecopy._errors import FileError, file_error
from onecopy._os import files, locks

# Writes a store into an empty file, given its descriptor and a name for messages.
Write = Callable[[int, bytes], None]

_NO_ROOM = "Free some space (`onecopy cache prune`), or set ONECOPY_CACHE to a larger local disk."


@contextlib.contextmanager
def _unfinished_file(folder: CacheFolder | None) -> Iterator[tuple[int, Path]]:
    if folder is None:
        path, descriptor = Path("a store in memory"), files.memory_file("onecopy-store")
    else:
        # The process id and the lock tell an abandoned file from one under way.
        path = folder.root / f"{os.getpid()}-{secrets.token_hex(8)}.unfinished"
        try:
            descriptor = files.open_descriptor(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o400)
        except OSError as error:
            raise file_error(folder.root, "write a store there", error, _NO_ROOM) from None
    try:
        locks.hold_shared(descriptor)
        yield descriptor, path
    except FileError as error:
        if str(error).startswith(str(path)):
            raise FileError(f"{error} {_NO_ROOM} No store was written.") from None
        raise
    finally:
        os.close(descriptor)
        if folder:
            files.remove(path)


def publish(folder: CacheFolder | None, write: Write) -> StoreFile:
    """Files are named by their content, so equal stores become one, whoever wrote them."""
    with _unfinished_file(folder) as (descriptor, unfinished):
        write(descriptor, os.fsencode(unfinished))
        if folder is None:
            return StoreFile(os.dup(descriptor), unfinished)
        identity = _core.open_store(descriptor, os.fsencode(unfinished), is_disposable=False).identity.hex()
        path = folder.store(identity)
        mark_verified(descriptor)
        for _ in range(3):
            try:
                files.add_name(unfinished, path)
            except FileExistsError:
                if existing := open_cached(folder, identity):
                    return existing
                continue
            except OSError:  # no hard links here, or the cache was deleted meanwhile
                with contextlib.suppress(OSError):
                    os.rename(unfinished, path)
            break
        return share_in_process(StoreFile(files.reopen(descriptor, path), path, folder))
