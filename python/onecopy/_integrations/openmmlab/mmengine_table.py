"""Has what the tables of all libraries that build on mmengine's BaseDataset have in common."""

import copy
import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from onecopy._fast import Translation, Unsupported, full_name, is_tested_function, require_tested
from onecopy._integrations.openmmlab.mmengine_arrays import deferred_records
from onecopy._integrations.snapshots import copied_records, with_attributes
from onecopy._integrations.stored_records import record_fingerprint
from onecopy.vision._frameworks.openmmlab import MmdetBatch

LOAD_IMAGE = "mmcv.transforms.loading.LoadImageFromFile"
_COLLATE = "mmengine.dataset.utils.pseudo_collate"


def taken(steps: list[Any], at: int, name: str) -> Any:
    """Removes and returns the step at that place, which must be of the class `name`."""
    if not steps or full_name(type(steps[at])) != name:
        found = full_name(type(steps[at])) if steps else "nothing"
        raise Unsupported(f"it has {found} where onecopy knows only {name.rpartition('.')[2]}")
    require_tested(steps[at])
    return steps.pop(at)


def copy_of(dataset: Any) -> Any:
    """Returns a dataset with steps and records of its own. Serialized records are never edited in place."""
    changes = {"pipeline": copy.deepcopy(dataset.pipeline)}
    if not dataset.serialize_data:
        changes["data_list"] = copied_records(dataset.data_list)
    return with_attributes(dataset, **changes)


def is_pseudo_collate(collate_fn: object) -> bool:
    # mmengine's Runner wraps it, with no arguments unless the config has some.
    if type(collate_fn) is functools.partial and not (collate_fn.args or collate_fn.keywords):
        collate_fn = collate_fn.func
    return is_tested_function(collate_fn, _COLLATE)


def _joined(batches: list[MmdetBatch]) -> MmdetBatch:
    return {name: [each for batch in batches for each in batch[name]] for name in batches[0]}


class MmEngineTranslation(Translation):
    """It translates a dataset whose records are those of `inner`, a BaseDataset, which may be the same."""

    join_batches = staticmethod(_joined)

    def __init__(self, dataset: Any, inner: Any) -> None:
        super().__init__(dataset)
        self._inner = inner
        self._stored = deferred_records(inner) if inner.serialize_data else None

    def draw_seed(self) -> int:
        return int(np.random.randint(2**32, dtype=np.uint32))

    def holder(self) -> object:
        if self._stored is not None:
            return self._stored
        own = vars(self._inner)
        return (own["data_bytes"], own["data_address"]) if self._inner.serialize_data else own["data_list"]

    def record_fingerprint(self, index: int) -> Hashable:
        if self._stored is not None:
            return record_fingerprint(self._stored, index)
        if not self._inner.serialize_data:
            return record_fingerprint(self._inner.data_list, index)
        ends = self._inner.data_address
        return bytes(self._inner.data_bytes[ends[index - 1] if index else 0 : ends[index]])
