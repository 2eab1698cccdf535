"""YOLO sets, real and as people save them. tests/frameworks/libraries compares them with Ultralytics."""

import os
import re
import shutil
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
from PIL import Image

import onecopy
from children import finish, start_python
from onecopy import vision
from sample_formats import BOX, HEIGHT, ROW, WIDTH, YAML, batches, instances, write, write_image, write_yolo
from support import DATA, needs_data, path_pattern

DOG = [(1, BOX)]
POSE = YAML + "kpt_shape: [3, 3]\nflip_idx: [1, 2, 0]\n"


def rows_of(text):
    return [[float(word) for word in line.split()] for line in text.splitlines() if line.strip()]


@needs_data
@pytest.mark.parametrize(
    ("path", "split", "images", "boxes"),
    [
        ("coco8/coco8.yaml", "train", 2, 10),
        ("coco8", None, 2, 10),
        ("roboflow/data.yaml", "val", 2, None),
        ("roboflow", "test", 1, None),
        ("datumaro_darknet/obj.data", None, 1, 2),
        ("datumaro_darknet/obj_train_data", None, 1, 2),
    ],
)
def test_real_boxes_are_their_files_fractions(path, split, images, boxes):
    dataset = vision.Detection(DATA / "yolo" / path, split=split)
    found = batches(dataset)
    assert len(found) == images
    assert boxes in (None, sum(len(batch.boxes[0]) for batch in found))
    for record, batch in zip(dataset, found, strict=True):
        with open(record["source"]) as file:
            rows = np.array(rows_of(file.read()))
        corners = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
        assert np.allclose(batch.boxes[0], corners.clip(0, 1) * np.tile(batch.sizes[0][::-1], 2), atol=1e-3)
        assert batch.labels[0].tolist() == rows[:, 0].tolist()


@needs_data
def test_images_that_a_list_names_and_that_are_gone_raise_or_are_counted():
    dataset = vision.Detection(DATA / "yolo/cvat_darknet/obj.data")
    with pytest.raises(onecopy.InputError, match=r"\.jpg: the image is missing.*on_error='skip'"):
        vision.Pipeline(dataset)
    with pytest.warns(RuntimeWarning, match="96 of 100 images"):
        pipeline = vision.Pipeline(dataset, on_error="skip")
    assert sum(len(batch.boxes[0]) for batch in pipeline) == 10
    assert (pipeline.stats()["bad_images"], pipeline.stats()["images"]) == (96, 4)


@pytest.mark.parametrize(
    "text",
    [
        "1 0.5 0.5 0.5 0.5",
        "1 0.5 0.5 0.5 0.5\r\n\r\n",
        "\r1 0.5 0.5 0.5 0.5\r",
        "1\t0.5\t0.5\t0.5\t0.5\n",
        "  1  0.5 0.5 0.5 0.5  \n \n",
        "\ufeff1 0.5 0.5 0.5 0.5\n",
        "1.0 .5 +0.5 5e-1 5.000000000000000000E-01\n",
        ROW + ROW,
    ],
)
def test_labels_as_people_save_them_read_alike(tmp_path, text):
    assert instances(vision.Detection(write_yolo(tmp_path, [text]))) == [DOG]


@pytest.mark.parametrize(
    "yaml",
    [
        YAML.replace("\n", "\r\n"),
        "\ufeff" + YAML,
        YAML.encode("utf-16"),
        "train: images\\train\t# here\nnames:\n  0: cat \n  1: dog\n",
        "path: ../datasets/gone\ntrain: images/train\nnc: 2\nnames: ['cat', 'dog']\n",
        "train: [./images/train/]\nnames: {'1': dog, '0': cat}\n",
        "train: ../images/train\nval:\nnames: [cat, dog]\n",
    ],
)
def test_yaml_as_people_save_it_reads_alike(tmp_path, yaml):
    dataset = vision.Detection(write_yolo(tmp_path / "set", [ROW], yaml))
    assert (instances(dataset), [each["name"] for each in dataset.categories]) == ([DOG], ["cat", "dog"])


def test_names_that_yaml_would_convert_stay_as_written(tmp_path):
    dataset = vision.Detection(write_yolo(tmp_path, [ROW], "train: images/train\nnames: [no, 007, 1.10, 猫]"))
    assert [each["name"] for each in dataset.categories] == ["no", "007", "1.10", "猫"]


