"""Rough costs, counted in machine instructions. They steer speed and never results."""

from collections.abc import Iterable, Iterator

from loopfold.adt import Const, Expr, If, Load, Map, OpCall, Stmt, Var, postorder
from loopfold.adt.index import add, multiply
from loopfold.adt.memo import memoized
from loopfold.adt.nesting import own_expressions, statements_in
from loopfold.translators.analyses.trip_counts import most_trips, trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in
from loopfold.translators.lowering.elementary import EXPANDED

LIBRARY_FUNCTIONS = EXPANDED | {"fmod"}
_FUNCTION_COST, _DIVISION_COST = 24, 6
DIVISIONS = frozenset(["divide", "sqrt", "floor_divide", "remainder", "fmod"])
_GUESSED_TRIPS, _GUESSED_LANES = 256, 8


def value_nodes(*roots: Expr) -> Iterator[Expr]:
    """The distinct nodes of some expressions, without the indices of their loads."""
    return postorder(*roots, below=lambda node: () if isinstance(node, Load) else node.children())


def cost_of(node: Expr) -> int:
    """The cost of one node, its operands apart."""
    if isinstance(node, OpCall):
        if node.op in LIBRARY_FUNCTIONS:
            return _FUNCTION_COST
        return _DIVISION_COST if node.op in DIVISIONS else 1
    return int(isinstance(node, Load))


@memoized
def _own_cost(statement: Stmt) -> int:
    """The cost of a statement's values. Its addresses are nearly free."""
    return 1 + sum(map(cost_of, value_nodes(*own_expressions(statement)[-1:])))


def code_size(statements: Iterable[Stmt]) -> int:
    """About how many instructions the statements turn into."""
    size = 0
    for statement in statements:
        size += _own_cost(statement)
        match statement:
            case Map(kind=kind, body=body):
                size += code_size(body) * ((kind == "unrolled" and trip_count(statement)) or 1)
            case If(_, then, otherwise):
                size += code_size([*then, *otherwise])
    return size


def work_per_iteration(loop: Map, *, guess_sizes: bool = False) -> Expr:
    """About how many instructions one iteration runs, in terms of what is known before the loop.

    With `guess_sizes` the answer is a constant.
    """
    inner = frozenset(s.var for s in statements_in([loop]) if isinstance(s, Map))

    def work(statements: Iterable[Stmt]) -> Expr:
        return add(*map(work_of, statements))

    def work_of(statement: Stmt) -> Expr:
        match statement:
            case Map(kind=kind, body=body):
                trips = _trips(statement, None if guess_sizes else inner)
                if kind == "vector" and isinstance(trips, Const):
                    trips = Const(-(-int(trips.value) // _GUESSED_LANES))
                return multiply(trips, work(body))
            case If(_, then, otherwise):
                return work([*then, *otherwise])
        return Const(_own_cost(statement))

    return work(loop.body)


def _trips(loop: Map, unknown: frozenset[Var] | None) -> Expr:
    if (count := trip_count(loop)) is not None:
        return Const(count)
    extent = OpCall("subtract", (loop.stop, loop.start))
    if unknown is not None and not free_variables(extent) & unknown and not loads_in(extent):
        return OpCall("maximum", (extent, Const(0)))
    return Const(most_trips(loop) or _GUESSED_TRIPS)
