"""Pipeline(cache_pixels=): the same batches, whatever happens to the cache."""

import os
import pickle
import shutil
import time

import pytest

import onecopy
from children import finish, needs_mounts, private_mounts, run_onecopy, run_python, start_python, wait_until
from onecopy import vision
from onecopy._cache import budgets, entry_sets
from onecopy._os import memory
from sample_photos import draw_photos, epoch, photo, pipeline_of, settle
from support import flip_byte
from systems import WINDOWS, needs_posix

STEPS = {
    "as stored": [],
    "enlarged": [vision.ResizeShortestEdge([400, 500]), vision.RandomFlip()],
    "cropped": [vision.RandomResizedCrop(64), vision.Normalize(128, 64)],
    "shrunk first": [vision.Resize((90, 120)), vision.RandomCrop(50), vision.RandomFlip()],
    "shrunk twice": [vision.Resize(100), vision.RandomResizedCrop(40)],
    "cubic": [vision.ResizeLongestEdge(70, resample="bicubic"), vision.RandomHSV(), vision.Letterbox(80)],
    "nearest": [vision.Resize(70, resample="nearest")],
    "tiny": [vision.Resize(4)],
    "warped": [vision.ResizeLongestEdge(128), vision.RandomExpand((1, 2)), vision.RandomAffine(degrees=20)],
    "mosaic": [vision.ResizeLongestEdge(96), vision.Mosaic(192), vision.RandomAffine(scale=(0.5, 1.5))],
    "mixed whole": [vision.Mosaic(400), vision.Resize(64)],
}
CHILD = """
    import sys, warnings
    from onecopy import vision
    from sample_photos import epoch, pipeline_of
    dataset = vision.Detection(*sys.argv[1:3])
    cached = pipeline_of(dataset, cache_pixels=True, threads=2)
"""
COMPARE = (
    CHILD
    + """
    plain = pipeline_of(dataset)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        print(all(epoch(cached) == epoch(plain) for _ in range(2)), cached.stats()["pixel_cache"]["hits"])
    print(*(each.message for each in said))
"""
)


@pytest.fixture
def files(tmp_path):
    return draw_photos(tmp_path / "photos"), tmp_path / "photos"


@pytest.fixture
def photos(files):
    return vision.Detection(*files)


def entries(cache):
    return sorted(path for path in cache.root.glob("pixels/[!.]*/*") if len(path.name) == 32)


def hits_of_an_epoch(dataset, steps=(), **options):
    cached = pipeline_of(dataset, steps, **{"cache_pixels": True, **options})
    assert epoch(cached) == epoch(pipeline_of(dataset, steps, **{**options, "cache_pixels": False}))
    return cached.stats()["pixel_cache"]["hits"]


@pytest.mark.parametrize("reduces", [False, True])
@pytest.mark.parametrize("interpolation", ["pillow", "opencv"])
@pytest.mark.parametrize("name", STEPS)
def test_batches_are_the_same_while_it_fills_and_afterwards(photos, name, interpolation, reduces):
    options = {"interpolation": interpolation, "reduced_decoding": reduces, "masks": "bits"}
    assert [hits_of_an_epoch(photos, STEPS[name], **options) for _ in range(2)] == [0, 12]
    assert hits_of_an_epoch(photos, STEPS[name], **options, seed=1) >= (1 if reduces else 12)


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize(
    "name", ["ultralytics", "yolox", "rtmdet", "rt_detr", "rf_detr", "yolov3", "mask_rcnn"]
)
def test_recipes_give_the_same_batches(tmp_path, name, train):
    dataset = vision.Detection(draw_photos(tmp_path, 5, side=700), tmp_path)
    recipe = getattr(vision.recipes, name)
    plain, cached = (recipe(dataset, train=train, output="numpy", cache_pixels=on) for on in (False, True))
    assert [epoch(cached) for _ in range(2)] == [epoch(plain) for _ in range(2)]
    assert cached.stats()["pixel_cache"]["hit_rate"] == 0.5


