import pytest

import accelerators
import stand_in_torch


@pytest.fixture
def gpu():
    """The stand-in for a GPU, with pinned memory. The program has its model there."""
    with accelerators.stand_in(), stand_in_torch.installed() as stand_in:
        yield stand_in
