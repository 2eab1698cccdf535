"""What would be lost or flattened is an error, for the pipeline and for `check`."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import onecopy
from onecopy import vision
from sample_coco import write_coco
from sample_formats import (
    ROW,
    batches,
    findings,
    stripes,
    voc_xml,
    write,
    write_image,
    write_semantic,
    write_voc,
    write_yolo,
)


def yolo_with_a_folder_of_no_labels(folder):
    write_yolo(folder, [ROW], "train: [images/train, images/more]\nnc: 2")
    write_image(folder / "images/more/a.png")
    return vision.Detection, r"No image in .*more has a label file", 2


def yolo_with_a_loose_image(folder):
    write_yolo(folder, [ROW]).unlink()
    write_image(folder / "images/loose.png")
    return vision.Detection, r"1 image is left out.*loose\.png", 1


def voc_with_an_image_of_no_xml(folder):
    write_image(write_voc(folder, [voc_xml()]) / "JPEGImages/alone.jpg")
    return vision.Detection, r"for want of an XML file: .*alone\.jpg", 1


def masks_with_an_image_of_none(folder):
    write_image(write_semantic(folder, [stripes()]) / "images/alone.png")
    return vision.Segmentation, r"for want of a mask: .*alone\.png", 1


def classes_with_a_gif(folder):
    for name in ("a/1.png", "b/1.png", "b/2.gif"):
        write_image(folder / name)
    return vision.ImageFolder, r"torchvision does not list: b/2\.gif", 2


def a_class_that_training_lacks(folder):
    for name in ("train/cat", "train/dog", "val/cat", "val/Dogs"):
        write_image(folder / name / "1.png")
    return lambda root: vision.ImageFolder(root / "val"), "lacks 1 of its classes, such as 'Dogs'", 2


@pytest.mark.parametrize(
    "make",
    [
        yolo_with_a_folder_of_no_labels,
        yolo_with_a_loose_image,
        voc_with_an_image_of_no_xml,
        masks_with_an_image_of_none,
        classes_with_a_gif,
        a_class_that_training_lacks,
    ],
)
def test_what_goes_unused_is_refused_unless_it_may_be_skipped(tmp_path, make):
    reader, message, count = make(tmp_path)
    with pytest.warns(RuntimeWarning, match=message):
        dataset = reader(tmp_path)
    with pytest.raises(onecopy.InputError, match=f"{message}.*on_error='skip'"):
        vision.Pipeline(dataset)
    assert len(batches(dataset, on_error="skip")) == count
    assert ("error", "left-out") in findings(tmp_path)


def test_a_split_for_testing_needs_no_labels(tmp_path):
    path = write_yolo(tmp_path, [None], "test: images/train\nnc: 2")
    with pytest.warns(RuntimeWarning, match="has a label file"):
        assert len(batches(vision.Detection(path, split="test"))) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 9}, "belong to no image"),
        ({"bbox": [9, 9, -4, 4]}, "negative side"),
        ({"iscrowd": 1}, "pass crowds=True"),
    ],
)
def test_annotations_that_go_unused_are_refused_unless_they_may_be_skipped(tmp_path, change, message):
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9], **change}
    dataset = vision.Detection(write_coco(tmp_path, [{"id": 1, "file_name": "a.png"}], [box]), tmp_path)
    with pytest.raises(onecopy.InputError, match=f"{message}.*on_error='skip'"):
        vision.Pipeline(dataset)
    with pytest.warns(RuntimeWarning, match=message):
        vision.Pipeline(dataset, on_error="skip")


def test_records_whose_only_labels_are_not_read_are_refused(tmp_path):
    with pytest.warns(RuntimeWarning, match="'target'"):
        dataset = vision.Records([{"file_name": "a.png", "target": 3}], tmp_path)
    with pytest.raises(onecopy.InputError, match="'target', which the pipeline does not read"):
        vision.Pipeline(dataset)


RAMP = np.arange(200).reshape(10, 20)
GREY = Image.fromarray(RAMP.astype(np.uint8))


@pytest.mark.parametrize(
    ("name", "image", "options", "message"),
    [
        ("a.tif", Image.fromarray(np.float32(RAMP / 200)), {}, "floats, or signed"),
        ("a.tif", Image.fromarray(np.int32(RAMP * 999)), {}, "floats, or signed"),
        ("a.tif", GREY, {"tiffinfo": {339: 2}}, "floats, or signed"),
        ("a.tif", GREY.convert("RGBX"), {}, "more bands"),
        ("a.tif", GREY, {"save_all": True, "append_images": [GREY]}, "more bands"),
        ("a.tif", Image.fromarray(np.uint16(RAMP)), {}, "no value over 255"),
        ("a.png", Image.fromarray(np.uint16(RAMP)), {}, "no value over 255"),
    ],
)
def test_an_image_that_8_bit_rgb_would_flatten_is_refused(tmp_path, name, image, options, message):
    image.save(tmp_path / name, **options)
    with pytest.raises(onecopy.ImageError, match=f"{name}: .*{message}"):
        batches(vision.Records([{"file_name": name}], tmp_path))


def test_a_black_16_bit_image_and_a_tiff_with_a_preview_load(tmp_path):
    Image.new("I;16", GREY.size).save(tmp_path / "a.png")
    GREY.save(tmp_path / "b.tif", save_all=True, append_images=[GREY.reduce(2)])
    black, grey = batches(vision.Records([{"file_name": "a.png"}, {"file_name": "b.tif"}], tmp_path))
    assert (black.images.max(), grey.images[0, 0].tolist()) == (0, RAMP.tolist())


def test_frames_with_very_large_numbers_are_each_others_references(tmp_path):
    write_image(tmp_path / "a.png")
    frames = [
        {"id": each, "file_name": "a.png", "video_id": 1, "frame_id": 2**40 + each} for each in range(3)
    ]
    video = vision.Video(write_coco(tmp_path, frames), tmp_path, frame_range=1)
    assert list(batches(video)[1].image_ids[0]) == [1, 0, 2]


LABELME = json.dumps({"version": "5", "shapes": [], "imagePath": "a.png"})
OTHER_FORMATS = {
    "LabelMe's folder": ("", {"a.png": None, "a.json": LABELME}),
    "LabelMe's file": ("a.json", {"a.png": None, "a.json": LABELME}),
    "VIA": ("via.json", {"via.json": '{"a.png1": {"filename": "a.png", "regions": []}}'}),
    "CSV": ("boxes.csv", {"boxes.csv": "filename,class,xmin\na.png,cat,1"}),
    "Open Images": ("", {"train/a.png": None, "validation/b.png": None, "train-bbox.csv": "ImageID,XMin"}),
    "DOTA": ("", {"images/a.png": None, "labelTxt/a.txt": "1.0 1.0 9.0 1.0 9.0 9.0 1.0 9.0 ship 0"}),
    "MOT": ("", {"A/img1/1.png": None, "A/seqinfo.ini": "", "B/img1/1.png": None, "B/seqinfo.ini": ""}),
    "CVAT": ("", {"images/a.png": None, "annotations.xml": "<annotations><image/></annotations>"}),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_a_format_with_no_reader_is_pointed_to_records(tmp_path, name):
    path, files = OTHER_FORMATS[name]
    for file, text in files.items():
        if text is None:
            write_image(tmp_path / file)
        else:
            write(tmp_path / file, text)
    with pytest.raises(onecopy.Error, match=r"no reader for LabelMe.*vision\.Records"):
        vision.Pipeline(vision.Detection(tmp_path / path))


def test_an_image_deleted_from_pycocotools_index_alone_does_not_come_back(tmp_path):
    coco = COCO(write_coco(tmp_path, [{"id": each, "file_name": "a.png"} for each in (1, 2)]))
    del coco.imgs[2]
    with pytest.raises(onecopy.InputError, match="has records that imgs has not"):
        vision.Detection(coco, tmp_path)
