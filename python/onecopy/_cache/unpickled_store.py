"""Puts the store that a saved pickle holds into this machine's cache, and maps it."""

from onecopy import _core
from onecopy._cache import eviction
from onecopy._cache.folder import cache_folder
from onecopy._cache.publishing import publish
from onecopy._cache.store_file import StoreFile, open_cached
from onecopy._errors import file_error


def _opened(identity: str, pieces: list[bytes]) -> StoreFile:
    def write(descriptor: int, name: bytes) -> None:
        try:
            with open(descriptor, "wb", closefd=False) as file:
                file.writelines(pieces)
        except OSError as error:
            raise file_error(
                name.decode(errors="replace"), "write it", error, "It is from a pickle."
            ) from None
        # Other processes trust what is in the cache.
        _core.open_store(descriptor, b"the store in the pickle", is_disposable=False).verify()

    if folder := cache_folder():
        if store := open_cached(folder, identity):
            return store
        eviction.remove_leftovers_once(folder)
    return publish(folder, write)


class UnpickledStore(StoreFile):
    """What `onecopy.unpickle` makes for a store. It becomes a plain `StoreFile` when it gets its state."""

    def __setstate__(self, state: tuple[str, list[bytes]]) -> None:
        opened = _opened(*state)
        vars(self).update(vars(opened), _owner=opened)  # which closes the descriptor when it goes
        self.__class__ = StoreFile  # type: ignore[assignment]
