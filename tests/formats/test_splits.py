"""A split has its own images and no others, and a label means the same in every split."""

import os
import zipfile

import pytest

import onecopy
from onecopy import vision
from sample_formats import (
    BOX,
    ROW,
    findings,
    instances,
    stripes,
    voc_object,
    voc_xml,
    write,
    write_image,
    write_semantic,
    write_voc,
    write_yolo,
)


def stems(dataset):
    return [os.path.splitext(os.path.basename(record["file_name"]))[0] for record in dataset]


def bare_yolo(folder):
    for number in range(3):
        write_image(folder / f"images/{number}.png")
        write(folder / f"labels/{number}.txt", ROW)
    write(folder / "classes.txt", "cat\ndog")
    return vision.Detection


def voc(folder):
    write_voc(folder, [voc_xml(voc_object())] * 3)
    return vision.Detection


def masks(folder):
    write_semantic(folder, [stripes()] * 3)
    return vision.Segmentation


def mask_folders(folder):
    masks(folder)
    return lambda root, **options: vision.Segmentation(root / "images", root / "masks", **options)


def kitti(folder):
    for number in range(3):
        write_image(folder / f"training/image_2/{number}.png")
        write(folder / f"training/label_2/{number}.txt", f"Type{number} 0 0 0 10 5 30 15 1 1 1 0 0 0 0")
    return vision.Detection


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [bare_yolo, voc, masks, mask_folders, kitti])
@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("{}.txt", "C:\\old place\\images\\{0}.png"),
        ("{}_list.txt", "images/{0}.png labels/{0}_x.png"),
        ("splits/{}.txt", "{0}"),
        ("ImageSets/Main/{}.txt", "{0} -1"),
        ("ImageSets/Main/dog_{}.txt", "{0}  1"),
    ],
)
def test_lists_divide_a_set(tmp_path, make, path, line):
    reader = make(tmp_path)
    write(tmp_path / path.format("train"), f"{line.format(0)}\r\n{line.format(2)}")
    write(tmp_path / path.format("val"), line.format(1))
    found = [stems(reader(tmp_path, split=split)) for split in (None, "train", "val")]
    assert found == [["0", "2"], ["0", "2"], ["1"]]


@pytest.mark.parametrize("make", [bare_yolo, voc, masks])
def test_a_list_for_validation_alone_leaves_the_rest_for_training(tmp_path, make):
    reader = make(tmp_path)
    write(tmp_path / "valid.txt", "1.png")
    assert [stems(reader(tmp_path, split=split)) for split in (None, "val")] == [["0", "2"], ["1"]]
    write(tmp_path / "valid.txt", "1.png\ntwo.png")
    with pytest.raises(onecopy.InputError, match=r"valid\.txt: it lists 'two\.png'"):
        reader(tmp_path)


def test_the_labels_of_an_image_called_test_are_no_list(tmp_path):
    write_image(tmp_path / "test.png")
    write(tmp_path / "test.txt", ROW)
    assert instances(vision.Detection(tmp_path)) == [[(1, BOX)]]


def test_a_list_that_names_none_of_the_images_is_named(tmp_path):
    voc(tmp_path)
    write(tmp_path / "train.txt", "other")
    with pytest.raises(onecopy.InputError, match=r"train\.txt: expected the names of the set's images"):
        vision.Detection(tmp_path)


def test_masks_that_the_lists_mostly_lack_need_a_split(tmp_path):
    write_semantic(tmp_path, [stripes()] * 5)
    for split, text in {"train": "0", "val": "1", "aug": "2\n3\n4"}.items():
        write(tmp_path / f"ImageSets/Segmentation/{split}.txt", text)
    with pytest.raises(onecopy.InputError, match="Ask for one of 'aug', 'train', 'val'"):
        vision.Segmentation(tmp_path / "images", tmp_path / "masks")


def test_a_split_for_validation_is_never_the_default(tmp_path):
    path = write_yolo(tmp_path / "typo", [ROW], "trian: a\nval: images/train\nnc: 2")
    voc(tmp_path / "voc")
    write(tmp_path / "voc/ImageSets/Main/trainval.txt", "0\n1")
    write(tmp_path / "voc/ImageSets/Main/val.txt", "1")
    for each in (path, tmp_path / "voc"):
        with pytest.raises(onecopy.InputError, match="it has no split 'train'"):
            vision.Detection(each)
        assert len(vision.Detection(each, split="val")) == 1


