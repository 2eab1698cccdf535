"""Finds code that could tell a lending list, or a copy that it lent, from the real one."""

import dis
import types
from collections.abc import Iterator
from typing import Any

from onecopy._object_graph import class_members


def _functions_of(owner: Any) -> Iterator[types.FunctionType]:
    if type(owner) is types.FunctionType:
        yield owner
    for members in class_members(type(owner)):
        for name, member in members.items():
            if type(member) is property:
                member = member.fget
            elif type(member) is staticmethod or type(member) is classmethod:
                member = member.__func__
            if type(member) is types.FunctionType and name != "__init__":  # which has run already
                yield member


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from _with_nested(constant)


def _loads_builtin(instruction: dis.Instruction, name: str) -> bool:
    return instruction.opname == "LOAD_GLOBAL" and instruction.argval == name


def _check_in(code: types.CodeType) -> str | None:
    if "id" not in code.co_names and not {"type", "list"} <= set(code.co_names):
        return None
    steps = [each for each in dis.get_instructions(code) if each.opname not in ("PRECALL", "EXTENDED_ARG")]
    for at, step in enumerate(steps):
        if _loads_builtin(step, "id"):
            is_of_self = steps[at + 1].argval == "self" and steps[at + 2].opname.startswith("CALL")
            if not is_of_self:
                return "calls id()"
        elif step.opname == "IS_OP" and at >= 3 and _loads_builtin(steps[at - 1], "list"):
            subject = steps[at - 3]  # what type() was called with
            if not (subject.opname.startswith("LOAD_FAST") and subject.argval in ("index", "idx", "key")):
                return "asks whether a type is list"
    return None


def identity_check_of(owners: list[Any]) -> str | None:
    """Says which method of these objects depends on an address or on the exact type of a list, if any."""
    for owner in {
        id(each if type(each) is types.FunctionType else type(each)): each for each in owners
    }.values():
        for function in _functions_of(owner):
            for code in _with_nested(function.__code__):
                if check := _check_in(code):
                    return f"{function.__qualname__} {check}"
    return None
