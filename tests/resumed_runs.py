"""Judges a trainer's script, which trains on a pipeline with two ranks, and then resumes from checkpoints."""

import json
import subprocess

from onecopy import vision
from sample_coco import draw_coco
from support import python_path

STEPS = 3  # in an epoch, on each rank


def pipeline_of(folder=".", **options):
    """With mosaics, so that a resumed run must find the same partners too."""
    steps = [vision.Mosaic(16), vision.RandomCrop(24)]
    dataset = vision.Detection(f"{folder}/coco.json", folder)
    return vision.Pipeline(dataset, steps, batch_size=4, shuffle=True, **options)


def checksums(images):
    return [int(image.long().sum()) for image in images]


def save_runs(rank, runs):
    """`runs` has the checksums of each run's batches, by the step at which it began."""
    with open(f"rank{rank}.json", "w") as file:
        json.dump(runs, file)


def check_runs(folder, monkeypatch, launcher, script, *, epochs, starts):
    draw_coco(folder, 24)
    (folder / "train.py").write_text(script)
    monkeypatch.setenv("PYTHONPATH", python_path("tests"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    subprocess.run([*launcher, "train.py"], cwd=folder, check=True)
    for rank in range(2):
        pipeline = pipeline_of(folder, rank=rank, world_size=2)
        expected = [checksums(batch.images) for _ in range(epochs) for batch in pipeline]
        assert len(expected) == epochs * STEPS
        assert json.loads((folder / f"rank{rank}.json").read_text()) == {
            str(at): expected[at:] for at in starts
        }
