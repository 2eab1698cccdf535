"""Pascal VOC sets, beside torchvision's reader and as people save them."""

import re
from xml.etree import ElementTree

import pytest
from torchvision.datasets import VOCDetection

import onecopy
from onecopy import vision
from sample_formats import BOX, batches, instances, voc_object, voc_xml, write, write_image, write_voc
from support import DATA, needs_data, path_pattern

XML = voc_xml(voc_object())
DOG = [(0, BOX)]


def objects_of(target):
    return [
        (
            each["name"],
            [float(each["bndbox"][tag]) for tag in ("xmin", "ymin", "xmax", "ymax")],
            each.get("difficult") == "1",
        )
        for each in target["annotation"]["object"]
    ]


def ours(dataset, record):
    return [
        (
            dataset.categories[each["category_id"]]["name"],
            pytest.approx([x, y, x + width, y + height]),
            each["iscrowd"],
        )
        for each in record["annotations"]
        for x, y, width, height in [each["bbox"]]
    ]


@needs_data
@pytest.mark.parametrize("name", ["voc2012", "bccd", "labelme"])
def test_real_files_equal_torchvisions(name):
    dataset = vision.Detection(DATA / "voc" / name)
    assert len(dataset) == len(list((DATA / "voc" / name).glob("*/*.xml"))) > 2
    for record in dataset:
        theirs = VOCDetection.parse_voc_xml(ElementTree.parse(record["source"]).getroot())
        assert objects_of(theirs) == ours(dataset, record)


@needs_data
@pytest.mark.parametrize("split", ["trainval", "test"])
def test_a_devkit_equals_torchvisions_dataset(split):
    [(image, target)] = VOCDetection(DATA / "voc/mmdetection", "2007", split)
    dataset = vision.Detection(DATA / "voc/mmdetection", split=split)
    [batch] = batches(dataset)
    assert objects_of(target) == ours(dataset, dataset[0])
    assert batch.images[0].transpose(1, 2, 0).tobytes() == image.tobytes()
    assert batch.labels[0].tolist() == [11, 14]  # a dog and a person, among the challenge's twenty