def test_empty_and_missing_labels_are_backgrounds_and_any_case_of_ending_counts(tmp_path):
    path = write_yolo(tmp_path, ["", None, "\r\n"])
    write_image(tmp_path / "images/train/3.a.JPG")
    write(tmp_path / "labels/train/3.a.TXT", ROW)
    write(tmp_path / "images/train/._0.png", "what macOS leaves")
    assert instances(vision.Detection(path)) == [[], [], [], DOG]
    assert instances(vision.Detection(path), skip_empty=True) == [DOG]


def test_a_label_with_no_image_is_reported(tmp_path):
    path = write_yolo(tmp_path, [ROW])
    write(tmp_path / "labels/train/gone.txt", ROW)
    with pytest.warns(RuntimeWarning, match=r"1 label file is left out.*gone\.txt"):
        vision.Detection(path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 0.5 0.5 0.5", "expected 5 fields, found 4"),
        ("1 0.5 0.5 0.5 0.5 0.9", "If the last is a confidence"),
        ("dog 0.5 0.5 0.5 0.5", "expected a class from 0"),
        ("1.5 0.5 0.5 0.5 0.5", "expected a class from 0"),
        ("2 0.5 0.5 0.5 0.5", "expected a class under 2, found 2"),
        ("1 0,5 0,5 0,5 0,5", "expected a number in field 2, found '0,5'"),
        ("1 nan 0.5 0.5 0.5", "expected a number in field 2"),
        ("1 20 10 20 10", "Divide pixels by the image's width"),
        ("1 0.1 0.1 0.9 0.1 0.5 0.9 0.5", "pairs of x and y"),
    ],
)
def test_a_bad_line_is_named_or_only_it_is_skipped(tmp_path, line, message):
    dataset = vision.Detection(write_yolo(tmp_path, [f"{ROW}\n{line}\n"]))
    with pytest.raises(
        onecopy.InputError,
        match=f"^{path_pattern(tmp_path / 'labels/train/0.txt')}: line 3: .*{re.escape(message)}",
    ):
        vision.Pipeline(dataset)
    with pytest.warns(RuntimeWarning, match="skipped 1 of 2 annotations"):
        assert instances(dataset, on_error="skip") == [DOG]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ROW.encode("utf-16"), "Save the file as UTF-8"),
        (b" " * (2**24 + 1), "limit of 16 MiB"),
        (b"\n" * 100_002, "limit of 100,000 lines"),
    ],
    ids=["wide", "large", "long"],
)
def test_a_label_file_that_cannot_be_read_spoils_its_image(tmp_path, content, message):
    dataset = vision.Detection(write_yolo(tmp_path, [content, ROW]))
    with pytest.raises(onecopy.InputError, match=f"0.txt: .*{message}"):
        vision.Pipeline(dataset)
    with pytest.warns(RuntimeWarning, match="1 of 2 images"):
        assert instances(dataset, on_error="skip") == [DOG]


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("", "expected a YOLO data set's keys"),
        ("names: [a]", "expected train, val or test"),
        ("train: [", "line 1: .*Correct the YAML"),
        (YAML + "nc: 3", "nc is 3, but there are 2 names"),
        (YAML + "kpt_shape: [17]", "kpt_shape: expected"),
        (YAML + "kpt_shape: [2, 3]\nflip_idx: [0, 0]", "flip_idx: expected each number"),
        (YAML + "channels: 4", "channels: expected 1 or 3, found 4"),
        (YAML + "label_mapping: {1: 300}", "label_mapping: '1': expected a value and a label"),
        ("train: gone\nnames: [a]", "train: there is no .*gone"),
        ("val: images/train\ntest: images/train", "no split 'train'.*'val', 'test'"),
        ("train: !!python/object/apply:os.getcwd []", "Correct the YAML"),
        ("a: " + "[" * 5000, "deeper than the limit"),
        ("#" * 2**20 + "\n", "limit of 1 MiB"),
    ],
    ids=range(13),
)
def test_a_bad_yaml_is_refused_with_its_name(tmp_path, yaml, message):
    with pytest.raises(onecopy.Error, match=f"^{path_pattern(tmp_path / 'data.yaml')}: .*{message}"):
        vision.Detection(write_yolo(tmp_path, [ROW], yaml))


