"""onecopy.cached."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, overload

from onecopy._cache import (
    Source,
    Watch,
    Write,
    build_once,
    cache_folder,
    key_of,
    noting_files,
    noting_variables,
)
from onecopy._errors import ArgumentTypeError
from onecopy._reachable_code import installed_folders
from onecopy._store.build_key import describe_build
from onecopy._store.build_watch import BuildWatch
from onecopy._store.containers import SharedDict, SharedList, container_over
from onecopy._store.writing import writer_of

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_Path = str | os.PathLike[str]

# A build may change what it refers to, such as a count of its calls. This leads from its description
# afterwards to the one before, so that calling it again in this process finds the result.
_before_building: dict[tuple[str, str], str] = {}


class _NotBuiltError(Exception):
    pass


def _refuse_to_build(descriptor: int, target: bytes) -> None:
    raise _NotBuiltError


@overload
def cached(  # type: ignore[overload-overlap]
    name: str,
    build: Callable[[], Mapping[_Key, _Value]],
    *,
    depends_on: _Path | Iterable[_Path] = (),
    version: object = None,
) -> SharedDict[_Key, _Value]: ...
@overload
def cached(
    name: str,
    build: Callable[[], Iterable[_Value]],
    *,
    depends_on: _Path | Iterable[_Path] = (),
    version: object = None,
) -> SharedList[_Value]: ...
def cached(
    name: str,
    build: Callable[[], object],
    *,
    depends_on: _Path | Iterable[_Path] = (),
    version: object = None,
) -> SharedList[Any] | SharedDict[Any, Any]:
    """What `build()` returns, shared: one process per machine runs it, and later runs reuse the result.

    It is built again when any of these changes:

    - The name, `version` or the working folder. So two projects may use the same name.
    - Your own code that `build` reaches, by its file's path and its bytecode. An edit elsewhere in the file
      changes nothing.
    - The content of the variables and arguments that this code refers to. Of `self`, an `argparse.Namespace`
      or another object of your own, only the attributes that the code names or reads count, and all of them
      if it prints or copies the object.
    - The state of the random generators that it uses, unless it calls `random.seed`, `np.random.seed` or
      `torch.manual_seed` before it draws.
    - The size, times or position of a file that is already open.
    - The results that your functions with `functools.cache` or `lru_cache` remember.
    - The sizes or times of the installed packages' files that it calls into.
    - The environment variables that it reads.
    - The size or times of a file that it reads through Python, or the names in a folder that it lists.

    When a result is reused, generators and open files are moved on as if `build` had run. Every process runs
    a `build` that draws from a generator that you never seeded, or that refers to an iterator or to an object
    whose content is hidden, such as a connection to a database. Make the iterator inside `build`. For the
    object, pass `depends_on` or `version`.

    Ranks whose functions refer to different values each build their own. If your configuration is a dict, a
    dataclass or a `SimpleNamespace` that has the rank in it, pass only what is needed, as in
    `functools.partial(load, config["path"])`.

    Args:
        name: Names the entry in the cache.
        build: Returns the records. Other processes wait while it runs, so it must not wait for other ranks.
        depends_on: Files or folders that it reads. It must list those that compiled code or another process
            reads. A file here counts by its content, and a folder by the sizes and times of its files.
        version: Any JSON value. Change it when an input changes that is none of the above.

    Returns:
        A `SharedDict` if `build` returns a mapping, and a `SharedList` for any other iterable.

    Raises:
        ArgumentTypeError: `version` is no JSON value, or `build` returns no iterable of records.
        MissingFileError: A path in `depends_on` does not exist.
        InputError: A record cannot be stored, or a file in `depends_on` changed while `build` ran.

    Examples:
        >>> onecopy.cached("squares", lambda: {i: i * i for i in range(10)}, version=1)[7]
        49
    """
    if not isinstance(name, str) or not callable(build):
        raise ArgumentTypeError("cached takes a name and a function, as in cached('train', load_records).")
    try:
        options = key_of("cached", name, version)
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"version must be a JSON value, such as 2 or 'v2': {error}.") from None
    given = [depends_on] if isinstance(depends_on, str | bytes | os.PathLike) else depends_on
    paths = sorted({os.path.join(os.getcwd(), os.fsdecode(path)) for path in given})

    declared, folder = list(map(os.path.normpath, paths)), cache_folder()
    trusts_hidden = bool(paths) or version is not None
    description = describe_build(build, trusts_hidden=trusts_hidden)
    watch = BuildWatch(description)

    def write(descriptor: int, target: bytes) -> None:
        ignored = [*declared, *installed_folders(), *([str(folder.root)] if folder else [])]
        with noting_variables(watch.inputs), noting_files(watch.inputs, ignored), watch.noting():
            write_records(descriptor, target)
        if not watch.effects:  # or else the next call draws other numbers, or reads other lines
            _before_building[name, describe_build(build, trusts_hidden=trusts_hidden).digest] = (
                description.digest
            )

    def write_records(descriptor: int, target: bytes) -> None:
        records = build()
        if isinstance(records, str | bytes) or not isinstance(records, Iterable):
            raise ArgumentTypeError(
                f"the build function of {name!r} returned {type(records).__name__}. "
                "Return a list, a dict or a generator of records."
            )
        rows = records.items() if isinstance(records, Mapping) else records
        write_rows = writer_of(rows, is_dict=isinstance(records, Mapping))
        write_rows(descriptor, target)

    # Records often hold paths, so the same content in another place is another entry.
    sources = [Source.read(path, folder) for path in paths]
    places = [os.getcwd(), *declared]
    noted = Watch(watch.inputs, watch.effects, watch.digests_of)

    def result(digest: str, write: Write) -> SharedList[Any] | SharedDict[Any, Any]:
        store = build_once(folder, name, [options, digest, places], sources, write, watch=noted)
        watch.replay()
        return container_over(store, store.root)

    if (
        earlier := _before_building.get((name, description.digest), description.digest)
    ) != description.digest:
        # A new result does not belong there: it may come from what the earlier build left in memory.
        with contextlib.suppress(_NotBuiltError):
            return result(earlier, _refuse_to_build)
    return result(description.digest, write)
