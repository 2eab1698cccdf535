"""What scripts/check-install runs under `onecopy run`, beside a small data set. torch is optional."""

import importlib.util
import platform
import sys
from pathlib import Path

import numpy as np

import onecopy
from onecopy import vision


class Boxes:
    def __init__(self):
        self.coco = onecopy.COCO("annotations.json")
        self.ids = self.coco.anns.keys()  # which pickle refuses

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        return np.array(self.coco.anns[index + 1]["bbox"])


def check_with_torch():
    import torch

    boxes = Boxes()
    expected = [boxes[index].tolist() for index in range(len(boxes))]
    for kind in (onecopy.DataLoader, torch.utils.data.DataLoader):
        for context in (None, "spawn"):
            loader = kind(boxes, batch_size=8, num_workers=2, multiprocessing_context=context)
            assert torch.cat(list(loader)).tolist() == expected
    [batch] = vision.recipes.yolov3(vision.Detection(boxes.coco, "images"), batch_size=40, normalize=True)
    assert (batch.images.dtype, len(batch)) == (torch.float32, 40)
    return f"torch {torch.__version__}"


if __name__ == "__main__":
    package = Path(onecopy.__file__).parent
    assert package.is_relative_to(sys.prefix)
    assert {"py.typed", "_core.pyi"} <= {path.name for path in package.iterdir()}
    onecopy.SharedList([{"a": np.arange(3)}]).save("rows.onecopy")
    assert onecopy.SharedList.open("rows.onecopy")[0]["a"].tolist() == [0, 1, 2]
    assert vision.resize(vision.decode("images/1.jpg"), (5, 7)).shape == (5, 7, 3)
    found = check_with_torch() if importlib.util.find_spec("torch") else "no torch"
    print(f"Works with Python {platform.python_version()}, NumPy {np.__version__} and {found}.")
