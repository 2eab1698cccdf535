"""Runs the examples of a page of the manual."""

import re
import subprocess
import sys

from children import run_python
from support import ROOT

# These need their frameworks, whose own tests run them.
FRAMEWORK_PAGES = {"detectron2": ROOT / "docs/detectron2.md", "mmdet": ROOT / "docs/openmmlab.md"}


def run_examples(page, folder):
    subprocess.run([sys.executable, ROOT / "examples/draw_shapes.py", folder, "--count", "8"], check=True)
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert code
    assert run_python(code + "print('reached the end')", cwd=folder).endswith("reached the end")
