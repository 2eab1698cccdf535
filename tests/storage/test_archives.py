"""Images in zips and tars, beside the same images as loose files."""

import gc
import io
import os
import pickle
import shutil
import subprocess
import tarfile
import zipfile

import psutil
import pytest
import torchvision

import onecopy
from children import run_onecopy, run_python, wait_until
from mock_servers import numbered, numbers, records
from onecopy import vision
from onecopy._storage import archives
from sample_coco import noise
from sample_photos import draw_photos, epoch, pipeline_of
from support import flip_byte
from systems import WINDOWS, not_under_wine

STEPS = [vision.RandomResizedCrop(32)]
FILE, HARD, SOFT = tarfile.REGTYPE, tarfile.LNKTYPE, tarfile.SYMTYPE


@pytest.fixture
def coco(tmp_path):
    return draw_photos(tmp_path / "train", side=120)


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }


def write_zip(path, files, compression=zipfile.ZIP_STORED, **options):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in files.items():
            with archive.open(name, "w", **options) as member:
                member.write(content)
    return path


def write_tar(path, files, mode="w", **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def renamed(files, pattern):
    return {pattern.format(name): content for name, content in files.items()}


def with_long_extras(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            info.extra = b"\xfe\xca\x00\x02" + bytes(512)
            archive.writestr(info, content)
    return path


def shards(folder, files):
    items = list(files.items())
    return [write_tar(folder / f"part-{i:02}.tar", dict(items[i::3])) for i in range(3)]


def by_tar_command(folder):
    subprocess.run(["tar", "-cf", "all.tar", "./train"], cwd=folder, check=True)
    return folder / "all.tar"


MACOS = {"__MACOSX/train/._0.jpg": b"fork", ".DS_Store": b""}
PACKINGS = {
    "zip": lambda at, files: write_zip(at / "a.zip", files),
    "deflated": lambda at, files: write_zip(at / "a.ZIP", files, zipfile.ZIP_DEFLATED),
    "zip64": lambda at, files: write_zip(at / "a.zip", files, force_zip64=True),
    "long extras": lambda at, files: with_long_extras(at / "a.zip", files),
    "from macOS": lambda at, files: write_zip(at / "a.zip", renamed(files, "train/{}") | MACOS),
    "from Windows": lambda at, files: write_zip(at / "a.zip", renamed(files, "train\\{}")),
    "a folder within": lambda at, files: (
        write_zip(at / "a.zip", renamed(files, "x/val/{}") | {"x/y": b""}) / "val"
    ),
    "tar": lambda at, files: write_tar(at / "a.tar", files),
    "long names": lambda at, files: write_tar(at / "a.tar", renamed(files, "é" * 120 + "/{}")),
    "GNU": lambda at, files: write_tar(
        at / "a.tar", renamed(files, "x" * 200 + "/{}"), format=tarfile.GNU_FORMAT
    ),
    "a list": shards,
    "a wildcard": lambda at, files: shards(at, files) and at / "part-*.tar",
    "a range": lambda at, files: shards(at, files) and at / "part-{00..02}.tar",
}
if not WINDOWS:  # Wine has none
    PACKINGS["the tar command"] = lambda at, files: by_tar_command(at)


@pytest.mark.parametrize("packing", PACKINGS)
def test_batches_are_those_of_loose_files(coco, tmp_path, packing):
    packed = vision.Detection(coco, PACKINGS[packing](tmp_path, files_in(coco.parent)))
    expected = epoch(pipeline_of(vision.Detection(coco, coco.parent), STEPS))
    shutil.rmtree(coco.parent)
    for hits in (0, 12):
        pipeline = pipeline_of(pickle.loads(pickle.dumps(packed)), STEPS, cache_pixels=True)
        assert (epoch(pipeline), pipeline.stats()["pixel_cache"]["hits"]) == (expected, hits)


def test_a_run_on_loose_files_resumes_on_shards(coco, tmp_path):
    loose = pipeline_of(vision.Detection(coco, coco.parent), STEPS)
    batches = iter(loose)
    next(batches)
    packed = pipeline_of(vision.Detection(coco, shards(tmp_path, files_in(coco.parent))), STEPS)
    packed.load_state_dict(loose.state_dict())
    assert epoch(packed) == epoch(batches) != []


def test_names_may_include_the_top_folder_as_those_of_lvis_do(coco, tmp_path):
    archive = write_zip(tmp_path / "a.zip", renamed(files_in(coco.parent), "train/{}"))
    (batch,) = pipeline_of(vision.Records(records("train/0.jpg", "./0.jpg", "train\\0.jpg"), archive))
    assert batch.paths == [f"{archive}/train/0.jpg"] * 3


@pytest.fixture
def classes(tmp_path):
    for i, name in enumerate(["b/2.png", "b/10.png", "b/in/1.png", "b/in-2/0.png", "a b/é.png", "a/x.PNG"]):
        (tmp_path / "classes" / name).parent.mkdir(parents=True, exist_ok=True)
        noise(9, 8, i).save(tmp_path / "classes" / name, "PNG")
    return tmp_path / "classes"


def as_imagenet(path, classes):
    inner = {f"{each.name}.tar": write_tar(path, files_in(each)).read_bytes() for each in classes.iterdir()}
    return write_tar(path, inner)


@pytest.mark.parametrize("pack", [lambda path, classes: write_tar(path, files_in(classes)), as_imagenet])
def test_classes_and_their_order_are_torchvisions(classes, tmp_path, pack):
    ours, theirs = (
        vision.ImageFolder(pack(tmp_path / "a.tar", classes)),
        torchvision.datasets.ImageFolder(classes),
    )
    assert [(str(classes / each["file_name"]), each["label"]) for each in ours] == theirs.samples
    assert epoch(pipeline_of(ours)) == epoch(pipeline_of(vision.ImageFolder(classes)))


@not_under_wine("has no tar, and makes no links")
def test_links_within_a_tar_lead_to_their_files(classes, tmp_path):
    os.link(classes / "b/2.png", classes / "a/hard.png")
    os.symlink("../b/10.png", classes / "a/soft.png")
    subprocess.run(["tar", "-cf", "a.tar", "classes"], cwd=tmp_path, check=True)
    assert epoch(pipeline_of(vision.ImageFolder(tmp_path / "a.tar"))) == epoch(
        pipeline_of(vision.ImageFolder(classes))
    )


def test_the_index_is_built_once_and_again_for_a_new_archive(coco, tmp_path):
    files = files_in(coco.parent)
    archive = write_zip(tmp_path / "a.zip", files)
    code = """
        import sys
        from onecopy import vision
        from onecopy._storage import archive_index
        listed, members_of = [], archive_index.members_of
        archive_index.members_of = lambda *given: listed.append(1) or members_of(*given)
        print(len(vision.Detection(*sys.argv[1:])), len(listed))
    """
    assert [run_python(code, coco, archive) for _ in range(2)] == ["12 1", "12 0"]
    opened = vision.Detection(coco, archive)
    write_zip(archive, dict(reversed(files.items())))
    with pytest.raises(onecopy.FileError, match="it changed after the dataset was opened"):
        epoch(pipeline_of(opened, on_error="skip"))
    assert len(epoch(pipeline_of(vision.Detection(coco, archive)))) == 3


def test_member_names_never_become_paths(coco, tmp_path, cache):
    content, before = (coco.parent / "0.jpg").read_bytes(), set(tmp_path.rglob("*"))
    names = ["../outside.jpg", f"{tmp_path}/absolute.jpg"]
    archive = write_tar(tmp_path / "a.tar", dict.fromkeys(names, content))
    assert epoch(
        pipeline_of(vision.Records([{"file_name": name} for name in names], archive), cache_pixels=True)
    )
    assert set(tmp_path.rglob("*")) == before | {archive}
    assert not list(cache.root.parent.rglob("*.jpg"))
    with pytest.raises(onecopy.MissingFileError, match=r"it has no member .* \(one that it has is "):
        epoch(pipeline_of(vision.Records([{"file_name": str(coco.parent / "0.jpg")}], archive)))


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_damaged_member_is_named_and_can_be_skipped(coco, tmp_path, compression):
    archive = write_zip(tmp_path / "a.zip", files_in(coco.parent), compression)
    flip_byte(archive, 900)
    with pytest.raises(onecopy.ImageError, match=r"a\.zip/0\.jpg: the archive is damaged there"):
        epoch(pipeline_of(vision.Detection(coco, archive)))
    with pytest.warns(RuntimeWarning, match="skipped"):
        assert sum(map(len, pipeline_of(vision.Detection(coco, archive), on_error="skip"))) == 11
    assert "a.zip/0.jpg" in run_onecopy("check", coco, archive).stdout.replace("\n", "").replace(" ", "")


def cut(path, size):
    os.truncate(path, size if size > 0 else path.stat().st_size + size)
    return path


def second_header(path):
    with tarfile.open(path) as archive:
        return archive.getmembers()[1].offset


def with_bad_header(path):
    flip_byte(path, second_header(path) + 3)
    return path


def as_last_part(path):
    """Each member's entry says which part of a split zip it starts in."""
    content = bytearray(path.read_bytes())
    content[content.rindex(b"PK\1\2") + 34] = 1
    path.write_bytes(content)
    return path


def with_wrong_length(path, field):
    """The first entry's name or comment then takes in all the others."""
    content = bytearray(path.read_bytes())
    content[content.index(b"PK\1\2") + field + 1] = 0xFF
    path.write_bytes(content)
    return path


def joined(path):
    path.write_bytes(path.read_bytes() * 2)
    return path


def after_4_gib(path):
    """Its list of members then lies 4 GiB behind where its last record says. The gap takes no room."""
    content = path.read_bytes()
    start = content.index(b"PK\1\2")
    with open(path, "r+b") as file:
        file.seek(2**32 + start)
        file.write(content[start:])
    return path


def in_code_page(path, images, code_page):
    """The names have no UTF-8 flag, as from Windows' own zip."""
    written = {chr(ord("Q") + i) * len(name.encode(code_page)): name for i, name in enumerate(images)}
    content = write_zip(path, {key: numbered(images[name]) for key, name in written.items()}).read_bytes()
    for key, name in written.items():
        content = content.replace(key.encode(), name.encode(code_page))
    path.write_bytes(content)
    return path


def tar_with(path, members):
    """Each is a name, a kind, and an image's number or a link's target."""
    with tarfile.open(path, "w") as archive:
        for name, kind, value in members:
            info, content = tarfile.TarInfo(name), numbered(value) if kind == FILE else b""
            info.type, info.size, info.linkname = kind, len(content), "" if kind == FILE else value
            archive.addfile(info, io.BytesIO(content))
    return path


REFUSED = {
    "list of members is damaged": lambda at, files: with_wrong_length(write_zip(at / "a.zip", files), 32),
    "members is damaged. Download": lambda at, files: with_wrong_length(write_zip(at / "a.zip", files), 28),
    "the last part of a split zip": lambda at, files: as_last_part(write_zip(at / "a.zip", files)),
    "has no such folder": lambda at, files: write_zip(at / "a.zip", files) / "val",
    "expected a whole zip": lambda at, files: cut(write_zip(at / "a.zip", files), -30),
    "ends within its member 0.jpg": lambda at, files: cut(write_tar(at / "a.tar", files), 700),
    "cut off at byte": lambda at, files: cut(write_tar(at / "a.tar", files), second_header(at / "a.tar")),
    "damaged or cut off": lambda at, files: with_bad_header(write_tar(at / "a.tar", files)),
    r"compressed as a whole \(gzip": lambda at, files: write_tar(at / "a.tar.gz", files, "w:gz"),
    "more members follow its end": lambda at, files: joined(write_tar(at / "a.tar", files)),
    "not in the Zip64 format": lambda at, files: after_4_gib(write_zip(at / "a.zip", files)),
    "its folders cannot be told": lambda at, files: in_code_page(at / "a.zip", {"表面/1.png": 1}, "cp932"),
    "is a link to no file in it": lambda at, files: tar_with(at / "a.tar", [("a", SOFT, "../b")]),
    "a folder that leads back to it": lambda at, files: tar_with(at / "a.tar", [("a/b", SOFT, "../a")]),
    "is a link to a folder that leads back": lambda at, files: tar_with(
        at / "a.tar", [("a/x", SOFT, "../b"), ("b/y", SOFT, "../a")]
    ),
    "both have a member 0.jpg": lambda at, files: [
        write_tar(at / name, files) for name in ("a.tar", "b.tar")
    ],
    "no file matches": lambda at, files: at / "*.tar",
    r"part-3\.tar: cannot open it": lambda at, files: at / "part-{3..4}.tar",
    "must count up": lambda at, files: at / "part-{0..999999999999}.tar",
    "an empty list": lambda at, files: [],
    "expected a whole tar": lambda at, files: [at / "train/coco.json"],
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_in_place_is_refused_at_once(coco, tmp_path, message):
    with pytest.raises(onecopy.Error, match=message):
        vision.Detection(coco, REFUSED[message](tmp_path, files_in(coco.parent)))


@pytest.mark.parametrize("kind", ["zip", "tar", "tars in a tar"])
def test_a_class_without_images_keeps_its_label(classes, tmp_path, kind):
    (classes / "aa").mkdir()
    is_nested = kind == "tars in a tar"
    packed = (
        as_imagenet(tmp_path / "a.tar", classes)
        if is_nested
        else shutil.make_archive(tmp_path / "a", kind, classes)
    )
    assert list(vision.ImageFolder(packed)) == list(vision.ImageFolder(classes))
    assert {each["label"] for each in vision.ImageFolder(packed)} == {0, 1, 3}


def test_a_later_member_takes_a_name_but_not_its_hard_links(tmp_path):
    first = [("a", FILE, 1), ("b", HARD, "a"), ("c", HARD, "./a"), ("d", SOFT, "a"), ("e", SOFT, "a")]
    archive = tar_with(tmp_path / "a.tar", [*first, ("a", FILE, 2), ("b", FILE, 3), ("e", FILE, 4)])
    assert numbers(vision.Records(records(*"abcde"), archive)) == [2, 3, 1, 2, 4]


@not_under_wine("makes no links")
@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_link_to_a_folder_is_a_folder(classes, tmp_path, kind):
    files, links = files_in(classes), {"aa": "b/in", "b/in/more": "../../a", "a/y.png": "../aa/1.png"}
    archive = (write_zip if kind == "zip" else write_tar)(tmp_path / f"a.{kind}", files)
    with (zipfile.ZipFile if kind == "zip" else tarfile.open)(archive, "a") as packed:
        for name, target in links.items():
            os.symlink(target, classes / name)
            if kind == "zip":
                (info := zipfile.ZipInfo(name)).external_attr = 0o120777 << 16
                packed.writestr(info, target)
            else:
                packed.add(classes / name, name)
    assert list(vision.ImageFolder(archive)) == list(vision.ImageFolder(classes))
    assert epoch(pipeline_of(vision.ImageFolder(archive))) == epoch(pipeline_of(vision.ImageFolder(classes)))


def test_a_tar_that_is_rewritten_with_the_same_size_and_time_is_an_error(tmp_path):
    archive = tar_with(tmp_path / "a.tar", [("a", FILE, 1), ("b", FILE, 2)])
    dataset, before = vision.Records(records("a", "b"), archive), archive.stat()
    archive.chmod(0o600)  # which changes no content
    assert numbers(dataset) == [1, 2]
    tar_with(archive, [("b", FILE, 2), ("a", FILE, 1)])
    os.utime(archive, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(onecopy.FileError, match="it changed after the dataset was opened"):
        numbers(dataset, on_error="skip")


@not_under_wine("does not list open files")
def test_archives_stay_open_within_a_share_of_the_descriptors(tmp_path, monkeypatch):
    def held():
        return sum(each.path.endswith(".tar") for each in psutil.Process().open_files())

    gc.collect()
    before = held()
    monkeypatch.setattr(archives, "descriptor_limit", lambda: 8 * (before + 3))
    parts = [tar_with(tmp_path / f"{i}.tar", [(str(i), FILE, i)]) for i in range(6)]
    pipeline = vision.Pipeline(vision.Records(records(*"012345"), parts), output="numpy")
    assert len(list(pipeline)) == 6
    wait_until(lambda: held() == before + 3)


def test_a_listed_archive_is_not_listed_again(classes, tmp_path, monkeypatch):
    archive = write_zip(tmp_path / "a.zip", renamed(files_in(classes), "train/{}") | {"val/c/1.png": b""})
    first = vision.ImageFolder(archive / "train")
    assert len(vision.ImageFolder(archive / "val")) == 1
    monkeypatch.delattr(archives.Archives, "names")
    again = vision.ImageFolder(archive / "train")
    assert (list(again), again.categories) == (list(first), first.categories)


def test_names_without_the_utf8_flag(tmp_path):
    for code_page in ("cp437", "utf-8"):
        archive = in_code_page(tmp_path / f"{code_page}.zip", {"café.png": 7}, code_page)
        assert numbers(vision.Records(records("café.png"), archive)) == [7]
    archive = in_code_page(tmp_path / "a.zip", {"照片/cat/照片.png": 1, "照片/dog/照片一.png": 2}, "gbk")
    assert numbers(vision.ImageFolder(archive)) == [1, 2]
    with pytest.raises(onecopy.MissingFileError, match="Some of its names are not UTF-8"):
        numbers(vision.Records(records("cat/照片.png"), archive))
    with pytest.raises(onecopy.InputError, match="the order of its classes cannot be told"):
        vision.ImageFolder(in_code_page(tmp_path / "b.zip", {"猫/1.png": 1, "狗/22.png": 2}, "gbk"))


def test_a_member_that_cannot_be_unpacked_is_an_error_only_when_it_is_asked_for(tmp_path):
    with zipfile.ZipFile(archive := write_zip(tmp_path / "a.zip", {"a": numbered(1)}), "a") as packed:
        packed.writestr("b", numbered(2), zipfile.ZIP_BZIP2)
    assert numbers(vision.Records(records("a"), archive)) == [1]
    with pytest.raises(onecopy.FileError, match="its member b is compressed, and not with Deflate"):
        numbers(vision.Records(records("b"), archive), on_error="skip")


def test_the_commands_read_archives(coco, classes, tmp_path):
    archive = write_zip(tmp_path / "a.zip", files_in(coco.parent))
    assert "12 images and 12 boxes" in run_onecopy("feed", coco, archive).stdout
    checked = run_onecopy("check", write_tar(tmp_path / "b.tar", files_in(classes))).stdout
    assert "6 images" in " ".join(checked.split())
    for images, name in ((archive, "packed.png"), (coco.parent, "loose.png")):
        assert run_onecopy("show", coco, images, "--out", tmp_path / name).returncode == 0
    assert (tmp_path / "packed.png").read_bytes() == (tmp_path / "loose.png").read_bytes()


def test_labels_in_an_archive_are_not_taken_for_classes(tmp_path):
    archive = write_zip(tmp_path / "yolo.zip", {"images/a.jpg": b"", "labels/a.txt": b""})
    assert "or unpack it" in run_onecopy("feed", archive).stderr
    with pytest.raises(onecopy.InputError, match="expected annotations, found an archive"):
        vision.Detection(archive)
    with pytest.raises(onecopy.InputError, match="annotations are not read from an archive"):
        vision.Detection(archive / "a.json", archive)
    with pytest.raises(onecopy.InputError, match="reads only local folders"):
        vision.Segmentation(archive)
