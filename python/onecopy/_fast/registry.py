"""What `--fast` is told about the frameworks' classes. It knows only torch's by itself."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from onecopy._fast.translation import Translation


class Wrapper(NamedTuple):
    """Describes a dataset that only chooses among the samples of another."""

    attribute: str  # holds the inner dataset
    index_of: Callable[[Any, int], int]  # takes the wrapper and an index, and gives the inner dataset's
    supplying: tuple[str, ...] = ()  # as for `declare`
    reads: str = ""  # its other attributes, as for `declare`


@dataclass(frozen=True, kw_only=True)
class Registry:
    """Each key is the full name of a class.

    Attributes:
        translations: What translates a dataset of that class, or of a subclass.
        wrappers: The datasets to look through, by class or base class.
        streams: The iterable datasets that give `dataset[index]` for each index of their `sampler`. Each
            function declares the one that it is given, with a check that it does nothing else.
        identity_in_store: Gives something that stands for records that lie in a store, and otherwise None.
        seeding_functions: The frameworks' `worker_init_fn`s that only seed, each as "package.name".
        home: Where a spawned worker finds it, as "module:name".
    """

    translations: Mapping[str, Callable[[Any], Translation[Any]]]
    wrappers: Mapping[str, Wrapper]
    streams: Mapping[str, Callable[[Any], None]]
    identity_in_store: Callable[[object], object]
    seeding_functions: frozenset[str]
    home: str

    def __reduce__(self) -> tuple[object, ...]:
        return pkgutil.resolve_name, (self.home,)
