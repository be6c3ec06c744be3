"""Which loops may run long enough that they must look out for an interrupt, and how each does.

They count down the instructions that they run, as the thread pool does for a parallel loop, and
poll when the count runs out. A loop that is sure to be short is a part of the loop around it.
"""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple, assert_never

from loopfold.adt import Alloc, Barrier, Call, If, Map, Program, Stmt, Store, While
from loopfold.adt.index import subtract
from loopfold.adt.intervals import ANY_SIZE, Interval, Known, interval_of, loop_intervals
from loopfold.translators.analyses.sites import Loop
from loopfold.translators.analyses.trip_counts import most_trips, trip_count
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.lowering.work import own_size

WORK_BETWEEN_POLLS = 2**18
"""Instructions. Even if each waits for memory, they take a small part of a second."""
_LANES_AN_INSTRUCTION = 8
# Memory limits an axis of a dense array. With this taken for one, a row is under so much work.
_LONG_AXIS, _LONGEST_ROW = Interval(0, 2**20), 2**30


class Counting(IntEnum):
    """When a loop counts its work. Each way can stand in for those before it."""

    AS_A_ROW = 0
    """All at once, and it leaves the polling to a loop around it."""
    BY_STRIPS = 1
    BY_TRIPS = 2


class Long(NamedTuple):
    """How a loop counts, and the work of a trip that no other loop counts."""

    counting: Counting
    work: int


class _Work(NamedTuple):
    uncounted: int
    has_long_loop: bool = False


def long_loops(program: Program) -> Mapping[Stmt, Long]:
    """The long loops of a lowered program."""
    found: dict[Stmt, Long] = {}
    dense = (n for p in program.params if p.tensor.strides is None for n in p.tensor.shape)
    axes: Known = {var: _LONG_AXIS for size in dense for var in free_variables(size)}

    def note(loop: Stmt, counting: Counting, work: int) -> _Work:
        # One statement may stand in several places.
        found[loop] = max(found.get(loop, long := Long(counting, work)), long)
        return _Work(own_size(loop), has_long_loop=True)

    def work(
        statements: Iterable[Stmt], around: tuple[Loop, ...], lanes: int, nested: bool
    ) -> _Work:
        parts = [work_of(statement, around, lanes, nested) for statement in statements]
        return _Work(sum(p.uncounted for p in parts), any(p.has_long_loop for p in parts))

    def work_of(statement: Stmt, around: tuple[Loop, ...], lanes: int, nested: bool) -> _Work:
        own = own_size(statement)
        match statement:
            case Map(var, start, stop, "vector" | "unrolled" as kind, body):
                trips, within = trip_count(statement) or 1, (*around, Loop(var, start, stop))
                copies, lanes = (1, trips) if kind == "vector" else (trips, lanes)
                each, is_long = work(body, within, lanes, nested)
                return _Work(own + copies * each, is_long)
            case Map(var, start, stop, kind, body):
                each, is_long = work(body, (*around, Loop(var, start, stop)), lanes, True)
                if is_long:
                    return note(statement, Counting.BY_TRIPS, each + 1)
                if kind == "parallel":
                    return _Work(own, has_long_loop=False)
                if (most := _most_trips(statement, around, {}) * (each + 1)) <= WORK_BETWEEN_POLLS:
                    return _Work(own + most)
                is_row = nested and _most_trips(statement, around, axes) * each <= _LONGEST_ROW
                return note(
                    statement, Counting.AS_A_ROW if is_row else Counting.BY_STRIPS, each + 1
                )
            case While(_, body):
                each, _ = work(body, around, lanes, True)
                return note(statement, Counting.BY_TRIPS, own + each)
            case If(_, then, otherwise):
                each, is_long = work([*then, *otherwise], around, lanes, nested)
                return _Work(own + each, is_long)
            case Store() | Alloc() | Call() | Barrier():
                return _Work(own * max(lanes // _LANES_AN_INSTRUCTION, 1))
        assert_never(statement)

    work(program.body, (), 1, False)
    return found


def _most_trips(loop: Map, around: tuple[Loop, ...], sizes: Known) -> int:
    if (most := most_trips(loop)) is not None:
        return most
    known = loop_intervals(around, sizes, ANY_SIZE)
    return max(interval_of(subtract(loop.stop, loop.start), known, ANY_SIZE).high, 0)
