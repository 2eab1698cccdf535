"""Workers that are really spawned, as on Windows and macOS."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

import onecopy
from children import ONECOPY, run_hooked, run_onecopy, run_python, start_python, wait_until
from sample_coco import write_coco
from sample_datasets import Calls, crash, descendants, is_first_time
from sample_photos import photo
from support import ROOT
from systems import WINDOWS

JOB = Path(__file__).with_name("coco_job.py")
SPAWN = multiprocessing.get_context("spawn")


def spawning(dataset, **options):
    return onecopy.DataLoader(dataset, None, multiprocessing_context=SPAWN, **{"num_workers": 1, **options})


def tenth_of_coco(folder):
    """As many images, annotations and polygon points."""
    points = np.random.default_rng(0).integers(0, 64000, (86_000, 56)) / 100
    images = [{"id": i, "file_name": f"{i:012}.jpg", "width": 640, "height": 640} for i in range(11_829)]
    annotations = [
        {"id": i, "image_id": i % len(images), "category_id": 1, "bbox": row[:4], "segmentation": [row]}
        for i, row in enumerate(points.tolist())
    ]
    return write_coco(folder, images, annotations)


@pytest.mark.timeout(900)
def test_a_coco_job_gets_the_same_samples_and_sends_a_hundredth(tmp_path):
    command = [sys.executable, JOB, tenth_of_coco(tmp_path)]
    plain, hooked = (
        json.loads(subprocess.run(each, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
        for each in (command, [*ONECOPY, "run", *command, "--view"])
    )
    print(f"sent to each worker: {plain['sent']:,} bytes plain, {hooked['sent']:,} under onecopy run")
    assert hooked["samples"] == plain["samples"]
    assert 0 < 100 * hooked["sent"] < plain["sent"]


@pytest.mark.smoke
def test_dead_and_stuck_workers_are_replaced(tmp_path):
    def sample(index):
        if index in (2, 4, 6) and is_first_time(tmp_path / str(index)):
            {2: psutil.Process().kill, 4: crash, 6: lambda: time.sleep(999)}[index]()
        return torch.full((1 << 16,), index)

    before = set(descendants())
    with pytest.warns(RuntimeWarning) as caught:
        found = [each.unique().item() for each in spawning(Calls(8, sample), stall_timeout=3)]
    assert found == list(range(8))
    _, crashed, stalled = (str(warning.message) for warning in caught)
    assert ("an access violation (0xC0000005)" if WINDOWS else "SIGSEGV") in crashed
    assert all("in sample" in message for message in (crashed, stalled))
    assert set(descendants()) <= before


@pytest.mark.smoke
def test_stores_travel_as_handles_and_batches_in_a_few_reused_buffers():
    rows = onecopy.SharedList([{"text": f"{index}" * 9000} for index in range(60)])
    dataset = Calls(
        60, lambda index: (torch.full((1 << 18,), index), np.full(1 << 16, index), rows[index], rows)
    )
    addresses = set()
    for index, (tensor, array, row, same_rows) in enumerate(spawning(dataset, collate_fn=lambda each: each)):
        assert (tensor.unique().item(), set(array), row) == (index, {index}, rows[index])
        assert same_rows[59] == rows[59]
        addresses.add(tensor.data_ptr())
    assert len(addresses) <= 10


def test_all_workers_share_the_datasets_locks_queues_and_tensors():
    count, log, seen = SPAWN.Value("i"), SPAWN.SimpleQueue(), torch.zeros(6).share_memory_()

    def sample(index):
        with count.get_lock():
            count.value += 1
        log.put(index)
        seen[index] = index
        return multiprocessing.parent_process().is_alive()

    assert all(spawning(Calls(6, sample), num_workers=2))
    assert (count.value, sorted(log.get() for _ in range(6))) == (6, list(range(6)))
    assert seen.tolist() == list(range(6))


def test_a_tensor_that_is_shared_by_name_outlasts_its_first_readers():
    code = """
        import os, torch, onecopy
        from sample_datasets import Calls
        torch.multiprocessing.set_sharing_strategy("file_system")  # the only one of Windows and macOS
        shared = torch.zeros(4).share_memory_()
        def sample(index):
            if index and not shared[index]:
                shared[index] = 1
                raise SystemExit  # which lets go of the tensor, unlike a kill
            return index
        loader = onecopy.DataLoader(Calls(3, sample), None, num_workers=1, multiprocessing_context="spawn")
        print(list(loader))
    """
    assert run_python(code) == "[0, 1, 2]"


def test_no_worker_outlives_a_killed_trainer():
    code = """
        import os, re, sys, onecopy
        from sample_datasets import Calls
        def sample(index):
            if index:  # it never lets go of the GIL
                re.match("(a*)*b", "a" * 99)
            return os.getpid()
        loader = onecopy.DataLoader(Calls(9, sample), None, num_workers=1, multiprocessing_context="spawn")
        batches = iter(loader)
        print(next(batches), flush=True)
        sys.stdin.read()
    """
    with start_python(code) as trainer:
        worker = psutil.Process(int(trainer.stdout.readline()))
        trainer.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, 20)


def test_the_command_ends_with_onecopy_run_and_gives_it_its_status():
    assert run_onecopy("run", sys.executable, "-c", "raise SystemExit(7)").returncode == 7
    code = "import os, time; print(os.getpid(), flush=True); time.sleep(99)"
    with start_python(code, prefix=[*ONECOPY, "run"]) as outer:
        command = psutil.Process(int(outer.stdout.readline()))
        outer.kill()
    wait_until(lambda: not command.is_running(), 20)


def test_doctor_knows_a_missing_main_guard_and_error_1455(tmp_path):
    script, log = tmp_path / "train.py", tmp_path / "log"
    script.write_text(
        "import torch; list(torch.utils.data.DataLoader([1], num_workers=1, multiprocessing_context='spawn'))"
    )
    commit = b'OSError: [WinError 1455] Die Auslagerungsdatei ist zu klein. Error loading "shm.dll"\r\n'
    logs = {
        "no-main-guard": subprocess.run([sys.executable, script], capture_output=True).stderr,
        "commit-limit": b"step 1455, loss 0.1455\r\n" + commit,
    }
    for kind, content in logs.items():
        log.write_bytes(content)
        [finding] = json.loads(run_onecopy("doctor", "--log", log, "--json").stdout)["findings"]
        assert (finding["kind"], finding["count"]) == (kind, 1)


def test_fast_needs_no_worker(tmp_path):
    for number in range(4):
        os.makedirs(tmp_path / str(number % 2), exist_ok=True)
        Image.new("RGB", (64, 48), (60 * number, 0, 0)).save(tmp_path / str(number % 2) / f"{number}.png")
    code = """
        import sys, psutil, torch
        from torchvision import datasets, transforms as T
        images = datasets.ImageFolder(sys.argv[1], T.Compose([T.RandomResizedCrop(32), T.ToTensor()]))
        for pixels, labels in torch.utils.data.DataLoader(images, 4, num_workers=2):
            reds = (255 * pixels[:, 0, 0, 0]).round().int()
            print(reds.tolist(), labels.tolist(), len(psutil.Process().children()))
    """
    output, said = run_hooked(code, tmp_path, flags=["--fast", "--cache-pixels"])
    assert output == "[0, 120, 60, 180] [0, 0, 1, 1] 0"
    assert "native threads" in said[0]


@pytest.mark.smoke
def test_a_spawned_worker_records_and_keeps_the_bytes(tmp_path):
    for number in range(4):
        photo(90, 120, number).save(tmp_path / f"{number}.jpg")
    command = [sys.executable, ROOT / "tests/recorded_job.py", tmp_path, "spawn"]
    plain = subprocess.check_output(command, text=True)
    assert subprocess.check_output([*ONECOPY, "run", "--fast", *command], text=True) == plain.replace(
        "real", "recorded"
    )
    assert "real" in plain
