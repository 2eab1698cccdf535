"""The store in which the hooks keep a framework's records."""

import pytest

from onecopy._integrations.stored_records import StoredRecords, record_fingerprint
from support import exact

_SHARED = [1, 2]
RECORDS = {
    "first": {"instances": [{"bbox": [1.5, 2, 3, 4], "mask": [[1, 2]]}], "path": "a.jpg", "size": (3, 4)},
    "in the middle": {"id": 7, "instances": [{"label": 1j}], "own": {"instances": 3}},
    "absent": {"id": 7},
    "beside a key that is no string": {1: 2, "instances": []},
    "in a pickled record": {"a": _SHARED, "instances": _SHARED},
}


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_a_record_without_one_member_keeps_the_others(record):
    stored = StoredRecords.of([{}, record]).subset([1])
    expected = {key: value for key, value in record.items() if key != "instances"}
    assert exact(stored.without(0, "instances")) == exact(expected)
    assert stored[0] == record


@pytest.mark.parametrize("hold", [list, StoredRecords.of])
def test_a_fingerprint_changes_with_its_record(hold):
    def fingerprint(*labels):
        return record_fingerprint(hold([{"label": label} for label in labels]), 0)

    assert fingerprint(1, 2) == fingerprint(1, 2) != fingerprint(2, 1)
