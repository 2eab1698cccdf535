import os
import subprocess
import sys
from pathlib import Path

import mmdet
import pytest

from children import ONECOPY
from sample_sets import SETS

MIM = Path(mmdet.__file__).with_name(".mim")
CONFIG = """
_base_ = "{mim}/configs/retinanet/retinanet_r18_fpn_1x_coco.py"
model = dict(
    backbone=dict(init_cfg=None, base_channels=8, stem_channels=8),
    neck=dict(in_channels=[8, 16, 32, 64], out_channels=8),
    bbox_head=dict(in_channels=8, feat_channels=8, stacked_convs=1),
)
pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="RandomResize", scale=[(96, 64), (128, 96)], keep_ratio=True),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackDetInputs"),
]
train_dataloader = dict(batch_size=2, dataset=dict(data_root="{data}/coco", pipeline=pipeline))
train_cfg = dict(_delete_=True, type="IterBasedTrainLoop", max_iters=20)
val_cfg = val_dataloader = val_evaluator = None
param_scheduler = None
randomness = dict(seed=1)
default_hooks = dict(logger=dict(interval=1), checkpoint=None)
"""


@pytest.mark.smoke
def test_the_stock_training_script_gives_identical_losses(tmp_path):
    (tmp_path / "config.py").write_text(CONFIG.format(mim=MIM, data=SETS))
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "OMP_NUM_THREADS": "1",
    }

    def losses(name, prefix):
        command = [*prefix, "python", MIM / "tools/train.py", "config.py", "--work-dir", name]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        [log] = (tmp_path / name).glob("*/vis_data/scalars.json")
        return [
            line.split('"loss": ')[1].split(",")[0] for line in log.read_text().splitlines()
        ], result.stderr

    plain, hooked = losses("plain", []), losses("hooked", [*ONECOPY, "run"])
    assert len(set(plain[0])) == 20
    assert hooked[0] == plain[0]
    assert "replaced the loading of CocoDataset" in hooked[1]
    assert "replaced the workers" in hooked[1]
