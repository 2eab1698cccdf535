"""Makes mutants and harmless rewrites of the functions that a loader runs."""

import ast
import copy
import functools
import gc
import linecache
import sys
import types
from dataclasses import dataclass

_OPERATORS = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult, ast.FloorDiv: ast.Mult},
    **{ast.And: ast.Or, ast.Or: ast.And, ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd},
}
_COMPARISONS = {
    **{
        ast.Lt: ast.Gt,
        ast.LtE: ast.Gt,
        ast.Gt: ast.Lt,
        ast.GtE: ast.Lt,
        ast.Eq: ast.NotEq,
        ast.NotEq: ast.Eq,
    },
    **{ast.Is: ast.IsNot, ast.IsNot: ast.Is, ast.In: ast.NotIn, ast.NotIn: ast.In},
}
_MIRRORED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}


def lines_run(work, packages):
    """The lines of these packages that `work` runs, for each file, and the code objects that hold them."""
    lines, codes = {}, set()

    def on_line(frame, event, argument):
        lines.setdefault(frame.f_code.co_filename, set()).add(frame.f_lineno)
        return on_line

    def on_call(frame, event, argument):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in packages:
            return None
        codes.add(frame.f_code)
        return on_line

    sys.settrace(on_call)
    try:
        work()
    finally:
        sys.settrace(None)
    return lines, codes


@functools.cache
def _tree_of(file):
    return ast.parse("".join(linecache.getlines(file)))


def _first_line(definition):
    return min([definition.lineno, *(each.lineno for each in definition.decorator_list)])


def _definition(tree, code):
    found = (
        each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef) and each.name == code.co_name
    )
    return next((each for each in found if _first_line(each) == code.co_firstlineno), None)


def _nested(code):
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from _nested(each)


def live_functions(codes):
    """For each of these code objects that has source and outlives a call, its functions."""
    found = {}
    gc.unfreeze()  # the tests freeze the libraries' objects, which hides them
    objects = gc.get_objects()
    gc.freeze()
    for each in objects:
        if type(each) is types.FunctionType and each.__code__ in codes:
            found.setdefault(each.__code__, []).append(each)
    return {code: each for code, each in found.items() if _definition(_tree_of(code.co_filename), code)}


def _recompile(functions, change):
    """`change` edits the function's tree. The whole module is compiled, so that closures keep their shape."""
    code = functions[0].__code__
    tree = _tree_of(code.co_filename)
    definition = _definition(tree, code)
    body = definition.body
    try:
        definition.body = copy.deepcopy(body)
        change(definition)
        module = compile(ast.fix_missing_locations(tree), code.co_filename, "exec", dont_inherit=True)
    finally:
        definition.body = body
    place = code.co_name, code.co_firstlineno
    changed = next(each for each in _nested(module) if (each.co_name, each.co_firstlineno) == place)
    for function in functions:
        function.__code__ = changed


def _nodes(definition):
    """Those of its body, but for messages and annotations, which change no sample."""
    pending = list(reversed(definition.body))
    while pending:
        node = pending.pop()
        if not isinstance(node, ast.Raise | ast.Assert | ast.JoinedStr | ast.arguments):
            yield node
            skipped = getattr(node, "annotation", None)
            pending += reversed([each for each in ast.iter_child_nodes(node) if each is not skipped])


