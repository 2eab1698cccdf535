import copy
import random

import pytest
import torch
from torchdata.stateful_dataloader import StatefulDataLoader

from library_runs import check

SAMPLES, STEPS = 96, 24  # in an epoch


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return SAMPLES

    def __getitem__(self, key):
        return key, torch.rand(80, 80), random.random()


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        info = torch.utils.data.get_worker_info()
        return (Images()[key] for key in range(info.id, SAMPLES, info.num_workers))


class StreamWithState(torch.utils.data.IterableDataset):
    position = 0

    def __iter__(self):
        info = torch.utils.data.get_worker_info()
        for key in range(info.id, SAMPLES, info.num_workers)[self.position :]:
            self.position += 1
            yield Images()[key]
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


def stop_and_resume(see, dataset, **options):
    """Ten batches, a checkpoint, then the rest of the epoch and one more from a new loader."""
    loader = StatefulDataLoader(dataset, batch_size=4, num_workers=2, **options)
    for _, batch in zip(range(10), loader, strict=False):
        see(batch)
    state = copy.deepcopy(loader.state_dict())
    see(state["_snapshot"]["_worker_snapshots"])
    loader = StatefulDataLoader(dataset, batch_size=4, num_workers=2, **options)
    loader.load_state_dict(state)
    for _ in range(2):
        for batch in loader:
            see(batch)


def map_style(folder, see):
    stop_and_resume(see, Images(), shuffle=True)


def stream(folder, see):
    stop_and_resume(see, Stream())


def stream_with_state(folder, see):
    stop_and_resume(see, StreamWithState(), persistent_workers=True)


@pytest.mark.parametrize("program", [map_style, stream, stream_with_state])
def test_a_checkpoint_between_kills(program, tmp_path):
    check(program, tmp_path, kills=(3, 14, STEPS + 6), through_command=program is map_style)