def test_validation_uses_what_training_cached_and_adds_nothing(photos, cache):
    hits_of_an_epoch(photos, STEPS["cropped"])
    before = entries(cache)
    assert hits_of_an_epoch(photos, STEPS["shrunk first"]) == 12
    assert entries(cache) == before


def test_a_fixed_resize_is_cached_at_its_size(photos, cache):
    hits_of_an_epoch(photos, [vision.Resize(64)])
    assert {path.stat().st_size for path in entries(cache)} == {4096 + 64 * 64 * 3}
    assert hits_of_an_epoch(photos, [vision.Resize(64)], interpolation="opencv") == 0
    assert hits_of_an_epoch(photos, [vision.Resize(64)]) == 12


def test_images_as_stored_are_kept_apart_from_upright_ones(files):
    records = [{"file_name": f"{i}.jpg"} for i in (1, 2, 3)]
    assert [
        hits_of_an_epoch(vision.Records(records, files[1], exif=exif)) for exif in ("apply", "ignore")
    ] == [0, 0]


def test_an_image_that_is_replaced_is_decoded_again_even_with_its_old_size_and_time(tmp_path):
    path, dataset = tmp_path / "a.bmp", vision.Records([{"file_name": "a.bmp"}], tmp_path)
    for seed in range(20):  # most within one tick of the file system's clock
        photo(80, 60, seed).save(path)
        os.utime(path, (1e9, 1e9))
        if seed % 5 == 0:
            settle()
        assert hits_of_an_epoch(dataset) == 0


def test_a_deleted_image_is_missed_although_it_is_cached(photos, files):
    hits_of_an_epoch(photos)
    (files[1] / "3.jpg").unlink()
    with pytest.raises(onecopy.MissingFileError, match=r"3\.jpg"):
        epoch(pipeline_of(photos, cache_pixels=True))


@pytest.mark.filterwarnings("ignore:onecopy")
@pytest.mark.parametrize("cut", [200, 3000])
def test_a_damaged_image_behaves_as_without_the_cache(files, cut):
    path = files[1] / "0.jpg"
    path.write_bytes(path.read_bytes()[:-cut])
    settle()
    dataset = vision.Detection(*files)
    plain, cached = (
        pipeline_of(dataset, [vision.RandomResizedCrop(64, scale=(0.6, 1))], on_error="skip", cache_pixels=on)
        for on in (0, True)
    )
    assert [epoch(cached) for _ in range(6)] == [epoch(plain) for _ in range(6)]
    for count in ("skipped", "damaged_images"):
        assert cached.stats()[count] == plain.stats()[count]
    assert plain.stats()["skipped"] + plain.stats()["damaged_images"] > 0


def lose_pages(path):
    """What a power cut can leave of a file that was never flushed."""
    content = path.read_bytes()
    path.write_bytes(content[:8192] + bytes(len(content) - 8192))


DAMAGES = {
    "a bit in the header": lambda path: flip_byte(path, 30),
    "a bit in the hashes": lambda path: flip_byte(path, 60),
    "a bit in the last pixel": lambda path: flip_byte(path, path.stat().st_size - 1),
    "cut short": lambda path: os.truncate(path, 70_000),
    "emptied": lambda path: os.truncate(path, 0),
    "deleted": os.remove,
    "a reboot": lose_pages,
    "another's content": lambda path: path.write_bytes(max(path.parent.glob("?" * 32)).read_bytes()),
}
if not WINDOWS:
    DAMAGES["a pipe"] = lambda path: (os.remove(path), os.mkfifo(path))


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_made_anew_by_the_next_process(photos, files, cache, damage):
    hits_of_an_epoch(photos)
    for path in entries(cache)[:5]:
        DAMAGES[damage](path)
    assert run_python(COMPARE, *files) == f"True {7 + 12}"


