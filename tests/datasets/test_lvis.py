"""onecopy.LVIS beside the lvis package's own, on real annotations."""

import json
from multiprocessing.reduction import ForkingPickler

import lvis
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onecopy
from sample_coco import write_coco
from support import DATA, exact, needs_data

PATH = DATA / "lvis/lvis_val_100.json"


@pytest.fixture(scope="module")
def original():
    return lvis.LVIS(PATH)


@needs_data
def test_attributes_and_whole_tables_are_equal(original):
    ours = onecopy.LVIS(PATH)
    assert len(ForkingPickler.dumps(ours)) < 2000
    for name in ("anns", "imgs", "cats", "img_ann_map", "cat_img_map"):
        assert exact(list(getattr(ours, name).items())) == exact(list(getattr(original, name).items()))
    for name in ("load_anns", "load_imgs", "load_cats"):
        assert getattr(ours, name)(None) == getattr(original, name)(None)
    assert (ours.get_img_ids(), ours.get_cat_ids()) == (original.get_img_ids(), original.get_cat_ids())
    assert ours.dataset == original.dataset
    assert np.array_equal(
        ours.ann_to_mask(ours.load_anns()[0]), original.ann_to_mask(original.load_anns()[0])
    )


@needs_data
@settings(max_examples=15)
@given(st.data())
def test_queries_between_edits_are_equal(original, data):
    pair = onecopy.LVIS(PATH), lvis.LVIS(PATH)
    images = st.none() | st.lists(st.sampled_from([*original.imgs, -1]), max_size=30)
    categories = st.none() | st.lists(st.sampled_from(list(original.cat_img_map)), max_size=60)
    for _ in range(5):
        query = data.draw(st.tuples(images, categories, st.sampled_from([None, [100, 5000]])))
        answers = []
        for api in pair:
            try:
                found = api.load_anns(api.get_ann_ids(*query))
            except TypeError:
                found = []
            answers.append((exact(found), list(api.img_ann_map)))
            for record in found[::3]:
                record["area"] = 0
        assert answers[0] == answers[1]


@needs_data
@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_real_results_and_evaluation_give_identical_numbers(monkeypatch, kind):
    monkeypatch.setattr(np, "float", float, raising=False)  # lvis 0.5.3 predates its removal
    numbers = []
    for api in (onecopy.LVIS(PATH), lvis.LVIS(PATH)):
        results = [
            {
                "image_id": a["image_id"],
                "category_id": a["category_id"],
                "score": a["id"] % 7 / 7,
                "bbox": [v + a["id"] % 4 for v in a["bbox"]],
            }
            for a in json.loads(PATH.read_bytes())["annotations"]
        ]
        evaluation = lvis.LVISEval(api, lvis.LVISResults(api, results), kind)
        evaluation.run()
        numbers.append(evaluation.get_results())
    assert numbers[0] == numbers[1]
    assert numbers[0]["AP"] > 0.01


def test_file_that_lacks_a_table_is_named(tmp_path):
    path = write_coco(tmp_path, [])
    path.write_text('{"images": []}')
    with pytest.raises(KeyError, match=r'coco.json: \$: expected "annotations"'):
        onecopy.LVIS(path)
