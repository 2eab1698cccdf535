import litdata
import numpy as np
import pytest
import torch
from litdata.streaming import Cache

from children import in_child
from library_runs import check

SAMPLES, STEPS = 96, 24  # in an epoch


def write_chunks(folder):
    writer = Cache(str(folder), chunk_size=8)
    for key in range(SAMPLES):
        writer[key] = {"key": key, "image": np.full((80, 80), key, np.float32)}
    writer.done()
    writer.merge()


@pytest.fixture
def chunks(tmp_path):
    in_child(write_chunks, tmp_path)
    return tmp_path


def opened(folder):
    return litdata.StreamingDataset(str(folder), shuffle=True, seed=3)


def two_epochs(loader, see):
    for _ in range(2):
        for batch in loader:
            see(batch)


def with_torchs_loader(folder, see):
    two_epochs(torch.utils.data.DataLoader(opened(folder), batch_size=4, num_workers=2), see)


def with_its_own_loader(folder, see):
    two_epochs(litdata.StreamingDataLoader(opened(folder), batch_size=4, num_workers=2), see)


def resumed(folder, see):
    first, second = (litdata.StreamingDataLoader(opened(folder), batch_size=4, num_workers=2) for _ in "12")
    for _, batch in zip(range(10), first, strict=False):
        see(batch)
    second.load_state_dict(first.state_dict())
    del first
    two_epochs(second, see)


def test_torchs_loader(chunks):
    check(with_torchs_loader, chunks, kills=(5, STEPS + 7))


def test_streaming_data_loader(chunks):
    check(with_its_own_loader, chunks, kills=(5, STEPS + 7), through_command=True)


def test_resuming_after_a_kill(chunks):
    check(resumed, chunks, kills=(3, 14))