def test_nothing_is_run_and_nothing_is_written_in_the_data(tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    path = write_yolo(tmp_path, [ROW], YAML + f"val: gone\ndownload: |\n  open('{tmp_path}/ran', 'w')\n")
    before = state()
    assert instances(vision.Detection(path)) == [DOG]
    with pytest.raises(onecopy.MissingFileError, match="downloads nothing"):
        vision.Detection(path, split="val")
    assert state() == before


def test_every_kind_of_change_is_noticed_and_the_old_store_goes(tmp_path, cache):
    path, label = write_yolo(tmp_path, [ROW, None]), tmp_path / "labels/train/0.txt"
    assert instances(vision.Detection(path)) == [DOG, []]
    [store] = cache.stores()
    assert (instances(vision.Detection(path)), cache.stores()) == ([DOG, []], [store])
    times = label.stat()
    label.write_text(ROW.replace("1", "0"))
    os.utime(label, ns=(times.st_atime_ns, times.st_mtime_ns))  # the same size and time, as after `cp -p`
    assert instances(vision.Detection(path)) == [[(0, BOX)], []]
    label.rename(label.with_name("1.txt"))
    assert instances(vision.Detection(path)) == [[], [(0, BOX)]]
    Image.new("RGB", (2 * WIDTH, HEIGHT)).save(tmp_path / "images/train/1.png")
    assert instances(vision.Detection(path)) == [[], [(0, [20, 5, 60, 15])]]
    (tmp_path / "images/train/0.png").unlink()
    assert len(vision.Detection(path)) == 1
    assert store not in cache.stores()


def test_a_worker_is_sent_a_handle_that_outlives_the_cache(tmp_path, cache):
    content = ForkingPickler.dumps(vision.Detection(write_yolo(tmp_path, [ROW] * 200)))
    assert len(content) < 2000
    shutil.rmtree(cache.root)
    code = (
        "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1]))[199]['annotations'][0]['bbox'])"
    )
    assert finish(start_python(code, content.hex())) == "[10.0, 5.0, 20.0, 10.0]"


def test_ranks_that_wait_together_scan_once(tmp_path):
    code = """
    import sys, time
    from onecopy import vision
    from onecopy._formats.yolo.split_files import SplitFiles

    def slow_scan(self, scan=SplitFiles.scan):
        print("scan")
        time.sleep(0.5)
        return scan(self)

    SplitFiles.scan = slow_scan
    print("ready", flush=True)
    input()
    assert len(vision.Detection(sys.argv[1])) == 2
    """

    def scans(count):
        ranks = [start_python(code, path, env={"LOCAL_WORLD_SIZE": str(count)}) for _ in range(count)]
        for rank in ranks:
            rank.stdout.readline()
        for rank in ranks:
            print(file=rank.stdin, flush=True)
        return sum(finish(rank).count("scan") for rank in ranks)

    path = write_yolo(tmp_path, [ROW, ROW])
    scans(1)
    assert scans(4) == 1


@pytest.mark.parametrize(("image", "label"), [("a.png", "a.png.txt"), ("B.png", "b .txt")])
def test_a_label_file_that_is_named_almost_right_makes_no_background(tmp_path, image, label):
    path = write_yolo(tmp_path, [ROW])
    write_image(tmp_path / "images/train" / image)
    write(tmp_path / "labels/train" / label, ROW)
    with pytest.raises(onecopy.InputError, match=f"{label}: .*Rename it to {image[0]}.txt"):
        vision.Detection(path)


def test_labels_mirror_a_folder_called_img(tmp_path):
    write_image(tmp_path / "img/a.png")
    write(tmp_path / "labels/a.txt", ROW)
    assert instances(vision.Detection(tmp_path)) == [DOG]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1 yen\n2 yen\n5 yen", ["1 yen", "2 yen", "5 yen"]),
        ("1 lane\n2 lanes", ["1 lane", "2 lanes"]),
        ("0 km\n1 km", ["0 km", "1 km"]),
        ("1 dog\n0 cat", ["cat", "dog"]),
        ("1: cat\n2: dog", ["class_0", "cat", "dog"]),
    ],
)
def test_a_number_is_part_of_a_name_unless_it_numbers_the_classes(tmp_path, text, names):
    write_yolo(tmp_path, [ROW]).unlink()
    write(tmp_path / "classes.txt", text)
    assert [each["name"] for each in vision.Detection(tmp_path).categories] == names