@pytest.mark.parametrize("entry", ["images/train", "/gone/training", "some.txt"])
def test_a_folder_of_images_beside_a_yaml_is_not_all_one_split(tmp_path, entry):
    path = write_yolo(tmp_path, [ROW], f"train: {entry}\nval: images/val\nnc: 2")
    write(tmp_path / "some.txt", "/gone/images/train/0.png")
    write_image(tmp_path / "images/val/other.png")
    assert stems(vision.Detection(path, tmp_path / "images")) == ["0"]


def test_one_folder_is_not_taken_for_two_missing_ones(tmp_path):
    bare_yolo(tmp_path)
    write(tmp_path / "data.yaml", "train: ../day/images\nval: ../night/images\nnc: 2")
    with pytest.raises(onecopy.InputError, match="fits val as well"):
        vision.Detection(tmp_path)


def test_kittis_labels_are_the_same_in_both_lists(tmp_path):
    kitti(tmp_path)
    write(tmp_path / "ImageSets/train.txt", "0\n1")
    write(tmp_path / "ImageSets/val.txt", "2")
    assert instances(vision.Detection(tmp_path, split="val")) == [[(11, BOX)]]


@pytest.mark.parametrize("inner", ["", "Annotations"])
def test_vocs_labels_are_the_same_when_a_splits_own_folder_is_given(tmp_path, inner):
    write_voc(tmp_path / "train", [voc_xml(voc_object("cat"), voc_object("dog"))])
    write_voc(tmp_path / "valid", [voc_xml(voc_object("dog"))])
    assert instances(vision.Detection(tmp_path / "valid" / inner)) == [[(1, BOX)]]


def write_classes(folder, **splits):
    for split, names in splits.items():
        for name in names:
            write_image(folder / split / name / "1.png")


def labels(dataset):
    return {dataset.categories[record["label"]]["name"]: record["label"] for record in dataset}


@pytest.mark.parametrize(
    ("train", "val"), [("train", "val"), ("Training", "Test"), ("seg_train", "seg_test")]
)
def test_folders_of_splits_are_no_classes_and_share_their_labels(tmp_path, train, val):
    write_classes(tmp_path, **{train: "abc", val: "ac"})
    assert labels(vision.ImageFolder(tmp_path)) == {"a": 0, "b": 1, "c": 2}
    assert labels(vision.ImageFolder(tmp_path / val)) == {"a": 0, "c": 2}


def test_splits_in_an_archive_are_no_classes_and_share_their_labels(tmp_path):
    write_classes(tmp_path / "set", train="abc", val="ac")
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for path in tmp_path.rglob("*.png"):
            archive.write(path, path.relative_to(tmp_path))
    with pytest.raises(onecopy.InputError, match=r"it has splits\. Name one, as in .*set\.zip/train"):
        vision.ImageFolder(tmp_path / "set.zip")
    assert labels(vision.ImageFolder(tmp_path / "set.zip/val")) == {"a": 0, "c": 2}


def test_classes_may_be_named_like_splits_and_splits_may_share_no_class(tmp_path):
    write_classes(tmp_path, things=["bullet_train", "test_tube", "train"], train="ab", test="xy")
    assert labels(vision.ImageFolder(tmp_path / "things")) == {"bullet_train": 0, "test_tube": 1, "train": 2}
    assert labels(vision.ImageFolder(tmp_path / "test")) == {"x": 0, "y": 1}


def test_check_decodes_a_split_whose_files_are_named_as_anothers(tmp_path):
    write_classes(tmp_path, train="ab", val="ab")
    write(tmp_path / "val/b/1.png", "text")
    assert list(findings(tmp_path)) == [("error", "damaged-file")]


@pytest.mark.parametrize("make", [bare_yolo, voc, masks])
def test_check_names_the_images_that_two_splits_share(tmp_path, make):
    make(tmp_path)
    for split, text in {"train": "0\n1", "val": "2", "trainval": "0\n1\n2"}.items():
        write(tmp_path / f"{split}.txt", text)
    assert findings(tmp_path) == {}
    write(tmp_path / "val.txt", "1\n2")
    [(kind, places)] = findings(tmp_path).items()
    assert (kind, "1." in places, "2." in places.replace(str(tmp_path), "")) == (
        ("error", "split-overlap"),
        True,
        False,
    )
    write(tmp_path / "val.txt", "0\n1")
    assert "train and val are the same images" in findings(tmp_path)["warning", "note"]


