"""`show` draws lidar frames with their boxes, and `check` names their bad point files."""

import contextlib
import json
import math
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from onecopy._cli.main import main
from onecopy._diagnose.contact_sheet import colour_of
from onecopy._diagnose.lidar_tiles import draw_frame
from onecopy._formats import Request, detect
from onecopy._formats.lidar import Box, Frame, read_lidar
from sample_formats import write, write_image
from sample_scenes import VERSION, write_scenes
from support import DATA, needs_data

CAR = Box("car", 10, 2, -1.5, 4, 2, 1.5, 0.5)
CENTRED = [10, 2, -0.75, 4, 2, 1.5, 0.5]
# The camera is 1 m ahead of the lidar, and looks along its x.
TO_CAMERA = [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, -1], [0, 0, 0, 1]]
IN_CAMERA = [-2, 1.5, 9, 4, 1.5, 2, -0.5 - math.pi / 2]


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("warnings.showwarning", None)  # the command replaces it, and this puts it back

    def command(name, *arguments):
        out = ["--out", tmp_path / "sheet.png"] if name == "show" else []
        status = main(list(map(str, [name, *arguments, *out, "--json", "--allow-pickle"])))
        return status, json.loads(capsys.readouterr().out)

    return command


def faults(answer):
    return {each["kind"]: [Path(at["place"]).name for at in each["places"]] for each in answer["findings"]}


@contextlib.contextmanager
def changed(values, at, value):
    before, values[at] = values[at], value
    try:
        yield
    finally:
        values[at] = before


def frames_of(path):
    return read_lidar(detect(Request(path=str(path), allows_pickle=True))).frames


def scan(path, columns=5, count=7):
    return write(path, np.ones((count, columns), np.float32).tobytes())


def infos(root, samples, dataset="nuscenes"):
    metainfo = {"dataset": dataset, "categories": {"car": 0}}
    return write(root / "infos.pkl", pickle.dumps({"metainfo": metainfo, "data_list": samples}))


def sample(name, box=CENTRED, columns=5, sweeps=(), **more):
    return {
        "lidar_points": {"lidar_path": name, "num_pts_feats": columns},
        "lidar_sweeps": [{"lidar_points": {"lidar_path": f"./data/nuscenes/{each}"}} for each in sweeps],
        "instances": [{"bbox_3d": box, "bbox_label_3d": 0}],
        **more,
    }


def kitti_folder(root, frames=("000000",)):
    x, y, z, length, height, width, turn = IN_CAMERA
    matrix = " ".join(map(str, np.ravel(TO_CAMERA[:3])))
    for frame in frames:
        lines = f"car 0 0 0 1 1 9 9 {height} {width} {length} {x} {y} {z} {turn}\n"
        write(root / f"label_2/{frame}.txt", lines + "DontCare 0 0 0 1 1 9 9 -1 -1 -1 -1000 -1000 -1000 -10")
        write(root / f"calib/{frame}.txt", f"R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: {matrix}")
        scan(root / f"velodyne/{frame}.bin", 4)
    return root


def kitti_infos(root):
    scan(root / "training/velodyne_reduced/0.bin", 4)
    images = {"CAM2": {"lidar2cam": TO_CAMERA}, "R0_rect": np.eye(4).tolist()}
    return infos(root, [sample("0.bin", IN_CAMERA, 4, images=images)], "kitti")


def older_kitti_infos(root):
    scan(root / "training/velodyne/0.bin", 4)
    columns = {"location": [IN_CAMERA[:3]], "dimensions": [IN_CAMERA[3:6]], "rotation_y": IN_CAMERA[6:]}
    info = {
        "point_cloud": {"velodyne_path": "training/velodyne/0.bin", "num_features": 4},
        "calib": {"R0_rect": np.eye(4), "Tr_velo_to_cam": np.array(TO_CAMERA)},
        "annos": {"name": np.array(["car"]), **columns},
    }
    return write(root / "infos.pkl", pickle.dumps([info]))


def nuscenes_infos(root):
    scan(root / "samples/LIDAR_TOP/0.pcd.bin")
    return infos(root, [sample("0.pcd.bin", columns=4)])


def older_nuscenes_infos(root, box=CENTRED):
    scan(root / "samples/LIDAR_TOP/0.pcd.bin")
    info = {
        "lidar_path": "./data/samples/LIDAR_TOP/0.pcd.bin",
        "gt_boxes": np.array([box]),
        "gt_names": ["car"],
    }
    return write(root / "infos.pkl", pickle.dumps({"infos": [info]}))


def oldest_nuscenes_infos(root):
    return older_nuscenes_infos(root, [10, 2, -0.75, 2, 4, 1.5, -0.5 - math.pi / 2])


def lyft_infos(root):
    scan(root / "v1.01-train/lidar/0.bin")
    return infos(root, [sample("0.bin")], "lyft")


def custom_infos(root):
    scan(root / "points/0.bin", 6)
    return infos(root, [sample("0.bin", list(CAR[1:]), 6)], "mine")