def _variants(node):
    """Each node that may stand in its place, with the kind of the change."""

    def but(**changes):
        changed = copy.copy(node)
        vars(changed).update(changes)
        return changed

    match node:
        case ast.Constant(value=bool(value)):
            yield "constant", but(value=not value)
        case ast.Constant(value=int(value)):
            yield "constant", but(value=value + 1)
        case ast.Constant(value=float(value)):
            yield "constant", but(value=value * 1.25 if value else 0.25)
        case ast.Compare(ops=[operator]) if type(operator) in _COMPARISONS:
            yield "comparison", but(ops=[_COMPARISONS[type(operator)]()])
        case ast.BinOp(op=operator) | ast.AugAssign(op=operator) | ast.BoolOp(op=operator):
            if type(operator) in _OPERATORS:
                yield "sign", but(op=_OPERATORS[type(operator)]())
        case ast.UnaryOp(op=ast.USub() | ast.Not() | ast.Invert()):
            yield "sign", node.operand
        # Without its `super()` a method has another closure, and cannot take the first one's place.
        case ast.Expr(value=ast.Call()) if "super()" not in ast.unparse(node):
            yield "dropped call", ast.copy_location(ast.Pass(), node)
        case ast.Assign(targets=[target], value=ast.Call() as call):
            # As in `image = flip(image)` and `boxes = boxes.clip(0)`.
            inputs = [*call.args[:1], getattr(call.func, "value", None)]
            if ast.unparse(target) in [ast.unparse(each) for each in inputs if each]:
                yield "dropped call", ast.copy_location(ast.Pass(), node)


class _Replace(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


@dataclass(frozen=True)
class Mutant:
    functions: list
    node_number: int
    kind: str
    name: str

    @property
    def function_name(self):
        return f"{self.functions[0].__module__}.{self.functions[0].__qualname__}"

    def apply(self):
        def change(definition):
            node = list(_nodes(definition))[self.node_number]
            [(_, variant)] = _variants(node)
            _Replace(node, variant).visit(definition)

        _recompile(self.functions, change)


def mutants_of(functions, lines):
    """All that change a line that ran, in an order that depends on the source alone."""
    for code in sorted(functions, key=lambda code: (code.co_filename, code.co_firstlineno)):
        ran, first = lines[code.co_filename], functions[code][0]
        for number, node in enumerate(_nodes(_definition(_tree_of(code.co_filename), code))):
            if getattr(node, "lineno", None) in ran:
                for kind, variant in _variants(node):
                    place = f"{first.__module__}.{first.__qualname__}:{node.lineno}:{node.col_offset}"
                    name = f"{place} {ast.unparse(node):.50} -> {ast.unparse(variant):.50}"
                    yield Mutant(functions[code], number, kind, name)


class _Harmless(ast.NodeTransformer):
    """Renames locals, mirrors comparisons, turns branches round and returns through a variable."""

    def __init__(self, renamed):
        self.renamed = renamed

    def visit_Name(self, node):
        return (
            ast.copy_location(ast.Name(f"{node.id}_renamed", node.ctx), node)
            if node.id in self.renamed
            else node
        )

    def visit_Compare(self, node):
        self.generic_visit(node)
        [operator, *more], right = node.ops, node.comparators[0]
        if (
            more
            or type(operator) not in _MIRRORED
            or not isinstance(right, ast.Constant | ast.Name | ast.Attribute)
        ):
            return node
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
            return node
        return ast.copy_location(ast.Compare(right, [_MIRRORED[type(operator)]()], [node.left]), node)

    def visit_If(self, node):
        self.generic_visit(node)
        if node.orelse:
            node.test, node.body, node.orelse = ast.UnaryOp(ast.Not(), node.test), node.orelse, node.body
        return node

    def visit_Return(self, node):
        self.generic_visit(node)
        if node.value is None:
            return node
        kept = ast.Assign([ast.Name("what_it_returns", ast.Store())], node.value)
        return [
            ast.copy_location(each, node)
            for each in (kept, ast.Return(ast.Name("what_it_returns", ast.Load())))
        ]


def _rewrite(definition):
    inside = [node for statement in definition.body for node in ast.walk(statement)]
    renamed = {each.id for each in inside if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    # A name that is also bound in another way must stay.
    renamed -= {each.arg for each in ast.walk(definition) if isinstance(each, ast.arg)}
    renamed -= {each.asname or each.name for each in inside if isinstance(each, ast.alias)}
    renamed -= {getattr(each, "name", None) for each in inside}
    renamed -= {name for each in inside if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names}
    definition.body = _Harmless(renamed).visit(ast.Module(definition.body, [])).body


def rewrite_harmlessly(functions):
    for same in functions.values():
        _recompile(same, _rewrite)
