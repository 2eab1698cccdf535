"""Semantic masks, beside Pillow, OpenCV and torchvision."""

import pickle
import shutil

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.datasets import VOCSegmentation

import onecopy
from onecopy import vision
from sample_formats import HEIGHT, WIDTH, batches, stripes, write, write_image, write_semantic
from sampled import with_params
from support import DATA, needs_data, path_pattern

COLOURS = [(0, 0, 0), (128, 0, 0), (0, 128, 64)]


def maps(dataset, **options):
    return [batch.label_maps[0].tolist() for batch in batches(dataset, **options)]


@needs_data
def test_palette_masks_equal_torchvisions(tmp_path):
    root = shutil.copytree(
        DATA / "semantic/voc", tmp_path / "VOCdevkit/VOC2012", copy_function=shutil.copyfile
    )
    root.chmod(0o700)
    write(root / "ImageSets/Segmentation/val.txt", "subdir/2007_000033\n2007_000032\n")
    dataset, theirs = vision.Segmentation(root, split="val"), VOCSegmentation(tmp_path, image_set="val")
    for batch, (image, mask) in zip(vision.Pipeline(dataset), theirs, strict=True):
        assert batch.label_maps.dtype == torch.uint8
        assert np.array_equal(batch.label_maps[0].numpy(), np.array(mask))
        assert np.array_equal(batch.images[0].permute(1, 2, 0).numpy(), np.array(image))
    assert dataset.categories[1]["name"] == "aeroplane"


@needs_data
def test_camvids_colours_become_their_lines_numbers():
    root = DATA / "semantic/camvid"
    lines = (root / "label_colors.txt").read_text().splitlines()
    colours = np.array([line.split()[:3] for line in lines], np.uint8)
    dataset = vision.Segmentation(root)
    assert (len(dataset), dataset.categories[30]["name"]) == (2, "Void")
    for record, batch in zip(dataset, batches(dataset), strict=True):
        assert np.array_equal(colours[batch.label_maps[0]], Image.open(record["label_map"]).convert("RGB"))


@needs_data
def test_ade20k_with_and_without_its_zero_label():
    root = DATA / "semantic/ade20k"
    plain = vision.Segmentation(root / "images", root / "annotations")
    reduced = pickle.loads(pickle.dumps(vision.Segmentation(root, reduce_zero_label=True)))
    stored = [np.array(Image.open(path)) for path in sorted(root.glob("annotations/*"))]
    assert maps(plain) == [mask.tolist() for mask in stored]
    assert maps(reduced) == [(mask - np.uint8(1)).tolist() for mask in stored]
    assert (plain.categories[1]["name"], reduced.categories[0]["name"], len(reduced.categories)) == (
        "wall",
        "wall",
        150,
    )


def as_palette(mask):
    image = Image.fromarray(mask)
    image.putpalette(np.ravel(COLOURS).tolist())
    return image


@pytest.mark.parametrize(
    "saved",
    [
        Image.fromarray,
        as_palette,
        lambda mask: Image.fromarray(mask.astype(np.uint16)),
        lambda mask: Image.fromarray(mask).convert("LA"),
        lambda mask: as_palette(mask).convert("RGB"),
        lambda mask: as_palette(mask).convert("RGBA"),
    ],
)
def test_every_way_to_save_a_mask_reads_alike(tmp_path, saved):
    dataset = vision.Segmentation(write_semantic(tmp_path, [saved(stripes())]), classes=COLOURS)
    assert maps(dataset) == [stripes().tolist()]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("label_colors.txt", "\ufeff0 0 0\tvoid\r\n128 0 0\t\troad \r\n0 128 64\tsky\r\n\r\n"),
        ("class_dict.csv", "name, r, g, b\nvoid,0,0,0\nroad,128,0,0\nsky,0,128,64"),
        ("class_dict.csv", "name;r;g;b\nvoid;0;0;0\nroad;128;0;0\nsky;0;128;64\n;;;\n"),
        ("class_dict.csv", "Our classes,,,\n,,,\nname,r,g,b\nvoid,0,0,0\nroad,128,0,0\nsky,0,128,64"),
        ("labelmap.txt", "# label:color_rgb:parts:actions\nvoid:0,0,0::\nroad:128,0,0::\nsky:0,128,64::"),
        ("classes.json", '{"void": "#000000", "road": [128, 0, 0], "sky": "#008040"}'),
    ],
)
def test_colour_lists_as_tools_write_them_read_alike(tmp_path, name, text):
    write(write_semantic(tmp_path, [as_palette(stripes()).convert("RGB")]) / name, text)
    dataset = vision.Segmentation(tmp_path)
    assert [each["name"] for each in dataset.categories] == ["void", "road", "sky"]
    assert maps(dataset) == [stripes().tolist()]


