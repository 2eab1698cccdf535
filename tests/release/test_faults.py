"""The cache and the pipeline under real kills, full disks, other users and forks."""

import itertools
import json
import os
import shutil
import signal
import threading
from pathlib import Path

import pytest

import onecopy
from children import in_child, needs_mounts, private_mounts, run_onecopy, run_python
from onecopy import vision
from onecopy._cache.folder import cache_folder, read_json
from onecopy._store.json_import import open_json
from sample_coco import draw_coco
from support import exact
from systems import needs_fork, needs_posix, needs_root, needs_signals

DOCUMENT = {"images": [{"id": i, "name": f"{i:040}"} for i in range(30_000)]}
ALICE, MALLORY = 61001, 61002


def read(path):
    return open_json(str(path), {"images": ["id"]}).root.whole()


@needs_fork
def test_a_kill_before_any_line_of_an_import_leaves_nothing_wrong(tmp_path):
    # In a fresh interpreter, which forks far more quickly than pytest's.
    code = """
        import itertools, json, os, re, shutil, signal, sys
        from onecopy._cache.folder import cache_folder
        from onecopy._store.json_import import open_json

        def import_until(last):
            count = itertools.count()
            def trace(frame, event, argument):
                is_ours = re.search("/onecopy/_(store|cache)/", frame.f_code.co_filename)
                if is_ours or frame.f_code.co_name == "replacing":
                    if event == "line" and next(count) == last:
                        os.kill(os.getpid(), signal.SIGKILL)
                    return trace
            sys.settrace(trace)
            open_json(sys.argv[1])

        expected = open_json(sys.argv[1]).root.whole()
        for last in itertools.count():
            shutil.rmtree(cache_folder().root)
            if (child := os.fork()) == 0:
                import_until(last)
                os._exit(0)
            status = os.waitpid(child, 0)[1]
            assert open_json(sys.argv[1]).root.whole() == expected == json.load(open(sys.argv[1]))
            if status == 0:
                break
            assert status == signal.SIGKILL and len(cache_folder().stores()) == 1
        print(last)
    """
    assert int(run_python(code, draw_coco(tmp_path, 2))) > 100


