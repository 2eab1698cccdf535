"""onecopy.NuScenes and LyftDataset beside the devkit's and the SDK's own, on the same files."""

import json
import pickle
import shutil
from multiprocessing.reduction import ForkingPickler

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lyft_dataset_sdk.lyftdataset import LyftDataset
from nuscenes import NuScenes
from nuscenes.eval.detection.config import config_factory
from nuscenes.eval.detection.evaluate import DetectionEval
from nuscenes.utils.data_classes import LidarPointCloud, RadarPointCloud
from PIL import Image

import onecopy
from children import run_python
from replay import COPIES, play, real, share_everything, step, sweep_at_once
from sample_datasets import Calls
from sample_scenes import SCENES, VERSION, token, write_scenes
from support import DATA, exact, needs_data, path_pattern

matplotlib.use("agg")
LYFT = DATA / "nuscenes/lyft"


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("nuscenes"))


def whole(nusc):
    def shown(record):
        return {**record, "mask": vars(record["mask"])} if "mask" in record else record

    tables = {name: [*map(shown, getattr(nusc, name))] for name in nusc.table_names}
    indexes = {name: [*map(list, index.items())] for name, index in nusc._token2ind.items()}
    others = {key: value for key, value in sorted(vars(nusc).items()) if "map" in key and key != "map"}
    return exact(real([tables, indexes, others]))


def test_tables_added_fields_and_indexes_are_the_devkits(scenes):
    ours = onecopy.NuScenes(*scenes)
    assert isinstance(ours, NuScenes)
    assert whole(ours) == whole(NuScenes(*scenes)) == whole(copied := pickle.loads(pickle.dumps(ours)))
    assert copied.explorer.nusc is copied


@needs_data
def test_real_small_tables_pickle_within_two_kilobytes(tmp_path):
    def use_real_tables(tables):
        for name in ("category", "log", "map", "scene", "attribute", "visibility"):
            tables[name] = json.loads((DATA / f"nuscenes/trainval_partial/{name}.json").read_bytes())
        for record in tables["instance"]:
            record["category_token"] = tables["category"][17]["token"]
        (tmp_path / "maps").mkdir()
        for record in tables["map"]:
            (tmp_path / record["filename"]).touch()

    arguments = write_scenes(tmp_path, use_real_tables)
    ours = onecopy.NuScenes(*arguments)
    assert whole(ours) == whole(NuScenes(*arguments))
    assert len(ForkingPickler.dumps(ours)) < 2000


@needs_data
@pytest.mark.parametrize("missing", [[], ["instance", "sample_annotation"]])
def test_real_lyft_tables_are_the_sdks(tmp_path, missing):
    tables = shutil.copytree(
        LYFT / "v1.01-train", tmp_path / "t", ignore=lambda *_: [f"{m}.json" for m in missing]
    )
    ours, theirs = onecopy.LyftDataset(LYFT, tables, False), LyftDataset(LYFT, tables, False)
    assert isinstance(ours, LyftDataset)
    assert whole(ours) == whole(theirs) == whole(pickle.loads(pickle.dumps(ours)))
    sweeps = theirs.sample[0]["data"].values()
    assert repr([*map(ours.get_sample_data, sweeps)]) == repr([*map(theirs.get_sample_data, sweeps)])
    if not missing:
        assert whole(onecopy.NuScenes("v1.01-train", LYFT, False)) == whole(
            NuScenes("v1.01-train", LYFT, False)
        )


tables = st.sampled_from(
    ["sample", "sample_data", "sample_annotation", "instance", "category", "sensor", "log"]
)
rows = st.integers(0, 3)
fields = st.sampled_from(["token", "channel", "category_name", "name", "is_key_frame", "anns", "mine"])
values = st.sampled_from([False, 0, "CAM_FRONT", "vehicle.car"])
STEPS = [
    step(lambda n, t, r: n.get(t, getattr(n, t)[r]["token"]) is getattr(n, t)[r], tables, rows),
    step(lambda n, t, r: getattr(n, t)[r], tables, rows),
    step(lambda n, t, f, v: n.field2token(t, f, v), tables, fields, values),
    step(lambda n, t: n.get(t, "nothing"), tables),
    step(lambda n, t, r, f, v: getattr(n, t)[r].update({f: v}), tables, rows, fields, values),
    step(lambda n, t, r, f: getattr(n, t)[r].pop(f), tables, rows, fields),
    step(lambda n, r: n.sample[r]["data"].pop("CAM_FRONT"), rows),
    step(lambda n: n.sample_annotation.pop()),
    step(lambda n: n.colormap.clear()),
    step(lambda n: setattr(n, "sample", n.sample[::-1])),
    step(lambda n: n.__make_reverse_index__(False)),
]


@settings(max_examples=200)
@given(st.lists(st.one_of(*STEPS, *COPIES), min_size=2, max_size=12))
def test_any_queries_and_edits_give_the_devkits_answers(scenes, monkeypatch, script):
    sweep_at_once(monkeypatch)
    assert play(onecopy.NuScenes(*scenes), script, whole) == play(NuScenes(*scenes), script, whole)


def test_the_devkits_own_object_is_shared(scenes, monkeypatch):
    share_everything(monkeypatch)
    dataset = onecopy.share(Calls(1, NuScenes(*scenes).get))
    nusc = dataset.function.__self__
    assert type(nusc.sample_data) is not list
    assert whole(nusc) == whole(NuScenes(*scenes))


