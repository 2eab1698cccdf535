"""s3://, against a real server."""

import pickle
import signal
import sys
import tarfile
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from obstore.store import S3Store

import onecopy
from children import run_onecopy, run_python, start_python, wait_until
from onecopy import vision
from onecopy._storage import clients
from sample_coco import noise
from sample_photos import draw_photos, epoch, photo, pipeline_of

STEPS = [vision.RandomResizedCrop(32)]


@pytest.fixture
def bucket(proxy, tmp_path):
    return S3Store("data", prefix=tmp_path.name)


@pytest.fixture
def url(bucket, tmp_path):
    """Of a folder with coco.json and its images."""
    draw_photos(tmp_path / "local", 24, side=120)
    for path in (tmp_path / "local").iterdir():
        bucket.put(path.name, path)
    return f"s3://data/{tmp_path.name}"


@pytest.fixture
def dataset(url):
    return vision.Detection(f"{url}/coco.json", url)


@pytest.fixture
def expected(url, tmp_path):
    return epoch(pipeline_of(vision.Detection(tmp_path / "local/coco.json"), STEPS))


def downloads(proxy):
    found = [line for line in proxy.requests if line.startswith(b"GET")]
    proxy.requests.clear()
    return len(found)


def test_batches_are_those_of_local_files(dataset, url, expected):
    assert epoch(pipeline_of(pickle.loads(pickle.dumps(dataset)), STEPS)) == expected
    assert next(iter(pipeline_of(dataset, shuffle=False))).paths[0] == f"{url}/0.jpg"


def test_requests_run_side_by_side(dataset, proxy, expected):
    proxy.delay = 0.1
    assert epoch(pipeline_of(dataset, STEPS, threads=2)) == expected
    assert proxy.most_waiting >= 8


@pytest.mark.parametrize("fault", ["refuses_every", "cuts_every"])
def test_errors_and_broken_answers_are_retried(url, proxy, expected, fault):
    setattr(proxy, fault, 3)
    assert epoch(pipeline_of(vision.Detection(f"{url}/coco.json", url), STEPS)) == expected
    assert len(proxy.requests) > 33


def test_an_epoch_outlasts_a_restart_of_the_server(dataset, server, expected):
    server.kill()
    restart = threading.Timer(0.5, server.start)
    restart.start()
    try:
        assert epoch(pipeline_of(dataset, STEPS)) == expected
    finally:
        restart.join()


def test_a_server_that_stays_down_is_an_error_that_is_never_skipped(dataset, url, proxy, monkeypatch):
    proxy.refuses_every = 1
    monkeypatch.setenv("ONECOPY_RETRY_SECONDS", "1")
    clients._known.clear()
    with pytest.raises(onecopy.FileError, match=rf"{url}/\d+\.\w+: cannot read it: the server answered 503"):
        epoch(pipeline_of(dataset, on_error="skip"))


def test_ctrl_c_ends_the_wait_for_a_server(url, proxy, tmp_path):
    proxy.refuses_every = 1
    code = """
        import signal, sys
        from onecopy import vision
        signal.signal(signal.SIGINT, signal.default_int_handler)
        list(vision.Pipeline(vision.Detection(*sys.argv[1:]), output="numpy"))
    """
    for annotations in (tmp_path / "local/coco.json", f"{url}/coco.json"):
        proxy.requests.clear()
        child = start_python(code, annotations, url)
        wait_until(lambda: len(proxy.requests) > 2)
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]


def test_a_missing_object_is_named_and_can_be_skipped(dataset, bucket, url):
    bucket.delete("3.jpg")
    with pytest.raises(onecopy.MissingFileError, match=rf"{url}/3\.jpg: cannot read it.* image id 3"):
        epoch(pipeline_of(dataset))
    with pytest.warns(RuntimeWarning, match="skipped"):
        assert sum(map(len, pipeline_of(dataset, on_error="skip"))) == 23


