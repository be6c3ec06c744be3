"""`break`, `continue`, `return` and a loop's `else`, as flags and plain `if`s."""

import ast
import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopfold.tracing.control.syntax import get, put

GOING, RUNNING, RESULT = "<going>", "<running>", "<result>"
"""Whether the next statement runs, whether the function does, and what it returns."""
SCOPES = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)
_EXITS = (ast.Break, ast.Continue, ast.Return)


class Flags(NamedTuple):
    """The variables that say whether a loop takes another step, and whether it ended by itself."""

    more: str
    whole: str


def flags_of(loop: ast.For | ast.While) -> Flags:
    """No variable of the user's can have these names."""
    return Flags(*(f"<{name} {loop.lineno}:{loop.col_offset}>" for name in Flags._fields))


def in_scope(*nodes: ast.AST) -> Iterator[ast.AST]:
    """These nodes and all inside them, but not the insides of the functions that they define."""
    for node in nodes:
        yield node
        yield from () if isinstance(node, SCOPES) else in_scope(*ast.iter_child_nodes(node))


def without_exits(body: list[ast.stmt], nothing: ast.expr) -> list[ast.stmt]:
    """A function's body, in which only the last statement returns."""
    if not any(isinstance(node, ast.Return) and node is not body[-1] for node in in_scope(*body)):
        return [
            *_block(body[:-1], ()),
            *(body[-1:] if isinstance(body[-1], ast.Return) else _block(body[-1:], ())),
        ]
    first, last = body[0], body[-1]
    body = body if _always_exits(body) else [*body, ast.copy_location(ast.Return(None), last)]
    start = [put(first, nothing, RESULT), put(first, True, GOING, RUNNING)]
    return [*start, *_block(body, ()), ast.copy_location(ast.Return(get(RESULT)), last)]


def _block(statements: Sequence[ast.stmt], loops: tuple[Flags, ...]) -> list[ast.stmt]:
    found: list[ast.stmt] = []
    for place, statement in enumerate(statements):
        rest = statements[place + 1 :]
        if not (rest and exits(statement)):
            found += _statement(statement, loops)
            continue
        match statement:
            # Where one arm always leaves, the rest is the other's, which tells the analyses more.
            case ast.If(test, body, orelse) if _always_exits(body) != _always_exits(orelse):
                arms = [arm if _always_exits(arm) else [*arm, *rest] for arm in (body, orelse)]
                return found + _statement(ast.copy_location(ast.If(test, *arms), statement), loops)
        return [*found, *_statement(statement, loops), _if(rest[0], GOING, _block(rest, loops))]
    return found


def _statement(statement: ast.stmt, loops: tuple[Flags, ...]) -> list[ast.stmt]:
    match statement:
        case ast.Continue():
            return [put(statement, False, GOING)]
        case ast.Break():
            return [put(statement, False, GOING, *loops[-1])]
        case ast.Return(value):
            stopped = [GOING, RUNNING, *(name for flags in loops for name in flags)]
            return [put(statement, value, RESULT), put(statement, False, *stopped)]
        case ast.If(test, body, orelse):
            arms = _block(body, loops), _block(orelse, loops)
            return [ast.copy_location(ast.If(test, *arms), statement)]
        case ast.With(items, body):
            return [ast.copy_location(ast.With(items, _block(body, loops)), statement)]
        case ast.For() | ast.While():
            return _loop(statement, loops)
    return [statement]


def _loop(loop: ast.For | ast.While, loops: tuple[Flags, ...]) -> list[ast.stmt]:
    """A `while` becomes one over its flag, which is set before each step."""
    flags, new = flags_of(loop), copy.copy(loop)
    new.body = [put(loop, True, GOING), *_block(loop.body, (*loops, flags))]
    new.orelse, before = [], [put(loop, True, *flags)]
    if isinstance(new, ast.While):
        test = ast.IfExp(new.test, ast.Constant(True), ast.Constant(False))
        before.append(put(loop, test, flags.more))
        new.body.append(_if(loop, flags.more, [copy.deepcopy(before[-1])]))
        new.test = get(flags.more)
    returns = any(isinstance(node, ast.Return) for node in in_scope(*loop.body))
    after = [put(loop, get(RUNNING) if returns else True, GOING)]
    after += [_if(loop, flags.whole, _block(loop.orelse, loops))] if loop.orelse else []
    return [*before, new, *after]


def exits(node: ast.AST) -> bool:
    """Whether the statement after this one may be skipped."""
    if isinstance(node, ast.For | ast.While):
        returns = any(isinstance(each, ast.Return) for each in in_scope(*node.body))
        return returns or any(map(exits, node.orelse))
    inner = () if isinstance(node, SCOPES) else ast.iter_child_nodes(node)
    return isinstance(node, _EXITS) or any(map(exits, inner))


def _always_exits(statements: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(s, _EXITS)
        or (isinstance(s, ast.If) and _always_exits(s.body) and _always_exits(s.orelse))
        for s in statements
    )


def _if(at: ast.stmt, flag: str, body: list[ast.stmt]) -> ast.stmt:
    return ast.copy_location(ast.If(get(flag), body, []), at)
