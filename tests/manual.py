"""Runs the examples of a page of the manual."""

import re
import subprocess
import sys

from children import run_python
from sample_formats import ROW, stripes, voc_object, voc_xml, write_semantic, write_voc, write_yolo
from support import ROOT

# These need their frameworks, whose own tests run them.
FRAMEWORK_PAGES = {"detectron2": ROOT / "docs/detectron2.md", "mmdet": ROOT / "docs/openmmlab.md"}


def run_examples(page, folder):
    subprocess.run([sys.executable, ROOT / "examples/draw_shapes.py", folder, "--count", "8"], check=True)
    write_yolo(folder / "pets", [ROW])
    write_voc(folder / "VOC2012", [voc_xml(voc_object())])
    write_semantic(folder / "street", [stripes()])
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert code
    assert run_python(code + "print('reached the end')", cwd=folder).endswith("reached the end")
