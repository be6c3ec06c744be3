"""Rewrites a function so that each statement asks whether it has been run for it.

y = f(x)              if steps.leaves(0, 0): y = steps.callee(f)(x)
for i in r:           if steps.leaves(0, 1):
    g(y)                  for i in r:
                              if steps.rests(1): g(y)
                              elif steps.leaves(1, 0): steps.callee(g)(y)
"""

import ast
import copy
import itertools
import re
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from loopfold.jitting.breaks.operands import one_at_a_time
from loopfold.tracing.control.exits import exits, in_scope
from loopfold.tracing.control.liveness import Names, assigned, enclosed, live_before, mentioned
from loopfold.tracing.control.syntax import call_on, cells, get, put

PLAN, _STEPS = "<plan>", "<steps>"
_NEVER_COMPILED = (
    *(ast.Try, ast.TryStar, ast.Match, ast.ClassDef, ast.FunctionDef),
    *(ast.Import, ast.ImportFrom, ast.Delete),
)
_SEE_THE_FRAME = "locals vars eval exec dir _getframe currentframe breakpoint set_trace"


class Step(NamedTuple):
    """A statement, as a part of a stretch."""

    statement: ast.stmt
    live: Names
    """What may be read after it."""
    may_compile: bool
    is_last: bool
    """Whether it binds a variable that another function could read, which must then be stored."""


def can_outline(definition: ast.FunctionDef, code: CodeType) -> bool:
    """Whether the function would behave the same with more variables, all of them cells."""
    for node in in_scope(*definition.body):
        match node:
            case ast.Yield() | ast.YieldFrom() | ast.AsyncFunctionDef():
                return False
            case ast.Expr(ast.Call(ast.Attribute(_, "resize"))):  # It counts references.
                return False
    is_mangled = any(n.startswith("__") and not n.endswith("__") for n in mentioned(definition))
    return not (is_mangled or {*_SEE_THE_FRAME.split()} & {*code.co_names})


def _rebound_from_within(body: Sequence[ast.stmt]) -> Iterator[str]:
    """The variables that another function, or a comprehension, may change."""
    for node in (node for statement in body for node in ast.walk(statement)):
        if isinstance(node, ast.Nonlocal):
            yield from node.names
        elif hasattr(node, "generators"):
            yield from (n.target.id for n in ast.walk(node) if isinstance(n, ast.NamedExpr))


def _quoted(body: Sequence[ast.stmt]) -> Names:
    """The words in strings, by which a callee may find a variable, as in `df.query("a > @b")`."""
    nodes = [*in_scope(*body)]
    remarks = {node.value for node in nodes if isinstance(node, ast.Expr)}
    values = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in remarks)
    return frozenset(re.findall(r"\w+", " ".join(x for x in values if isinstance(x, str))))


