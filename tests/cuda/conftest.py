import pytest

from gpu_runs import card_or_stand_in


@pytest.fixture
def gpu():
    """The stand-in for a GPU, on which the program has its model. Under `make test-gpu` it is None."""
    with card_or_stand_in() as stand_in:
        yield stand_in
