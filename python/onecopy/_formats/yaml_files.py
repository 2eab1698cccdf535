"""Loads YAML as plain lists, maps and text. PyYAML parses it, and no tag in it makes an object."""

import re

import yaml

from onecopy._errors import InputError
from onecopy._formats.text_files import MIB

MAX_BYTES = MIB
_MAX_DEPTH = 20


class _TextLoader(yaml.SafeLoader):
    """Keeps scalars as they are written, so that a class called `no` or `007` keeps its name."""

    _depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise yaml.MarkedYAMLError(
                problem=f"it is nested deeper than the limit of {_MAX_DEPTH}", problem_mark=self.get_mark()
            )
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Merges can grow exponentially, so they are refused. A key given twice would hide a value."""
        seen = set()
        for key, _ in node.value:
            if key.tag == "tag:yaml.org,2002:merge":
                raise yaml.MarkedYAMLError(
                    problem="merge keys (<<) are not read", problem_mark=key.start_mark
                )
            if isinstance(key, yaml.ScalarNode) and key.value.isdecimal():
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"class {key.value} is listed twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)


def _as_text(loader: _TextLoader, node: yaml.ScalarNode) -> object:
    return loader.construct_scalar(node)


for _kind in ("bool", "int", "float", "timestamp", "value"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", _as_text)


def load_yaml(text: str, path: str) -> object:
    try:
        # YAML allows a tab before a comment and at the end of a line, but PyYAML does not.
        return yaml.load(re.sub(r"(?<=[^\s])[ \t]+", _spaces, text), _TextLoader)
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{path}: {place}{error.problem}. Correct the YAML.") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}. Correct the YAML.") from None


def _spaces(blanks: re.Match[str]) -> str:
    return " " * len(blanks[0])
