"""A Pipeline, as it is, on two ranks of Lightning and accelerate."""

import sys

import pytest

from children import TORCHRUN
from resumed_runs import check_runs

LIGHTNING = """
import lightning, torch
from lightning.pytorch.callbacks import ModelCheckpoint
from resumed_runs import checksums, pipeline_of

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.0)
    def training_step(self, batch):
        self.seen.append(checksums(batch.images))
        loss = self.layer(batch.boxes[0].sum()[None]).sum()
        self.log("loss", loss, on_epoch=True, sync_dist=True)
        return loss
    def validation_step(self, batch):
        self.log("images", float(len(batch)), sync_dist=True)
    def on_train_end(self):
        torch.save(self.seen, f"seen{{self.global_rank}}-{{self.start}}.pt")

def fit(start, checkpoint, pipelines):
    model = Model()
    model.start = start
    every = dict(save_top_k=-1, enable_version_counter=False)
    saving = [ModelCheckpoint("saved", "{{step}}", every_n_train_steps=1, **every)]
    saving.append(ModelCheckpoint("saved", "{{epoch}}", **every))
    options = dict(accelerator="cpu", devices=2, strategy="{strategy}", precision="64-true", logger=False)
    trainer = lightning.Trainer(callbacks=saving, max_epochs=3, **options)
    trainer.fit(model, *pipelines, ckpt_path=checkpoint)
    trainer.strategy.barrier()
    return trainer.is_global_zero

if __name__ == "__main__":
    from resumed_runs import save_runs
    starts = {starts}
    # All are made before there is a process group.
    pipelines = [(pipeline_of(), pipeline_of(exactly_once=True)) for _ in starts]
    if all([fit(*each, own) for each, own in zip(starts.items(), pipelines)]):
        for rank in range(2):
            save_runs(rank, {{start: torch.load(f"seen{{rank}}-{{start}}.pt") for start in starts}})
"""

ACCELERATE = """
import torch
from accelerate import Accelerator
from resumed_runs import checksums, pipeline_of, save_runs

runs, pipelines = {}, [pipeline_of() for _ in range(3)]
for start, pipeline in zip((0, 4, 6), pipelines):
    accelerator = Accelerator(cpu=True)
    model, pipeline = accelerator.prepare(torch.nn.Linear(1, 1), pipeline)
    accelerator.register_for_checkpointing(pipeline)
    if start:
        accelerator.load_state(f"saved{start}")
    seen = runs[start] = []
    for epoch in range(pipeline.state_dict()["epoch"], 3):
        for batch in pipeline:
            seen.append(checksums(batch.to(accelerator.device).images))
            if not start:
                accelerator.save_state(f"saved{len(seen)}")
                accelerator.wait_for_everyone()
save_runs(accelerator.process_index, runs)
"""


@pytest.mark.parametrize(
    ("strategy", "starts"),
    [
        ("ddp", {0: None, 3: "saved/epoch=0.ckpt", 4: "saved/step=4.ckpt", 6: "saved/step=6.ckpt"}),
        ("ddp_spawn", {0: None, 6: "saved/epoch=1.ckpt"}),
    ],
    ids=["ddp", "ddp_spawn"],
)
def test_lightning_shares_and_resumes_it(tmp_path, monkeypatch, strategy, starts):
    script = LIGHTNING.format(strategy=strategy, starts=starts)
    check_runs(tmp_path, monkeypatch, [sys.executable], script, epochs=3, starts=starts)


def test_accelerate_shares_and_resumes_it(tmp_path, monkeypatch):
    torchrun = [*TORCHRUN, "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    check_runs(tmp_path, monkeypatch, torchrun, ACCELERATE, epochs=3, starts=(0, 4, 6))
