"""A Pipeline, as it is, on two ranks of detectron2's DefaultTrainer."""

from children import TORCHRUN
from resumed_runs import check_runs

SCRIPT = """
import torch
from detectron2.config import get_cfg
from detectron2.engine import DefaultTrainer, defaults
from detectron2.utils import comm
from onecopy import vision
from resumed_runs import checksums, pipeline_of, save_runs

torch.distributed.init_process_group("gloo")
# detectron2 takes every rank to have a GPU.
defaults.create_ddp_model = torch.nn.parallel.DistributedDataParallel

class Model(torch.nn.Linear):
    def forward(self, samples):
        seen.append(checksums(sample["image"] for sample in samples))
        return {"loss": super().forward(torch.ones(1)).sum()}

class Trainer(DefaultTrainer):
    @classmethod
    def build_model(cls, cfg):
        return Model(1, 1)
    @classmethod
    def build_train_loader(cls, cfg):
        return pipeline_of(endless=True, then=vision.Batch.to_detectron2)

runs = {}
for start in (0, 4, 6):
    cfg = get_cfg()
    cfg.merge_from_list(["MODEL.DEVICE", "cpu", "OUTPUT_DIR", "."])
    cfg.merge_from_list(["SOLVER.MAX_ITER", 9, "SOLVER.CHECKPOINT_PERIOD", 1])
    seen = runs[start] = []
    if start and comm.is_main_process():
        open("last_checkpoint", "w").write(f"model_{start - 1:07}.pth")
    comm.synchronize()
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=bool(start))
    trainer.train()
    comm.synchronize()
save_runs(comm.get_rank(), runs)
"""


def test_default_trainer_shares_and_resumes_it(tmp_path, monkeypatch):
    torchrun = [*TORCHRUN, "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    check_runs(tmp_path, monkeypatch, torchrun, SCRIPT, epochs=3, starts=(0, 4, 6))