@needs_signals
def test_a_kill_in_any_write_of_an_import_leaves_nothing_wrong(tmp_path, cache):
    import resource

    (path := tmp_path / "a.json").write_text(json.dumps(DOCUMENT))
    size = in_child(lambda: open_json(str(path), {"images": ["id"]}).size)

    def import_up_to(limit):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the kernel then ends us as abruptly as SIGKILL does
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        read(path)

    for limit in [32, *range(1000, size, size // 6), size - 1]:
        shutil.rmtree(cache.root)
        with pytest.raises(ChildProcessError, match=f"-{signal.SIGXFSZ}"):
            in_child(import_up_to, limit)
        assert not cache.stores()
        assert read(path) == DOCUMENT
        assert not list(cache.root.glob("*.unfinished"))


@needs_mounts
def test_a_disk_that_fills_at_any_point_gives_the_fix_and_loses_nothing(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(DOCUMENT))
    (tmp_path / "disk").mkdir()
    code = """
        import json, os, subprocess, sys, onecopy
        os.chdir(sys.argv[1])
        rows, expected = onecopy.SharedList(range(300_000)), json.load(open("a.json"))["images"]
        for size in (8, 16, 1000, 2200, 5000):
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}k", "tmpfs", "disk"], check=True)
            os.environ["ONECOPY_CACHE"] = "disk"
            try:
                print(onecopy.COCO("a.json").dataset["images"] == expected)
            except onecopy.Error as error:
                print("No space left" in str(error) and "ONECOPY_CACHE" in str(error) and "refused")
            if size == 1000:
                onecopy.SharedList([1]).save("disk/saved")
                try:
                    rows.save("disk/saved")
                except onecopy.Error as error:
                    print(onecopy.SharedList.open("disk/saved") == [1] and "kept", len(os.listdir("disk")))
    """
    outcomes = run_python(code, tmp_path, prefix=private_mounts).splitlines()
    assert outcomes[:4] + outcomes[-1:] == ["refused", "refused", "refused", "kept 2", "True"]


@pytest.mark.parametrize(
    "harm", [pytest.param("delete", marks=needs_posix("deleting of mapped files")), "clear", "prune"]
)
def test_training_goes_on_when_the_cache_and_the_source_go(tmp_path, cache, harm):
    path = draw_coco(tmp_path, 12)
    dataset = vision.Detection(path, tmp_path)
    pipeline = vision.Pipeline(dataset, output="numpy")
    context = "spawn" if harm == "delete" else None
    loader = onecopy.DataLoader(dataset, batch_size=None, num_workers=1, multiprocessing_context=context)
    expected = list(dataset), [exact(vars(batch)) for batch in pipeline]
    batches = iter(pipeline)
    first = exact(vars(next(batches)))
    path.unlink()
    if harm == "delete":
        shutil.rmtree(cache.root)
    else:
        assert run_onecopy("cache", harm).returncode == 0
    assert (list(loader), [first, *(exact(vars(batch)) for batch in batches)]) == expected


@pytest.mark.parametrize("by_rename", [False, True])
def test_a_source_that_keeps_changing_is_served_whole_or_refused(tmp_path, by_rename):
    versions = [{"images": [{"id": i, "version": version} for i in range(20_000)]} for version in (0, 1)]
    contents = [json.dumps(version).encode() for version in versions]
    (path := tmp_path / "a.json").write_bytes(contents[0])
    is_done = threading.Event()

    def rewrite():
        for turn in itertools.count():
            # Bytes that the cache already has are not imported, so the spaces make each version new.
            content = contents[turn % 2] + b" " * turn
            if by_rename:
                (tmp_path / "new").write_bytes(content)
                (tmp_path / "new").replace(path)
            else:
                path.write_bytes(content)
            if is_done.wait(0.004):
                return

    writer, refusals = threading.Thread(target=rewrite), []
    writer.start()
    try:
        for _ in range(40):
            try:
                assert read(path) in versions
            except onecopy.Error as error:
                refusals.append(str(error))
    finally:
        is_done.set()
        writer.join()
    # One that stays half written for all of an import is simply cut short.
    assert all("changed while it was read" in message or "cut short" in message for message in refusals)
    assert any(f"{path} changed while it was read" in message for message in refusals)
    for content, version in zip(contents, versions, strict=True):
        path.write_bytes(content)
        assert read(path) == version


def rows_as(user, cache, value):
    def build():
        os.environ["ONECOPY_CACHE"] = str(cache)
        # With one key for every build, another value tells whether the first one is found.
        same = onecopy._store.build_key.Description("", {}, set(), {})
        onecopy.cached.__globals__["describe_build"] = lambda build, **_: same
        return list(onecopy.cached("rows", lambda: [value])), cache_folder().root

    return in_child(build, user=user)


@needs_root
def test_two_users_of_one_cache_folder_each_have_their_own(open_folder):
    (theirs, their_root), (ours, our_root) = (
        rows_as(MALLORY, open_folder, "m"),
        rows_as(ALICE, open_folder, "a"),
    )
    assert (theirs, ours, rows_as(ALICE, open_folder, "again")[0]) == (["m"], ["a"], ["a"])
    assert their_root != our_root
    assert in_child(os.access, our_root, os.R_OK, user=MALLORY) is False


@needs_root
@pytest.mark.filterwarnings("ignore:onecopy")
@pytest.mark.parametrize("as_link", [False, True])
def test_a_cache_that_another_user_prepared_is_not_used(open_folder, as_link):
    _, planted = rows_as(MALLORY, open_folder, Path("a pickled object"))
    planted.chmod(0o777)
    place = open_folder / f"onecopy-{ALICE}"
    in_child(os.symlink if as_link else os.rename, planted, place, user=MALLORY)
    rows, root = rows_as(ALICE, open_folder, "a")
    shutil.rmtree(root)
    assert (rows, root != place) == (["a"], True)


@needs_root
def test_files_that_another_user_slipped_into_the_cache_are_not_used(open_folder):
    """As after the folder was swapped for theirs, by somebody who may write to its parent."""
    (_, planted), (_, ours) = (
        rows_as(MALLORY, open_folder, Path("a pickled object")),
        rows_as(ALICE, open_folder, "a"),
    )
    [lock] = ours.glob("*.lock")
    for path in planted.iterdir():
        path.rename(ours / path.name)
    (victim := open_folder / "notes").write_text("precious")
    os.chown(victim, ALICE, ALICE)
    lock.unlink()
    lock.symlink_to(victim)
    assert in_child(read_json, next(ours.glob("*.key")), user=ALICE) is None
    assert (rows_as(ALICE, open_folder, "b")[0], victim.read_text()) == (["b"], "precious")


@needs_fork
def test_forks_amid_the_pipelines_threads_all_work(tmp_path):
    code = """
        import os, signal, sys, warnings
        from onecopy import vision
        warnings.simplefilter("ignore", DeprecationWarning)
        def pipeline_of(**options):
            dataset, steps = vision.Detection(*sys.argv[1:]), [vision.Resize(300), vision.RandomFlip()]
            return vision.Pipeline(dataset, steps, batch_size=3, output="numpy", **options)
        def total(batches):
            return sum(int(batch.images.sum()) for batch in batches)
        busy, expected = pipeline_of(endless=True, threads=4), total(pipeline_of())
        running = iter(busy)
        for _ in range(40):
            kept = next(running)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                del kept, running
                busy.set_epoch(0)
                os._exit(total(batch for _, batch in zip(range(2), busy)) != expected)
            assert os.waitpid(child, 0)[1] == 0
        print("all right")
    """
    assert run_python(code, draw_coco(tmp_path, 6), tmp_path) == "all right"
