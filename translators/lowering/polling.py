"""Which serial loops may run long enough that they must look out for an interrupt.

Such a loop runs in strips, and counts its work after each, as the thread pool does for a parallel
loop. A loop that is sure to be short stays as it is, and counts as a part of the loop around it.
"""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from math import floor

from loopfold.adt import Const, Expr, If, Map, OpCall, Program, Stmt
from loopfold.adt.index import ONE, subtract, terms
from loopfold.adt.nesting import with_bodies
from loopfold.translators.lowering.nests import most_trips
from loopfold.translators.lowering.work import code_size

WORK_BETWEEN_POLLS = 2**18
"""Instructions. Even if each waits for memory, they take a small part of a second."""
_LANES_AN_INSTRUCTION = 8


def long_loops(program: Program) -> Mapping[Map, int]:
    """The long loops of a lowered program, each with the work of a trip that no other counts."""
    found: dict[Map, int] = {}

    def work(statements: Iterable[Stmt], lanes: int) -> int:
        return sum(work_of(statement, lanes) for statement in statements)

    def work_of(statement: Stmt, lanes: int) -> int:
        own = code_size([with_bodies(statement, lambda _: ())])
        match statement:
            case Map(kind="vector", body=body):
                return own + work(body, most_trips(statement) or 1)
            case Map(kind="parallel", body=body):
                work(body, lanes)  # For the long loops inside it.
                return own
            case Map(kind=kind, body=body):
                trips, each = _trips_at_most(statement), 1 + work(body, lanes)
                if trips is not None and (trips * each <= WORK_BETWEEN_POLLS or kind == "unrolled"):
                    return own + trips * each
                found[statement] = each
                return own
            case If(_, then, otherwise):
                return own + work([*then, *otherwise], lanes)
        return own * max(lanes // _LANES_AN_INSTRUCTION, 1)

    work(program.body, 1)
    return found


def _trips_at_most(loop: Map) -> int | None:
    known = (most_trips(loop), _rounding_error(subtract(loop.stop, loop.start)))
    return min((trips for trips in known if trips is not None), default=None)


def _rounding_error(extent: Expr) -> int | None:
    """A bound on a sum that would be constant if `//` did not round, as a vector loop's tail is."""
    exact: dict[Expr, Fraction] = {ONE: Fraction(0)}
    for term, factor in terms(extent).items():
        match term:
            case OpCall("floor_divide", (dividend, Const(int(divisor)))) if divisor > 0:
                parts = {part: Fraction(n, divisor) for part, n in terms(dividend).items()}
                exact[ONE] += max(-factor, 0)
            case _:
                parts = {term: Fraction(1)}
        for part, share in parts.items():
            exact[part] = exact.get(part, Fraction(0)) + factor * share
    most = exact.pop(ONE)
    return None if any(exact.values()) else max(floor(most), 0)
