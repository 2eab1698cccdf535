"""A training script as people write them, which knows nothing of onecopy. Usage: coco_job.py FILE [--view]"""

import hashlib
import json
import os
import sys

import torch
from pycocotools.coco import COCO


class Annotations(torch.utils.data.Dataset):
    def __init__(self, path, has_view):
        self.coco = COCO(path)
        self.ids = sorted(self.coco.imgs)
        self.classes = self.coco.cats.keys() if has_view else list(self.coco.cats)

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        found = self.coco.loadAnns(self.coco.getAnnIds(self.ids[index]))
        return json.dumps([found, len(self.classes), torch.rand(()).item()])


def sent_bytes(samples):
    """With the samples, the size of the file in which onecopy has sent this worker its job."""
    payload = sys.modules.get("onecopy._loader.spawn.payload")
    return samples, os.fstat(payload._inherited[0]).st_size if payload else None


if __name__ == "__main__":
    from multiprocessing import reduction

    sent = []

    def counting_dump(value, file, protocol=None):
        content = reduction.ForkingPickler.dumps(value, protocol)
        sent.append(len(content))
        file.write(content)

    reduction.dump = counting_dump
    torch.manual_seed(0)
    dataset = Annotations(sys.argv[1], "--view" in sys.argv)
    loader = torch.utils.data.DataLoader(
        dataset, 64, shuffle=True, num_workers=2, collate_fn=sent_bytes, multiprocessing_context="spawn"
    )
    digest = hashlib.sha256()
    for samples, size in loader:
        digest.update("".join(samples).encode())
        sent.append(size or 0)
    print(json.dumps({"samples": digest.hexdigest(), "sent": max(sent)}))
