"""Files that lie in no local folder: in archives, in object storage, or on a web server."""

from onecopy._storage import remote
from onecopy._storage.archives import Archives, names_archives
from onecopy._storage.opening import Location, RemoteFolder, Storage, open_storage
from onecopy._storage.remote_json import open_remote_json
from onecopy._storage.urls import is_url, shown

__all__ = [
    "Archives",
    "Location",
    "RemoteFolder",
    "Storage",
    "is_url",
    "names_archives",
    "open_remote_json",
    "open_storage",
    "remote",
    "shown",
]
