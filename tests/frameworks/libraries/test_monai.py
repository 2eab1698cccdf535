import numpy as np
import pytest
from monai import data, transforms
from monai.utils import set_determinism

from library_runs import assert_same_batches, check, check_where_workers_hold_state, forked

STEPS = 12  # in an epoch


def volumes():
    rng = np.random.default_rng(0)
    return [{"key": key, "image": rng.random((24, 24, 24), np.float32)} for key in range(2 * STEPS)]


def fixed_steps():
    return [
        transforms.EnsureChannelFirstd("image", channel_dim="no_channel"),
        transforms.Spacingd("image", pixdim=0.8),
        transforms.ScaleIntensityd("image"),
    ]


def random_steps():
    """Each has a generator of its own, which MONAI's worker_init_fn seeds."""
    set_determinism(0)
    return [transforms.RandSpatialCropd("image", 24), transforms.RandFlipd("image", prob=0.5)]


def two_epochs(loader, see):
    for _ in range(2):
        for batch in loader:
            image = batch["image"]
            # The rest of an operation's record holds the address of its transform.
            history = [[operation["class"] for operation in each] for each in image.applied_operations]
            facts = [type(image), image.as_tensor(), image.affine, image.is_batch, history, batch["key"]]
            see(facts, batch["key"].tolist())


def load(dataset, see, **options):
    two_epochs(data.DataLoader(dataset, batch_size=2, shuffle=True, num_workers=2, **options), see)


def fixed(folder, see):
    load(data.Dataset(volumes(), transforms.Compose(fixed_steps())), see)


def augmented(folder, see):
    load(data.Dataset(volumes(), transforms.Compose(fixed_steps() + random_steps())), see)


def cached_and_augmented(folder, see):
    steps = transforms.Compose(fixed_steps() + random_steps())
    load(data.CacheDataset(volumes(), steps, progress=False), see, persistent_workers=True)


def with_threads_for_workers(folder, see):
    dataset = data.Dataset(volumes(), transforms.Compose(fixed_steps()))
    two_epochs(data.ThreadDataLoader(dataset, batch_size=2, num_workers=1, use_thread_workers=True), see)


def with_a_thread_that_reads_ahead(folder, see):
    dataset = data.Dataset(volumes(), transforms.Compose(fixed_steps()))
    two_epochs(data.ThreadDataLoader(dataset, batch_size=2, num_workers=2), see)


@pytest.mark.parametrize("program", [fixed, with_a_thread_that_reads_ahead])
def test_meta_tensors(program, tmp_path):
    check(program, tmp_path, kills=(2, STEPS + 2))


@pytest.mark.parametrize("program", [augmented, cached_and_augmented])
def test_random_transforms(program, tmp_path):
    check_where_workers_hold_state(program, tmp_path, kills=(3, STEPS + 3))


def test_workers_that_are_threads_are_left_to_torch(tmp_path):
    plain, hooked = (forked(with_threads_for_workers, tmp_path, is_hooked=each) for each in (False, True))
    assert_same_batches(hooked, plain)
    assert len(hooked.says("left", "because")) == 1
    assert not hooked.says("replaced")