@pytest.mark.parametrize(
    "content",
    [
        XML.replace("\n", "\r\n"),
        "\ufeff" + XML,
        XML.encode("utf-16"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?><!-- é -->' + XML).encode("latin-1"),
        XML.replace(">10<", ">\n\t10.0 <").replace(">dog<", "> dog\t<"),
        XML.replace("<width>40", "<width>0").replace("<height>20", "<height>0"),
        XML.replace("<size>", r"<filename>C:\old\other.JPG</filename><size>"),
        voc_xml(
            voc_object(extra="<difficult/><part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>")
        ),
    ],
    ids=range(8),
)
def test_files_as_people_save_them_read_alike(tmp_path, content):
    dataset = vision.Detection(write_voc(tmp_path, [content]))
    assert (instances(dataset), dataset.categories) == ([DOG], [{"id": 0, "name": "dog"}])


def test_upper_case_endings_beside_the_images_and_empty_files_count(tmp_path):
    for name, text in (("a", XML), ("b", voc_xml())):
        write_image(tmp_path / f"{name}.JPG")
        write(tmp_path / f"{name}.XML", text)
    assert instances(vision.Detection(tmp_path)) == [DOG, []]


def test_difficult_objects_are_crowds(tmp_path):
    dataset = vision.Detection(
        write_voc(tmp_path, [voc_xml(voc_object(), voc_object(extra="<difficult>1</difficult>"))])
    )
    assert instances(dataset) == [DOG]
    assert batches(dataset, crowds=True)[0].crowds[0].tolist() == [False, True]


def test_labels_mean_the_same_in_every_split_and_edits_are_noticed(tmp_path):
    write_voc(tmp_path, [XML, voc_xml(voc_object("cat"))])
    write(tmp_path / "ImageSets/Main/train.txt", "0\r\n")
    write(tmp_path / "ImageSets/Main/val.txt", "1.jpg")
    write(tmp_path / "ImageSets/Main/dog_train.txt", "0  1\n")
    assert [instances(vision.Detection(tmp_path, split=split)) for split in (None, "val")] == [
        [[(1, BOX)]],
        [[(0, BOX)]],
    ]
    assert instances(vision.Detection(tmp_path, classes=["dog", "cat"])) == [DOG]
    write(tmp_path / "Annotations/0.xml", XML.replace("dog", "ant"))
    assert instances(vision.Detection(tmp_path)) == [[(0, BOX)]]
    with pytest.raises(onecopy.InputError, match=r"no split 'test'\. Ask for one of 'train', 'val'"):
        vision.Detection(tmp_path, split="test")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (voc_object(box=[1, 2, 3]), "expected a number in <ymax>, found none"),
        (voc_object(box=["1,5", 2, 3, 4]), "expected a number in <xmin>, found '1,5'"),
        (voc_object(""), "expected a class in <name>"),
        (voc_object("bird"), "the class 'bird' is not in classes"),
        (voc_object(extra="<difficult>very</difficult>"), "expected 0 or 1 in <difficult>"),
    ],
)
def test_a_bad_object_is_named_or_only_it_is_skipped(tmp_path, bad, message):
    dataset = vision.Detection(write_voc(tmp_path, [voc_xml(voc_object(), bad)]), classes=["dog"])
    with pytest.raises(
        onecopy.InputError,
        match=f"^{path_pattern(tmp_path / 'Annotations/0.xml')}: line 4: {re.escape(message)}",
    ):
        vision.Pipeline(dataset)
    with pytest.warns(RuntimeWarning, match="skipped 1 of 2 annotations"):
        assert instances(dataset, on_error="skip") == [DOG]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: expected XML"),
        (XML[:-30], "line 3: expected XML"),
        ("<svg/>", "expected <annotation>, found <svg>"),
        (
            '<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]>' + XML.replace("dog", "&e;"),
            "entities are not read",
        ),
        ('<!DOCTYPE a SYSTEM "secret.txt">' + XML.replace("dog", "&e;"), "entities are not read"),
        ('<!DOCTYPE a [<!ENTITY e "ha"><!ENTITY f "&e;&e;">]>' + XML, "entities are not read"),
        (voc_xml("<a/>" * 500_000), "limit of 500,000 elements"),
        (XML + " " * 2**24, "limit of 16 MiB"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read_spoils_only_its_image(tmp_path, content, message):
    dataset = vision.Detection(write_voc(tmp_path, [XML, content]))
    with pytest.raises(
        onecopy.InputError, match=f"^{path_pattern(tmp_path / 'Annotations/1.xml')}: .*{message}"
    ):
        vision.Pipeline(dataset)
    with pytest.warns(RuntimeWarning, match="1 of 2 images"):
        assert instances(dataset, on_error="skip") == [DOG]


def test_a_stale_file_name_takes_no_image_that_has_its_own_labels(tmp_path):
    write_voc(tmp_path, [XML])
    write(tmp_path / "Annotations/gone.xml", XML.replace("<size>", "<filename>0.jpg</filename><size>"))
    assert [record["file_name"] for record in vision.Detection(tmp_path)] == ["0.jpg", "gone.jpg"]


def test_the_folder_of_xml_files_keeps_its_splits(tmp_path):
    write(write_voc(tmp_path, [XML, XML]) / "ImageSets/Main/train.txt", "1")
    assert [record["file_name"] for record in vision.Detection(tmp_path / "Annotations")] == ["1.jpg"]


def test_a_list_of_classes_is_found_among_many_files(tmp_path):
    write_image(tmp_path / "0.jpg")
    names = ["labelmap.txt", "obj.names", "class_names.txt"]
    for number in range(1500):
        write(tmp_path / f"{number}.xml", XML)
    for name in names:
        path = write(tmp_path / name, "yak\ndog")
        assert [each["name"] for each in vision.Detection(tmp_path).categories] == ["yak", "dog"], name
        path.unlink()


def test_what_a_user_may_not_mean_is_said(tmp_path):
    write(write_voc(tmp_path / "both", [XML]) / "labels/0.txt", "0 .5 .5 .1 .1")
    with pytest.warns(RuntimeWarning, match="For YOLO, give that folder"):
        vision.Detection(tmp_path / "both")
    assert instances(vision.Detection(tmp_path / "both/labels")) == [[(0, [18, 9, 22, 11])]]


def test_a_set_takes_no_classes_from_the_splits_of_another_beside_it(tmp_path):
    for name in ("cats-train", "cats-val"):
        write_voc(tmp_path / name, [XML.replace("dog", "cat")])
    assert instances(vision.Detection(write_voc(tmp_path / "dogs-test", [XML]))) == [DOG]