def tables(root):
    """The car heads along the world's y, and its lidar is turned back by a quarter."""

    def turned(angle):
        return [math.cos(angle / 2), 0, 0, math.sin(angle / 2)]

    def place(tables):
        tables["category"][0]["name"] = "car"
        tables["calibrated_sensor"][0].update(rotation=turned(-math.pi / 2), translation=[1, 0, 2])
        tables["ego_pose"][0].update(rotation=turned(math.pi / 2), translation=[100, 200, 0])
        del tables["sample_annotation"][1:]
        box = {"translation": [110, 203, 1.25], "size": [2, 4, 1.5], "rotation": turned(0.5)}
        tables["sample_annotation"][0].update(box, next="")
        del tables["instance"][1:]

    write_scenes(root, place)
    return root


FORMS = [
    *(kitti_folder, kitti_infos, older_kitti_infos, tables, nuscenes_infos, older_nuscenes_infos),
    *(oldest_nuscenes_infos, lyft_infos, custom_infos),
]


@pytest.mark.parametrize("make", FORMS)
def test_every_form_gives_the_same_box_and_names_a_cut_file(tmp_path, run, make):
    path = make(tmp_path)
    frame = frames_of(path)[0]
    [box] = frame.boxes()
    assert (box.name, box[1:]) == ("car", pytest.approx(CAR[1:]))
    assert run("show", path, "--limit", 1)[1]["frames"] == [
        {"id": frame.id, "file_name": frame.path, "faults": []}
    ]
    assert run("check", path)[1]["findings"] == []

    write(Path(frame.path), Path(frame.path).read_bytes()[:-4])
    status, answer = run("check", path)
    [finding] = answer["findings"]
    assert (status, finding["kind"], finding["count"]) == (3, "damaged-file", 1)
    assert Path(frame.path).name in str(finding["places"])
    status, answer = run("show", path, "--flagged")
    assert (status, [each["faults"] for each in answer["frames"]]) == (3, [["damaged-file"]])


@pytest.mark.parametrize("side", [math.nan, math.inf, 0, -2])
@pytest.mark.parametrize("make", [kitti_folder, kitti_infos, older_kitti_infos, nuscenes_infos, lyft_infos])
def test_a_box_with_a_bad_side_is_an_error(tmp_path, run, make, side):
    # The forms hold these very lists.
    with changed(IN_CAMERA, 3, side), changed(CENTRED, 3, side):
        path = make(tmp_path)
    status, answer = run("check", path)
    assert (status, faults(answer)) == (3, {"bad-3d-box": [Path(frames_of(path)[0].path).name]})
    assert [each["faults"] for each in run("show", path, "--flagged")[1]["frames"]] == [["bad-3d-box"]]


def test_boxes_that_training_leaves_out_may_have_any_size(tmp_path, run):
    scan(tmp_path / "points/0.bin")
    instances = [{"bbox_3d": [0, 0, 0, -1, -1, -1, 0], "bbox_label_3d": -1}]
    assert run("check", infos(tmp_path, [sample("0.bin", instances=instances)]))[1]["findings"] == []


def test_only_listed_frames_need_a_reduced_file(tmp_path, run):
    root = kitti_folder(tmp_path / "training", ["000000", "000001", "000002"])
    write(tmp_path / "ImageSets/train.txt", "000000")
    write(tmp_path / "ImageSets/val.txt", "000001")
    scan(root / "velodyne_reduced/000000.bin", 4)
    kitti_folder(tmp_path / "testing", ["000003", "000004"])
    write(tmp_path / "ImageSets/test.txt", "000003")
    scan(tmp_path / "testing/velodyne_reduced/000003.bin", 4)
    assert faults(run("check", tmp_path)[1]) == {"missing-file": ["000001.bin"]}


def test_each_bad_key_frame_and_sweep_is_named_once(tmp_path, run):
    for name in ("samples/LIDAR_TOP/a.bin", "sweeps/LIDAR_TOP/good.bin"):
        scan(tmp_path / name)
    scan(tmp_path / "sweeps/LIDAR_TOP/cut.bin", 4)
    scan(tmp_path / "sweeps/LIDAR_TOP/empty.bin", count=0)
    sweeps = [f"sweeps/LIDAR_TOP/{name}.bin" for name in ("good", "cut", "empty", "gone")]
    samples = [sample("a.bin", sweeps=sweeps), sample("b.bin", sweeps=["samples/LIDAR_TOP/a.bin", *sweeps])]
    assert faults(run("check", infos(tmp_path, samples))[1]) == {
        "missing-file": ["b.bin", "gone.bin"],
        "damaged-file": ["cut.bin"],
        "empty-point-file": ["empty.bin"],
    }


def test_a_database_is_checked_by_the_columns_that_its_files_have(tmp_path, run):
    counts = {"a": 7, "b": 3, "none": 0, "cut": 5, "gone": 5}
    objects = [
        {"path": f"database/{name}.bin", "num_points_in_gt": count, "box3d_lidar": np.array(CAR[1:])}
        for name, count in counts.items()
    ]
    for name in ("a", "b", "none", "cut"):
        scan(tmp_path / f"database/{name}.bin", 4 if name == "cut" else 6, counts[name])
    path = write(tmp_path / "dbinfos.pkl", pickle.dumps({"bus": [], "car": objects}))
    assert faults(run("check", path)[1]) == {"missing-file": ["gone.bin"], "damaged-file": ["cut.bin"]}
    assert frames_of(path)[0].boxes() == [CAR._replace(x=0, y=0, bottom=0)]
    assert len(run("show", path)[1]["frames"]) == 5


