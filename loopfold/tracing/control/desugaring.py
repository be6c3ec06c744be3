"""Rewrites a function so that its loops, branches and tests call the Flow.

    if x > 0:                 arms = flow.branch(x > 0, ...)
        y = 1                 if flow.takes(arms): y = 1
    else:                     if flow.takes(arms): y = 2
        y = 2                 flow.takes(arms)

The Flow may run one arm or both, and a loop's body any number of times. It reaches the variables
through the cells of lambdas that mention them.
"""

import ast
from collections.abc import Iterable, Sequence
from typing import Any

from loopfold.tracing.control import liveness
from loopfold.tracing.control.comprehensions import as_loops
from loopfold.tracing.control.exits import RESULT, RUNNING, flags_of, in_scope, without_exits
from loopfold.tracing.control.liveness import Names, assigned, live_before, mentioned
from loopfold.tracing.control.syntax import call, cells, get, later, of_flow, put

_LEFT_ALONE = (
    *(ast.Try, ast.TryStar, ast.Match, ast.ClassDef, ast.AsyncFunctionDef, ast.Global),
    *(ast.Yield, ast.YieldFrom),
)


class Desugarer(ast.NodeTransformer):
    """Visits functions and expressions."""

    def __init__(self, filename: str) -> None:
        self._filename = filename
        self._unsure: Names = frozenset()
        """The variables that a captured construct may leave bound on some paths only."""
        self._enclosed: Names = frozenset()

    def visit(self, node: Any) -> Any:
        new = super().visit(node)
        return new if hasattr(new, "lineno") else ast.copy_location(new, node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if not self._accepts(*node.body):
            return node
        outer = self._unsure, self._enclosed
        body = as_loops(without_exits(node.body, of_flow("nothing")))
        constructs = (n for n in in_scope(*body) if isinstance(n, ast.If | ast.For | ast.While))
        self._unsure |= {name for name in assigned(*constructs) if name.isidentifier()}
        self._enclosed = liveness.enclosed(body)
        node.body = self._block(body, frozenset())
        self._unsure, self._enclosed = outer
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return self.generic_visit(node) if self._accepts(node.body) else node

    def _accepts(self, *body: ast.AST) -> bool:
        nodes = [node for part in body for node in ast.walk(part)]
        # In the lambda of an operand that may be skipped, `:=` would bind the lambda's own name.
        deferred = (n for node in nodes for n in _deferred_in(node))
        binds = any(isinstance(n, ast.NamedExpr) for part in deferred for n in ast.walk(part))
        return not (binds or any(isinstance(node, _LEFT_ALONE) for node in nodes))

    def _block(self, statements: Sequence[ast.stmt], live: Names) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        for statement in reversed(statements):
            after, live = live | self._enclosed, live_before([statement], live)
            found[:0] = (ast.copy_location(s, statement) for s in self._statement(statement, after))
        return found or [ast.Pass()]

    def _statement(self, statement: ast.stmt, live: Names) -> list[Any]:
        match statement:
            case ast.If(test, body, orelse):
                scope, dead = mentioned(*body, *orelse), assigned(*body, *orelse) - live
                arms = self._block(body, live), self._block(orelse, live)
                return self._branch(statement, self._test(test), arms, scope, dead)
            case ast.For() | ast.While():
                return [self._loop(statement, live)]
            case ast.With(items, body):
                return [ast.With([*map(self.generic_visit, items)], self._block(body, live))]  # type: ignore[list-item]
            case ast.Raise():
                return [ast.If(call("raises_now"), [statement], [])]
            case ast.Assert(test, message) if __debug__:
                failing = ast.If(call("raises_now"), [ast.Assert(ast.Constant(0), message)], [])
                return self._branch(statement, self._test(test), ([ast.Pass()], [failing]), (), ())
            case ast.AugAssign(ast.Name()) | ast.Delete():  # These need the variable to be bound.
                unsure = sorted(assigned(statement) & self._unsure)
                checks = (put(statement, self.visit(get(name)), name) for name in unsure)
                return [*checks, self.generic_visit(statement)]
        return [self.visit(statement)]

    def _branch(
        self, at: ast.stmt, test: ast.expr, arms: Any, scope: Iterable[str], dead: Iterable[str]
    ) -> list[Any]:
        name = f"<arms {id(at)}>"
        start = call("branch", test, cells(scope), cells(dead))
        return [
            put(at, start, name),
            *(ast.If(call("takes", get(name)), arm, []) for arm in arms),
            ast.Expr(call("takes", get(name))),
        ]

    def _loop(self, loop: ast.For | ast.While, after: Names) -> ast.stmt:
        is_for = isinstance(loop, ast.For)
        target = loop.target if isinstance(loop, ast.For) else ast.Name("<step>", ast.Store())
        between, changed = liveness.live_between_steps(loop, after), assigned(target, *loop.body)
        # A step that changes one of these flags is the last.
        final = {n for n in changed if n in (RESULT, RUNNING) or n.startswith(("<more", "<whole"))}
        needed = (liveness.live_in_step(loop, between) | self._enclosed) & changed - final
        methods = (n for n in in_scope(*loop.body) if isinstance(n, ast.Attribute))
        lists = mentioned(*(m.value for m in methods if m.attr == "append")) - changed
        hint = next((n.id for n in ast.walk(target) if isinstance(n, ast.Name)), "")
        name = hint if hint.strip("_") and is_for else "step"
        site: Any = self._filename, loop.lineno, loop.col_offset, name
        groups = mentioned(target, *loop.body), changed, needed, after & changed, lists
        source = self._iterable(loop.iter) if isinstance(loop, ast.For) else of_flow("forever")
        places = map(cells, (*groups, [flags_of(loop).more]))
        steps = call("loop", ast.Constant(site), source, *places)
        return ast.For(self.visit(target), steps, self._block(loop.body, between), [])

    def _iterable(self, node: ast.expr) -> ast.expr:
        """A call that may be `range`, `zip` or the like is left to the Flow."""
        if not isinstance(node, ast.Call) or _name_of(node.func) not in _ITERABLES:
            return self.visit(node)  # type: ignore[no-any-return]
        arguments = [self.visit(node.func), *map(self._iterable, node.args)]
        keywords = [*map(self.visit, node.keywords)]
        return ast.copy_location(ast.Call(of_flow("iterable"), arguments, keywords), node)

    def _test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            return self._lazily(node.op, [self._test(value) for value in node.values])
        return call("truth", self.visit(node))

    def _lazily(self, op: ast.boolop, values: Sequence[ast.expr]) -> ast.expr:
        first, *rest = values
        name = "both" if isinstance(op, ast.And) else "one_of"
        return call(name, first, later(self._lazily(op, rest))) if rest else first

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return self._lazily(node.op, [*map(self.visit, node.values)])

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        arms = (later(self.visit(arm)) for arm in (node.body, node.orelse))
        return call("choose", self._test(node.test), *arms)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        is_not = isinstance(node.op, ast.Not)
        return call("denial", self._test(node.operand)) if is_not else self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        return self._compared(self.visit(node.left), node.ops, [*map(self.visit, node.comparators)])

    def _compared(
        self, left: ast.expr, ops: Sequence[ast.cmpop], rights: Sequence[ast.expr]
    ) -> ast.expr:
        if len(ops) > 1:  # Each operand is evaluated once, and only if it is reached.
            first, middle = f"<left {len(ops)}>", f"<right {len(ops)}>"
            links = (get(first), ops[:1], [get(middle)]), (get(middle), ops[1:], rights[1:])
            chain = self._lazily(ast.And(), [self._compared(*link) for link in links])
            return ast.Call(later(chain, first, middle), [left, rights[0]], [])
        match ops[0]:
            case ast.Is():
                return call("is_same", left, *rights)
            case ast.IsNot():
                return call("denial", call("is_same", left, *rights))
            case ast.In():
                return call("is_in", left, *rights)
            case ast.NotIn():
                return call("denial", call("is_in", left, *rights))
        return ast.Compare(left, [*ops], [*rights])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = call("callee", node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load) and not isinstance(node.slice, ast.Slice | ast.Tuple):
            return call("item", node.value, node.slice)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_read = isinstance(node.ctx, ast.Load)
        return call("bound", node) if is_read and node.id in self._unsure else node


_ITERABLES = ("range", "enumerate", "zip", "reversed", "ndindex", "product", "prange", "xrange")


def _deferred_in(node: ast.AST) -> Sequence[ast.AST]:
    match node:
        case ast.BoolOp(_, [_, *others]) | ast.Compare(comparators=[_, *others]):
            return others
        case ast.IfExp(_, body, orelse):
            return body, orelse
    return [node] if isinstance(node, ast.ListComp | ast.GeneratorExp) else []


def _name_of(function: ast.expr) -> str:
    return getattr(function, "id", None) or getattr(function, "attr", "")
