"""A Lightning run that resumes takes the steps that an unbroken one would have."""

import json
import subprocess
import sys

import lightning
import pytest
import pytorch_lightning
import torch
from torch.utils import data

import onecopy
from support import python_path

pytestmark = pytest.mark.filterwarnings("ignore")


class Numbers(data.IterableDataset):
    def __iter__(self):
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        return iter(range(rank * 100, rank * 100 + 6))


LOADERS = {
    "stream": lambda: onecopy.DataLoader(Numbers(), 2),
    "generator": lambda: onecopy.DataLoader(range(6), 2, True, generator=torch.Generator().manual_seed(1)),
    "distributed": lambda: onecopy.DataLoader(
        range(6), 2, sampler=data.DistributedSampler(range(6), 1, 0), num_workers=1
    ),
}


def fit(library, kind, checkpoint=None, callbacks=(), validates=False, fails_at=None, **options):
    """Returns the epoch and the samples of each step."""
    seen = []

    class Model(library.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.0)

        def training_step(self, batch):
            if len(seen) == fails_at:
                raise ZeroDivisionError
            seen.append([self.current_epoch, batch.tolist()])
            return self.layer(torch.ones(1)).sum()

        def validation_step(self, batch):
            pass

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"accelerator": "cpu", "max_epochs": 3, "enable_checkpointing": bool(callbacks), **options}
    trainer = library.Trainer(callbacks=list(callbacks), **quiet, **options)
    validation = data.DataLoader(range(2)) if validates else None
    trainer.fit(Model(), LOADERS[kind](), validation, ckpt_path=checkpoint)
    trainer.strategy.barrier()
    return seen


def saving(library, folder, **when):
    return [library.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)]


@pytest.mark.parametrize("validates", [False, True])
@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize(
    ("when", "steps"),
    [
        ({"every_n_train_steps": 1}, range(1, 7)),
        ({"save_on_train_epoch_end": True}, (3, 6)),
        ({}, (3, 6)),
    ],
)
def test_every_checkpoint_resumes_with_the_next_step(tmp_path, kind, validates, when, steps):
    library = pytorch_lightning if validates else lightning.pytorch
    whole = fit(library, kind, callbacks=saving(library, tmp_path, **when), validates=validates)
    assert len(whole) == 9
    for step in steps:
        assert fit(library, kind, tmp_path / f"step={step}.ckpt", validates=validates) == whole[step:], step


@pytest.mark.parametrize("kind", LOADERS)
def test_step_that_failed_is_taken_again(tmp_path, kind):
    library = lightning.pytorch
    with pytest.raises(ZeroDivisionError):
        fit(library, kind, callbacks=[library.callbacks.OnExceptionCheckpoint(tmp_path)], fails_at=4)
    assert fit(library, kind, tmp_path / "on_exception.ckpt") == fit(library, kind)[4:]


SCRIPT = """
import json, torch
from lightning import pytorch as library
from test_lightning_checkpoints import fit, saving

ranks = dict(devices=2, strategy="ddp")
whole = fit(library, "stream", callbacks=saving(library, "saved", every_n_train_steps=1), **ranks)
runs = [whole, fit(library, "stream", "saved/step=4.ckpt", **ranks)]
json.dump(runs, open(f"rank{torch.distributed.get_rank()}.json", "w"))
"""


def test_each_rank_resumes_its_own_stream(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text(SCRIPT)
    for folder in ("tests", "tests/frameworks/trainers"):
        monkeypatch.setenv("PYTHONPATH", python_path(folder))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    subprocess.run([sys.executable, "train.py"], cwd=tmp_path, check=True)
    for rank in range(2):
        whole, resumed = json.loads((tmp_path / f"rank{rank}.json").read_text())
        assert whole[0] == [0, [rank * 100, rank * 100 + 1]]
        assert resumed == whole[4:]
