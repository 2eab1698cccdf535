"""The members of an archive, as unpacking it would leave them."""

import bisect
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from onecopy._errors import InputError

# These stand in place of a zip's method. src/io/archives.cpp has the same numbers.
TAR, FOLDER, ENCRYPTED = -1, -2, -3
_MAX_HOPS = 40  # as Linux follows
# Links to folders with links in them can multiply a few members without limit.
_MAX_ALIASES, _MAX_ALIASES_PER_ENTRY = 100_000, 16


class Member(NamedTuple):
    name: bytes  # a folder's ends with a slash
    offset: int = 0  # of a zip member's header, or of a tar member's bytes
    stored: int = 0
    size: int = 0
    method: int = FOLDER
    crc: int = 0  # of a zip member's content, or of a tar member's header
    header: int = 0  # the bytes of a tar member's header
    is_cp437: bool = False  # the zip's name is not UTF-8, and may be in any code page


class Link(NamedTuple):
    """A symbolic link."""

    target: bytes


Entries = dict[bytes, Member | Link]


def normal(name: bytes) -> bytes:
    """As `normal_name` in src/io/remote.cpp."""
    return b"/".join(part for part in name.replace(b"\\", b"/").split(b"/") if part not in (b"", b"."))


def is_clutter(name: bytes) -> bool:
    """Whether it is what macOS and Jupyter leave behind."""
    return any(part.startswith(b".") or part == b"__MACOSX" for part in name.split(b"/"))


def _resolved(entries: Entries, path: bytes) -> bytes | None:
    """The path with no link in it. None if it leaves the archive, or never ends."""
    done: list[bytes] = []
    left, hops = path.split(b"/"), 0
    while left:
        part = left.pop(0)
        if part == b"..":
            if not done:
                return None
            done.pop()
        elif isinstance(link := entries.get(b"/".join([*done, part])), Link):
            hops += 1
            if hops > _MAX_HOPS or link.target.startswith(b"/"):
                return None
            left[:0] = link.target.split(b"/")
        elif part not in (b"", b"."):
            done.append(part)
    return b"/".join(done)


def _aliases(entries: Entries, links: list[bytes], shown: str) -> Iterator[Member]:
    """What the links lead to, under the links' names."""
    names = sorted(entries)

    def within(folder: bytes) -> list[bytes]:
        after_slash = b"0"
        return names[
            bisect.bisect_left(names, folder + b"/") : bisect.bisect_left(names, folder + after_slash)
        ]

    def refusal(link: bytes, problem: str) -> InputError:
        return InputError(f"{shown}: its member {link.decode(errors='replace')} is a link to {problem}.")

    def follow(link: bytes, alias: bytes, depth: int) -> Iterator[Member]:
        target = _resolved(entries, link)
        if target is not None and isinstance(file := entries.get(target), Member):
            yield file._replace(name=alias)
        elif is_clutter(alias):
            return
        elif target is not None and (not target or link.startswith(target + b"/") or depth > _MAX_HOPS):
            raise refusal(link, "a folder that leads back to it. Pack it anew, without that link")
        elif target is None or not (inside := within(target)):
            raise refusal(link, "no file in it. Pack it anew, with tar --dereference")
        else:
            for name in inside:
                entry, moved = entries[name], alias + name[len(target) :]
                if isinstance(entry, Link):
                    yield from follow(name, moved, depth + 1)
                else:
                    yield entry._replace(name=moved)

    for link in links:
        yield from follow(link, link, 0)


def unpacked(entries: Entries, shown: str) -> list[Member]:
    """The files, and what the links lead to. Then every folder, whether the archive lists it or not."""
    members = [entry for entry in entries.values() if isinstance(entry, Member)]
    if links := [name for name, entry in entries.items() if isinstance(entry, Link)]:
        limit = _MAX_ALIASES + _MAX_ALIASES_PER_ENTRY * len(entries)
        aliases = list(itertools.islice(_aliases(entries, links, shown), limit))
        if len(aliases) == limit:
            raise InputError(f"{shown}: its links lead to over {limit:,} files. Pack it anew, without them.")
        members += aliases
    folders: set[bytes] = set()
    for member in members:
        folder = member.name.rpartition(b"/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition(b"/")[0]
    files = {member.name: member for member in members if member.name and member.method != FOLDER}
    return [*files.values(), *(Member(folder + b"/") for folder in sorted(folders))]
