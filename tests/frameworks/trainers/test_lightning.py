"""Lightning keeps our loader when it rebuilds one, and in its checkpoints."""

import json
import subprocess
import sys

import pytest

from support import python_path

SCRIPT = """
import json, os, signal, sys, lightning, torch, onecopy
from lightning.pytorch.callbacks import ModelCheckpoint
from sample_datasets import Calls, draws, is_first_time

def load(i):
    if i == 11 and is_first_time("killed"):
        os.kill(os.getpid(), signal.SIGKILL)
    return torch.tensor([i, draws()[0], 1 / (i - 5)])

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(3, 1), []
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.0)
    def training_step(self, batch):
        self.seen.append(batch[:, :2].tolist())
        return self.layer(batch).sum()

def fit(checkpoint):
    model = Model()
    loader = onecopy.DataLoader(Calls(24, load), 2, True, num_workers=1, on_error="skip")
    every = dict(every_n_train_steps=2, save_top_k=-1, enable_version_counter=False)
    options = dict(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, logger=False)
    trainer = lightning.Trainer(callbacks=[ModelCheckpoint("saved", "{step}", **every)], **options)
    trainer.fit(model, loader, ckpt_path=checkpoint)
    assert type(trainer.train_dataloader) is onecopy.DataLoader and trainer.train_dataloader is not loader
    trainer.strategy.barrier()
    return model.seen

lightning.seed_everything(0)
runs = [fit(None), fit("saved/step=2.ckpt")]
json.dump(runs, open(f"rank{torch.distributed.get_rank()}.json", "w"))
"""


@pytest.mark.smoke
def test_rebuilt_loader_skips_survives_and_resumes_in_mid_epoch(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", python_path("tests"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    subprocess.run([sys.executable, "train.py"], cwd=tmp_path, check=True)
    ranks = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(2)]
    assert (tmp_path / "killed").exists()
    assert {index for whole, _ in ranks for batch in whole for index, _ in batch} == set(range(24)) - {5}
    for whole, resumed in ranks:
        assert len(whole) == 6
        assert resumed == whole[2:]
