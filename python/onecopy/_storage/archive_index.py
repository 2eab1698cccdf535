"""Lists where each member's bytes lie in a zip or a tar. src/io/archives.cpp reads them from there."""

import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from onecopy._errors import Error, InputError
from onecopy._storage.members import ENCRYPTED, TAR, Entries, Link, Member, is_clutter, normal, unpacked

_UTF8_NAME, _IS_ENCRYPTED = 0x800, 0x1
_READABLE = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_ZIP_ENTRY = re.compile(rb"PK\x01\x02.{42}", re.DOTALL)
# Shift-JIS, GBK and Big5 have characters whose second byte is that of a backslash.
_DOUBTFUL_BACKSLASH = re.compile(rb"[\x80-\xff]\\")
_MAX_LINK_BYTES = 4096
_MAX_TAR_PADDING = 1 << 20


def _is_tar_header(block: bytes) -> bool:
    return block[257:262] == b"ustar"


def _zip_name(info: zipfile.ZipInfo, shown: str) -> tuple[bytes, bool]:
    """The name in UTF-8, and whether it was read as code page 437."""
    has_unicode_field = info.filename != info.orig_filename.replace(os.sep, "/")
    if info.flag_bits & _UTF8_NAME or has_unicode_field:
        return info.filename.encode(), False
    written = info.orig_filename.encode("cp437")
    try:
        written.decode()  # Linux and macOS write UTF-8 without the flag
    except UnicodeDecodeError:
        if _DOUBTFUL_BACKSLASH.search(written):
            raise InputError(
                f"{shown}: the name of its member {written!r} is not UTF-8, so its folders cannot be told. "
                "Pack it anew with UTF-8 names, as with 7z a -mcu."
            ) from None
        return info.filename.encode(), True
    return written, False


def _refuse_damaged_zip(listed: list[zipfile.ZipInfo], shown: str) -> None:
    for info in listed:
        # After one wrong length, zipfile silently takes the entries that follow for part of this one.
        if _ZIP_ENTRY.search(info.orig_filename.encode() + info.extra + info.comment):
            raise InputError(f"{shown}: its list of members is damaged. Download it again.")
        if info.volume:
            raise InputError(
                f"{shown}: it is the last part of a split zip. Join the parts, as with zip -s 0."
            )
    # zipfile takes the 4 GiB that such offsets lack for something that precedes the archive.
    if listed and min(info.header_offset for info in listed) >= 2**32:
        raise InputError(
            f"{shown}: it is over 4 GiB but not in the Zip64 format, so its offsets are wrong. Unpack it "
            "with the tool that made it, and pack it anew, as with zip -0."
        )


def _zip_entries(file: IO[bytes], shown: str) -> Entries:
    archive = zipfile.ZipFile(file)
    _refuse_damaged_zip(archive.infolist(), shown)
    entries: Entries = {}
    for info in archive.infolist():
        written, is_cp437 = _zip_name(info, shown)
        name = normal(written)
        method = ENCRYPTED if info.flag_bits & _IS_ENCRYPTED else info.compress_type
        if written.endswith((b"/", b"\\")):
            entries[name + b"/"] = Member(name + b"/")
        elif stat.S_ISLNK(info.external_attr >> 16) and method in _READABLE:
            with archive.open(info) as link:
                entries[name] = Link(link.read(_MAX_LINK_BYTES))
        else:
            sizes = info.compress_size, info.file_size
            entries[name] = Member(name, info.header_offset, *sizes, method, info.CRC, is_cp437=is_cp437)
    return entries


def _tar_headers(file: IO[bytes], start: int, end: int, shown: str) -> Iterator[tarfile.TarInfo]:
    file.seek(start)
    with tarfile.TarFile(fileobj=file, encoding="utf-8", errors="surrogateescape") as archive:
        while info := archive.next():
            if info.offset_data + info.size > end or info.size < 0:
                raise InputError(f"{shown}: it ends within its member {info.name}. Download it again.")
            archive.members.clear()  # type: ignore[attr-defined]
            yield info
        # tarfile takes a damaged header for the end.
        file.seek(archive.offset)
        rest = file.read(max(0, min(end - archive.offset, _MAX_TAR_PADDING)))
        if not rest.startswith(bytes(tarfile.BLOCKSIZE)):
            raise InputError(
                f"{shown}: it is damaged or cut off at byte {archive.offset:,}. Download it again."
            )
        if _is_tar_header(rest.lstrip(b"\0")):
            raise InputError(
                f"{shown}: more members follow its end at byte {archive.offset:,}, as when tars are joined "
                "with cat. Give the tars as a list, or join them with tar --concatenate."
            )


def _tar_entries(
    file: IO[bytes], span: tuple[int, int], shown: str, show: Callable[[int], None], is_inner: bool = False
) -> Entries:
    entries: Entries = {}
    for info in _tar_headers(file, *span, shown):
        show(info.offset)
        name = normal(info.name.encode(errors="surrogateescape"))
        target = info.linkname.encode(errors="surrogateescape")
        if info.issparse():
            raise InputError(f"{shown}: its member {info.name} is sparse. Pack it anew, without --sparse.")
        if info.isdir():
            entries[name + b"/"] = Member(name + b"/")
        elif info.issym():
            entries[name] = Link(target)
        elif info.islnk():
            # A hard link is to what has that name now, though a later member may take the name.
            linked = entries.get(normal(target), Link(b"/" + target))
            entries[name] = linked._replace(name=name) if isinstance(linked, Member) else linked
        elif info.isreg() and name.endswith(b".tar") and not is_inner and not is_clutter(name):
            folder = name.removesuffix(b".tar") + b"/"  # as ImageNet has one for each class
            inner_span, inner_shown = (info.offset_data, info.offset_data + info.size), f"{shown}/{info.name}"
            inner = _tar_entries(file, inner_span, inner_shown, show, is_inner=True)
            for member in [Member(b""), *unpacked(inner, inner_shown)]:
                entries[folder + member.name] = member._replace(name=folder + member.name)
        elif info.isreg():
            file.seek(info.offset)
            header = file.read(info.offset_data - info.offset)
            sizes = info.size, info.size
            entries[name] = Member(name, info.offset_data, *sizes, TAR, zlib.crc32(header), len(header))
    return entries


def members_of(file: IO[bytes], size: int, shown: str, show: Callable[[int], None]) -> list[Member]:
    """Of two with one name, the later counts, as it would once they were unpacked."""
    start = file.read(tarfile.BLOCKSIZE)
    is_tar = _is_tar_header(start)
    for magic, kind in _COMPRESSED.items():
        if start.startswith(magic) and not is_tar:
            raise InputError(
                f"{shown}: it is compressed as a whole ({kind}), so no member can be read alone. "
                "Decompress it to a plain tar."
            )
    is_zip = not is_tar and (start.startswith(b"PK") or shown.lower().endswith(".zip"))
    try:
        entries = _zip_entries(file, shown) if is_zip else _tar_entries(file, (0, size), shown, show)
        return unpacked(entries, shown)
    except Error:
        raise
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        zlib.error,
        EOFError,
        OSError,
        ValueError,
        NotImplementedError,
    ) as error:
        raise InputError(
            f"{shown}: expected a whole {'zip' if is_zip else 'tar'} file ({error}). Download it again."
        ) from None