def test_cameras_alone_get_one_warning_and_no_empty_tiles(tmp_path, run):
    write_image(tmp_path / "a.png")
    images = {"CAM_FRONT": {"img_path": "a.png"}}
    path = infos(tmp_path, [sample(f"{number}.bin", images=images) for number in range(3)])
    status, answer = run("check", path, tmp_path)
    assert (status, faults(answer)) == (0, {"no-point-files": ["0.bin"]})
    answer = run("show", path)[1]
    assert (len(answer["images"]), answer["frames"]) == (3, [])

    write_scenes(tmp_path)
    shutil.rmtree(tmp_path / "sweeps/LIDAR_TOP")
    status, answer = run("check", tmp_path / VERSION, tmp_path)
    assert (status, [(each["kind"], each["count"]) for each in answer["findings"]]) == (
        0,
        [("no-point-files", 1)],
    )


def test_without_cameras_missing_points_are_errors(tmp_path, run):
    status, answer = run("check", infos(tmp_path, [sample("a.bin"), sample("b.bin")]))
    assert (status, faults(answer)) == (3, {"missing-file": ["a.bin", "b.bin"]})


def test_frames_are_chosen_by_split_id_and_file_name(tmp_path, run):
    kitti_folder(tmp_path / "training", ["000000", "000001", "000002"])
    write(tmp_path / "ImageSets/train.txt", "000002\n000001")
    write(tmp_path / "ImageSets/val.txt", "000000")
    for options, wanted in (
        ([], ["000002", "000001"]),
        (["--split", "val"], ["000000"]),
        (["--ids", "000001", "000002.bin"], ["000001", "000002"]),
    ):
        assert [each["id"] for each in run("show", tmp_path, *options)[1]["frames"]] == wanted


def test_a_box_is_drawn_where_its_points_are_with_its_heading(tmp_path):
    points = np.array([[-20, -20, 0], [20, 20, 0]] * 5 + [[np.nan, 0, 0], [1e30, 0, 0]], np.float32)
    path = write(tmp_path / "0.bin", points.tobytes())
    boxes = [Box("", 10, 5, 0, 8, 4, 1, math.pi / 2), Box("", math.nan, 0, 0, 1, 1, 1, 0)]
    tile = draw_frame(Frame(0, str(path), 3, lambda: boxes), "", 448, {})
    # The view is 44.8 m wide, so a metre is 10 pixels.
    rows, columns = np.nonzero((np.array(tile)[30 + 20 :, :448] == colour_of(0)).all(axis=2))
    x, y = (columns - 224) / 10, (224 - 20 - rows) / 10
    assert [x.min(), x.max(), y.min(), y.max()] == pytest.approx([8, 12, 1, 9.5], abs=0.15)
    assert x[y > 9.2] == pytest.approx(10, abs=0.15)


def test_a_frame_with_broken_labels_is_still_drawn(tmp_path, run):
    write(kitti_folder(tmp_path) / "calib/000000.txt", "P0: 1")
    assert len(run("show", tmp_path)[1]["frames"]) == 1
    assert Image.open(tmp_path / "sheet.png").width > 960


def points_in_boxes(frame, path):
    points = np.fromfile(path, np.float32).reshape(-1, frame.columns)
    return [int(box.holds(points).sum()) for box in frame.boxes()]


@needs_data
def test_real_boxes_hold_the_points_that_their_files_count():
    path = DATA / "kitti/training/velodyne/000000.bin"
    assert points_in_boxes(frames_of(DATA / "kitti/mmdet3d/kitti_infos_train.pkl")[0], path) == [377]
    assert points_in_boxes(frames_of(DATA / "kitti")[0], path) == pytest.approx([377], abs=2)

    [path] = DATA.glob("nuscenes/keyframe/*.pkl")
    counted = [each["num_lidar_pts"] for each in pickle.loads(path.read_bytes())["data_list"][0]["instances"]]
    [frame] = frames_of(path)
    # nuScenes counted them in boxes that may tilt.
    assert np.abs(np.subtract(points_in_boxes(frame, frame.path), counted)).sum() < 0.05 * sum(counted)


@needs_data
@pytest.mark.parametrize("path", sorted(DATA.glob("*/*/*.pkl")), ids=lambda path: path.name)
def test_real_pickles_are_drawn(run, path):
    status, answer = run("show", path, "--ids", 0)
    assert (status, len(answer["frames"])) == (0, 1)


@needs_data
def test_lyfts_upside_down_lidars_are_not_drawn():
    [frame] = frames_of(DATA / "nuscenes/lyft")
    assert ("_lidar1_" in frame.path, len(frame.boxes())) == (True, 4)
