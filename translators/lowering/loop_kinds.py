"""Settling which claims about loops a CPU acts on. The other loops run serially."""

from collections.abc import Iterable
from math import prod

from loopfold.adt import Alloc, Barrier, Call, Const, Map, Program, Stmt, Tensor
from loopfold.adt.index import terms
from loopfold.adt.nesting import own_expressions, statements_in, with_bodies
from loopfold.translators.analyses.substitution import substitute
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in
from loopfold.translators.lowering.nests import elements_used, replace_statements
from loopfold.translators.lowering.work import code_size

_LARGEST_UNROLLED, _LARGEST_UNASKED = 4096, 256
_FEW_TRIPS, _MOST_REGISTER_TRIPS = 4, 16
REGISTER_BYTES = 2048
"""A temporary up to this size can live in registers, if its indices are constants."""


def settle_kinds(program: Program) -> Program:
    """Keep the outermost parallel loop and the innermost vector loop of a nest, where they can run.

    GPU axes become serial loops, and barriers go.
    """

    def settle(statements: Iterable[Stmt], threaded: bool) -> list[Stmt]:
        settled: list[Stmt] = []
        for statement in statements:
            if isinstance(statement, Map):
                settled.append(settle_loop(statement, threaded))
            elif not isinstance(statement, Barrier):
                settled.append(with_bodies(statement, lambda body: settle(body, threaded)))
        return settled

    def settle_loop(loop: Map, threaded: bool) -> Map:
        several = trip_count(loop) not in (0, 1)
        if loop.kind == "parallel" and several and not threaded and not _calls(loop):
            return Map(loop.var, loop.start, loop.stop, "parallel", settle(loop.body, True))
        loop = Map(loop.var, loop.start, loop.stop, loop.kind, settle(loop.body, threaded))
        kept = loop.kind == "unrolled" or (loop.kind == "vector" and several and _in_step(loop))
        return loop if kept else _as(loop, "serial")

    return program.with_body(settle(program.body, False))


def _calls(loop: Map) -> bool:
    return any(isinstance(statement, Call) for statement in statements_in(loop.body))


def _in_step(loop: Map) -> bool:
    """Whether all lanes would take the same trips and allocate the same shapes."""
    inner = list(statements_in(loop.body))
    per_lane = {statement.tensor for statement in inner if isinstance(statement, Alloc)}
    if _calls(loop) or any(isinstance(s, Map) and s.kind in ("vector", "parallel") for s in inner):
        return False
    return not any(
        loop.var in free_variables(size) or any(load.tensor in per_lane for load in loads_in(size))
        for statement in inner
        if isinstance(statement, Map | Alloc)
        for size in own_expressions(statement)
    )


def settle_unrolling(program: Program) -> Program:
    """Unroll what is asked for and not huge, very short loops, and loops over registers."""
    allocs = (s.tensor for s in statements_in(program.body) if isinstance(s, Alloc))
    small = {t for t in allocs if 0 < (constant_bytes(t) or 0) <= REGISTER_BYTES}

    def indexes_small_temporary(loop: Map) -> bool:
        inner = list(statements_in(loop.body))
        first_lane = {s.var: s.start for s in inner if isinstance(s, Map) and s.kind == "vector"}
        return any(
            loop.var in terms(substitute(index, first_lane))
            for access in elements_used(loop.body)
            if access.tensor in small
            for index in access.indices
        )

    def choose(loop: Stmt) -> list[Stmt] | None:
        if not (isinstance(loop, Map) and loop.kind in ("serial", "unrolled")):
            return None
        trips = trip_count(loop)
        inner = list(statements_in(loop.body))
        if trips is None or any(isinstance(s, Map) and s.kind == "parallel" for s in inner):
            return [_as(loop, "serial")]
        if loop.kind == "unrolled":
            unrolls = trips * code_size(loop.body) <= _LARGEST_UNROLLED
        else:
            unrolls = (
                trips <= _MOST_REGISTER_TRIPS
                and trips * code_size(loop.body) <= _LARGEST_UNASKED
                and not any(isinstance(s, Map) and s.kind == "serial" for s in inner)
                and (trips <= _FEW_TRIPS or indexes_small_temporary(loop))
            )
        return [_as(loop, "unrolled" if unrolls else "serial")]

    return program.with_body(replace_statements(program.body, choose))


def constant_bytes(tensor: Tensor) -> int | None:
    """A tensor's size, where its shape is constant."""
    sizes = [int(size.value) for size in tensor.shape if isinstance(size, Const)]
    return prod(sizes) * tensor.dtype.itemsize if len(sizes) == len(tensor.shape) else None


def _as(loop: Map, kind: str) -> Map:
    return loop if loop.kind == kind else Map(loop.var, loop.start, loop.stop, kind, loop.body)
