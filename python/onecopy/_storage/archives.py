"""Zips and tars, local or remote, whose members are read in place."""

import fnmatch
import functools
import glob
import io
import os
import re
import secrets
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from onecopy import _core
from onecopy._cache import StoreFile, build_once, cache_folder, key_of, open_regular
from onecopy._errors import InputError, MissingFileError, file_error
from onecopy._os.files import change_time, descriptor_limit, with_slashes
from onecopy._progress import progress_bar
from onecopy._storage import remote
from onecopy._storage.members import FOLDER, is_clutter
from onecopy._storage.threads import side_by_side
from onecopy._storage.urls import for_pickle, identity_of, is_url, shown
from onecopy._store import writer_of

_ENDING = re.compile(r"\.(?:zip|tar|tgz|tar\.(?:gz|bz2|xz|zst))(?=$|/)", re.IGNORECASE)
_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")
_MAX_SHARDS = 100_000
_INDEX_VERSION = 2
# Archives that stay open take at most this part of the process's descriptors.
_DESCRIPTOR_SHARE = 8
_REMOTE_BUFFER_BYTES = 4 << 20
# File times tick coarsely, so a file this young could change again and keep its times.
_SETTLE_SECONDS = 0.05


class Shard(NamedTuple):
    location: str
    size: int
    tag: str  # which each read checks
    version: str  # changes with its content; empty if nothing tells

    @classmethod
    def at(cls, location: str) -> "Shard":
        if is_url(location):
            size, tag = remote.head(location)
            return cls(location, size, tag, tag)
        try:
            if abs(time.time() - change_time(location, os.stat(location)) / 1e9) < _SETTLE_SECONDS:
                time.sleep(_SETTLE_SECONDS)
            status = os.stat(location)
        except OSError as error:
            raise file_error(location, "open it", error, "Check the path.") from None
        tag = f"{status.st_size} {status.st_mtime_ns}"
        stamp = f"{tag} {status.st_ino} {change_time(location, status)}"
        return cls(os.path.realpath(location), status.st_size, tag, stamp)

    def open(self) -> IO[bytes]:
        if is_url(self.location):
            file = remote.RemoteFile(self.location, remote.Head(self.size, self.tag))
            return io.BufferedReader(file, _REMOTE_BUFFER_BYTES)
        try:
            return open(open_regular(Path(self.location)), "rb")
        except OSError as error:
            raise file_error(self.location, "open it", error, "Check the path and its permissions.") from None

    def native(self) -> tuple[bytes, bytes, bool, str, int]:
        version = int(key_of(identity_of(self.location), self.version)[:16], 16) if self.version else 0
        names = os.fsencode(self.location), os.fsencode(shown(self.location))
        return *names, is_url(self.location), self.tag, version


@dataclass(frozen=True)
class Archives:
    index: StoreFile  # a list of members, and last a row about them all
    shards: tuple[Shard, ...] = field(repr=False)
    name: str
    prefixes: tuple[bytes, ...]  # under which a name is looked for, in turn

    @property
    def is_remote(self) -> bool:
        return any(is_url(shard.location) for shard in self.shards)

    @property
    def identity(self) -> object:
        return [[identity_of(shard.location) for shard in self.shards], os.fsdecode(self.prefixes[0])]

    def __getstate__(self) -> dict[str, object]:
        shards = tuple(shard._replace(location=for_pickle(shard.location)) for shard in self.shards)
        return {**vars(self), "shards": shards}

    def native(self) -> _core.Storage:
        shards = [shard.native() for shard in self.shards]
        max_open = descriptor_limit() // _DESCRIPTOR_SHARE
        prefixes, name = list(self.prefixes), os.fsencode(self.name)
        return _core.Storage.archives(self.index.root, shards, prefixes, name, max_open)

    def has_folder(self, prefix: bytes) -> bool:
        by_key = _core.field_index(self.index.root, "key")
        rows = by_key.find(zlib.crc32(prefix)) if by_key is not None else []
        return not prefix or any(self.index.root.value(row)["name"] == prefix for row in rows)

    @property
    def _prefix(self) -> bytes:
        return next(filter(self.has_folder, self.prefixes))

    @property
    def folder(self) -> str:
        """Its path within the archives."""
        return os.fsdecode(self._prefix).rstrip("/")

    def folders_in(self, folder: str) -> list[str]:
        """The names of those in any folder of the archives."""
        table, parent = self.index.root, os.fsencode(folder)
        names = (table.value(row)["name"] for row in range(len(table) - 1))
        split = (name[:-1].rpartition(b"/") for name in names if name.endswith(b"/"))
        return [os.fsdecode(name) for above, _, name in split if above == parent]

    def names(self) -> list[str]:
        """The names of its files, and with a slash at their end those of its folders."""
        table, prefix = self.index.root, self._prefix
        names = []
        for row in range(len(table) - 1):
            member = table.value(row)
            if not member["name"].startswith(prefix) or member["name"] == prefix:
                continue
            name = os.fsdecode(member["name"][len(prefix) :])
            folder, slash, _ = name.partition("/")
            if member["is_cp437"] and slash and not folder.isascii():
                raise InputError(
                    f"{self.name}: the name of its folder {folder} is not UTF-8, so the order of its classes "
                    "cannot be told. Pack it anew with UTF-8 names, as with 7z a -mcu."
                )
            names.append(name)
        return names