def test_check_fails_for_a_split_that_is_there_and_cannot_be_read(tmp_path):
    voc(tmp_path)
    write(tmp_path / "train.txt", "0")
    write(tmp_path / "val.txt", "other")
    assert list(findings(tmp_path)) == [("error", "broken-split")]


def test_check_passes_a_folder_for_testing_whose_images_are_in_no_class(tmp_path):
    write_classes(tmp_path, train="ab", test=[""])
    assert list(findings(tmp_path)) == [("warning", "unreadable-split")]


SPLIT_NAMES = [
    ("Drone2019-DET-train", "Drone2019-DET-val"),
    ("train_set", "val_set"),
    ("TrainingData", "ValidationData"),
    ("trainset", "valset"),
    ("train", "eval"),
    ("train", "dev"),
]


@pytest.mark.parametrize("names", [*SPLIT_NAMES, ("train_day", "val_night")])
def test_a_splits_folder_has_the_same_names_in_every_format(tmp_path, names):
    for number, name in enumerate(names):
        for inner in (f"outer/{name}/images", f"inner/images/{name}"):
            write_image(tmp_path / inner / f"{number}.png")
            write(tmp_path / inner.replace("images", "labels") / f"{number}.txt", ROW)
        write_voc(tmp_path / "voc" / name, [voc_xml(voc_object())] * (number + 1))
        write_semantic(tmp_path / "masks" / name, [stripes()] * (number + 1))
    for root in (tmp_path / "outer", tmp_path / "inner"):
        write(root / "classes.txt", "cat\ndog")
        assert [stems(vision.Detection(root, split=split)) for split in (None, "val")] == [["0"], ["1"]]
    for reader, root in ((vision.Detection, "voc"), (vision.Segmentation, "masks")):
        assert [len(reader(tmp_path / root, split=split)) for split in (None, "val")] == [1, 2]
    write_classes(tmp_path / "classes", **dict(zip(names, ["abc", "ac"], strict=True)))
    assert labels(vision.ImageFolder(tmp_path / "classes")) == {"a": 0, "b": 1, "c": 2}
    assert labels(vision.ImageFolder(tmp_path / "classes" / names[1])) == {"a": 0, "c": 2}


@pytest.mark.parametrize("make", [bare_yolo, voc, masks])
@pytest.mark.parametrize("names", [*SPLIT_NAMES, ("trainvalno5k", "5k")])
def test_a_splits_list_has_the_same_names(tmp_path, make, names):
    reader = make(tmp_path)
    write(tmp_path / f"{names[0]}.txt", "0\n2")
    write(tmp_path / f"{names[1]}.txt", "1")
    assert [stems(reader(tmp_path, split=split)) for split in (None, "val")] == [["0", "2"], ["1"]]
    write(tmp_path / f"{names[1]}.txt", "1\n2")
    assert ("error", "split-overlap") in findings(tmp_path)


@pytest.mark.parametrize("make", [masks, mask_folders])
def test_lists_may_lie_among_the_annotations(tmp_path, make):
    reader = make(tmp_path)
    write(tmp_path / "annotations/trainval.txt", "0 1 1 1\n2 1 1 1")
    write(tmp_path / "annotations/test.txt", "1 1 1 1")
    assert [stems(reader(tmp_path, split=split)) for split in (None, "test")] == [["0", "2"], ["1"]]


@pytest.mark.parametrize(
    "names",
    [
        ["bus", "train", "truck"],
        ["test_tube", "train"],
        ["bus", "car", "test_track", "train_track", "van"],
        ["bullet_train", "contest", "device", "test_tube"],
    ],
)
def test_classes_with_a_splits_word_are_classes(tmp_path, names):
    write_classes(tmp_path, things=names)
    assert list(labels(vision.ImageFolder(tmp_path / "things"))) == names


def test_train_among_folders_that_may_be_classes_is_not_read_alone_unasked(tmp_path):
    for name in ("bus", "train", "truck"):
        write_image(tmp_path / f"images/{name}/{name}.png")
        write(tmp_path / f"labels/{name}/{name}.txt", ROW)
    write(tmp_path / "classes.txt", "cat\ndog")
    with pytest.raises(onecopy.InputError, match="train may be a class or a split"):
        vision.Detection(tmp_path)
    assert stems(vision.Detection(tmp_path, split="train")) == ["train"]
    write(tmp_path / "train.txt", "bus/bus\ntruck/truck")
    write(tmp_path / "val.txt", "train/train")
    assert stems(vision.Detection(tmp_path)) == ["bus", "truck"]