def test_entries_may_shrink_and_vanish_while_another_process_reads_them(files, cache):
    code = (
        CHILD
        + """
    expected = epoch(pipeline_of(dataset))
    for _ in range(150):
        cached.set_epoch(0)
        assert epoch(cached) == expected
    """
    )
    reader, harmed = start_python(code, *files), 0
    while reader.poll() is None:
        for path in entries(cache)[harmed % 3 :: 5]:
            try:
                os.truncate(path, 5000) if harmed % 2 else path.unlink()
            except (FileNotFoundError, PermissionError):  # on Windows, for one that is open
                continue
            harmed += 1
        time.sleep(0.005)
    finish(reader)
    assert harmed > 20


def test_it_fills_again_after_its_folder_is_deleted(photos, cache):
    plain, cached = pipeline_of(photos), pipeline_of(photos, cache_pixels=True)
    assert epoch(cached) == epoch(plain)
    shutil.rmtree(cache.root, ignore_errors=WINDOWS)  # Windows keeps what is open
    assert not entries(cache)

    def is_full_again():
        assert epoch(cached) == epoch(plain)
        return len(entries(cache)) == 12

    wait_until(is_full_again)


def test_a_writer_killed_in_mid_image_leaves_nothing_wrong(tmp_path, cache):
    files = draw_photos(tmp_path, 4, side=1500), tmp_path

    def parts():
        return list(cache.root.glob("pixels/*/" + "?" * 32 + ".part"))

    code = (
        CHILD
        + """
    import os, glob
    while True:
        epoch(cached)
        for path in glob.glob(sys.argv[3] + "/pixels/*/" + "?" * 32):
            os.remove(path)
    """
    )
    while not parts():
        writer = start_python(code, *files, cache.root)
        wait_until(parts)
        writer.kill()
        writer.communicate()
    assert run_python(COMPARE, *files).startswith("True")
    for part in parts():
        os.utime(part, (time.time() - 10,) * 2)
    run_python(COMPARE, *files)
    assert (len(entries(cache)), hits_of_an_epoch(vision.Detection(*files))) == (4, 4)


def test_ranks_that_meet_the_same_images_at_once_keep_one_copy(files, photos, cache):
    code = (
        CHILD
        + """
    expected = epoch(pipeline_of(dataset))
    print("ready", flush=True)
    sys.stdin.read()
    assert epoch(cached) == expected
    """
    )
    ranks = [start_python(code, *files) for _ in range(4)]
    for rank in ranks:
        assert rank.stdout.readline() == "ready\n"
    for rank in ranks:
        rank.stdin.close()
    assert [rank.wait(60) for rank in ranks] == [0] * 4
    (found,) = entry_sets.sets_in(cache, "pixels")
    raw = sum(3 * record["width"] * record["height"] for record in photos)
    assert len(entries(cache)) == 12
    assert raw < found.size < 1.05 * raw


