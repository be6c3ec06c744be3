"""Run-time checks for what could not be proved.

Afterwards no access leaves its tensor, even if every arm of every lazy operator is evaluated. A
doubtful load becomes `T[i] if 0 <= i and i < N else 0`, a doubtful store goes under an `if`, and
the number of the first check that fails is reduced into one more output.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Body,
    Call,
    Const,
    DType,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Param,
    Program,
    Refused,
    Stmt,
    Store,
    Tensor,
    While,
    postorder,
)
from loopfold.adt.index import all_of, chained
from loopfold.adt.library import may_raise
from loopfold.adt.nesting import (
    holds_while,
    over_bodies,
    own_expressions,
    with_bodies,
    with_own_expressions,
)
from loopfold.adt.tree import with_children
from loopfold.translators.analyses.accesses import guarded_loads, writes
from loopfold.translators.analyses.checked_integers import OUTGROWN, is_checked, value_and_failure
from loopfold.translators.analyses.index_checks import unproved_limits
from loopfold.translators.analyses.sites import Frames, framed_bodies, known_facts
from loopfold.translators.analyses.variables import replace_tensor
from loopfold.translators.rewrites.editing.scopes import Names

NO_FAULT = Const(2**31 - 1, DType.I32)
_LONGEST_QUOTE = 200


class Fault(NamedTuple):
    """What a failed check raises."""

    error: type[Exception]
    message: str


class Checked(NamedTuple):
    """A program with its checks.

    Where there are `faults`, its last parameter receives the position of one, or `NO_FAULT`.
    """

    program: Program
    faults: tuple[Fault, ...]


def insert_checks(program: Program) -> Checked:
    """Guard each index that is not proved to be in range, each exponent and each Python int."""
    checker = _Checker(program)
    body = checker.block(program.body, known_facts(program))
    if not checker.numbers:
        return Checked(program.with_body(body), ())
    reporting = replace(program, params=(*program.params, Param(checker.report, "out")))
    body = [Store(checker.report, (), NO_FAULT), *_stopping(body, checker.report, checker.names)]
    return Checked(reporting.with_body(body), tuple(checker.numbers))


def _stopping(statements: Iterable[Stmt], report: Tensor, names: Names) -> list[Stmt]:
    """After a fault the values are made up: a While might never end, and a Call hide the cause."""
    no_fault = OpCall("equal", (report[()], NO_FAULT))

    def stop(statement: Stmt) -> Stmt:
        match statement:
            case Call(function) if may_raise(function):
                return If(no_fault, [statement])
            case While(cond, body):
                return While(OpCall("and", (no_fault, cond)), map(stop, body))
            case Map(body=body) if _is_unordered(statement) and holds_while(body):
                return If(no_fault, [_with_own_report(statement, report, names)])
        return with_bodies(statement, lambda body: map(stop, body))

    return list(map(stop, statements))


def _is_unordered(statement: Stmt) -> bool:
    return isinstance(statement, Map) and statement.kind not in ("serial", "unrolled")


def _with_own_report(loop: Stmt, report: Tensor, names: Names) -> Stmt:
    """Iterations that run at once may only reduce into the report, so each watches its own."""

    def watching(body: Sequence[Stmt]) -> list[Stmt]:
        if report not in writes(Body(body)):
            return list(body)
        if len(body) == 1 and (_is_unordered(body[0]) or isinstance(body[0], If)):
            return [_with_own_report(body[0], report, names)]
        own = names.tensor(report.name, report.dtype)
        inner = _stopping(replace_tensor(Body(body), report, own).statements, own, names)
        return [Alloc(own), Store(own, (), NO_FAULT), *inner, _recorded(report, own[()])]

    return with_bodies(loop, watching)


def _recorded(report: Tensor, code: Expr) -> Store:
    return Store(report, (), OpCall("minimum", (Load(report), code)))


class _Checker:
    def __init__(self, program: Program) -> None:
        self.names = Names(program)
        self.numbers: dict[Fault, int] = {}

    @cached_property
    def report(self) -> Tensor:
        return self.names.tensor("fault", NO_FAULT.dtype)

    def block(self, statements: Iterable[Stmt], frames: Frames) -> list[Stmt]:
        return [part for statement in statements for part in self._statement(statement, frames)]

    def _statement(self, statement: Stmt, frames: Frames) -> list[Stmt]:
        roots = own_expressions(statement)
        match statement:
            case Store(tensor, indices, value):
                target = Load(tensor, indices)
                limits = unproved_limits(indices, tensor.shape, frames)
                if not limits:
                    reports, safe = self._expressions(roots, frames)
                    return [*reports, with_children(statement, safe)]
                reports, safe = self._expressions((*indices, *limits), frames)
                # The store's own guard covers its element, so a reduction keeps its form.
                inner, (value,) = self._expressions((value,), frames, covered=target)
                store = Store(tensor, tuple(safe[: len(indices)]), value)
                otherwise = _recorded(self.report, self._number(_outside(target)))
                return [*reports, If(all_of(safe[len(indices) :]), [*inner, store], [otherwise])]
            case Map() | If():
                reports, safe = self._expressions(roots, frames)
                header = with_own_expressions(statement, lambda root: safe[roots.index(root)])
                bodies = (self.block(body, (*frames, at)) for body, at in framed_bodies(statement))
                return [*reports, over_bodies(header, bodies)]
            case While(_, body):
                reports, (cond,) = self._expressions(roots, frames)
                return [*reports, While(cond, [*self.block(body, frames), *reports])]
            case Alloc() | Call() | Barrier():
                return [statement]
        assert_never(statement)

    def _expressions(
        self, roots: tuple[Expr, ...], frames: Frames, covered: Load | None = None
    ) -> tuple[list[Stmt], list[Expr]]:
        """Statements that record any fault in `roots`, and the roots made safe to evaluate."""
        limits: dict[Expr, tuple[Expr, ...]] = {}
        may_fail: set[Expr] = set()
        for load, guards in guarded_loads(roots):
            doubtful = unproved_limits(load.indices, load.tensor.shape, frames)
            if doubtful and load is not covered:
                limits[load] = doubtful
                if unproved_limits(load.indices, load.tensor.shape, frames + guards):
                    may_fail.add(load)
        nodes = list(postorder(*roots))
        if not limits and not any(_may_be_negative_power(n) or is_checked(n) for n in nodes):
            return [], list(roots)

        safe: dict[Expr, Expr] = {}
        codes: dict[Expr, Expr] = {}
        for node in nodes:
            safe[node] = with_children(node, [safe[child] for child in node.children()])
            found = _codes_of_operands(node, safe, codes)
            if isinstance(node, Load) and node in limits:
                fits = all_of(_with_safe_operands(limit, safe) for limit in limits[node])
                safe[node] = OpCall("select", (fits, safe[node], Const(0, node.dtype)))
                if node in may_fail:
                    found.append(OpCall("where", (fits, NO_FAULT, self._number(_outside(node)))))
            elif _may_be_negative_power(node):
                negative = OpCall("less", (safe[node].children()[1], Const(0, node.dtype)))
                message = f"integers to negative integer powers are not allowed: {_quoted(node)}"
                number = self._number(Fault(Refused, message))
                found.append(OpCall("where", (negative, number, NO_FAULT)))
            elif is_checked(operation := safe[node]):
                safe[node], fails = value_and_failure(operation)
                number = self._number(Fault(Refused, f"{OUTGROWN}: {_quoted(node)}"))
                found.append(OpCall("where", (fails, number, NO_FAULT)))
            codes[node] = _first(found)
        code = _first(codes[root] for root in roots)
        reports: list[Stmt] = [] if code is NO_FAULT else [_recorded(self.report, code)]
        return reports, [safe[root] for root in roots]

    def _number(self, fault: Fault) -> Const:
        return Const(self.numbers.setdefault(fault, len(self.numbers)), NO_FAULT.dtype)


def _with_safe_operands(limit: Expr, safe: Mapping[Expr, Expr]) -> Expr:
    return with_children(limit, [safe.get(side, side) for side in limit.children()])


def _codes_of_operands(
    node: Expr, safe: Mapping[Expr, Expr], codes: Mapping[Expr, Expr]
) -> list[Expr]:
    """The faults of the operands that the sequential reading would evaluate."""
    match node:
        case OpCall("select", (cond, then, otherwise)):
            arms = codes[then], codes[otherwise]
        case OpCall("and", (cond, then)):
            arms = codes[then], NO_FAULT
        case OpCall("or", (cond, otherwise)):
            arms = NO_FAULT, codes[otherwise]
        case _:
            return [codes[child] for child in node.children()]
    return [codes[cond], arms[0] if arms[0] is arms[1] else OpCall("select", (safe[cond], *arms))]


def _first(codes: Iterable[Expr]) -> Expr:
    possible = [code for code in dict.fromkeys(codes) if code is not NO_FAULT]
    return chained("minimum", possible) if possible else NO_FAULT


def _may_be_negative_power(node: Expr) -> bool:
    if not (isinstance(node, OpCall) and node.op == "power" and node.dtype.kind == "i"):
        return False
    exponent = node.args[1]
    return not (isinstance(exponent, Const) and exponent.value >= 0)


def _outside(access: Load) -> Fault:
    return Fault(IndexError, f"{_quoted(access)} lies outside {access.tensor}")


def _quoted(node: Expr) -> str:
    text = str(node).splitlines()[-1]
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
