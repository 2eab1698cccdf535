"""`onecopy cache list|prune|clear`."""

import argparse
import time
from collections.abc import Callable
from typing import Any

from onecopy._cache import CacheFolder, cache_folder, eviction
from onecopy._errors import FileError, checked_size
from onecopy._sizes import format_size
from onecopy._terminal import printable


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("cache", help="list or remove the stores on this machine")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    actions.add_parser("list", help="show every store").set_defaults(run=_list)
    prune = actions.add_parser("prune", help="remove outdated stores, then the oldest past the size limit")
    prune.add_argument("--max-size", metavar="SIZE", help="such as 5G (default: ONECOPY_CACHE_SIZE, or 20G)")
    prune.set_defaults(run=_prune)
    clear = actions.add_parser("clear", help="remove every store that is not in use")
    clear.set_defaults(run=lambda _: _remove(eviction.clear))


def _folder() -> CacheFolder:
    if folder := cache_folder():
        return folder
    raise FileError("there is no cache. Set ONECOPY_CACHE to a writable folder on a local disk.")


def _summary(entries: list[eviction.Entry]) -> str:
    return f"{len(entries)} store{'s' * (len(entries) != 1)}, {format_size(sum(e.size for e in entries))}"


def _list(_: argparse.Namespace) -> None:
    folder = _folder()
    entries = eviction.entries(folder)
    if entries:
        print(f"{'STORE':<12}  {'SIZE':>9}  {'LAST USED':<16}  SOURCE")
    for entry in reversed(entries):
        used = (
            "in use" if entry.is_in_use else time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
        )
        name = printable(entry.name or "(none: it goes after its last user)")
        print(f"{entry.path.stem[:12]}  {format_size(entry.size):>9}  {used:<16}  {name}")
    print(f"{_summary(entries)} of {format_size(eviction.size_limit())}, in {printable(str(folder.root))}")


def _prune(options: argparse.Namespace) -> None:
    limit = checked_size("--max-size", options.max_size) if options.max_size else eviction.size_limit()
    _remove(lambda folder: eviction.prune(folder, limit))


def _remove(action: Callable[[CacheFolder], None]) -> None:
    folder = _folder()
    before = eviction.entries(folder)
    action(folder)
    kept = eviction.entries(folder)
    removed = [entry for entry in before if not entry.path.exists()]
    print(f"Removed {_summary(removed)}. Kept {_summary(kept)} ({sum(e.is_in_use for e in kept)} in use).")
