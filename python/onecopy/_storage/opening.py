"""What a dataset's `images` argument names."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from onecopy import _core
from onecopy._errors import ArgumentTypeError, InputError
from onecopy._storage import remote
from onecopy._storage.archives import Archives, names_archives, open_archives
from onecopy._storage.urls import for_pickle, identity_of, is_url, parsed, shown

Location = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class RemoteFolder:
    url: str = field(repr=False)
    is_remote = True

    @property
    def name(self) -> str:
        return shown(self.url)

    @property
    def identity(self) -> object:
        return identity_of(self.url)

    def __getstate__(self) -> dict[str, object]:
        return {"url": for_pickle(self.url)}

    def native(self) -> _core.Storage:
        return _core.Storage.remote(os.fsencode(self.url), os.fsencode(self.name))

    def names(self) -> list[str]:
        """The names of its files, and with a slash at their end those of the folders at its top."""
        # An empty folder is a key that ends with a slash, and obstore's list drops that slash.
        return remote.names_under(self.url) + [f"{folder}/" for folder in remote.folders_in(self.url)]

    @property
    def folder(self) -> str:
        """Its path within the bucket."""
        return parsed(self.url).path

    def folders_in(self, folder: str) -> list[str]:
        """The names of those in any folder of the bucket."""
        url = parsed(self.url)
        return remote.folders_in(f"{url.scheme}://{url.host}/{folder}")


Storage = Archives | RemoteFolder


def open_storage(location: Location) -> Storage | None:
    """None for what can only be a local folder."""
    if isinstance(location, str | bytes | os.PathLike):
        path = os.fsdecode(location)
        if names_archives(path):
            return open_archives([path])
        if is_url(path):
            remote.connect(path)
            return RemoteFolder(path)
        return None
    try:
        paths = [os.fsdecode(each) for each in location]
    except TypeError:
        raise ArgumentTypeError(
            f"images must be a folder, a URL, or one or more zips or tars, not {location!r:.80}."
        ) from None
    if not paths:
        raise InputError("images is an empty list. Give a folder, a URL, or one or more zips or tars.")
    return open_archives(paths)
