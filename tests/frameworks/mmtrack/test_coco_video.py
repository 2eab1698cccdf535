"""onecopy.CocoVID beside mmtracking's own, on the same files."""

import json
import random
from multiprocessing.reduction import ForkingPickler

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mmtrack.datasets import CocoVideoDataset
from mmtrack.datasets.parsers import CocoVID

import onecopy
import replay
from replay import COPIES, play, step, sweep_at_once
from sample_videos import write_videos
from support import DATA, needs_data

pytestmark = pytest.mark.filterwarnings("ignore:onecopy")


def whole(coco):
    added = ["videos", "vidToImgs", "vidToInstances", "instancesToImgs", "img_ann_map", "cat_img_map"]
    return replay.whole(coco, replay.COCO_INDEXES + added)


@needs_data
@pytest.mark.parametrize("as_video", [False, True])
def test_every_real_file_gives_what_mmtracking_gives(as_video):
    compared = 0
    for path in sorted([*DATA.glob("cocovid/**/*.json"), *DATA.glob("coco/annotations/inst*.json")]):
        try:
            theirs = CocoVID(str(path), as_video)
        except (AssertionError, KeyError):
            with pytest.raises(onecopy.Error, match=path.name):
                onecopy.CocoVID(path, as_video)
        else:
            ours = onecopy.CocoVID(path, as_video)
            assert whole(ours) == whole(theirs), path
            assert len(ForkingPickler.dumps(onecopy.CocoVID(path, as_video))) < 2000
            compared += 1
    assert compared >= 5


ids, rows = st.integers(0, 5), st.integers(0, 11)
fields = st.sampled_from(["id", "frame_id", "video_id", "instance_id", "filename"])
STEPS = [
    step(lambda c, v: c.get_vid_ids(v), ids | st.lists(ids)),
    step(lambda c, v: c.load_vids(v), ids | st.lists(ids, max_size=2)),
    step(lambda c, v: [c.get_img_ids_from_vid(v), c.get_ins_ids_from_vid(v)], ids),
    step(lambda c, i: c.get_img_ids_from_ins_id(i), ids),
    step(lambda c, i: c.load_anns(c.get_ann_ids(img_ids=[i], cat_ids=c.get_cat_ids(cat_names=["a"]))), ids),
    step(lambda c, k: c.load_imgs(c.get_img_ids(cat_ids=k)), ids),
    step(
        lambda c, m, r, f, v: c.dataset[m][r].update({f: v}),
        st.sampled_from(["images", "annotations"]),
        rows,
        fields,
        ids,
    ),
    step(lambda c, r, f: c.dataset["annotations"][r].pop(f), rows, fields),
    step(lambda c, v: c.vidToImgs[v].pop(), ids),
    step(lambda c, v: c.get_ins_ids_from_vid(v).append(9), ids),
    step(lambda c: c.createIndex()),
]
CHANGES = {
    "whole": lambda content: None,
    "stills": lambda content: content.pop("videos"),
    "some untracked": lambda content: [record.pop("instance_id") for record in content["annotations"][::3]],
    "no video ids": lambda content: [record.pop("video_id") for record in content["annotations"]],
}


@pytest.mark.parametrize("change", CHANGES)
@settings(max_examples=250)
@given(script=st.lists(st.one_of(*STEPS, *COPIES), min_size=3, max_size=15))
def test_any_queries_and_edits_give_mmtrackings_answers(tmp_path, monkeypatch, change, script):
    sweep_at_once(monkeypatch)
    path = tmp_path / "videos.json"
    if not path.exists():
        content = json.loads(write_videos(tmp_path, [5, 1, 7]).read_text())
        CHANGES[change](content)
        path.write_text(json.dumps(content))
    assert play(onecopy.CocoVID(path, True), script, whole) == play(CocoVID(str(path), True), script, whole)


@given(
    frame_range=st.integers(0, 9) | st.tuples(st.integers(-4, 0), st.integers(0, 4)).map(list),
    stride=st.integers(1, 3),
    num_ref_imgs=st.sampled_from([2, 4]),
    filter_key_img=st.booleans(),
    method=st.sampled_from(
        ["uniform", "bilateral_uniform", "test_with_adaptive_stride", "test_with_fix_stride"]
    ),
    return_key_img=st.booleans(),
)
def test_reference_frames_are_those_that_mmtracking_draws(tmp_path, **options):
    path = write_videos(tmp_path, [12, 1, 3])
    dataset = CocoVideoDataset(ann_file=str(path), classes=["a"], pipeline=[], test_mode=True)
    drawn = []
    for coco, owner in ((dataset.coco, dataset), (ours := onecopy.CocoVID(path), ours)):
        random.seed(0)
        for image in coco.imgs.values():
            image["filename"] = image["file_name"]
        drawn.append(repr([owner.ref_img_sampling(image, **options) for image in coco.imgs.values()]))
    assert drawn[0] == drawn[1]
