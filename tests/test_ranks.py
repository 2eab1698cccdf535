"""Three real ranks, on ten samples."""

import json
import os
import subprocess
import sys

from sample_coco import draw_coco
from systems import WINDOWS

SCRIPT = """
import json, os, random, sys, torch, onecopy
from torch import distributed

class Ten:
    def __len__(self): return 10
    def __getitem__(self, index): return index, random.random(), 1 / (index - 4)

if __name__ == "__main__":
    rank, store = int(os.environ["RANK"]), distributed.FileStore("meeting", 3)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=3)
    torch.manual_seed(0)
    sampler = torch.utils.data.DistributedSampler(Ten())
    training = onecopy.DataLoader(Ten(), None, sampler=sampler, num_workers=1, on_error="skip")
    evaluation = onecopy.DataLoader(range(10), None, sampler=range(rank, 10, 3), num_workers=1)
    pipeline = onecopy.vision.Pipeline(onecopy.vision.Detection(*sys.argv[1:]), shuffle=True)
    seen = [list(training), list(evaluation), [batch.image_ids[0] for batch in pipeline]]
    with open(f"rank{rank}.json", "w") as file:
        json.dump(seen, file)
    distributed.destroy_process_group()
"""


def test_training_takes_equal_steps_and_evaluation_sees_each_sample_once(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "train.py", draw_coco(tmp_path, 10), tmp_path]
    loopback = {} if WINDOWS else {"GLOO_SOCKET_IFNAME": "lo"}
    started = [
        subprocess.Popen(command, cwd=tmp_path, env={**os.environ, **loopback, "RANK": rank})
        for rank in "012"
    ]
    assert [process.wait() for process in started] == [0, 0, 0]
    ranks = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(3)]
    training, evaluation, images = zip(*ranks, strict=True)

    assert [len(steps) for steps in training] == [len(steps) for steps in images] == [4, 4, 4]
    assert {index for steps in training for index, *_ in steps} == set(range(10)) - {4}
    assert len({draw for steps in training for _, draw, _ in steps}) == 12
    assert sorted(index for steps in evaluation for index in steps) == list(range(10))
    assert {image for steps in images for image in steps} == set(range(100, 110))
