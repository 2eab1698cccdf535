"""Servers and buckets that are slow, strict or unreliable, but do what their specifications allow."""

import copy
import io
import itertools
import json
import pickle
import sys
import tarfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler

import pytest
import torch

import onecopy
from mock_servers import numbered, numbers, records, serving
from onecopy import vision
from onecopy._cache import building
from onecopy._storage import remote
from s3_week import DAYS, run_week

SECRET = "hush" + "hush"


def tar_of(files):
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w") as archive:
        for name, number in files.items():
            (info := tarfile.TarInfo(name)).size = len(numbered(number))
            archive.addfile(info, io.BytesIO(numbered(number)))
    return made.getvalue()


def coco_of(count):
    images = [{"id": i, "file_name": f"{i}.png"} for i in range(count)]
    return json.dumps({"images": images, "annotations": [], "categories": [{"id": 1}]}).encode()


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("ONECOPY_RETRY_SECONDS", "1")
    with serving() as server:
        server.files = {f"data/{i}.png": numbered(i) for i in range(3)}
        server.files |= {"a.tar": tar_of({"0.png": 0, "1.png": 1, "2.png": 2}), "a.json": coco_of(3)}
        yield server


@pytest.fixture
def keyless(web, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT", web.url)
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
        monkeypatch.delenv(name, raising=False)
    return web


@pytest.fixture
def bucket(keyless, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "first")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    return keyless


def three(location):
    return vision.Records(records("0.png", "1.png", "2.png"), location)


def test_a_week_of_expiring_keys_rate_limits_redirects_and_a_long_download(keyless, tmp_path, monkeypatch):
    with pytest.warns(RuntimeWarning, match="limits the rate"):
        counts = run_week(tmp_path, monkeypatch.setenv, images=96, key_hours=48, scale=1 / 120)
    assert counts["right"] == DAYS * 96
    assert counts["downloads"] == 2
    assert counts["downloaded bytes"] < 1.2 * 2**20  # the second went on where the first broke off
    assert min(counts[each] for each in ("expired", "limited", "redirected")) > 0


@pytest.mark.parametrize(
    "form", ["http://{host}/{path}?token=" + SECRET, "http://me:" + SECRET + "@{host}/{path}"]
)
@pytest.mark.parametrize("images", ["data", "a.tar"])
def test_a_saved_dataset_holds_no_secret_and_a_sent_one_reads_on(web, form, images):
    host = web.url.removeprefix("http://")
    dataset = vision.Detection(form.format(host=host, path="a.json"), form.format(host=host, path=images))
    kept = [dataset, vision.Pipeline(dataset), onecopy.COCO(form.format(host=host, path="a.json"))]
    torch.save(kept, checkpoint := io.BytesIO())
    assert SECRET.encode() not in pickle.dumps(kept) + checkpoint.getvalue() + repr(vars(dataset)).encode()
    saved = pickle.loads(pickle.dumps(dataset))
    assert list(saved) == list(dataset)
    with pytest.raises(onecopy.Error, match=r"holds no URL's query or password\. Open it again"):
        numbers(saved, on_error="skip")
    assert (
        numbers(pickle.loads(ForkingPickler.dumps(dataset))) == numbers(copy.deepcopy(dataset)) == [0, 1, 2]
    )


def test_a_password_with_a_slash_is_not_shown():
    with pytest.raises(onecopy.InputError, match=r"^s3://data/a: expected only a bucket") as raised:
        three(f"s3://me:{SECRET}/+x@data/a")
    assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_a_password_does_not_follow_a_redirect_to_another_server(web):
    with serving() as first:
        first.answer = lambda request: request.reply(302, headers={"Location": web.url + request.path})
        assert numbers(three(first.url.replace("//", f"//me:{SECRET}@") + "/data")) == [0, 1, 2]
    assert not any(headers["Authorization"] or SECRET in str(headers) for *_, headers in web.requests)


def test_a_new_signature_fetches_neither_the_index_nor_the_annotations_nor_the_images_again(web):
    for signature in ("one", "two"):
        web.requests.clear()
        urls = [f"{web.url}/{name}?X-Amz-Signature={signature}" for name in ("a.json", "a.tar", "data")]
        for images in urls[1:]:
            assert numbers(vision.Detection(urls[0], images), cache_downloads=True) == [0, 1, 2]
    assert {headers["Range"] for *_, headers in web.requests} == {"bytes=0-0"}


@pytest.mark.parametrize("images", ["data", "a.tar"])
def test_a_query_that_chooses_the_content_has_caches_of_its_own(web, images):
    web.sends_etags = False  # so both versions have one size and one time
    web.files |= {f"2/data/{i}.png": numbered(5 + i) for i in range(3)}
    web.files["2/a.tar"] = tar_of({"2.png": 7, "1.png": 6, "0.png": 5})

    def answer(request):
        request.name = f"2/{request.name}" if request.query["version"] == "2" else request.name
        request.serve()

    web.answer = answer
    found = [numbers(three(f"{web.url}/{images}?version={i}"), cache_downloads=True) for i in (1, 2)]
    assert found == [[0, 1, 2], [5, 6, 7]]


@pytest.mark.parametrize("folder", ["a%2Bb", "o/a%2Fb", "day%3D1", "a+b", "a%20b"])
def test_a_path_reaches_the_server_as_it_was_given(web, folder):
    web.answer = lambda request: request.reply(200, numbered(4))
    assert numbers(vision.Records(records("5%.png"), f"{web.url}/{folder}?sig=1")) == [4]
    assert {path for _, path, _ in web.requests} == {f"/{folder}/5%25.png?sig=1"}


@pytest.mark.parametrize(("status", "sends_parts"), [(405, True), (405, False), (403, True)])
def test_a_server_may_refuse_head(web, status, sends_parts):
    web.sends_parts = sends_parts
    web.answer = lambda request: request.reply(status) if request.command == "HEAD" else request.serve()
    dataset = vision.Detection(f"{web.url}/a.json", f"{web.url}/data")
    assert [numbers(dataset, cache_downloads=True) for _ in range(2)] == [[0, 1, 2]] * 2


@pytest.mark.parametrize(
    ("message", "answer"),
    [
        ("405", lambda request: request.reply(405)),
        ("a web page", lambda request: request.reply(200, b"<html>Log in", {"Content-Type": "text/html"})),
        ("keep breaking off", lambda request: request.serve(request.cut_off)),
    ],
)
def test_a_fault_of_the_server_is_never_skipped(web, message, answer):
    web.answer, web.sends_etags = answer, False
    with pytest.raises(onecopy.FileError, match=message):
        numbers(three(f"{web.url}/data"), on_error="skip")


@pytest.mark.parametrize("sends_parts", [True, False])
def test_an_answer_that_breaks_off_is_asked_for_again_without_an_etag(web, sends_parts):
    asked = set()

    def answer(request):
        is_first = (request.command, request.name) not in asked
        asked.add((request.command, request.name))
        request.serve(request.cut_off if is_first else None)

    web.answer, web.sends_etags, web.sends_parts = answer, False, sends_parts
    web.files["a.json"] = coco_of(3).rjust(1 << 20)
    assert numbers(vision.Detection(f"{web.url}/a.json", f"{web.url}/data")) == [0, 1, 2]


def test_a_rate_limit_that_never_ends_is_an_error(web, monkeypatch):
    monkeypatch.setenv("ONECOPY_RETRY_SECONDS", "0")
    web.answer = lambda request: request.reply(429)
    with pytest.raises(onecopy.FileError, match="429 Too Many Requests"):
        numbers(three(f"{web.url}/data"), on_error="skip")


def test_requests_take_at_most_a_quarter_of_the_descriptors(web, monkeypatch):
    monkeypatch.setattr(remote, "descriptor_limit", lambda: 16)
    monkeypatch.setattr(remote, "_request_slots", lambda slots=remote._request_slots.__wrapped__(): slots)  # noqa: B008
    connections = set()

    def answer(request):
        connections.add(request.client_address)
        time.sleep(0.02)
        request.serve()

    web.answer = answer
    assert numbers(vision.Records(records("1.png") * 48, f"{web.url}/data"), batch_size=48) == [1] * 48
    assert len(connections) <= 8  # one may be opened just as another comes free


def test_a_rank_waits_for_another_that_indexes_from_a_slow_server(web, monkeypatch):
    monkeypatch.setattr(building, "_STALL_SECONDS", 0.5)
    monkeypatch.setattr(building, "cpu_seconds", lambda pid: 0.0)
    web.answer = lambda request: (time.sleep(1.2 if request.headers["Range"] else 0), request.serve())
    with ThreadPoolExecutor() as pool:
        list(pool.map(three, [f"{web.url}/a.tar"] * 2))
    assert sum(bool(headers["Range"]) for *_, headers in web.requests) == 1


def test_a_wildcard_in_a_bucket_matches_what_it_would_on_a_disk(bucket, tmp_path):
    for i, name in enumerate(["0.tar", "val/1.tar", ".2.tar", "val/more/3.tar"]):
        bucket.files[f"data/shards/{name}"] = tar_of({f"cat/{i}.png": i, f"dog/{i}.png": i})
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(bucket.files[f"data/shards/{name}"])
    for pattern, number in (("*.tar", 0), ("*/*.tar", 1)):
        for root in (tmp_path, "s3://data/shards"):
            assert numbers(vision.ImageFolder(f"{root}/{pattern}")) == [number] * 2


def test_a_split_has_the_labels_of_the_training_split_beside_it(bucket, tmp_path):
    names = ["train/cat/0.png", "train/dog/1.png", "train/.hidden/1.png", "train/owl/2.png", "val/owl/2.png"]
    bucket.files = {f"data/set/{name}": numbered(0) for name in names}
    (tmp_path / "a.tar").write_bytes(tar_of({f"set/{name}": 0 for name in names}))
    for location in ("s3://data/set/val", tmp_path / "a.tar/val"):
        assert [each["label"] for each in vision.ImageFolder(location)] == [2]


def test_an_empty_folder_in_a_bucket_keeps_its_label(bucket):
    bucket.files = {
        "data/val/cat/0.png": numbered(0),
        "data/val/dog/": b"",
        "data/val/owl/1.png": numbered(1),
    }
    assert [each["label"] for each in vision.ImageFolder("s3://data/val")] == [0, 2]


@pytest.mark.parametrize("key", ["val/cat//notes.txt", "val/../notes.txt"])
def test_a_key_that_stops_a_listing_is_named(bucket, key):
    bucket.files[f"data/{key}"] = b""
    with pytest.raises(onecopy.FileError, match=f"the key {key} has"):
        vision.ImageFolder("s3://data/val")


def test_a_bucket_in_another_region_is_said_to_be(bucket):
    bucket.answer = lambda request: request.refuse(301, "PermanentRedirect")
    with pytest.raises(onecopy.FileError, match=r"another region\. Name that in AWS_REGION"):
        numbers(three("s3://data"))


def test_an_open_dataset_takes_new_keys_once_its_own_have_expired(bucket, monkeypatch):
    dataset = three("s3://data")
    bucket.answer = lambda request: (
        request.serve() if request.key == "second" else request.refuse(400, "ExpiredToken")
    )
    with pytest.raises(onecopy.FileError, match="the keys have expired"):
        numbers(dataset)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "second")
    assert numbers(dataset) == [0, 1, 2]


