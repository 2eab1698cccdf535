"""public_api.txt lists all that users may rely on. A line may be added or gain an option, and never go."""

import argparse
import dataclasses
import inspect
import re
from pathlib import Path

import onecopy
from onecopy import _errors, vision
from onecopy._cli.main import make_parser
from support import ROOT

MODULES = (onecopy, vision, vision.recipes)
LISTED = Path(__file__).with_name("public_api.txt")


def signature(function):
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values() if each.name != "self"]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def members(name, kind):
    """Our own. What a drop-in inherits is its library's to keep."""
    own = {key for base in kind.__mro__ if base.__module__.startswith("onecopy") for key in vars(base)}
    if dataclasses.is_dataclass(kind):
        own |= {field.name for field in dataclasses.fields(kind)}
    for key in sorted(key for key in own if not key.startswith("_")):
        member = getattr(kind, key, None)
        yield f"{name}.{key}{signature(member) if callable(member) else ''}"


def commands(parser):
    arguments = [
        "/".join(action.option_strings) or action.dest for action in parser._actions if action.dest != "help"
    ]
    yield f"{parser.prog}: {' '.join(each for each in arguments if each != argparse.SUPPRESS)}".strip()
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                yield from commands(inner)


def surface():
    for module in MODULES:
        for key in sorted(module.__all__):
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            if inspect.ismodule(value):
                yield name
            elif inspect.isclass(value) and issubclass(value, onecopy.Error):
                yield f"{name}: {', '.join(base.__name__ for base in value.__bases__)}"
            else:
                yield name + signature(value.__init__ if inspect.isclass(value) else value)
                yield from members(name, value) if inspect.isclass(value) else ()
    yield from commands(make_parser())


def test_names_signatures_and_flags_are_those_listed():
    assert list(surface()) == LISTED.read_text().splitlines()


def test_nothing_else_looks_public():
    for module in MODULES:
        assert {key for key in vars(module) if not key.startswith("_")} <= {*module.__all__, "auto"}
    files = {path.stem for path in Path(onecopy.__file__).parent.glob("[a-z]*.py")}
    assert files == {"auto"}


def test_the_manual_has_every_name():
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text()))
    assert {key for module in MODULES for key in module.__all__} <= documented


def test_every_error_class_is_public_under_the_name_that_a_traceback_shows():
    kinds = [kind for kind in vars(_errors).values() if inspect.isclass(kind) and issubclass(kind, Exception)]
    assert len(kinds) > 10
    for kind in kinds:
        assert kind.__module__ == "onecopy"
        assert getattr(onecopy, kind.__name__) is kind
        assert kind.__doc__
