"""Records that a program took all at once are let go of, and a fork never meets a lock."""

import gc
import signal
import threading

import pytest

import onecopy
from children import in_child
from sample_coco import write_coco
from systems import needs_fork

COUNT = 3000


@pytest.fixture
def coco(tmp_path):
    boxes = [{"id": i, "image_id": i // 3, "category_id": 1, "bbox": [i, 0.5]} for i in range(COUNT)]
    return onecopy.COCO(write_coco(tmp_path, [{"id": i} for i in range(COUNT // 3)], boxes))


def held(coco):
    return coco.dataset["annotations"].backing_rows().held_count()


TAKINGS = {
    "by id": lambda coco: coco.loadAnns(coco.getAnnIds()),
    "one by one": lambda coco: list(coco.anns.values()),
    "by image": lambda coco: [box for boxes in list(coco.imgToAnns.values()) for box in boxes],
}


@pytest.mark.parametrize("take", TAKINGS.values(), ids=TAKINGS)
@pytest.mark.parametrize(
    "then", [gc.collect, pytest.param(lambda: in_child(int), marks=needs_fork)], ids=["collection", "fork"]
)
def test_dropped_records_go_with_no_further_read_and_their_edits_stay(coco, take, then):
    boxes = take(coco)
    for box in boxes:
        box["bbox"].append(box["id"])
    then()
    assert coco.anns[7] is boxes[7]
    part = boxes[9]["bbox"]
    del boxes, box
    then()
    assert held(coco) < COUNT // 10
    assert coco.anns[9]["bbox"] is part
    assert [box["bbox"] for box in coco.anns.values()] == [[i, 0.5, i] for i in range(COUNT)]


def test_dropped_records_go_as_they_are_read_again_even_with_no_collection(coco):
    gc.disable()
    try:
        assert len(list(coco.anns.values())) == COUNT
        for image in coco.getImgIds():
            coco.loadAnns(coco.getAnnIds(imgIds=image))
        assert held(coco) < COUNT // 10
    finally:
        gc.enable()


@needs_fork
def test_child_sees_every_edit_although_a_thread_was_reading_at_the_fork(coco):
    stop = threading.Event()

    def keep_editing():
        while not stop.is_set():
            for boxes in coco.imgToAnns.values():
                boxes[0]["turns"] = boxes[0].get("turns", 0) + 1

    def turns():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        return [boxes[0].get("turns", 0) for boxes in coco.imgToAnns.values()]

    thread = threading.Thread(target=keep_editing)
    thread.start()
    try:
        seen = [in_child(turns) for _ in range(8)]
    finally:
        stop.set()
        thread.join()
    assert all(counts == sorted(counts, reverse=True) for counts in seen)
