"""Digests two epochs of every recipe and of every table of `--fast`, to show that a change keeps the batches.

    python benchmarks/digests.py --checkout OLD --save FOLDER [GROUP...]
    python benchmarks/digests.py --against FOLDER [GROUP...]

Each field of a loader's batches has a digest of its own, so a difference names its field.
"""

import argparse
import collections
import fnmatch
import hashlib
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness import python_of

ROOT = Path(__file__).resolve().parents[1]
# The framework's environment that each group of digested_loaders.py needs, if any.
_GROUPS = {
    "recipes": None,
    "classification": "libraries",
    "ultralytics": "libraries",
    "rf_detr": "libraries",
    "mmdet": "mmdet",
    "mmtrack": "mmtrack",
    "detectron2": "detectron2",
}
_MOST_BATCHES = 16  # of an epoch, since some loaders never end
# mmtracking's references have these only if the same process has had them as key frames before.
_LEFTOVERS = ("frame_stride", "num_left_ref_imgs")

Digests = dict[str, dict[str, str]]  # by loader and field


def leaves(value: Any, field: str, with_strides: bool = False) -> Iterator[tuple[str, Any]]:
    """Yields the types, shapes and bytes within a value, each with the field that it belongs to."""
    import numpy as np
    import torch

    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        array = np.asarray(value)
        yield field, f"{type(value).__name__} {array.dtype} {array.shape}".encode()
        if with_strides:
            yield field, repr(array.strides).encode()
        yield field, array.ravel("K" if with_strides else "C")
    elif isinstance(value, Mapping):
        keys = [key for key in value if key not in _LEFTOVERS]
        yield f"{field} (keys)", f"{type(value).__name__} {keys}".encode()
        for key in keys:
            yield from leaves(value[key], f"{field}[{key}]", with_strides)
    elif isinstance(value, list | tuple):
        yield field, f"{type(value).__name__} {len(value)}".encode()
        for item in value:
            yield from leaves(item, field, with_strides)
    elif isinstance(value, set):
        yield field, repr(sorted(value)).encode()
    elif hasattr(value, "__dict__") or hasattr(value, "__slots__"):
        yield field, type(value).__name__.encode()
        for name in sorted(getattr(value, "__dict__", None) or value.__slots__):
            # A batch's private attributes are no part of what it promises.
            if not (name.startswith("_") and type(value).__module__.startswith("onecopy")):
                yield from leaves(getattr(value, name), f"{field}.{name}", with_strides)
    else:
        yield field, repr(value).replace(os.getcwd(), "").encode()


def _digest_group(group: str, pattern: str) -> Digests:
    """Runs in the group's environment, with the inputs in the working directory."""
    import numpy as np
    import torch

    import digested_loaders
    import onecopy

    if group != "recipes":
        onecopy.install(fast=True)
    torch.set_num_threads(1)
    digests = {}
    for name, make in getattr(digested_loaders, group)().items():
        if not fnmatch.fnmatch(name, pattern):
            continue
        random.seed(0)
        np.random.seed(0)
        torch.manual_seed(0)
        loader, hashes = make(), collections.defaultdict[str, Any](hashlib.sha256)
        for _ in range(2):
            for batch in itertools.islice(loader, _MOST_BATCHES):
                for field, content in leaves(batch, "batch"):
                    hashes[field].update(content)
        digests[name] = {field: each.hexdigest()[:12] for field, each in hashes.items()}
    return digests


def _in_environment(group: str, pattern: str, checkout: str | None, scratch: Path) -> Digests:
    python, variables = python_of(_GROUPS[group], checkout)
    variables.update(ONECOPY_CACHE=str(scratch / "cache"), YOLO_CONFIG_DIR=str(scratch), PYTHONHASHSEED="0")
    answer = scratch / f"{group}.json"
    child = subprocess.run(
        [python, Path(__file__).resolve(), group, "--only", pattern, "--answer", answer],
        cwd=scratch / "inputs",
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    if child.returncode or "without --fast" in child.stderr or "left some" in child.stderr:
        raise SystemExit(f"{child.stderr[-6000:]}\n{group} failed, or --fast did not take all its loaders.")
    digests: Digests = json.loads(answer.read_text())
    return digests


def _report(group: str, digests: Digests, against: Path | None) -> bool:
    """Prints a line for each loader, and returns whether all are as they were recorded."""
    recorded = json.loads((against / f"{group}.json").read_text()) if against else digests
    are_equal = True
    for name, fields in digests.items():
        old = recorded.get(name, {})
        changed = sorted(field for field in fields.keys() | old.keys() if fields.get(field) != old.get(field))
        whole = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:12]
        print(whole, f"{group}: {name}", *(["DIFFERS in", ", ".join(changed)] if changed else []), flush=True)
        are_equal = are_equal and not changed
    return are_equal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(_GROUPS)}; by default all")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="the loaders' names, as in 'yolo*'")
    parser.add_argument(
        "--checkout", type=os.path.abspath, help="another checkout, with its extension in python/onecopy"
    )
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="record the digests there")
    parser.add_argument("--against", type=Path, metavar="FOLDER", help="compare with those recorded there")
    parser.add_argument("--answer", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.groups) - set(_GROUPS):
        parser.error(f"{min(unknown)} is no group. Choose from {', '.join(_GROUPS)}.")
    if options.answer:
        options.answer.write_text(json.dumps(_digest_group(options.groups[0], options.only)))
        return
    are_equal = True
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        subprocess.run([sys.executable, ROOT / "tests/digest_inputs.py", scratch / "inputs"], check=True)
        for group in options.groups or _GROUPS:
            digests = _in_environment(group, options.only, options.checkout, scratch)
            are_equal &= _report(group, digests, options.against)
            if options.save:
                options.save.mkdir(parents=True, exist_ok=True)
                (options.save / f"{group}.json").write_text(json.dumps(digests, indent=1))
    if options.against:
        print("All digests are equal." if are_equal else "Some digests differ.")
    sys.exit(not are_equal)


if __name__ == "__main__":
    main()
