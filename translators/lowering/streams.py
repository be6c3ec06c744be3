"""Hints about memory traffic. They change no result, so they stand beside the program, not in it.

A processor follows one long stream well by itself. It does not see that a loop over rows will
soon want the next row, nor that an output will not be read again.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from math import gcd
from typing import NamedTuple

from loopfold.adt import Const, Expr, Load, Map, OpCall, Program, Stmt, Store, Tensor
from loopfold.adt.index import (
    FALSE,
    ONE,
    add,
    all_of,
    constant,
    multiply,
    product,
    remainder,
    terms,
)
from loopfold.adt.nesting import allocated, bodies_of
from loopfold.translators.analyses.accesses import reads, writes
from loopfold.translators.analyses.trip_counts import most_trips, trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in, substitute
from loopfold.translators.lowering.loop_kinds import constant_bytes
from loopfold.translators.lowering.nests import elements_used
from loopfold.translators.lowering.scratch import LINE_BYTES
from loopfold.translators.lowering.work import code_size

_STREAMED_BYTES = 8 * 10**6  # A smaller output is worth keeping cached for whoever reads it next.
LONGEST_SHUFFLED_STRIDE = 8
"""Up to this stride a vector is loaded and stored with its neighbours, and shuffled."""
_CACHED_BYTES = 2**20
_LONGEST_ROW_BYTES, _AHEAD_BYTES = 32 * 1024, 8192


class Streams(NamedTuple):
    """What a generator may do about the caches."""

    write_only: frozenset[Tensor]
    """Outputs that may bypass the caches, where `is_worth_streaming` holds."""
    ahead: Mapping[Map, tuple[Load, ...]]
    """For a vector loop, where each run to prefetch starts, which may be outside its tensor."""


def plan_streams(program: Program) -> Streams:
    """The hints for a lowered program."""
    writers = Counter(tensor for statement in program.body for tensor in writes(statement))
    read = reads(program)
    write_only = frozenset(
        tensor
        for tensor in (param.tensor for param in program.params)
        if writers[tensor] == 1 and tensor not in read and is_worth_streaming(tensor) is not FALSE
    )
    outer = [p.tensor for p in program.params]
    outer += allocated(program.body)
    large = {tensor for tensor in outer if _may_reach(tensor, _CACHED_BYTES)}
    ahead: dict[Map, dict[Load, None]] = {}
    for nest in program.body:
        wanted = list(_prefetches([nest], (), large))
        # Of several passes over a row, the slowest has the most time to wait for the next row.
        slowest: dict[tuple[Map, Tensor], int] = {}
        for row, _, element, cost in wanted:
            slowest[row, element.tensor] = max(cost, slowest.get((row, element.tensor), 0))
        for row, loop, element, cost in wanted:
            if cost == slowest[row, element.tensor]:
                ahead.setdefault(loop, {})[element] = None
    return Streams(write_only, {loop: tuple(elements) for loop, elements in ahead.items()})


def is_worth_streaming(tensor: Tensor) -> Expr:
    """The condition that a tensor is large and that its rows are whole cache lines.

    Where they are not, cached and streamed stores would mix, which is slower than either.
    """
    per_line = LINE_BYTES // tensor.dtype.itemsize
    pitches = tensor.strides or tensor.shape[1:][-1:]
    spares = [remainder(pitch, per_line) for pitch in pitches if not _is_short(pitch)]
    if not _may_reach(tensor, _STREAMED_BYTES) or any(map(constant, spares)):
        return FALSE
    size = multiply(product(tensor.shape), tensor.dtype.itemsize)
    whole = (OpCall("equal", (spare, Const(0))) for spare in spares)
    return all_of([OpCall("greater_equal", (size, Const(_STREAMED_BYTES))), *whole])


def _is_short(pitch: Expr) -> bool:
    """Whether one vector covers many such rows, so that they need not start on a line."""
    return 0 < (constant(pitch) or 0) <= LONGEST_SHUFFLED_STRIDE


def _may_reach(tensor: Tensor, size: int) -> bool:
    known = constant_bytes(tensor)
    return known is None or known >= size


def _prefetches(
    statements: Iterable[Stmt], around: tuple[Map, ...], large: set[Tensor]
) -> Iterator[tuple[Map, Map, Load, int]]:
    """The loop over rows, the vector loop, the element to prefetch, and the vector loop's cost."""
    for statement in statements:
        match statement:
            case Map(kind="vector"):
                stores = list(_stores_outside_loops(statement.body))
                for element in _leading(e for e in elements_used(stores) if e.tensor in large):
                    if found := _next_row(element, statement, around):
                        yield found[0], statement, found[1], code_size(stores)
            case Map(body=body):
                yield from _prefetches(body, (*around, statement), large)
            case _:
                yield from _prefetches(chain(*bodies_of(statement)), around, large)


def _stores_outside_loops(statements: Iterable[Stmt]) -> Iterator[Store]:
    for statement in statements:
        if isinstance(statement, Store):
            yield statement
        elif isinstance(statement, Map) and statement.kind == "unrolled":
            for trip in range(trip_count(statement) or 0):
                at = {statement.var: add(statement.start, trip)}
                yield from _stores_outside_loops(substitute(s, at) for s in statement.body)
        elif not isinstance(statement, Map):
            yield from _stores_outside_loops(chain(*bodies_of(statement)))


def _leading(elements: Iterable[Load]) -> Iterable[Load]:
    """Of the elements that lie a constant apart, as in a stencil, the last."""
    last: dict[object, tuple[list[int], Load]] = {}
    for element in elements:
        if not any(map(loads_in, element.indices)):
            sums = [dict(terms(index)) for index in element.indices]
            shift = [parts.pop(ONE, 0) for parts in sums]
            # Where a loop takes several rows at a time, no later step comes to the others.
            phases = (n % (gcd(*parts.values()) or 1) for n, parts in zip(shift, sums, strict=True))
            key = element.tensor, *phases, *(frozenset(parts.items()) for parts in sums)
            if key not in last or shift > last[key][0]:
                last[key] = shift, element
    return [element for _, element in last.values()]


def _next_row(element: Load, vector: Map, around: tuple[Map, ...]) -> tuple[Map, Load] | None:
    """The innermost loop that covers more than a row, and the element a few rows on."""
    strides = element.tensor.strides or [*[None] * (len(element.indices) - 1), ONE]
    moves = [
        (terms(index).get(vector.var), stride)
        for index, stride in zip(element.indices, strides, strict=False)
        if vector.var in free_variables(index)
    ]
    if moves != [(1, ONE)] or loads_in(vector.start):
        return None
    first = substitute(element, {vector.var: vector.start})
    covered = (trip_count(vector) or 1) * element.dtype.itemsize
    for loop in reversed(around):
        if loop.var not in free_variables(first):
            return None
        trips = most_trips(loop)
        if trips is not None and covered * trips <= _LONGEST_ROW_BYTES:
            covered *= max(trips, 1)
        else:
            return loop, substitute(first, {loop.var: add(loop.var, -(-_AHEAD_BYTES // covered))})
    return None
