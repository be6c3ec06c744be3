"""Which serial loops may run long enough that they must look out for an interrupt.

Such a loop runs in strips, and counts its work after each, as the thread pool does for a parallel
loop. A loop that is sure to be short stays as it is, and counts as a part of the loop around it.
"""

from collections.abc import Iterable, Mapping
from typing import assert_never

from loopfold.adt import Alloc, Barrier, Call, If, Map, Program, Stmt, Store, While
from loopfold.adt.nesting import with_bodies
from loopfold.translators.analyses.trip_counts import most_trips, trip_count
from loopfold.translators.lowering.work import code_size

WORK_BETWEEN_POLLS = 2**18
"""Instructions. Even if each waits for memory, they take a small part of a second."""
_LANES_AN_INSTRUCTION = 8


def long_loops(program: Program) -> Mapping[Stmt, int]:
    """The long loops of a lowered program, each with the work of a trip that no other counts."""
    found: dict[Stmt, int] = {}

    def work(statements: Iterable[Stmt], lanes: int) -> int:
        return sum(work_of(statement, lanes) for statement in statements)

    def work_of(statement: Stmt, lanes: int) -> int:
        own = code_size([with_bodies(statement, lambda _: ())])
        match statement:
            case Map(kind="vector", body=body):
                return own + work(body, trip_count(statement) or 1)
            case Map(kind="parallel", body=body):
                work(body, lanes)  # For the long loops inside it.
                return own
            case Map(kind=kind, body=body):
                trips, each = most_trips(statement), 1 + work(body, lanes)
                if trips is not None and (trips * each <= WORK_BETWEEN_POLLS or kind == "unrolled"):
                    return own + trips * each
                found[statement] = each
                return own
            case While(_, body):
                found[statement] = own + work(body, lanes)
                return own
            case If(_, then, otherwise):
                return own + work([*then, *otherwise], lanes)
            case Store() | Alloc() | Call() | Barrier():
                return own * max(lanes // _LANES_AN_INSTRUCTION, 1)
        assert_never(statement)

    work(program.body, 1)
    return found
