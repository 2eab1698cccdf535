"""Gives a spawned worker the trainer's __main__, as multiprocessing would, or says that it cannot."""

import ast
import functools
import multiprocessing
import multiprocessing.spawn
import os
import sys
from pathlib import Path
from typing import Any

from onecopy._errors import LoaderError


def preparation() -> dict[str, Any]:
    data: dict[str, Any] = multiprocessing.spawn.get_preparation_data("onecopy-worker")
    data["authkey"] = bytes(data["authkey"])
    if not os.path.isfile(data.get("init_main_from_path", "")):  # a script from standard input
        data.pop("init_main_from_path", None)
    return data


def prepare(data: dict[str, Any]) -> None:
    process: Any = multiprocessing.current_process()
    process._inheriting = True
    try:
        multiprocessing.spawn.prepare({**data, "name": process.name})
    finally:
        del process._inheriting


def refuse_while_importing_main() -> None:
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        raise LoaderError(
            "a spawned worker imports the main script, and that started loading data again. Put the "
            'training code under `if __name__ == "__main__":`.'
        )


@functools.cache
def _names_outside_the_guard(path: str) -> frozenset[str]:
    def defined_in(statements: list[ast.stmt]) -> set[str]:
        nodes = (node for statement in statements for node in ast.walk(statement))
        return {node.name for node in nodes if isinstance(node, ast.ClassDef | ast.FunctionDef)}

    try:
        body = ast.parse(Path(path).read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return frozenset()
    guards: list[ast.stmt] = [s for s in body if isinstance(s, ast.If) and "__name__" in ast.unparse(s.test)]
    return frozenset(defined_in(body) - defined_in(guards))


def is_importable_from_main(definition: Any, data: dict[str, Any]) -> bool:
    """Tells whether a worker, having imported the main script, has this class or function under its name."""
    main: Any = sys.modules["__main__"]
    name = data.get("init_main_from_name", "__main__")
    if "init_main_from_path" not in data and name.rpartition(".")[2] == "__main__":
        return False
    parts = definition.__qualname__.split(".")
    found = functools.reduce(lambda owner, part: getattr(owner, part, None), parts, main)
    return found is definition and parts[0] in _names_outside_the_guard(main.__file__ or "")
