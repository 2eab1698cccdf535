"""The cache in one process: keys, healing, limits and places."""

import errno
import gc
import os
import shutil
import stat
import sys
from multiprocessing.reduction import ForkingPickler

import pytest

import onecopy
from children import run_python
from onecopy import SharedDict, SharedList, cached
from onecopy._cache import eviction, folder, sources, store_file
from onecopy._os import files
from onecopy._store.build_key import Description
from support import flip_byte
from systems import needs_linux, needs_posix


@pytest.fixture(autouse=True)
def any_build_has_the_same_key(monkeypatch):
    """So that a second build function can tell whether the first one's result is found."""
    monkeypatch.setattr(
        sys.modules["onecopy._store.cached"],
        "describe_build",
        lambda build, **_: Description("", {}, set(), {}),
    )


def never():
    raise AssertionError("it was built again")


def numbers():
    return range(100_000)


def test_kind_follows_what_build_returns():
    assert cached("a", lambda: {"k": 1}) == cached("a", never) == {"k": 1}
    assert type(cached("a", never)) is SharedDict
    assert type(cached("b", lambda: (i for i in range(3)))) is SharedList
    with pytest.raises(onecopy.Error, match="returned NoneType"):
        cached("c", lambda: None)


def test_name_and_version_are_in_the_key():
    asked = [("a", None), ("b", None), ("a", 1), ("a", "1"), ("a", None)]
    built = [cached(name, lambda i=i: [i], version=version)[0] for i, (name, version) in enumerate(asked)]
    assert built == [0, 1, 2, 3, 0]


@pytest.mark.parametrize("settle", [0, sources._SETTLE_NANOSECONDS])
def test_source_changed_with_same_size_and_time_is_not_served_stale(tmp_path, monkeypatch, settle):
    monkeypatch.setattr(sources, "_SETTLE_NANOSECONDS", settle)
    path = tmp_path / "source"
    for content in ("one", "two", "six"):
        before = files.change_time(path, path.stat()) if path.exists() else 0
        while (
            not path.exists()
            or path.read_text() != content
            or (settle == 0 and files.change_time(path, path.stat()) == before)
        ):
            path.write_text(content)
            os.utime(path, (1000, 1000))
        assert cached("a", lambda: [path.read_text()], depends_on=[path]) == [content]


def test_touched_source_is_not_built_again(tmp_path):
    (tmp_path / "source").write_text("same")
    cached("a", lambda: [1], depends_on=tmp_path / "source")
    (tmp_path / "source").write_text("same")
    assert cached("a", never, depends_on=[str(tmp_path / "source")]) == [1]


def test_folder_dependency_sees_a_new_file(tmp_path):
    (tmp_path / "sub").mkdir()
    for names in ([], ["x"]):
        for name in names:
            (tmp_path / "sub" / name).touch()
        assert cached("a", lambda: os.listdir(tmp_path / "sub"), depends_on=[tmp_path]) == names


def test_source_that_changes_while_it_is_read_is_refused(tmp_path, cache):
    path = tmp_path / "source"
    path.write_text("old")
    with pytest.raises(onecopy.Error, match="source changed while it was read"):
        cached("a", lambda: [path.write_text("new")], depends_on=[path])
    assert not cache.stores()


def test_failed_build_raises_its_own_error_and_leaves_nothing(cache):
    with pytest.raises(ZeroDivisionError):
        cached("a", lambda: (1 / i for i in range(100_000, -1, -1)))
    assert [path.suffix for path in cache.root.iterdir()] == [".lock"]
    assert cached("a", lambda: [1]) == [1]


@pytest.mark.parametrize("offset", [0, 20, 300_000, -1, None])
def test_damaged_store_is_healed_by_the_next_open(cache, offset):
    cached("a", numbers)
    [path] = cache.stores()
    if offset is None:
        path.chmod(0o600)
        os.truncate(path, 5000)
    else:
        flip_byte(path, offset % path.stat().st_size)
    assert list(cached("a", numbers)) == list(numbers())


def test_damage_that_leaves_no_trace_is_an_error_once(cache):
    cached("a", numbers)
    [path] = cache.stores()
    flip_byte(path, 300_000)
    with path.open() as file:
        store_file.mark_verified(file.fileno())
    with pytest.raises(onecopy.Error, match=r"checksum.*open the data again"):
        list(cached("a", never))
    assert list(cached("a", numbers)) == list(numbers())


@pytest.mark.parametrize("junk", [b"", b"\xff", b"[]", b'{"store": "0"}'])
def test_damaged_bookkeeping_is_healed(cache, junk):
    cached("a", numbers)
    for path in cache.root.iterdir():
        if path.suffix != ".onecopy":
            path.write_bytes(junk)
    assert cached("a", numbers)[-1] == 99_999


@needs_posix("mode bits")
def test_store_that_others_could_write_is_not_trusted(cache):
    cached("a", lambda: ["planted"])
    cache.stores()[0].chmod(0o666)
    assert cached("a", lambda: ["ours"]) == ["ours"]
    assert stat.S_IMODE(cache.root.stat().st_mode) == 0o700


def test_store_with_no_source_goes_after_its_last_user(cache):
    first, second = SharedList([1, 2]), SharedList([1, 2])
    del first
    assert len(cache.stores()) == 1
    del second
    assert not cache.stores()


