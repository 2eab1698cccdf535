"""`_core.pyi` says what the extension has. nanobind knows each function's real signature."""

import ast
import enum
import re
from pathlib import Path

import pytest

import onecopy
from onecopy import _core

STUB = ast.parse(Path(onecopy.__file__).with_name("_core.pyi").read_text())
_DUNDERS = ("__init__", "__len__")


def declared(node):
    found = {}
    for each in node.body:
        if isinstance(each, ast.FunctionDef | ast.ClassDef):
            found[each.name] = each
        elif isinstance(each, ast.AnnAssign | ast.Assign):
            found[(each.target if isinstance(each, ast.AnnAssign) else each.targets[0]).id] = each
    return {name: each for name, each in found.items() if name in _DUNDERS or not name.startswith("_")}


def real_names(owner):
    if isinstance(owner, enum.EnumMeta):
        return set(owner.__members__)
    return {
        name
        for name, value in vars(owner).items()
        if not name.startswith("_") or (name in _DUNDERS and type(value).__name__ != "wrapper_descriptor")
    }


def parameters(function):
    """How many there are, and which have a name that a caller may use, and how many have defaults."""
    arguments = function.args
    named = [each.arg for each in arguments.args + arguments.kwonlyargs if each.arg != "self"]
    return len(arguments.posonlyargs + arguments.args + arguments.kwonlyargs), named, len(arguments.defaults)


def real_signature(function):
    [(text, _, _)] = function.__nb_signature__
    # Arrays, C++ types and the numbers that stand for defaults are not written as Python.
    text = re.sub(r"ndarray\[[^]]*\]", "ndarray", text)
    return ast.parse(text.replace("\\=", "").replace("\\", "").replace("::", ".") + ": ...").body[0]


OWNERS = {"": (STUB, _core)} | {
    name: (node, getattr(_core, name, None))
    for name, node in declared(STUB).items()
    if isinstance(node, ast.ClassDef)
}


@pytest.mark.parametrize("name", OWNERS)
def test_the_stub_has_the_extensions_names_and_parameters(name):
    node, owner = OWNERS[name]
    assert set(declared(node)) == real_names(owner)
    for key, each in declared(node).items():
        if isinstance(each, ast.FunctionDef) and "property" in map(ast.unparse, each.decorator_list):
            assert isinstance(getattr(owner, key), property), key
        elif isinstance(each, ast.FunctionDef) and hasattr(getattr(owner, key), "__nb_signature__"):
            count, named, defaults = parameters(each)
            real_count, real_named, real_defaults = parameters(real_signature(getattr(owner, key)))
            assert (count, defaults) == (real_count, real_defaults), key
            assert not named or named == real_named[-len(named) :], key
