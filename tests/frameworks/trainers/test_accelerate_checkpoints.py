"""Two ranks that resume under accelerate take the steps that an unbroken run would have."""

import json
import subprocess

import pytest

from children import TORCHRUN
from support import python_path

SCRIPT = """
import json, pathlib, torch, onecopy
from accelerate import Accelerator, DataLoaderConfiguration

class Numbers(torch.utils.data.IterableDataset):
    epoch = 0
    def set_epoch(self, epoch):
        self.epoch = epoch
    def __iter__(self):
        return iter(range(self.epoch * 100, self.epoch * 100 + 14))

KINDS = {
    "shuffled": {},
    "seedable": dict(use_seedable_sampler=True, data_seed=1),
    "dispatched stream": {},
    "split stream": dict(split_batches=True),
    "sharded stream": dict(dispatch_batches=False),
}

def prepared(kind, seed):
    torch.manual_seed(seed)
    saving = DataLoaderConfiguration(use_stateful_dataloader=True, **KINDS[kind])
    accelerator = Accelerator(cpu=True, dataloader_config=saving)
    dataset = Numbers() if "stream" in kind else range(16)
    size = 4 if kind == "split stream" else 2
    loader = onecopy.DataLoader(dataset, size, "stream" not in kind, num_workers=int(kind == "shuffled"))
    return accelerator, accelerator.prepare(loader)

def resumed(kind, folder, epochs):
    accelerator, loader = prepared(kind, seed=1)
    try:
        accelerator.load_state(folder)
        return [batch.tolist() for _ in range(epochs) for batch in loader]
    except onecopy.InputError as error:
        return str(error)

results = {}
for kind in KINDS:
    accelerator, loader = prepared(kind, seed=0)
    whole = []
    for batch in (batch for _ in range(3) for batch in loader):
        whole.append(batch.tolist())
        accelerator.save_state(f"{kind}/{len(whole)}")
        if len(whole) == 1 or (len(whole) == 6 and accelerator.is_main_process):
            accelerator.save_state(f"{kind}/alone")
        accelerator.wait_for_everyone()
    results[kind] = {step: resumed(kind, f"{kind}/{step}", 3 - step // 4) for step in (1, 4, 6, 7, 8)}
    results[kind].update(whole=whole, alone=resumed(kind, f"{kind}/alone", 2))
pathlib.Path(f"rank{accelerator.process_index}.json").write_text(json.dumps(results))
"""
KINDS = ["shuffled", "seedable", "dispatched stream", "split stream", "sharded stream"]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accelerate")
    (folder / "train.py").write_text(SCRIPT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", python_path("tests"))
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torchrun = [*TORCHRUN, "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
        subprocess.run([*torchrun, "train.py"], cwd=folder, check=True)
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("step", [1, 4, 6, 7, 8])
def test_checkpoint_resumes_with_the_next_step(ranks, kind, step):
    for results in ranks:
        assert len(results[kind]["whole"]) == 12
        assert results[kind][str(step)] == results[kind]["whole"][step:]


@pytest.mark.parametrize("kind", KINDS)
def test_checkpoint_that_rank_0_alone_saved_over_another_is_exact_or_refused(ranks, kind):
    zero, one = (results[kind] for results in ranks)
    assert zero["alone"] == zero["whole"][6:]
    if kind == "sharded stream":
        assert "Save each rank's state" in one["alone"]
    else:
        assert one["alone"] == one["whole"][6:]