@pytest.mark.parametrize("interpolation", ["pillow", "opencv"])
@pytest.mark.parametrize("seed", range(4))
def test_label_maps_follow_the_transforms_and_padding_is_ignored(tmp_path, interpolation, seed):
    dataset = vision.Segmentation(write_semantic(tmp_path, [stripes(200)]))
    steps = [vision.RandomCrop((13, 29)), vision.Resize((31, 17)), vision.RandomFlip(1), vision.Pad(16)]
    pipeline = vision.Pipeline(dataset, steps, output="numpy", interpolation=interpolation, seed=seed)
    [(batch, [params])] = with_params(pipeline)
    _, left, top, width, height = params["steps"][0]
    mask = stripes(200)[top : top + height, left : left + width]
    if interpolation == "pillow":
        mask = np.array(Image.fromarray(mask).resize((17, 31), Image.Resampling.NEAREST))
    else:
        mask = cv2.resize(mask, (17, 31), interpolation=cv2.INTER_NEAREST)
    assert np.array_equal(batch.label_maps[0], np.pad(mask[:, ::-1], [(0, 1), (0, 15)], constant_values=255))


@pytest.mark.parametrize(
    ("mask", "classes", "message"),
    [
        (Image.new("L", (WIDTH, HEIGHT + 1)), None, "the mask has 40 x 21 pixels, but the image is 40 x 20"),
        (Image.new("RGB", (WIDTH, HEIGHT), (1, 2, 3)), COLOURS, r"\(1, 2, 3\)"),
        (Image.new("RGB", (WIDTH, HEIGHT), (1, 2, 3)), None, "classes"),
        (Image.new("I;16", (WIDTH, HEIGHT), 300), None, "from 0 to 255, but it has 300"),
    ],
)
def test_a_bad_mask_is_named_or_its_image_is_skipped(tmp_path, mask, classes, message):
    dataset = vision.Segmentation(write_semantic(tmp_path, [mask, stripes()]), classes=classes)
    with pytest.raises(onecopy.ImageError, match=f"^{path_pattern(tmp_path / 'masks/0.png')}: .*{message}"):
        batches(dataset)
    with pytest.warns(RuntimeWarning, match="skipped"):
        assert maps(dataset, on_error="skip", batch_size=2) == [stripes().tolist()]


def test_a_line_of_a_table_without_a_colour_is_no_class(tmp_path):
    write(write_semantic(tmp_path, [stripes()]) / "class_dict.csv", "name,r,g,b\nvoid,0,0,0\nTotal,,,")
    with pytest.raises(onecopy.InputError, match="line 3: expected a colour on every line"):
        vision.Segmentation(tmp_path)


@pytest.mark.parametrize("field", ["sem_seg_file_name", "seg_map_path"])
def test_records_with_masks_give_label_maps(tmp_path, field):
    record = {"file_name": "images/0.png", field: "masks/0.png"}
    write_semantic(tmp_path, [stripes()])
    dataset = vision.Records([record, {**record, "reduce_zero_label": True}], tmp_path)
    assert maps(dataset) == [stripes().tolist(), (stripes() - np.uint8(1)).tolist()]
    with pytest.warns(RuntimeWarning, match="Its semantic masks are in batch"):
        vision.Pipeline(dataset, masks="bits")
    with pytest.raises(onecopy.InputError, match=r"records\[1\]: expected a semantic mask in every record"):
        vision.Records([record, {"file_name": "images/0.png"}], tmp_path)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_black_and_white_masks_are_refused_or_read_as_binary(tmp_path, mode):
    write_semantic(tmp_path, [Image.fromarray(stripes(2) * 255).convert(mode)])
    with pytest.raises(onecopy.InputError, match=r"black and white.*binary=True"):
        vision.Segmentation(tmp_path)
    assert maps(vision.Segmentation(tmp_path, binary=False)) == [(stripes(2) * 255).tolist()]
    [batch] = batches(vision.Segmentation(tmp_path, binary=True), [vision.Pad(8)])
    assert np.array_equal(batch.label_maps[0], np.pad(stripes(2), [(0, 4), (0, 0)], constant_values=255))


def disc(scale=1):
    y, x = np.mgrid[: HEIGHT * scale, : WIDTH * scale] + 0.5
    return (np.hypot(y / scale - 10, x / scale - 20) < 7).astype(np.uint8)


def test_white_is_found_after_many_empty_masks(tmp_path):
    write_semantic(tmp_path, [disc() * 0] * 30 + [disc() * 255])
    with pytest.raises(onecopy.InputError, match="black and white"):
        vision.Segmentation(tmp_path)


def test_soft_edges_are_refused_or_split_halfway(tmp_path):
    soft = np.array(Image.fromarray(disc(4) * 255).reduce(4))
    write_semantic(tmp_path, [soft])
    with pytest.raises(onecopy.InputError, match="black and white"):
        vision.Segmentation(tmp_path)
    assert maps(vision.Segmentation(tmp_path, binary=True)) == [(soft >= 128).tolist()]


