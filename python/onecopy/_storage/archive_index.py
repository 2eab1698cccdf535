"""Lists where each member's bytes lie in a zip or a tar. src/io/archives.cpp reads them from there."""

import posixpath
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from onecopy._errors import Error, InputError

_TAR = -1  # in place of a zip's method
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1
_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_MAX_LINKS = 16
_ZIP_ENTRY = re.compile(rb"PK\x01\x02.{42}", re.DOTALL)


class Member(NamedTuple):
    name: bytes
    offset: int  # of a zip member's header, or of a tar member's bytes
    stored: int
    size: int
    method: int = _TAR
    crc: int = 0


def _normal(name: bytes) -> bytes:
    """As `normal_name` in src/io/remote.cpp."""
    return b"/".join(part for part in name.replace(b"\\", b"/").split(b"/") if part not in (b"", b"."))


def is_clutter(name: bytes) -> bool:
    """What macOS and Jupyter leave behind."""
    return any(part.startswith(b".") or part == b"__MACOSX" for part in name.split(b"/"))


def _zip_members(file: IO[bytes], shown: str) -> Iterator[Member]:
    for info in zipfile.ZipFile(file).infolist():
        # After one wrong length, zipfile silently takes the entries that follow for part of this one.
        if _ZIP_ENTRY.search(info.orig_filename.encode() + info.extra + info.comment):
            raise InputError(f"{shown}: its list of members is damaged. Download it again.")
        if info.volume:
            raise InputError(
                f"{shown}: it is the last part of a split zip. Join the parts, as with zip -s 0."
            )
        if info.filename.endswith(("/", "\\")):
            continue
        if info.flag_bits & _ENCRYPTED or info.compress_type not in (
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        ):
            problem = "encrypted" if info.flag_bits & _ENCRYPTED else "compressed, and not with Deflate"
            raise InputError(
                f"{shown}: its member {info.filename} is {problem}. Pack it anew, as with zip -0."
            )
        # Without the flag, most tools write the system's own bytes, which zipfile has read as cp437.
        is_text = info.flag_bits & _UTF8_NAME or info.filename != info.orig_filename
        name = _normal(info.filename.encode("utf-8" if is_text else "cp437"))
        yield Member(
            name, info.header_offset, info.compress_size, info.file_size, info.compress_type, info.CRC
        )


def _tar_entries(file: IO[bytes], start: int, end: int, shown: str) -> Iterator[tarfile.TarInfo]:
    file.seek(start)
    with tarfile.TarFile(fileobj=file, encoding="utf-8", errors="surrogateescape") as archive:
        while info := archive.next():
            if info.offset_data + info.size > end or info.size < 0:
                raise InputError(f"{shown}: it ends within its member {info.name}. Download it again.")
            archive.members.clear()  # type: ignore[attr-defined]
            yield info
        # tarfile takes a damaged header for the end.
        file.seek(archive.offset)
        if archive.offset >= end or file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise InputError(
                f"{shown}: it is damaged or cut off at byte {archive.offset:,}. Download it again."
            )


def _tar_members(
    file: IO[bytes], span: tuple[int, int], shown: str, show: Callable[[int], None], is_inner: bool = False
) -> Iterator[Member]:
    files: dict[bytes, Member] = {}
    links: dict[bytes, bytes] = {}
    for info in _tar_entries(file, *span, shown):
        show(info.offset)
        name = _normal(info.name.encode(errors="surrogateescape"))
        if info.issparse():
            raise InputError(f"{shown}: its member {info.name} is sparse. Pack it anew, without --sparse.")
        if info.islnk() or info.issym():
            target = info.linkname.encode(errors="surrogateescape")
            base = posixpath.dirname(name) if info.issym() else b""
            links[name] = posixpath.normpath(posixpath.join(base, target))
        elif info.isreg() and name.endswith(b".tar") and not is_inner and not is_clutter(name):
            inner = (info.offset_data, info.offset_data + info.size)  # as ImageNet has one for each class
            for member in _tar_members(file, inner, f"{shown}/{info.name}", show, is_inner=True):
                yield member._replace(name=name.removesuffix(b".tar") + b"/" + member.name)
        elif info.isreg():
            files[name] = Member(name, info.offset_data, info.size, info.size)
    yield from files.values()
    for name, target in links.items():
        for _ in range(_MAX_LINKS):
            target = links.get(target, target)
        if target in files:
            yield files[target]._replace(name=name)
        elif not is_clutter(name):
            raise InputError(
                f"{shown}: its member {name.decode(errors='replace')} is a link to no file in it. Pack it "
                "anew, with tar --dereference."
            )


def members_of(file: IO[bytes], size: int, shown: str, show: Callable[[int], None]) -> list[Member]:
    """Of two with one name, the later counts, as it would once they were unpacked."""
    start = file.read(tarfile.BLOCKSIZE)
    is_tar = start[257:262] == b"ustar"
    for magic, kind in _COMPRESSED.items():
        if start.startswith(magic) and not is_tar:
            raise InputError(
                f"{shown}: it is compressed as a whole ({kind}), so no member can be read alone. "
                "Decompress it to a plain tar."
            )
    is_zip = not is_tar and (start.startswith(b"PK") or shown.lower().endswith(".zip"))
    try:
        members = _zip_members(file, shown) if is_zip else _tar_members(file, (0, size), shown, show)
        return list({member.name: member for member in members if member.name}.values())
    except Error:
        raise
    except (zipfile.BadZipFile, tarfile.TarError, OSError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"{shown}: expected a whole {'zip' if is_zip else 'tar'} file ({error}). Download it again."
        ) from None