@needs_mounts
def test_a_full_disk_stops_the_cache_and_not_the_run(files, tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    mount = [*private_mounts, "sh", "-c", f'mount -t tmpfs -o size=2M none {small} && exec "$@"', "-"]
    code = COMPARE.replace("cache_pixels=True", "cache_pixels='1G'")
    result, said = run_python(code, *files, prefix=mount, env={"ONECOPY_CACHE": str(small)}).splitlines()
    assert result in {f"True {hits}" for hits in range(1, 9)}
    assert "has stopped growing: its disk is nearly full" in said


@needs_mounts
def test_a_tenth_of_the_inodes_stays_free(tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    files = draw_photos(tmp_path / "photos", 50, side=120), tmp_path / "photos"
    options = "size=100M,nr_inodes=50"
    mount = [*private_mounts, "sh", "-c", f'mount -t tmpfs -o {options} none {small} && exec "$@"', "-"]
    code = COMPARE + f"    import os; print(os.statvfs({str(small)!r}).f_favail)"
    result, said, free = run_python(
        code, *files, prefix=mount, env={"ONECOPY_CACHE": str(small)}
    ).splitlines()
    assert result in {f"True {hits}" for hits in range(20, 46)}
    assert "has stopped growing: its disk is nearly full" in said
    assert int(free) >= 4


def test_an_image_too_small_to_gain_is_not_cached(tmp_path, cache):
    for side in (63, 64):
        photo(side, side).save(tmp_path / f"{side}.jpg")
    settle()
    dataset = vision.Records([{"file_name": "63.jpg"}, {"file_name": "64.jpg"}], tmp_path)
    assert [hits_of_an_epoch(dataset) for _ in range(2)] == [0, 1]
    assert len(entries(cache)) == 1


@needs_posix("limit on a file's size")
def test_a_write_that_fails_leaves_no_entry(files, cache):
    limit = """
    import resource, signal
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    """
    result, said = run_python(limit + COMPARE, *files).splitlines()
    assert (result, entries(cache), list(cache.root.glob("pixels/*/*.part"))) == ("True 0", [], [])
    assert "it cannot be written" in said


def test_a_short_budget_caches_a_part_and_keeps_it(photos, cache):
    assert hits_of_an_epoch(photos, cache_pixels="1.5M", threads=1) == 0
    kept = entries(cache)
    assert 2**20 < sum(path.stat().st_size for path in kept) <= 1.5 * 2**20
    assert hits_of_an_epoch(photos, cache_pixels="1.5M", seed=1) == len(kept)
    assert set(kept) <= set(entries(cache))


def test_the_default_budget_is_half_of_what_the_cgroup_has_left(photos, monkeypatch):
    monkeypatch.setattr(budgets, "tightest_budget", lambda: memory.Budget("the cgroup's", 5 << 20, 1 << 20))
    pipeline = pipeline_of(photos, cache_pixels=True)
    epoch(pipeline)
    report = pipeline.stats()["pixel_cache"]
    assert report["budget"] == 2 << 20
    assert report["misses"] == 12


def test_a_data_set_that_nobody_uses_makes_room(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(budgets, "tightest_budget", lambda: memory.Budget("the cgroup's", 15 << 20, 0))
    unused, used, new = (vision.Detection(draw_photos(tmp_path / name), tmp_path / name) for name in "abc")
    held = pipeline_of(used, cache_pixels=True)
    epoch(held)
    run_python(COMPARE, tmp_path / "a/coco.json", tmp_path / "a")
    cached = pipeline_of(new, cache_pixels=True)
    wait_until(lambda: epoch(cached) and hits_of_an_epoch(new) == 12)
    assert sorted(each.name[-1] for each in entry_sets.sets_in(cache, "pixels")) == ["b", "c"]
    assert hits_of_an_epoch(unused) == 0


def test_the_command_lists_and_evicts_it(photos, files, cache):
    assert "0% came from the cache" in run_onecopy("feed", *files, "--cache-pixels").stdout
    assert "100% came from the cache" in run_onecopy("feed", *files, "--cache-pixels").stdout
    assert str(files[1]) in run_onecopy("cache", "list").stdout.partition("PIXELS")[2]
    held = pipeline_of(photos, cache_pixels=True)
    assert "Removed 0 B of pixels" in run_onecopy("cache", "clear").stdout
    del held
    assert "Kept 0 B" in run_onecopy("cache", "clear", "--only", "pixels").stdout
    assert list(cache.root.glob("pixels/*")) == []


def test_a_pipeline_with_a_cache_pickles(photos):
    first = pipeline_of(photos, cache_pixels="1G")
    second = pickle.loads(pickle.dumps(first))
    assert epoch(first) == epoch(second)
    assert second.stats()["pixel_cache"]["hit_rate"] == 1


@pytest.mark.parametrize("size", ["ram", -1, 40, 0.5, [1]])
def test_a_size_that_is_none_is_refused(photos, size):
    with pytest.raises(onecopy.Error, match="cache_pixels must be"):
        pipeline_of(photos, cache_pixels=size)