def _split_at_ending(location: str) -> tuple[str, str]:
    """Into an archive and a folder within it, as for data.zip/train."""
    path, mark, query = location.partition("?") if is_url(location) else (with_slashes(location), "", "")
    for ending in _ENDING.finditer(path):
        if not os.path.isdir(path[: ending.end()]):
            return path[: ending.end()] + mark + query, path[ending.end() :].strip("/")
    return "", ""


def names_archives(location: str) -> bool:
    return bool(_split_at_ending(location)[0])


def _matches(name: str, pattern: str) -> bool:
    """As `glob` has it: a wildcard matches neither a slash nor the dot of a hidden file."""
    parts, wanted = name.split("/"), pattern.split("/")
    return len(parts) == len(wanted) and all(
        fnmatch.fnmatchcase(part, each) and (each.startswith(".") or not part.startswith("."))
        for part, each in zip(parts, wanted, strict=True)
    )


def _expanded(location: str) -> list[str]:
    """Its shards, if it has a range such as {000..099} or a wildcard."""
    if os.path.exists(location):
        return [location]
    if found := _RANGE.search(location):
        numbers = range(int(found[1]), int(found[2]) + 1)
        if not 0 < numbers.stop - numbers.start <= _MAX_SHARDS:
            raise InputError(
                f"{shown(location)}: {found[0]} must count up, over at most {_MAX_SHARDS:,} shards."
            )
        before, after = location[: found.start()], location[found.end() :]
        return [f"{before}{number:0{len(found[1])}}{after}" for number in numbers]
    if "*" not in shown(location):
        return [location]
    if is_url(location):
        folder = location[: location.index("*")].rpartition("/")[0]
        pattern = location[len(folder) + 1 :]
        matches = [f"{folder}/{name}" for name in remote.names_under(folder) if _matches(name, pattern)]
    else:
        matches = glob.glob(location)
    if not matches:
        raise MissingFileError(f"{shown(location)}: no file matches it. Check the path.")
    return sorted(matches)


def _rows(shards: Sequence[Shard], name: str) -> Iterator[dict[str, Any]]:
    from onecopy._storage.archive_index import members_of  # zipfile and tarfile are slow to import

    shard_with: dict[bytes, int] = {}
    tops: set[bytes] = set()
    done, cp437_name = 0, b""
    title, total = f"Indexing {os.path.basename(name)}", sum(shard.size for shard in shards)
    with progress_bar(title, total, delay=0.5) as show:
        for number, shard in enumerate(shards):
            with shard.open() as file:
                members = members_of(file, shard.size, shown(shard.location), lambda at: show(done + at))  # noqa: B023
            done += shard.size
            for member in members:
                if (first := shard_with.setdefault(member.name, number)) != number:
                    if member.method == FOLDER or is_clutter(member.name):
                        continue
                    raise InputError(
                        f"{shown(shards[first].location)} and {shown(shard.location)} both have a member "
                        f"{os.fsdecode(member.name)}. Give each file a name of its own, or leave one out."
                    )
                if not is_clutter(member.name):
                    tops.add(member.name[: member.name.find(b"/") + 1])
                if member.is_cp437:
                    cp437_name = member.name
                yield {"key": zlib.crc32(member.name), "shard": number, **member._asdict()}
    yield {"top": tops.pop() if len(tops) == 1 else b"", "cp437": cp437_name}


def open_archives(locations: Sequence[str]) -> Archives:
    """The index is built once a machine."""
    name = shown(locations[0]) + (f" and {len(locations) - 1} more" if len(locations) > 1 else "")
    split = [_split_at_ending(location) for location in locations]
    inner = {folder for _, folder in split}
    if len(inner) > 1:
        raise InputError(
            f"{name}: these name different folders within their archives. Name the same in each."
        )
    if is_url(first := split[0][0] or locations[0]):
        remote.connect(first)
    listed = [
        each
        for (archive, _), given in zip(split, locations, strict=True)
        for each in _expanded(archive or given)
    ]
    shards = tuple(dict.fromkeys(side_by_side([functools.partial(Shard.at, each) for each in listed])))
    versions = [(identity_of(shard.location), shard.version or secrets.token_hex()) for shard in shards]
    write = writer_of(_rows(shards, name), is_dict=False, indexed=["key"])
    options, is_remote = ["archives", _INDEX_VERSION, versions], any(map(is_url, listed))
    index = build_once(cache_folder(), name, options, [], write, waits_for_server=is_remote)
    top = index.root.value(len(index.root) - 1)["top"]
    folder = os.fsencode(f"{inner.pop()}/".lstrip("/"))
    archives = Archives(index, shards, name, tuple(dict.fromkeys([top + folder, folder])))
    if not any(map(archives.has_folder, archives.prefixes)):
        raise MissingFileError(f"{name}: the archive has no such folder. Name one that it has, or none.")
    return archives
