"""The cache among real processes."""

import json
import shutil
import sys
from multiprocessing.reduction import ForkingPickler

import psutil
import pytest

from children import finish, needs_mounts, private_mounts, run_python, start_python, wait_until
from onecopy import SharedList, cached
from onecopy._cache import building
from onecopy._store.build_key import Description
from systems import needs_linux, needs_posix, not_under_wine

needs_cpu_times = not_under_wine("does not tell the CPU time of another process")

# Different builds then compete for one entry.
ONE_KEY = """
import sys, time, onecopy._store
from onecopy._store.build_key import Description
same = Description("", {}, set(), {})
sys.modules["onecopy._store.cached"].describe_build = lambda build, **_: same
"""
BUILD_AND_LOG = f"""{ONE_KEY}
def build():
    with open(sys.argv[1], "a") as log:
        log.write("x")
    time.sleep(0.5)
    return range(50_000)
print(sum(onecopy.cached("rows", build)))
"""
BUILD_FOR_EVER = f"""{ONE_KEY}
def build():
    yield from range(2_000_000)
    print("half way", flush=True)
    time.sleep(100)
onecopy.cached("rows", build)
"""
PRINT_HANDLE = """
import multiprocessing.reduction, sys, onecopy
print(multiprocessing.reduction.ForkingPickler.dumps(onecopy.{}).hex())
"""
LOAD_HANDLE = """
import pickle, sys, onecopy
try:
    print(len(pickle.loads(bytes.fromhex(sys.argv[1]))))
except onecopy.Error as error:
    print(error)
"""


@pytest.fixture(autouse=True)
def one_key_here_too(monkeypatch):
    monkeypatch.setattr(
        sys.modules["onecopy._store.cached"],
        "describe_build",
        lambda build, **_: Description("", {}, set(), {}),
    )


def test_eight_processes_build_once(tmp_path, cache):
    processes = [start_python(BUILD_AND_LOG, tmp_path / "log") for _ in range(8)]
    assert {finish(process) for process in processes} == {str(sum(range(50_000)))}
    assert ((tmp_path / "log").read_text(), len(cache.stores())) == ("x", 1)


def test_eight_processes_import_one_file_once(tmp_path):
    (tmp_path / "big.json").write_text(json.dumps({"images": [{"id": i} for i in range(500_000)]}))
    code = """
        import sys
        from onecopy import _core, vision
        def trace(frame, event, argument):
            if event == "call" and frame.f_code.co_name == "write_unchanged":
                print("imported")
        print("ready", flush=True)
        input()
        sys.settrace(trace)
        print(len(vision.Detection(sys.argv[1], ".")))
    """
    processes = [start_python(code, tmp_path / "big.json") for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(map(finish, processes)) == ["500000"] * 7 + ["imported\n500000"]


@pytest.mark.parametrize(
    "flock",
    ["pass", "raise OSError(errno.ENOLCK, 'No locks available')", "time.sleep(1000)"],
    ids=["grants", "fails", "hangs"],
)
@needs_posix("flock")
def test_result_is_right_whatever_flock_does(tmp_path, cache, flock):
    broken = f"import errno, fcntl, time\ndef flock(*_): {flock}\nfcntl.flock = flock\n"
    processes = [start_python(broken + BUILD_AND_LOG, tmp_path / "log") for _ in range(4)]
    assert {finish(process) for process in processes} == {str(sum(range(50_000)))}
    assert len(cache.stores()) == 1


def test_equal_content_from_different_processes_is_one_file(cache):
    code = """
        import os, onecopy
        rows = onecopy.SharedList({"tags": set("abcdefgh"), "id": i} for i in range(1000))
        print(os.fstat(rows._store.descriptor).st_ino, flush=True)
        input()
    """
    processes = [start_python(code, env={"PYTHONHASHSEED": str(seed)}) for seed in range(4)]
    inodes = {int(process.stdout.readline()) for process in processes}
    assert [path.stat().st_ino for path in cache.stores()] == list(inodes)
    for process in processes:
        assert cache.stores()
        process.communicate("\n")
    assert not cache.stores()


def test_killed_builder_leaves_no_half_store_and_its_waiter_takes_over(tmp_path, cache):
    with start_python(BUILD_FOR_EVER) as builder:
        builder.stdout.readline()
        waiter = start_python(BUILD_AND_LOG, tmp_path / "log")
        assert not cache.stores()
        builder.kill()
        assert finish(waiter) == str(sum(range(50_000)))
    assert not list(cache.root.glob("*.unfinished"))


@needs_cpu_times
def test_waiter_gives_up_on_a_stopped_builder(monkeypatch):
    monkeypatch.setattr(building, "_STALL_SECONDS", 1.0)
    with start_python(BUILD_FOR_EVER) as builder:
        builder.stdout.readline()
        psutil.Process(builder.pid).suspend()
        try:
            with pytest.warns(RuntimeWarning, match="did nothing for 1 s"):
                assert cached("rows", lambda: [1]) == [1]
        finally:
            builder.kill()


@needs_cpu_times
def test_waiter_keeps_waiting_for_a_busy_builder(monkeypatch, cache):
    monkeypatch.setattr(building, "_STALL_SECONDS", 0.5)
    busy = f"""{ONE_KEY}
def build():
    while time.process_time() < 2: pass
    return ["theirs"]
onecopy.cached("rows", build)
"""
    builder = start_python(busy)
    wait_until(lambda: list(cache.root.glob("*.unfinished")))
    assert cached("rows", lambda: ["ours"]) == ["theirs"]
    finish(builder)


@needs_mounts
def test_full_disk_names_the_fix_and_the_next_open_heals(tmp_path):
    code = """
        import os, subprocess, sys, onecopy
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", sys.argv[1]], check=True)
        os.environ["ONECOPY_CACHE"] = sys.argv[1]
        with open(sys.argv[1] + "/filler", "wb") as filler:
            filler.write(bytes(2 << 20))
        try:
            onecopy.cached("rows", lambda: range(200_000))
        except onecopy.Error as error:
            print(error)
        os.remove(filler.name)
        print(len(onecopy.cached("rows", lambda: range(200_000))))
    """
    message, count = run_python(code, tmp_path, prefix=private_mounts).splitlines()
    assert "No space left on device" in message
    assert "ONECOPY_CACHE" in message
    assert count == "200000"


@needs_linux("way to open what another process has deleted")
def test_handle_opens_elsewhere_even_after_the_cache_is_deleted(cache):
    rows = SharedList(range(777))
    assert run_python(LOAD_HANDLE, ForkingPickler.dumps(rows).hex()) == "777"
    shutil.rmtree(cache.root)
    assert run_python(LOAD_HANDLE, ForkingPickler.dumps(rows).hex()) == "777"


def test_handle_falls_back_to_its_source_only_while_that_is_unchanged(tmp_path, cache):
    path = tmp_path / "coco.json"
    path.write_text('{"images": [{"id": 1}, {"id": 2}]}')
    handle = run_python(PRINT_HANDLE.format("vision.Detection(sys.argv[1], '.')"), path)
    shutil.rmtree(cache.root)
    assert run_python(LOAD_HANDLE, handle) == "2"
    shutil.rmtree(cache.root)
    path.write_text('{"images": [{"id": 1}]}')
    assert f"{path} has changed since" in run_python(LOAD_HANDLE, handle)


def test_handle_of_a_store_that_is_gone_says_how_to_keep_one():
    handle = run_python(PRINT_HANDLE.format("SharedList([1, 5])"))
    assert "use pickle.dump or save()" in run_python(LOAD_HANDLE, handle)
