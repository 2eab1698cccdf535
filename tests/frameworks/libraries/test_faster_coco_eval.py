"""faster-coco-eval's annotations are shared under `onecopy run`, and it answers as it does without."""

import json

import pytest

from children import run_hooked, run_python
from sample_coco import write_coco

STARTS = {
    "under its own name": "from faster_coco_eval import COCO",
    "as pycocotools": "import faster_coco_eval as f; f.init_as_pycocotools()\n"
    "from pycocotools.coco import COCO",
    "as pycocotools, before the hooks": "import faster_coco_eval as f; f.init_as_pycocotools()\n"
    "import onecopy, sys; 'hooked' in sys.argv and onecopy.install(); from pycocotools.coco import COCO",
}
PROGRAM = """
import copy, hashlib, json, pathlib, pickle, sys, warnings
import yaml
from faster_coco_eval import COCOeval_faster

def report(value):
    print(hashlib.md5(repr(value).encode()).hexdigest())

path = pathlib.Path(sys.argv[1])
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", UserWarning)
    truth = COCO(path, use_deepcopy=True)
print([str(each.message)[:21] for each in caught if each.category is UserWarning])
report([sorted(vars(truth)), truth.annotation_file, truth.use_deepcopy, dict(truth), truth.cat_img_map[1]])
report([truth.get_ann_ids(img_ids=[3, 1, 3], iscrowd=False), truth.getImgIds(catIds=2), truth.load_imgs(4)])
report(COCO(json.loads(path.read_text())).getAnnIds(catIds=[1]))
report(truth.loadRes(COCO(path).dataset["annotations"]).anns[5])
report([yaml.safe_dump([truth.dataset, truth.imgs, truth.imgs]), json.dumps(truth.catToImgs)])
found = [{**box, "score": box["id"] % 7 / 7, "bbox": [side + 1 for side in box["bbox"]]}
         for box in json.loads(path.read_text())["annotations"][::2]]
for kind in ("bbox", "segm"):
    evaluation = COCOeval_faster(truth, truth.loadRes(copy.deepcopy(found)), kind, extra_calc=True)
    evaluation.run()
    assert evaluation.stats[0] > 0.05
    report([evaluation.stats.tolist(), evaluation.eval["precision"].tolist(), list(truth.anns.values())])
print(b"onecopy" in pickle.dumps(truth), type(truth.anns) is dict)
"""


def write_boxes(folder, image_id=int):
    boxes = [
        {
            "id": i,
            "image_id": image_id(i % 40),
            "category_id": 1 + i % 2,
            "bbox": [i % 30, 2, 20, 30],
            "area": 600,
            "iscrowd": 0,
            "segmentation": [[i % 30, 2, 50, 2, 50, 32]],
        }
        for i in range(600)
    ]
    images = [{"id": image_id(i), "width": 64, "height": 48} for i in range(40)]
    return write_coco(folder, images, boxes, [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}])


@pytest.mark.parametrize("start", STARTS)
def test_it_is_shared_and_gives_equal_answers_scores_and_files(tmp_path, start):
    code, path = STARTS[start] + PROGRAM, write_boxes(tmp_path)
    plain = run_python(code, path)
    if start.endswith("before the hooks"):
        output = run_python(code, path, "hooked")
    else:
        output, [notice] = run_hooked(code, path)
        assert "replaced faster-coco-eval's COCO" in notice
    assert plain.startswith("['Found annotation id 0']")
    assert (output, plain[-10:]) == (plain.removesuffix("True") + "False", "False True")


def test_ids_that_it_rewrites_are_left_to_it_and_that_is_said(tmp_path):
    code = """
        import json, sys
        from faster_coco_eval import COCO
        print(json.dumps(COCO(sys.argv[1]).imgToAnns[3]))
    """
    path = write_boxes(tmp_path, float)
    output, [notice] = run_hooked(code, path)
    assert output == run_python(code, path)
    assert type(json.loads(output)[0]["image_id"]) is int
    assert "left faster-coco-eval's COCO of coco.json alone" in notice
