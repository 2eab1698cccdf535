import gzip
import json
import re
import subprocess
import sys

import pytest

from children import ONECOPY, needs_mounts, private_mounts, run_onecopy
from onecopy._diagnose import logs, machine, symptoms
from sample_coco import write_coco
from support import ROOT
from systems import needs_linux, needs_posix


def kinds(result):
    return [finding["kind"] for finding in json.loads(result.stdout)["findings"]]


@needs_posix("ulimit")
def test_it_reads_real_limits_and_ends_with_what_to_do():
    command = ["sh", "-c", 'ulimit -Sn 256; exec "$@"', "sh", *ONECOPY, "doctor", "--workers", "999"]
    result = subprocess.run([*command, "--json"], capture_output=True, text=True)
    assert json.loads(result.stdout)["descriptors"]["soft"] == 256
    assert {"few-descriptors", "too-many-workers"} <= set(kinds(result))
    text = subprocess.run(command, capture_output=True, text=True).stdout
    assert "ulimit -n" in text.partition("What to do:")[2]
    assert len(text.splitlines()) <= 24


@needs_mounts
@needs_linux("/dev/shm")
def test_small_shm_is_an_error():
    script = 'mount -t tmpfs -o size=64m none /dev/shm && exec "$@"'
    command = [*private_mounts, "sh", "-c", script, "sh", *ONECOPY, "doctor", "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, kinds(result)[0]) == (3, "small-shm")


@pytest.mark.parametrize(
    ("version", "files"),
    [
        (
            2,
            {
                "cgroup.controllers": "",
                "memory.max": "9000",
                "memory.current": "5000",
                "memory.events": "oom_kill 4",
                "cpu.max": "50000 100000",
            },
        ),
        (
            1,
            {
                "memory.limit_in_bytes": "9000",
                "memory.usage_in_bytes": "5000",
                "memory.oom_control": "oom_kill 4",
                "cpu.cfs_quota_us": "50000",
                "cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
@needs_linux("cgroups")
def test_cgroup_files_of_both_versions_are_read(tmp_path, monkeypatch, version, files):
    for folder in (tmp_path, tmp_path / "memory", tmp_path / "cpu"):
        folder.mkdir(exist_ok=True)
        for name, text in {**files, "memory.stat": "inactive_file 1000"}.items():
            (folder / name).write_text(text)
    monkeypatch.setattr("onecopy._os.linux.cgroups._CGROUPS", str(tmp_path))
    facts = machine.inspect()
    assert facts["memory"] == {"owner": "the cgroup's", "limit": 9000, "left": 5000}
    assert (facts["cgroup_version"], facts["out_of_memory_kills"], facts["cores"]["usable"]) == (
        version,
        4,
        1,
    )


def test_prediction_is_what_pycocotools_takes_and_too_much_is_an_error(tmp_path):
    boxes = [{"id": i, "image_id": i // 7, "category_id": 1, "bbox": [i + 0.5] * 40} for i in range(70_000)]
    path = write_coco(tmp_path, [{"id": i, "file_name": f"{i}.jpg"} for i in range(10_000)], boxes)
    code = """
import sys, pycocotools.coco
from onecopy._os.memory import private_memory
before, coco = private_memory(), pycocotools.coco.COCO(sys.argv[1])
print(private_memory() - before)"""
    measured = int(subprocess.check_output([sys.executable, "-c", code, path]).split()[-1])
    result = run_onecopy("doctor", "--annotations", path, "--ranks", 100_000, "--json")
    assert json.loads(result.stdout)["prediction"]["plain"] / 100_000 == pytest.approx(measured, rel=0.25)
    assert (result.returncode, kinds(result)[0]) == (3, "annotations-too-large")


def test_every_line_that_heads_the_troubleshooting_page_is_recognised(tmp_path):
    headings = re.findall(r"^## `(.*)`$", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    found = []
    for heading in headings:
        (tmp_path / "log").write_text(f"fine\n{heading}\n")
        [finding] = logs.read_log(tmp_path / "log")
        found.append(finding.kind)
    assert set(found) == {symptom.kind for symptom in symptoms.SYMPTOMS}


LOG = "step 1\r 50%\r\x1b[31m_pickle.UnpicklingError: pickle data was truncated\x1b[0m\x07\n"
LOG += "3 leaked semaphore objects\n"


@pytest.mark.parametrize(
    "content",
    [LOG.replace(" ", "\xa0").encode() + b"\xff", LOG.encode("utf-16"), gzip.compress(LOG.encode())],
)
def test_log_in_any_form_gives_the_cause_and_not_its_echoes(tmp_path, content):
    (tmp_path / "train.log").write_bytes(content)
    result = run_onecopy("doctor", "--log", tmp_path / "train.log")
    assert result.returncode == 3
    assert "line 1: _pickle.UnpicklingError: pickle data was truncated\\x07\n" in result.stdout
    assert "semaphore" not in result.stdout


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("KeyError: Caught KeyError in DataLoader worker process 0.", "loader-error"),
        (r'  File "C:\env\torch\utils\data\_utils\fetch.py", line 52, in fetch', "loader-error"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Terminated.", "worker-terminated"),
        ("TypeError: h5py objects cannot be pickled", "unpicklable"),
        ("libpng error: IDAT: CRC error", "bad-image"),
    ],
)
def test_a_loaders_failure_is_never_called_none_or_put_down_to_memory(tmp_path, line, kind):
    (tmp_path / "log").write_text(line)
    [finding] = logs.read_log(tmp_path / "log")
    assert (finding.kind, finding.severity, "memory" in finding.message) == (kind, "error", False)


def test_harmless_log_is_clean_and_a_missing_one_is_named(tmp_path):
    (tmp_path / "log").write_text("a skilled model\nexit code 0\nclasses: bus, error rate 0.1\nexitcode: 1\n")
    result = run_onecopy("doctor", "--log", tmp_path / "log", "--json")
    assert (result.returncode, kinds(result)) == (0, [])
    assert "no.log: cannot read the log" in run_onecopy("doctor", "--log", tmp_path / "no.log").stderr


def test_a_file_without_a_flag_is_shown_the_flags():
    result = run_onecopy("doctor", "train.log")
    assert result.returncode == 2
    assert "[--annotations PATH | --log" in result.stderr
    assert "unrecognized arguments: train.log" in result.stderr


@pytest.mark.parametrize(
    ("files", "limit", "kills_group"),
    [
        ({"memory.max": "max", "memory.high": "7000"}, 7000, False),
        ({"memory.max": "9000", "memory.high": "7000", "memory.oom.group": "0"}, 7000, False),
        ({"memory.max": "6000", "memory.high": "max", "memory.oom.group": "1"}, 6000, True),
    ],
)
@needs_linux("cgroups")
def test_limits_of_slurm_and_kubernetes_are_read(tmp_path, monkeypatch, files, limit, kills_group):
    for folder in (tmp_path, tmp_path / "memory"):
        folder.mkdir(exist_ok=True)
        for name, text in {**files, "memory.current": "5000"}.items():
            (folder / name).write_text(text)
    monkeypatch.setattr("onecopy._os.linux.cgroups._CGROUPS", str(tmp_path))
    facts = machine.inspect()
    assert facts["memory"]["limit"] == limit
    assert ("group-kill" in [finding.kind for finding in machine.judge(facts, 0)]) == kills_group
