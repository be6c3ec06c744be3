"""List comprehensions, and generators that a builtin sums up, as functions with plain loops."""

import ast
import copy
from collections.abc import Sequence
from typing import Any

from loopfold.tracing.control.liveness import mentioned
from loopfold.tracing.control.syntax import call, define, get, later, put

_ITEMS, _STATE = "<items>", "<state>"
_REDUCING = ("sum", "min", "max", "any", "all")


def as_loops(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Each statement, after the functions that take the place of its comprehensions."""
    found: list[ast.stmt] = []
    for statement in statements:
        hoister = _Hoister()
        changed = hoister.visit(statement)
        found += [*hoister.functions, changed]
    return found


class _Hoister(ast.NodeTransformer):
    def __init__(self) -> None:
        self.functions: list[ast.stmt] = []

    def visit(self, node: Any) -> Any:
        match node:
            # The first iterable belongs to the scope outside, so it may not share a target's name.
            case ast.ListComp() | ast.Call(args=[ast.GeneratorExp()]) if _shadows(node):
                return node
            case ast.ListComp(item, generators):
                append = ast.Call(ast.Attribute(get(_ITEMS), "append", ast.Load()), [item], [])
                loops = _loops(generators, ast.Expr(append))
                body = [put(node, ast.List([], ast.Load()), _ITEMS), loops, ast.Return(get(_ITEMS))]
                return ast.copy_location(ast.Call(self._function(node, body), [], []), node)
            case ast.Call(ast.Name(name) as function, [ast.GeneratorExp() as items], []) if (
                name in _REDUCING
            ):
                item, generators = copy.deepcopy((items.elt, items.generators))
                step = ast.If(call("feed", get(_STATE), item), [ast.Return(None)], [])
                each = self._function(node, [_loops(generators, step)], _STATE)
                return ast.copy_location(call("reduced", function, each, later(items)), node)
            case (
                ast.FunctionDef()
                | ast.Lambda()
                | ast.SetComp()
                | ast.DictComp()
                | ast.GeneratorExp()
            ):
                return node
        inner = {
            name: getattr(node, name)
            for name in ("body", "orelse")
            if type(getattr(node, name, 0)) is list
        }
        vars(node).update(dict.fromkeys(inner, ()))
        self.generic_visit(node)
        vars(node).update({name: as_loops(statements) for name, statements in inner.items()})
        return node

    def _function(self, at: ast.expr, body: list[ast.stmt], *parameters: str) -> ast.expr:
        name = f"<loop {at.lineno}:{at.col_offset}>"
        self.functions.append(ast.fix_missing_locations(define(at, name, parameters, body)))
        return get(name)


def _shadows(node: Any) -> bool:
    (generators,) = (each.generators for each in getattr(node, "args", [node]))
    return bool(mentioned(generators[0].iter) & mentioned(*(each.target for each in generators)))


def _loops(generators: Sequence[ast.comprehension], body: ast.stmt) -> ast.stmt:
    for each in reversed(generators):
        for test in reversed(each.ifs):
            body = ast.If(test, [body], [])
        body = ast.copy_location(ast.For(each.target, each.iter, [body], []), each.target)
    return body