class Outliner:
    """The new body of one function, and the Steps of each of its blocks."""

    def __init__(self, definition: ast.FunctionDef, code: CodeType) -> None:
        own = [*in_scope(*definition.body)]
        self.declarations = [n for n in own if isinstance(n, ast.Global | ast.Nonlocal)]
        self.variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self.blocks: list[list[Step]] = []
        self._shared = enclosed(definition.body) | {*code.co_freevars}
        self._rebound = frozenset(_rebound_from_within(definition.body))
        taken = self.variables | {*code.co_names}
        self._names = (name for n in itertools.count() if (name := f"part{n}") not in taken)
        body = [_Undeclared().visit(statement) for statement in definition.body]
        steps = self._steps(body, frozenset(), escaping=_quoted(body) & self.variables)
        start = call_on(PLAN, "start", cells(self.variables))
        self.body = [*self.declarations, put(definition, start, _STEPS), *steps]

    def _fresh(self) -> str:
        self.variables.add(name := next(self._names))
        return name

    def _block(
        self, statements: Any, live: Names, escaping: Names, plain: Any = None
    ) -> list[ast.stmt]:
        if not statements:
            return []
        test = call_on(_STEPS, "rests", ast.Constant(len(self.blocks)))
        stepwise = self._steps(statements, live, escaping)
        return [ast.copy_location(ast.If(test, plain or statements, stepwise), statements[0])]

    def _steps(self, given: Sequence[ast.stmt], live: Names, escaping: Names) -> list[ast.stmt]:
        """`escaping` is what may be read after a `break`, a `continue` or an error."""
        number, found = len(self.blocks), list[ast.stmt]()
        self.blocks.append(steps := list[Step]())
        statements = [part for statement in given for part in self._parts(statement)]
        for place, statement in reversed(list(enumerate(statements))):
            live |= self._shared | escaping
            shares = bool(assigned(statement) & self._shared)
            may_compile = not (
                exits(statement)
                or (shares and hasattr(statement, "body"))
                or mentioned(statement) & self._rebound
                or any(isinstance(node, _NEVER_COMPILED) for node in ast.walk(statement))
            )
            steps.insert(0, Step(statement, live, may_compile, shares))
            body = self._inside(statement, live, escaping)
            test = call_on(_STEPS, "leaves", ast.Constant(number), ast.Constant(place))
            found.insert(0, ast.copy_location(ast.If(test, body, []), statement))
            live = live_before([statement], live)
        return found

    def _parts(self, statement: ast.stmt) -> Iterator[ast.stmt]:
        """The value of a `return` can end a stretch, and so can a test that may hold a break."""
        field = {ast.Return: "value", ast.If: "test"}.get(type(statement), "")
        value: Any = getattr(statement, field, None)
        is_computed = value and not isinstance(value, ast.Name | ast.Constant)
        if is_computed and (exits(statement) or isinstance(value, ast.Compare | ast.Call)):
            yield put(statement, value, name := self._fresh())
            setattr(statement := copy.copy(statement), field, get(name))
        yield statement

    def _inside(self, statement: Any, live: Names, escaping: Names) -> list[ast.stmt]:
        """What runs where the statement cannot be compiled whole."""
        new = copy.copy(statement)
        match statement:
            case ast.For(_, _, body, orelse) | ast.While(_, body, orelse):
                again = live_before([statement], live)
                if isinstance(new, ast.While) and not orelse:
                    leave = ast.If(new.test, [ast.Pass()], [ast.Break()])
                    new.test, body = ast.Constant(True), [ast.copy_location(leave, new), *body]
                jumps = any(map(exits, body))
                new.body = self._block(body, again, escaping | again if jumps else escaping)
                new.orelse = self._block(orelse, live, escaping)
            case ast.If(_, body, orelse):
                new.body, new.orelse = (self._block(arm, live, escaping) for arm in (body, orelse))
            case ast.With(_, body):  # It may go on after an error.
                new.body = self._block(body, live, escaping | live)
            case ast.Try(body, handlers, orelse, last):
                later = mentioned(*handlers, *orelse, *last)
                new.body = self._block(body, live, escaping | live | later)
            case ast.Assign() | ast.AugAssign() | ast.Expr():
                steady = self.variables - self._rebound - self._shared
                parts = one_at_a_time(statement, self._fresh, steady)
                if len(parts) > 1 and not getattr(statement, "is_flat", False):
                    for part in parts:
                        part.is_flat = True  # type: ignore[attr-defined]
                    return [
                        *self._block(parts, live, escaping, [statement]),
                        put(statement, None, *assigned(*parts[:-1])),
                    ]
                if isinstance(call := statement.value, ast.Call):
                    callee = ast.copy_location(call_on(PLAN, "callee", call.func), call.func)
                    new.value = ast.copy_location(ast.Call(callee, call.args, call.keywords), call)
        return [new]


class _Undeclared(ast.NodeTransformer):
    """Takes out `global` and `nonlocal`, which may not follow a use in a copy of the block."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Global | ast.Nonlocal):
            return ast.copy_location(ast.Pass(), node)
        is_scope = isinstance(node, ast.FunctionDef | ast.ClassDef | ast.expr)
        return node if is_scope else self.generic_visit(node)
