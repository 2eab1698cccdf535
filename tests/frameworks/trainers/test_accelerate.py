"""accelerate keeps our loader when it prepares one, and in its checkpoints."""

import json
import subprocess

import pytest

from children import TORCHRUN
from support import python_path

SCRIPT = """
import json, os, signal, torch, onecopy
from accelerate import Accelerator, DataLoaderConfiguration
from sample_datasets import Calls, draws, is_first_time

def load(i):
    if i == 11 and is_first_time("killed"):
        os.kill(os.getpid(), signal.SIGKILL)
    return torch.tensor([i, draws()[0], 1 / (i - 5)])

def prepared():
    torch.manual_seed(0)
    saving = DataLoaderConfiguration(use_stateful_dataloader=True)
    accelerator = Accelerator(cpu=True, dataloader_config=saving)
    loader = onecopy.DataLoader(Calls(24, load), 2, True, num_workers=1, on_error="skip")
    return accelerator, accelerator.prepare(loader)

accelerator, loader = prepared()
whole = []
for batch in loader:
    whole.append(batch[:, :2].tolist())
    if len(whole) == 2:
        accelerator.save_state("saved")
        accelerator.wait_for_everyone()
accelerator, loader = prepared()
accelerator.load_state("saved")
resumed = [batch[:, :2].tolist() for batch in loader]
accelerator, loader = prepared()
skipping = accelerator.skip_first_batches(loader, 4)
assert isinstance(skipping, onecopy.DataLoader) and skipping.on_error == "skip"
json.dump([whole, resumed, len(list(skipping))], open(f"rank{accelerator.process_index}.json", "w"))
"""


@pytest.mark.smoke
def test_prepared_loader_is_sharded_skips_survives_and_resumes_in_mid_epoch(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", python_path("tests"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [*TORCHRUN, "--nproc-per-node=2", "--standalone"]
    subprocess.run([*torchrun, "--local-addr=127.0.0.1", "train.py"], cwd=tmp_path, check=True)
    ranks = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(2)]
    assert (tmp_path / "killed").exists()
    assert {index for whole, *_ in ranks for batch in whole for index, _ in batch} == set(range(24)) - {5}
    for whole, resumed, left in ranks:
        assert (len(whole), left) == (6, 2)
        assert resumed == whole[2:]
