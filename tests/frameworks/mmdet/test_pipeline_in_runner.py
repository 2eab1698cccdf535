"""A Pipeline, as it is, on two ranks of mmengine's Runner."""

import pytest

from children import TORCHRUN
from resumed_runs import check_runs

SCRIPT = """
import torch
from mmengine.evaluator import BaseMetric, Evaluator
from mmengine.model import BaseModel
from mmengine.runner import Runner
from onecopy import vision
from resumed_runs import checksums, pipeline_of, save_runs

class Model(BaseModel):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []
    def forward(self, inputs, data_samples, mode):
        if mode == "predict":
            return data_samples
        self.seen.append(checksums(inputs))
        return {{"loss": self.weight.sum()}}

class Ids(BaseMetric):
    def process(self, batch, samples):
        self.results += [sample["img_id"] for sample in samples]
    def compute_metrics(self, results):
        assert sorted(results) == list(range(100, 124))
        return {{"count": len(results)}}

runs, by_epoch = {{}}, {by_epoch}
for start, checkpoint in {starts}.items():
    model = Model()
    runner = Runner(
        model, "work", launcher="pytorch", env_cfg=dict(dist_cfg=dict(backend="gloo")), log_level="ERROR",
        train_dataloader=pipeline_of(then=vision.Batch.to_mmdet),
        train_cfg=dict(by_epoch=True, max_epochs=3) if by_epoch else dict(by_epoch=False, max_iters=9),
        val_dataloader=pipeline_of(then=vision.Batch.to_mmdet, exactly_once=True), val_cfg={{}},
        val_evaluator=Evaluator(Ids(prefix="ids")), optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.1)),
        default_hooks=dict(checkpoint=dict(type="CheckpointHook", by_epoch=by_epoch, interval=1)),
        log_processor=dict(by_epoch=by_epoch), resume=bool(start), load_from=checkpoint,
        experiment_name=str(start), cfg=dict(model_wrapper_cfg=dict(type="OnCpu")),
    )
    runner.train()
    torch.distributed.barrier()
    runs[start] = model.seen
save_runs(runner.rank, runs)
"""
# mmengine takes every rank to have a GPU.
ON_CPU = """
import os, torch
from mmengine.model import MMDistributedDataParallel
from mmengine.registry import MODEL_WRAPPERS

os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
torch.distributed.init_process_group("gloo")

@MODEL_WRAPPERS.register_module()
class OnCpu(MMDistributedDataParallel):
    def __init__(self, module, **_):
        super().__init__(module)
"""


@pytest.mark.parametrize(
    ("by_epoch", "starts"),
    [(True, {0: None, 3: "work/epoch_1.pth"}), (False, {0: None, 4: "work/iter_4.pth"})],
)
def test_runner_shares_evaluates_and_resumes_it(tmp_path, monkeypatch, by_epoch, starts):
    torchrun = [*TORCHRUN, "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    script = ON_CPU + SCRIPT.format(by_epoch=by_epoch, starts=starts)
    check_runs(tmp_path, monkeypatch, torchrun, script, epochs=3, starts=starts)
