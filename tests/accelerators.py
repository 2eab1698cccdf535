"""The benchmarks' stand-in accelerator, with which torch's pinning thread runs on every machine."""

import runpy

from support import ROOT

_module = runpy.run_path(str(ROOT / "benchmarks/accelerator.py"))
stand_in, ensure_accelerator = _module["stand_in"], _module["ensure_accelerator"]
host_allocator = _module["host_allocator"]