def test_a_new_dataset_reads_from_the_endpoint_that_is_set_now(bucket, monkeypatch):
    assert numbers(three("s3://data")) == [0, 1, 2]
    with serving() as other:
        other.files = {f"data/{i}.png": numbered(9) for i in range(3)}
        monkeypatch.setenv("AWS_ENDPOINT", other.url)
        assert numbers(three("s3://data")) == [9] * 3


def test_a_profile_gives_the_keys_the_region_and_the_endpoint(keyless, tmp_path, monkeypatch):
    keys = "aws_access_key_id=mine\naws_secret_access_key=dummy"
    (tmp_path / "config").write_text(f"[profile job]\n{keys}\nregion=eu-west-3\nendpoint_url={keyless.url}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "job")
    monkeypatch.delenv("AWS_ENDPOINT")
    base = remote.parsed("s3://data")
    # This is checked before any request, which would otherwise go to Amazon.
    assert remote.clients.client_for(base).config["endpoint"] == keyless.url
    assert numbers(three("s3://data")) == [0, 1, 2]
    assert all(
        "=mine/" in each["Authorization"] and "/eu-west-3/" in each["Authorization"]
        for *_, each in keyless.requests
    )


def test_keys_with_an_end_are_renewed_before_it(keyless, monkeypatch):
    serial, used = itertools.count(), []

    def answer(request):
        if request.name != "keys":
            used.append(request.key)
            return request.serve()
        end = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 300))
        keys = {
            "AccessKeyId": f"key{next(serial)}",
            "SecretAccessKey": "dummy",
            "Token": "dummy",
            "Expiration": end,
        }
        request.reply(200, json.dumps(keys).encode())

    keyless.answer = answer
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{keyless.url}/keys")
    dataset = three("s3://data")
    for _ in range(2):
        assert numbers(dataset) == [0, 1, 2]
        time.sleep(0.15)  # obstore asks at most ten times a second
    assert used[0] != used[-1]


def test_without_credentials_the_error_says_how_to_give_them_or_to_do_without(keyless, monkeypatch):
    with pytest.raises(onecopy.FileError, match=r"no credentials.*aws configure.*AWS_SKIP_SIGNATURE=true"):
        three("s3://data")
    monkeypatch.setenv("AWS_PROFILE", "typo")
    with pytest.raises(onecopy.FileError, match=r"profile \(typo\) could not be found"):
        three("s3://data")
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(onecopy.MissingLibraryError, match="needs boto3"):
        three("s3://data")
    assert not keyless.requests
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    assert numbers(three("s3://data")) == [0, 1, 2]
    assert not any(headers["Authorization"] for *_, headers in keyless.requests)
