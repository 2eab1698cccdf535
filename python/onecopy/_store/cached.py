"""onecopy.cached."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, overload

from onecopy._errors import ArgumentTypeError
from onecopy._store.build_once import build_once
from onecopy._store.containers import SharedDict, SharedList, container_over, writer_of
from onecopy._store.folder import cache_folder
from onecopy._store.sources import Source, key_of

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_Path = str | os.PathLike[str]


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
    build: Callable[[], Any],
    *,
    depends_on: _Path | Iterable[_Path] = (),
    version: object = None,
) -> SharedList[Any] | SharedDict[Any, Any]:
    """What `build()` returns, shared: one process per machine runs it, and later runs reuse the result.

    A mapping gives a SharedDict, any other iterable a SharedList. It is built again when `name`,
    `version` (any JSON value), or a file or folder in `depends_on` changes. The code of `build` is not
    looked at: change `version` when you change that.
    """
    if not isinstance(name, str) or not callable(build):
        raise ArgumentTypeError("cached takes a name and a function, as in cached('train', load_records).")
    try:
        options = key_of("cached", name, version)
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"version must be a JSON value, such as 2 or 'v2': {error}.") from None
    given = [depends_on] if isinstance(depends_on, str | bytes | os.PathLike) else depends_on
    paths = sorted({os.path.join(os.getcwd(), os.fsdecode(path)) for path in given})

    def write(descriptor: int, target: bytes) -> None:
        records = build()
        if isinstance(records, str | bytes) or not isinstance(records, Iterable):
            raise ArgumentTypeError(
                f"the build function of {name!r} returned {type(records).__name__}. "
                "Return a list, a dict or a generator of records."
            )
        is_dict = isinstance(records, Mapping)
        writer_of(records.items() if isinstance(records, Mapping) else records, is_dict=is_dict)(
            descriptor, target
        )

    folder = cache_folder()
    # Records often hold paths, so the same content in another place is another entry.
    sources = [Source.read(path, folder) for path in paths]
    store = build_once(folder, name, [options, [os.path.normpath(path) for path in paths]], sources, write)
    return container_over(store, store.root)