def test_geometry_rendering_and_evaluation_are_identical(scenes, tmp_path, capsys):
    def results(nusc):
        sample = nusc.get("sample", token(SCENES[0], 1))
        pictures = []
        for channel in ("CAM_FRONT", "LIDAR_TOP"):
            nusc.render_sample_data(
                sample["data"][channel], out_path=tmp_path / "p.png", verbose=False, underlay_map=False
            )
            pictures.append(np.array(Image.open(tmp_path / "p.png")))
        nusc.get_sample_lidarseg_stats(sample["token"], gt_from="panoptic")
        nusc.list_categories()
        detections = {record["token"]: [] for record in nusc.sample}
        for box in nusc.sample_annotation:
            guess = {"detection_name": "car", "detection_score": box["translation"][2], "attribute_name": ""}
            detections[box["sample_token"]].append({**box, **guess, "velocity": [1, 0]})
        (tmp_path / "results.json").write_text(json.dumps({"meta": {}, "results": detections}))
        config = config_factory("detection_cvpr_2019")
        evaluation = DetectionEval(nusc, config, tmp_path / "results.json", "mini_val", str(tmp_path), False)
        scores = evaluation.evaluate()[0].serialize() | {"eval_time": 0}
        assert scores["mean_ap"] > 0
        boxes = [nusc.get_sample_data(record["token"]) for record in nusc.sample_data]
        sweeps = LidarPointCloud.from_file_multisweep(nusc, sample, "LIDAR_TOP", "LIDAR_TOP")[0].points
        return (
            exact([*pictures, sweeps]),
            repr(boxes),
            json.dumps(scores, default=list),
            capsys.readouterr().out,
        )

    assert results(onecopy.NuScenes(*scenes)) == results(NuScenes(*scenes))


def test_point_clouds_are_the_devkits_and_bad_ones_are_named(tmp_path):
    nusc = onecopy.NuScenes(*write_scenes(tmp_path))
    lidar, camera, radar = nusc.sample[0]["data"].values()
    paths = [nusc.get_sample_data_path(sweep) for sweep in (lidar, radar)]
    assert exact(nusc.load_points(lidar)[:, :4]) == exact(LidarPointCloud.from_file(paths[0]).points.T)
    assert (
        nusc.load_points(radar).tolist()
        == RadarPointCloud.from_file(paths[1], *[range(64)] * 3).points.T.tolist()
    )
    for sweep, path, problem in zip(
        (lidar, radar), paths, ("leaves 10 over", "4 points, found 3"), strict=True
    ):
        (tmp_path / path).write_bytes((tmp_path / path).read_bytes()[:-10])
        with pytest.raises(onecopy.Error, match=f"{path_pattern(path)}: .*{problem}"):
            nusc.load_points(sweep)
    with pytest.raises(onecopy.Error, match="jpg: expected a point cloud"):
        nusc.load_points(camera)


def test_what_the_devkit_accepts_gives_its_answers_and_repeats_get_one_warning(tmp_path):
    def change(tables):
        tables["sample"].append(tables["sample"][0] | {"timestamp": 5})
        tables["sample_data"][1] |= {"sample_token": "of no sample", "channel": "mine"}
        tables["ego_pose"] *= 2

    arguments = write_scenes(tmp_path, change)
    with pytest.warns(RuntimeWarning, match=r"30 in ego_pose.json, 1 in sample.json") as caught:
        assert whole(onecopy.NuScenes(*arguments)) == whole(NuScenes(*arguments))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.pop("ego_pose"), "ego_pose.json: expected the table"),
        (lambda t: t.update(scene={"a": 1}), r"scene.json: \$: expected a list"),
        (
            lambda t: t["sample_data"][4].pop("token"),
            r'sample_data.json: \$\[4\]: expected a record with "token"',
        ),
        (
            lambda t: t["instance"].pop(1),
            r"sample_annotation.json: \$\[3\].instance_token: .* of instance.json",
        ),
        (lambda t: t["sample_data"][2].update(sample_token="x"), r"sample_data.json: \$\[2\].sample_token"),
        (lambda t: t["category"].pop(1), r"instance.json: \$\[1\].category_token"),
        (lambda t: t["sensor"].pop(), r"calibrated_sensor.json: \$\[2\].sensor_token"),
        (lambda t: t["map"][0].pop("log_tokens"), 'map.json: .*"log_tokens"'),
    ],
)
def test_bad_table_is_named_with_its_place(tmp_path, change, message):
    with pytest.raises(onecopy.Error, match=message):
        onecopy.NuScenes(*write_scenes(tmp_path, change))


def test_wrong_folder_and_cut_file_are_named(tmp_path):
    arguments = write_scenes(tmp_path)
    with pytest.raises(AssertionError, match=r"Database version not found: .*v1.0-test"):
        onecopy.NuScenes("v1.0-test", tmp_path)
    (tmp_path / VERSION / "sample.json").write_text('[\n{"token": ')
    with pytest.raises(onecopy.Error, match=r"sample.json: line 2"):
        onecopy.NuScenes(*arguments)


def test_edits_reach_spawned_workers_and_the_devkit_is_not_needed(scenes):
    code = """
        import sys
        sys.modules["nuscenes"] = None
        import onecopy
        from sample_datasets import Calls
        nusc = onecopy.NuScenes(*sys.argv[1:])
        nusc.sample_annotation[0]["category_name"] = "edited"
        try:
            nusc.get_boxes("a")
        except ImportError as error:
            print(error)
        tokens = nusc.sample[0]["anns"]
        dataset = Calls(2, lambda i: nusc.get("sample_annotation", tokens[i])["category_name"])
        print(*onecopy.DataLoader(dataset, None, num_workers=1, multiprocessing_context="spawn"))
    """
    output = run_python(code, *scenes[:2])
    assert "pip install nuscenes-devkit" in output
    assert output.endswith("edited human.pedestrian.adult")