@pytest.mark.parametrize("value", [255, 120])
def test_jpeg_masks_are_refused_or_lose_their_noise(tmp_path, value):
    write_image(write_semantic(tmp_path, []) / "images/a.png")
    Image.fromarray(disc() * value).save(tmp_path / "masks/a.jpg", quality=90)
    with pytest.raises(onecopy.InputError, match=r"a\.jpg: this mask is a JPEG"):
        vision.Segmentation(tmp_path)
    assert maps(vision.Segmentation(tmp_path, binary=True)) == [disc().tolist()]


def test_binary_makes_one_class_of_several(tmp_path):
    dataset = vision.Segmentation(write_semantic(tmp_path, [stripes()]), binary=True)
    assert maps(dataset) == [(stripes() > 0).tolist()]


@pytest.mark.parametrize("greys", [[0, 255], [255, 0], [0, 128, 255]])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_grey_masks_go_by_a_list_of_their_colours(tmp_path, greys, mode):
    labels = stripes(len(greys))
    write_semantic(tmp_path, [Image.fromarray(np.uint8(greys)[labels]).convert(mode)])
    with pytest.raises(onecopy.InputError, match="255 means ignore"):
        vision.Segmentation(tmp_path)
    assert maps(vision.Segmentation(tmp_path, classes=[(grey,) * 3 for grey in greys])) == [labels.tolist()]


def test_numbers_of_classes_stay_beside_255_and_a_list_of_colours(tmp_path):
    scribbles = np.full((HEIGHT, WIDTH), 255, np.uint8)
    scribbles[3], scribbles[9] = 0, 2
    for name, mask in {"thin": scribbles, "solid": np.where(disc(), 255, stripes()).astype(np.uint8)}.items():
        dataset = vision.Segmentation(write_semantic(tmp_path / name, [mask]), classes=COLOURS[::-1])
        assert maps(dataset) == [mask.tolist()]


@pytest.mark.parametrize(("image", "mask"), [("x_{}", "x_{}_P"), ("{}_training", "{}_manual1")])
def test_any_one_ending_pairs_masks_with_images(tmp_path, image, mask):
    write_semantic(tmp_path, [])
    for number in (1, 12):
        write_image(tmp_path / f"images/{image.format(number)}.png")
        Image.fromarray(disc() * number).save(tmp_path / f"masks/{mask.format(number)}.png")
    assert sorted(np.max(each) for each in maps(vision.Segmentation(tmp_path))) == [1, 12]
    for record in vision.Segmentation(tmp_path):
        assert ("12" in record["file_name"]) == ("12" in record["label_map"].rpartition("masks")[2])
    Image.fromarray(disc()).save(tmp_path / f"masks/{mask.format(1)}_color.png")
    with pytest.raises(onecopy.InputError, match="several endings"):
        vision.Segmentation(tmp_path)


@pytest.mark.parametrize("entry", ["images/train", "train.txt"])
def test_ultralytics_yaml_gives_the_masks_their_names_and_their_labels(tmp_path, entry):
    write_image(tmp_path / "images/train/a.png")
    (tmp_path / "truth/train").mkdir(parents=True)
    Image.fromarray(np.uint8([5, 26, 1])[stripes()]).save(tmp_path / "truth/train/a.png")
    write(tmp_path / "train.txt", "./images/train/a.png")
    path = write(
        tmp_path / "street.yaml",
        f"train: {entry}\nmasks_dir: truth\nnames: [car, sky]\n"
        "label_mapping: {-1: ignore_label, 5: ignore_label, 26: 0}",
    )
    for dataset in (vision.Segmentation(path), pickle.loads(pickle.dumps(vision.Segmentation(tmp_path)))):
        assert maps(dataset) == [np.uint8([255, 0, 1])[stripes()].tolist()]
        assert [each["name"] for each in dataset.categories] == ["car", "sky"]
    with pytest.raises(onecopy.InputError, match=r"Read it with vision\.Segmentation"):
        vision.Detection(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("image", "masks"),
    [
        (
            "leftImg8bit/{}/ulm/ulm_{}_leftImg8bit.png",
            [
                f"gtFine/{{}}/ulm/ulm_{{}}_gtFine_{kind}.png"
                for kind in ("labelTrainIds", "labelIds", "color")
            ],
        ),
        ("{}/{}_jpg.rf.abc.jpg", ["{}/{}_jpg.rf.abc_mask.png"]),
        ("images/{}/ADE_{}.jpg", ["annotations/{}/ADE_{}.png"]),
    ],
    ids=["Cityscapes", "Roboflow", "ADE20K"],
)
def test_well_known_layouts_need_no_option(tmp_path, image, masks):
    labels = np.where(disc(), 255, stripes()).astype(np.uint8)
    for split, number in (("train", 0), ("train", 1), ("val", 2)):
        write_image(tmp_path / image.format(split, number))
        for offset, mask in enumerate(masks):
            Image.fromarray(labels + np.uint8(offset)).save(write(tmp_path / mask.format(split, number), ""))
    assert maps(vision.Segmentation(tmp_path)) == [labels.tolist()] * 2
    assert len(vision.Segmentation(tmp_path, split="val")) == 1
