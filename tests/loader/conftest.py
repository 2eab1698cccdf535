import gc

import pytest

from sample_datasets import descendants


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = set(descendants())
    yield
    if set(descendants()) - before:
        gc.collect()  # a caught exception may still hold an iterator
    assert not set(descendants()) - before