def test_a_bare_folder_takes_its_classes_from_a_list_or_its_numbers(tmp_path):
    write_yolo(tmp_path, [ROW]).unlink()
    assert [each["name"] for each in vision.Detection(tmp_path).categories] == ["class_0", "class_1"]
    write(tmp_path / "classes.txt", "red label\r\ndog\r\n")
    assert [each["name"] for each in vision.Detection(tmp_path).categories] == ["red label", "dog"]
    assert vision.Detection(tmp_path, classes=["a", "b"]).categories[1]["name"] == "b"
    assert instances(vision.Detection(tmp_path / "images/train")) == [DOG]


def test_labels_are_fractions_of_the_upright_image(tmp_path):
    path = write_yolo(tmp_path, [ROW])
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (HEIGHT, WIDTH)).save(tmp_path / "images/train/0.png", exif=exif)
    assert instances(vision.Detection(path)) == [DOG]
    assert instances(vision.Detection(path, exif="ignore")) == [[(1, [5, 10, 15, 30])]]


def test_polygons_give_boxes_and_masks(tmp_path):
    dataset = vision.Detection(write_yolo(tmp_path, ["1 .25 .25 .75 .25 .75 .75 .5 .75 .25 .75"]))
    [batch] = batches(dataset, [vision.RandomCrop((20, 40))], masks="bits")
    expected = np.zeros((1, HEIGHT, WIDTH), bool)
    expected[0, 5:15, 10:30] = True
    assert (batch.boxes[0].tolist(), batch.masks[0].tolist()) == ([BOX], expected.tolist())
    with pytest.raises(onecopy.InputError, match="four corners"):
        batches(dataset, oriented_boxes=True)


def test_a_flip_moves_keypoints_by_flip_idx(tmp_path):
    dataset = vision.Detection(write_yolo(tmp_path, [ROW.strip() + " .1 .5 2 .2 .5 1 0 0 0"], POSE))
    [plain], [flipped] = (batches(dataset, [vision.RandomFlip(prob)], keypoints=True) for prob in (0, 1))
    assert plain.keypoints[0].tolist() == [[[4, 10, 2], [8, 10, 1], [0, 0, 0]]]
    assert flipped.keypoints[0].tolist() == [[[32, 10, 1], [0, 0, 0], [36, 10, 2]]]


@pytest.mark.parametrize("seed", range(5))
def test_oriented_boxes_follow_the_transforms_unclipped(tmp_path, seed):
    dataset = vision.Detection(write_yolo(tmp_path, ["0 .5 0 1 .5 .5 1 0 .5"]))
    steps = [
        vision.RandomCrop((15, 30)),
        vision.Resize((45, 50)),
        vision.RandomFlip(),
        vision.RandomExpand((1, 2)),
    ]
    [batch] = batches(dataset, steps, oriented_boxes=True, seed=seed)
    corners = np.array([[20, 0, 1], [40, 10, 1], [20, 20, 1], [0, 10, 1]]) @ batch.matrices[0].T
    assert np.allclose(batch.oriented_boxes[0], corners[None, :, :2], atol=1e-4)


def write_split(folder, row=ROW):
    write_image(folder / "images/a.png")
    write(folder / "labels/a.txt", row)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("description", ["classes.txt", "data.yaml"])
def test_a_folder_for_each_split_reads_with_no_warning(tmp_path, description):
    write_split(tmp_path / "train")
    write_split(tmp_path / "valid", "")
    write(
        tmp_path / description,
        "cat\ndog" if description == "classes.txt" else "Train: train\nnames: [cat, dog]",
    )
    for path in (tmp_path, tmp_path / "train", tmp_path / "train/images"):
        dataset = vision.Detection(path)
        assert (instances(dataset), dataset.categories[1]["name"]) == ([DOG], "dog")


def test_cvats_names_for_splits_are_read_and_unknown_ones_are_refused(tmp_path):
    write_split(tmp_path / "one")
    write_split(tmp_path / "two", "")
    write(tmp_path / "obj.names", "cat\ndog")
    write(tmp_path / "obj.data", "names = data/obj.names\nTrain = data/one\nValidation = data/two")
    assert [instances(vision.Detection(tmp_path, split=split)) for split in (None, "val")] == [[DOG], [[]]]
    write(tmp_path / "obj.data", "names = data/obj.names\ndefault = data/one")
    with pytest.raises(onecopy.InputError, match="expected train or valid"):
        vision.Detection(tmp_path)


def test_a_set_without_a_list_of_classes_says_so(tmp_path):
    write_split(tmp_path / "unnamed/train")
    write_split(tmp_path / "unnamed/val")
    with pytest.warns(RuntimeWarning, match="It lists no classes"):
        vision.Detection(tmp_path / "unnamed")