def test_size_cap_evicts_the_oldest_but_never_one_in_use(cache, monkeypatch):
    monkeypatch.setenv("ONECOPY_CACHE_SIZE", "350K")
    in_use = cached("in use", lambda: [bytes(100_000)])
    for name in "abc":
        cached(name, lambda name=name: [name * 100_000])
        gc.collect()
    assert len(cache.stores()) == 3
    assert (cached("in use", never), cached("b", never)[0][0], cached("a", lambda: [0])) == (in_use, "b", [0])


@needs_posix("way to delete a file that is mapped")
def test_deleting_the_cache_harms_no_reader(cache):
    rows = cached("a", numbers)
    shutil.rmtree(cache.root)
    assert list(rows) == list(cached("a", numbers)) == list(numbers())


@needs_linux("table of mounts")
@pytest.mark.parametrize("kind", ["nfs4", "dvs", "fuse", "gfs2", "ocfs2", "fuse.not-yet-invented"])
def test_a_file_system_not_known_to_be_local_is_never_mapped(tmp_path, monkeypatch, kind):
    remote, local = tmp_path / "home dir", tmp_path / "local"
    remote.mkdir()
    SharedList(numbers()).save(remote / "saved")
    escaped = str(remote).replace(" ", r"\040")
    (tmp_path / "mounts").write_text(f"/dev/a / ext4 rw 0 0\nserver:/home {escaped} {kind} rw 0 0\n")
    monkeypatch.setattr("onecopy._os.linux.files._MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(folder, "_candidates", lambda: [remote / "cache", local])
    with pytest.warns(RuntimeWarning, match=f"network file system.*so it is in {local}"):
        rows = SharedList.open(remote / "saved")
    os.truncate(remote / "saved", 0)  # a mapping of that file would now raise SIGBUS
    assert rows[-1] == 99_999


@needs_linux("table of mounts")
def test_a_chosen_folder_and_a_root_mount_are_used_whatever_serves_them(tmp_path, monkeypatch, recwarn):
    (tmp_path / "mounts").write_text(f"none / 9p rw 0 0\nnone {tmp_path}/volume 9p rw 0 0\n")
    monkeypatch.setattr("onecopy._os.linux.files._MOUNTS", tmp_path / "mounts")
    monkeypatch.setenv("ONECOPY_CACHE", str(tmp_path / "volume"))
    assert folder.cache_folder().root.parent == tmp_path / "volume"
    monkeypatch.delenv("ONECOPY_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    assert folder.cache_folder().root.parent == tmp_path / "home"
    assert not recwarn


@needs_linux("table of mounts")
@pytest.mark.parametrize("kind", ["ext4", "xfs", "zfs", "tmpfs", "overlay", "apfs", "NTFS"])
def test_the_usual_disks_are_local(tmp_path, monkeypatch, kind):
    (tmp_path / "mounts").write_text(f"server:/ / nfs rw 0 0\n/dev/a {tmp_path} {kind} rw 0 0\n")
    monkeypatch.setattr("onecopy._os.linux.files._MOUNTS", tmp_path / "mounts")
    assert not files.is_on_network(tmp_path / "cache")


@needs_posix("flock")
def test_only_unused_stores_are_removed_where_an_exclusive_lock_needs_a_writable_file(cache, monkeypatch):
    import fcntl

    def as_on_nfs(descriptor, operation, flock=fcntl.flock):
        if operation & fcntl.LOCK_EX and not fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    in_use = cached("in use", lambda: [1])
    cached("idle", lambda: [2])
    eviction.clear(cache)
    assert cache.stores() == [cache.store(in_use._store.identity)]


def test_a_large_cache_is_rarely_listed_and_still_keeps_its_size(cache, monkeypatch):
    monkeypatch.setattr(eviction, "_FEW_STORES", 2)
    monkeypatch.setattr(eviction, "_LISTING_SECONDS", 3600)
    monkeypatch.setenv("ONECOPY_CACHE_SIZE", "350K")
    listings, entries = [], eviction.entries
    monkeypatch.setattr(eviction, "entries", lambda folder: listings.append(1) or entries(folder))
    for i in range(30):
        cached(f"small {i}", lambda i=i: [i])
    assert len(listings) <= 6
    for name in "abcde":
        cached(name, lambda name=name: [name * 100_000])
    assert 300_000 < sum(path.stat().st_size for path in cache.stores()) <= 350 << 10


@needs_linux("/proc")
def test_stores_without_a_descriptor_stay_in_use_and_reach_other_processes(cache, monkeypatch):
    monkeypatch.setattr(files, "descriptor_limit", lambda: 0)
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    kept = [cached(f"rows {i}", lambda i=i: [i]) for i in range(5)]
    handles = ForkingPickler.dumps(kept).hex()
    assert len(os.listdir("/proc/self/fd")) == before
    eviction.clear(cache)
    assert len(cache.stores()) == 5
    load = "import pickle, sys; print([rows[0] for rows in pickle.loads(bytes.fromhex(sys.argv[1]))])"
    assert run_python(load, handles) == "[0, 1, 2, 3, 4]"
    assert os.fstat(kept[0]._store.descriptor).st_ino == cache.store(kept[0]._store.identity).stat().st_ino
    shutil.rmtree(cache.root)
    assert run_python(load, ForkingPickler.dumps(kept).hex()) == "[0, 1, 2, 3, 4]"


def test_with_no_writable_disk_stores_are_in_memory_and_it_says_so(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(folder, "_candidates", lambda: [tmp_path / "file" / "cache"])
    with pytest.warns(RuntimeWarning, match="kept in memory"):
        assert cached("a", numbers)[-1] == 99_999
