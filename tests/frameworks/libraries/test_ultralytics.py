import os
import shutil
from pathlib import Path

import matplotlib
import pytest
from ultralytics import YOLO
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.utils import USER_CONFIG_DIR

from library_runs import assert_same_batches, check_undisturbed, check_where_workers_hold_state, survived
from sample_formats import write
from sample_photos import photo

STEPS = 6  # in an epoch

# The smallest model that has a detection head.
MODEL = """
nc: 80
backbone: [[-1, 1, Conv, [8, 3, 2]], [-1, 1, Conv, [8, 3, 2]], [-1, 1, Conv, [8, 3, 2]]]
head: [[[-1], 1, Detect, [nc]]]
"""


@pytest.fixture
def project(tmp_path):
    if os.cpu_count() < 2:
        pytest.skip("Ultralytics starts no more workers than there are cores")
    for split, count in {"train": 2 * STEPS, "val": 2}.items():
        (tmp_path / "images" / split).mkdir(parents=True)
        for number in range(count):
            photo(320, 240, number).save(tmp_path / f"images/{split}/{number}.jpg")
            write(tmp_path / f"labels/{split}/{number}.txt", f"{number} 0.5 0.4 0.5 0.3\n0 0.3 0.7 0.2 0.4\n")
    (tmp_path / "data.yaml").write_text(f"path: {tmp_path}\ntrain: images/train\nval: images/val\nnc: 80\n")
    (tmp_path / "tiny.yaml").write_text(MODEL)
    # Without a font it would fetch one.
    for name in ("Arial.ttf", "Arial.Unicode.ttf"):
        shutil.copyfile(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), USER_CONFIG_DIR / name)
    return tmp_path


def train(folder, see):
    """Two epochs with mosaics, and two without."""

    class Trainer(DetectionTrainer):
        has_mosaics = True

        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.args.workers = 2  # on a CPU it has just set them to 0

        def _close_dataloader_mosaic(self):
            self.has_mosaics = False
            super()._close_dataloader_mosaic()

        def preprocess_batch(self, batch):
            see({"has mosaics": self.has_mosaics, **batch}, batch["im_file"])
            return super().preprocess_batch(batch)

    YOLO(folder / "tiny.yaml", task="detect").train(
        trainer=Trainer,
        data=folder / "data.yaml",
        project=folder / "runs",
        epochs=4,
        close_mosaic=2,
        batch=2,
        imgsz=128,
        device="cpu",
        amp=False,
        plots=False,
        pretrained=False,
        val=False,
    )


def test_kills_after_close_mosaic_change_nothing(project):
    plain = check_undisturbed(train, project)
    is_closed = ["batch['has mosaics']: bool False" in batch for batch in plain.batches]
    assert is_closed == [False] * 2 * STEPS + [True] * 2 * STEPS
    assert_same_batches(survived(train, project, kills=(2 * STEPS + 1, 3 * STEPS)), plain)


@pytest.mark.smoke
def test_a_kill_among_mosaics_loses_no_sample(project):
    """A worker takes a mosaic's partners from the images that it loaded last."""
    plain, killed = check_where_workers_hold_state(train, project, kills=(2,))
    assert killed.batches[2 * STEPS :] == plain.batches[2 * STEPS :]
