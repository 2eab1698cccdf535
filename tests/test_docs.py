import re
import subprocess
import sys

import pytest

from support import ROOT, run_python

PAGES = [
    path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in path.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_examples_run(page, tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/draw_shapes.py", tmp_path, "--count", "8"], check=True)
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert run_python(code + "print('reached the end')", cwd=tmp_path).endswith("reached the end")
