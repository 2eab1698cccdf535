import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import FastCollateMixup, create_dataset, create_loader

from library_runs import check

STEPS = 8  # in an epoch


@pytest.fixture
def images(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(4 * STEPS):
        (folder := tmp_path / f"class {number % 4}").mkdir(exist_ok=True)
        Image.fromarray(rng.integers(256, size=(90, 120, 3), dtype=np.uint8)).save(folder / f"{number}.jpg")
    return tmp_path


def train(folder, see, **options):
    loader = create_loader(
        create_dataset("", str(folder)),
        input_size=(3, 80, 80),
        batch_size=4,
        is_training=True,
        auto_augment="rand-m9",
        re_prob=0.5,
        num_workers=2,
        device=torch.device("cpu"),
        **options,
    )
    for _ in range(3):
        for batch in loader:
            see(batch)


def with_prefetcher_and_mixup(folder, see):
    train(folder, see, collate_fn=FastCollateMixup(cutmix_alpha=1.0, num_classes=4))


def with_one_iterator_for_all_epochs(folder, see):
    train(folder, see, use_prefetcher=False, use_multi_epochs_loader=True)


def test_create_loader(images):
    check(with_prefetcher_and_mixup, images, kills=(2, STEPS, 2 * STEPS + 1))


def test_multi_epochs_data_loader(images):
    check(with_one_iterator_for_all_epochs, images, kills=(2, STEPS, 2 * STEPS + 1), through_command=True)
