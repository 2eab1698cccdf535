"""`onecopy cache list|prune|clear`."""

import argparse
import time
from collections.abc import Callable
from typing import Any

from onecopy._cache import CacheFolder, cache_folder, default_limit, entry_sets, eviction
from onecopy._errors import FileError, checked_size
from onecopy._sizes import format_size
from onecopy._terminal import printable


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "cache", help="list or remove the stores, pixels and downloads on this machine"
    )
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    actions.add_parser(
        "list", help="show every store, and every data set's pixels and downloads"
    ).set_defaults(run=_list)
    prune = actions.add_parser("prune", help="remove outdated stores, then the oldest past the size limit")
    prune.add_argument(
        "--max-size", metavar="SIZE", help="for each kind, such as 5G (default: its own limit)"
    )
    prune.set_defaults(run=_prune)
    clear = actions.add_parser("clear", help="remove all that is not in use")
    clear.add_argument("--only", choices=["stores", *entry_sets.KINDS], help="and keep the other kinds")
    clear.set_defaults(run=_clear)


def _folder() -> CacheFolder:
    if folder := cache_folder():
        return folder
    raise FileError("there is no cache. Set ONECOPY_CACHE to a writable folder on a local disk.")


def _summary(entries: list[eviction.Entry]) -> str:
    return f"{len(entries)} store{'s' * (len(entries) != 1)}, {format_size(sum(e.size for e in entries))}"


def _print_row(entry: eviction.Entry | entry_sets.EntrySet) -> None:
    used = "in use" if entry.is_in_use else time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
    name = printable(entry.name or "(none: it goes after its last user)")
    print(f"{entry.path.stem[:12]}  {format_size(entry.size):>9}  {used:<16}  {name}")


def _list_sets(folder: CacheFolder, kind: entry_sets.Kind) -> None:
    if found := [each for each in entry_sets.sets_in(folder, kind) if each.size]:
        print(f"\n{kind.upper():<12}  {'SIZE':>9}  {'LAST USED':<16}  SOURCE")
        for each in reversed(found):
            _print_row(each)
        size, limit = sum(each.size for each in found), default_limit(folder, kind)
        print(f"{format_size(size)} of {kind}; the default budget is now {format_size(limit)}")


def _list(_: argparse.Namespace) -> None:
    folder = _folder()
    entries = eviction.entries(folder)
    if entries:
        print(f"{'STORE':<12}  {'SIZE':>9}  {'LAST USED':<16}  SOURCE")
    for entry in reversed(entries):
        _print_row(entry)
    print(f"{_summary(entries)} of {format_size(eviction.size_limit())}, in {printable(str(folder.root))}")
    for kind in entry_sets.KINDS:
        _list_sets(folder, kind)


def _prune(options: argparse.Namespace) -> None:
    limit = checked_size("--max-size", options.max_size) if options.max_size else eviction.size_limit()
    _remove(lambda folder: eviction.prune(folder, limit))
    for kind in entry_sets.KINDS:
        _evict_sets(kind, limit if options.max_size else default_limit(_folder(), kind))


def _clear(options: argparse.Namespace) -> None:
    if options.only in (None, "stores"):
        _remove(eviction.clear)
    for kind in entry_sets.KINDS:
        if options.only in (None, kind):
            _evict_sets(kind, 0, says_so_if_empty=options.only == kind)


def _evict_sets(kind: entry_sets.Kind, limit: int, says_so_if_empty: bool = False) -> None:
    folder = _folder()
    before = sum(each.size for each in entry_sets.sets_in(folder, kind))
    entry_sets.evict(folder, kind, limit)
    kept = entry_sets.sets_in(folder, kind)
    size, in_use = sum(each.size for each in kept), sum(each.size for each in kept if each.is_in_use)
    if before or says_so_if_empty:
        removed = format_size(max(before - size, 0))
        print(f"Removed {removed} of {kind}. Kept {format_size(size)} ({format_size(in_use)} in use).")


def _remove(action: Callable[[CacheFolder], None]) -> None:
    folder = _folder()
    before = eviction.entries(folder)
    action(folder)
    kept = eviction.entries(folder)
    removed = [entry for entry in before if not entry.path.exists()]
    print(f"Removed {_summary(removed)}. Kept {_summary(kept)} ({sum(e.is_in_use for e in kept)} in use).")
