"""Identifies the content of the files that a store is built from."""

import hashlib
import json
import os
import stat
import time
from dataclasses import dataclass

from onecopy import _core
from onecopy._cache.folder import CacheFolder, read_json, write_json
from onecopy._errors import file_error
from onecopy._os.files import change_time
from onecopy._os.resources import usable_cores

# File times tick coarsely, so a file this young could change again and keep its stamp.
_SETTLE_NANOSECONDS = 2_100_000_000


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def stamp_of(path: str, status: os.stat_result) -> list[int]:
    return [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, change_time(path, status)]


def _listing_digest(root: str) -> str:
    """A folder may hold terabytes, so its files count by name, size and times."""
    digest = hashlib.sha256()
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders.sort()
        for name in sorted(names) + subfolders:
            path = os.path.join(folder, name)
            stamp = stamp_of(path, os.stat(path))[2:] if os.path.isfile(path) else None
            digest.update(ascii((path, stamp)).encode())
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class Source:
    """A file or folder as it was at one moment."""

    path: str
    digest: str  # of its content
    stamp: list[int]  # device, inode, size, and times of modification and change; empty for a folder

    @classmethod
    def read(cls, path: str, folder: CacheFolder | None) -> "Source":
        try:
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                return cls(path, _listing_digest(path), [])
        except OSError as error:
            raise file_error(path, "open it", error, "Check the path.") from None
        stamp = stamp_of(path, status)
        stamp_file = folder.stamp(key_of(os.path.realpath(path))) if folder else None
        match read_json(stamp_file) if stamp_file else None:
            case {"stamp": remembered, "digest": str(digest)} if remembered == stamp:
                return cls(path, digest, stamp)
        is_settled = time.time_ns() - stamp[-1] > _SETTLE_NANOSECONDS
        digest = _core.hash_file(os.fsencode(path), usable_cores()).hex()
        if stamp_file and is_settled:
            write_json(stamp_file, {"stamp": stamp, "digest": digest})
        return cls(path, digest, stamp)

    def has_changed(self, folder: CacheFolder | None) -> bool:
        now = Source.read(self.path, folder)
        # Size and modification time also tell of a change that was undone.
        return now.digest != self.digest or now.stamp[:4] != self.stamp[:4]
