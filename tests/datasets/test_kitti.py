"""onecopy.KITTI beside torchvision's reader and mmdetection3d's infos, on the same files."""

import pickle
import shutil
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torchvision

import onecopy
from support import DATA, exact, needs_data, path_pattern

TRAINING = DATA / "kitti/training"
LABEL = "Car 0.00 0 -1.5 1 2 30 40 1.5 1.6 3.9 -0.5 1.7 12 1.57"
CALIBRATION = "P2:" + " 1e0" * 12 + "\nR0_rect:" + " 2" * 9 + "\n\n"


def write_frame(root, label=LABEL, calibration=CALIBRATION, encoding="utf-8"):
    for folder, text in (("label_2", label), ("calib", calibration)):
        (root / folder).mkdir(exist_ok=True)
        (root / folder / "000007.txt").write_bytes(text.encode(encoding))
    return root


@needs_data
def test_real_frames_are_what_other_readers_give(tmp_path):
    shutil.copytree(TRAINING, tmp_path / "Kitti/raw/training")
    theirs, kitti = torchvision.datasets.Kitti(tmp_path), onecopy.KITTI(tmp_path / "Kitti/raw/training")
    expected = sorted((path, theirs[i][1]) for i, path in enumerate(theirs.images))
    assert exact([(frame["image_path"], frame["objects"]) for frame in kitti]) == exact(expected)
    [info] = pickle.loads((DATA / "kitti/mmdet3d/kitti_infos_train.pkl").read_bytes())["data_list"]
    calibration = kitti[0]["calibration"]
    assert calibration["P2"].tolist() == info["images"]["CAM2"]["cam2img"][:3]
    assert calibration["Tr_velo_to_cam"].astype("f4").tolist() == info["lidar_points"]["Tr_velo_to_cam"][:3]
    assert exact(kitti.load_points(0)) == exact(
        np.fromfile(TRAINING / "velodyne/000000.bin", "f4").reshape(-1, 4)
    )
    with pytest.raises(FileNotFoundError, match="frame 000001 has no point cloud"):
        kitti.load_points(1)


@needs_data
def test_frames_are_chosen_by_file_or_number_and_edits_stick(tmp_path):
    (tmp_path / "val.txt").write_text("000002\r\n000000\r\n\r\n")
    kitti = onecopy.KITTI(TRAINING, frames=tmp_path / "val.txt")
    assert exact(list(kitti)) == exact(list(onecopy.KITTI(TRAINING, frames=[2, "000000"])))
    assert [frame["id"] for frame in kitti] == ["000002", "000000"]
    assert len(ForkingPickler.dumps(kitti)) < 1000
    kitti[0]["calibration"]["P2"][0, 0] = 5
    assert pickle.loads(pickle.dumps(kitti))[0]["calibration"]["P2"][0, 0] == 5
    (tmp_path / "val.txt").write_text("000002\n000009")
    with pytest.raises(onecopy.Error, match=r"val.txt: line 2: expected a frame"):
        onecopy.KITTI(TRAINING, frames=tmp_path / "val.txt")


def test_empty_list_of_frames_is_refused(tmp_path):
    (tmp_path / "val.txt").touch()
    with pytest.raises(onecopy.Error, match="line 1: expected frames"):
        onecopy.KITTI(write_frame(tmp_path), frames=tmp_path / "val.txt")


def test_results_empty_files_and_changes_are_read(tmp_path):
    assert onecopy.KITTI(write_frame(tmp_path, ""))[0]["objects"] == []
    results = write_frame(tmp_path, LABEL + " 0.9") / "label_2"
    assert onecopy.KITTI(tmp_path)[0]["objects"][0]["score"] == 0.9
    results = results.rename(tmp_path / "results")
    assert onecopy.KITTI(tmp_path)[0]["objects"] is None
    assert onecopy.KITTI(tmp_path, labels=results)[0]["objects"][0]["location"] == [-0.5, 1.7, 12]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_read_alike(tmp_path, encoding):
    clean = exact(onecopy.KITTI(write_frame(tmp_path))[0])
    write_frame(tmp_path, LABEL.replace(" ", "\t") + " \r\n\r\n", CALIBRATION.replace("\n", "\r\n"), encoding)
    (tmp_path / "label_2/._000007.txt").write_bytes(b"\0\5")
    assert [exact(frame) for frame in onecopy.KITTI(tmp_path)] == [clean]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"label": f"{LABEL}\nCar 0 0"},
            path_pattern("label_2/000007.txt") + ": line 2: expected 15 fields.*found 3",
        ),
        ({"label": LABEL.replace("Car", "Big car")}, "line 1: expected a number for truncated, found 'car'"),
        ({"label": LABEL.replace("1.6", "1,6")}, "line 1: expected a number for width"),
        ({"label": LABEL.replace(" 0 ", " 0.5 ")}, "line 1: expected a whole number for occluded"),
        (
            {"calibration": "P2: 1 2 3"},
            path_pattern("calib/000007.txt") + ": line 1: expected 12 numbers for P2, found 3",
        ),
        ({"calibration": CALIBRATION * 2}, "line 4: .*found P2 again"),
        ({"calibration": LABEL}, "line 1: expected a new name, a colon"),
        ({"calibration": ""}, "empty file"),
        ({"label": "é", "encoding": "latin-1"}, "byte 0: expected text"),
    ],
)
def test_malformed_line_is_named(tmp_path, files, message):
    with pytest.raises(onecopy.Error, match=message):
        onecopy.KITTI(write_frame(tmp_path, **files))


def test_wrong_folder_and_missing_label_file_are_named(tmp_path):
    with pytest.raises(onecopy.Error, match="expected a folder with calib"):
        onecopy.KITTI(tmp_path)
    (write_frame(tmp_path) / "calib/000008.txt").write_text(CALIBRATION)
    with pytest.raises(onecopy.Error, match=path_pattern("label_2/000008.txt") + ": expected this file"):
        onecopy.KITTI(tmp_path)