def test_a_wrong_key_is_not_shown(url, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(onecopy.FileError, match=r"403 Forbidden.*Check the credentials") as raised:
        vision.ImageFolder(url)
    assert "secret" not in "".join(traceback.format_exception(raised.value)).replace('wrong-secret")', "")


@pytest.mark.parametrize("option", ["cache_downloads", "cache_pixels"])
def test_a_cached_image_is_fetched_again_only_when_it_is_replaced(bucket, url, proxy, tmp_path, option):
    dataset = vision.Records([{"file_name": f"{i}.jpg"} for i in range(4)], url)
    first = epoch(pipeline_of(dataset, **{option: True}))
    assert downloads(proxy) == 4
    assert (epoch(pipeline_of(dataset, **{option: True})), downloads(proxy)) == (first, 0)
    photo(50, 40).save(tmp_path / "new.jpg")
    bucket.put("1.jpg", tmp_path / "new.jpg")
    again = epoch(pipeline_of(dataset, **{option: True}))
    assert downloads(proxy) == 1
    assert again == epoch(pipeline_of(dataset)) != first
    assert url in run_onecopy("cache", "list").stdout.partition(option.removeprefix("cache_").upper())[2]


def test_annotations_are_downloaded_once_and_again_when_they_change(bucket, url, proxy):
    assert [len(onecopy.COCO(f"{url}/coco.json").imgs) for _ in range(2)] == [24, 24]
    assert downloads(proxy) == 1
    bucket.put("coco.json", b'{"images": [}')
    with pytest.raises(onecopy.InputError, match=f"{url}/coco.json: .*column 13"):
        onecopy.COCO(f"{url}/coco.json")


def test_shards_in_a_bucket_are_read_in_place(bucket, url, tmp_path, expected):
    for i in range(2):
        with tarfile.open(tmp_path / "part.tar", "w") as archive:
            for path in sorted((tmp_path / "local").iterdir())[i::2]:
                archive.add(path, f"train/{path.name}")
        bucket.put(f"part-{i}.tar", tmp_path / "part.tar")
    dataset = vision.Detection(f"{url}/coco.json", f"{url}/part-*.tar")
    assert epoch(pipeline_of(dataset, STEPS)) == expected
    bucket.put("part-0.tar", tmp_path / "part.tar")
    with pytest.raises(onecopy.FileError, match=r"part-0\.tar: "):
        epoch(pipeline_of(dataset, on_error="skip"))


def test_a_listing_of_over_a_thousand_keys_with_odd_names(bucket, tmp_path):
    odd = ["a b", "a+b", "100%", "%41", "é", "q?x=1", "#1", "[1]", "a&b"]
    names = [f"class {i % 3}/{odd[i % len(odd)]}-{i}.png" for i in range(1100)]
    for i, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        noise(4, 4, i).save(tmp_path / name)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: bucket.put(name, tmp_path / name), names))
    listed, local = vision.ImageFolder(f"s3://data/{tmp_path.name}/"), vision.ImageFolder(tmp_path)
    assert list(listed) == list(local)
    assert epoch(pipeline_of(listed, batch_size=100)) == epoch(pipeline_of(local, batch_size=100))


def test_a_child_can_fetch_only_if_it_was_forked_before_the_first_request(url):
    code = """
        import sys, onecopy
        from children import in_child
        from sample_photos import epoch, pipeline_of
        dataset = onecopy.vision.Records([{"file_name": "0.jpg"}], sys.argv[1])
        def load():
            try:
                return len(epoch(pipeline_of(dataset)))
            except onecopy.FileError as error:
                return str(error)
        print(in_child(load), load(), in_child(load))
    """
    assert run_python(code, url).startswith(f"1 1 {url}: a process that was forked after the first request")


def test_the_commands_take_urls(url):
    assert "24 images and 24 boxes" in run_onecopy("feed", f"{url}/coco.json", url).stdout
    assert "24 images" in run_onecopy("check", f"{url}/coco.json", url).stdout


def test_without_obstore_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(onecopy.MissingLibraryError, match=r"onecopy\[remote\]"):
        vision.Records([], "s3://data/x")
