"""Settling which claims about loops a CPU acts on. The other loops run serially."""

from math import prod

from loopfold.adt import Alloc, Barrier, Call, Const, Map, Program, Stmt, Tensor
from loopfold.adt.index import terms
from loopfold.adt.nesting import allocated, own_expressions, statements_in
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in, substitute
from loopfold.translators.lowering.nests import elements_used
from loopfold.translators.lowering.work import code_size
from loopfold.translators.rewrites.context import LoopContext, rewritten
from loopfold.translators.strategies import bottom_up, choice, rule

_LARGEST_UNROLLED, _LARGEST_UNASKED = 4096, 256
_FEW_TRIPS, _MOST_REGISTER_TRIPS = 4, 16
REGISTER_BYTES = 2048
"""A temporary up to this size can live in registers, if its indices are constants."""


def settle_kinds(program: Program) -> Program:
    """Keep the outermost parallel loop and the innermost vector loop of a nest, where they can run.

    GPU axes become serial loops, and barriers go.
    """
    return rewritten(bottom_up(choice(drop_barrier, settle_kind)), program)


@rule
def drop_barrier(_: Barrier) -> list[Stmt]:
    """Read sequentially, a barrier is nothing"""
    return []


@rule
def settle_kind(loop: Map, context: LoopContext) -> Map | None:
    """A loop of any kind is also a serial one"""
    match loop.kind:
        case "parallel":
            is_kept = _suits_threads(loop) and not any(map(_suits_threads, context.nest))
        case "vector":
            is_kept = trip_count(loop) not in (0, 1) and _in_step(loop)
        case _:
            is_kept = loop.kind in ("serial", "unrolled")
    return None if is_kept else loop.with_body(loop.body, "serial")


def _suits_threads(loop: Map) -> bool:
    return loop.kind == "parallel" and trip_count(loop) not in (0, 1) and not _calls(loop)


def _calls(loop: Map) -> bool:
    return any(isinstance(statement, Call) for statement in statements_in(loop.body))


def _in_step(loop: Map) -> bool:
    """Whether all lanes would take the same trips and allocate the same shapes."""
    inner = list(statements_in(loop.body))
    per_lane = set(allocated(inner))
    if _calls(loop) or any(isinstance(s, Map) and s.kind in ("vector", "parallel") for s in inner):
        return False
    return not any(
        loop.var in free_variables(size) or any(load.tensor in per_lane for load in loads_in(size))
        for statement in inner
        if isinstance(statement, Map | Alloc)
        for size in own_expressions(statement)
    )


def settle_unrolling(statements: list[Stmt]) -> list[Stmt]:
    """Unroll what is asked for and not huge, very short loops, and loops over registers."""
    allocs = allocated(statements_in(statements))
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

    @rule
    def choose(loop: Map) -> Map | None:
        if loop.kind not in ("serial", "unrolled"):
            return None
        trips = trip_count(loop)
        kinds = {s.kind for s in statements_in(loop.body) if isinstance(s, Map)}
        if trips == 1:  # It only names a value.
            unrolls = True
        elif trips is None or "parallel" in kinds:
            unrolls = False
        elif loop.kind == "unrolled":
            unrolls = trips * code_size(loop.body) <= _LARGEST_UNROLLED
        else:
            unrolls = (
                trips <= _MOST_REGISTER_TRIPS
                and trips * code_size(loop.body) <= _LARGEST_UNASKED
                and "serial" not in kinds
                and (trips <= _FEW_TRIPS or indexes_small_temporary(loop))
            )
        return loop.with_body(loop.body, "unrolled" if unrolls else "serial")

    return rewritten(bottom_up(choose), statements)


def constant_bytes(tensor: Tensor) -> int | None:
    """A tensor's size, where its shape is constant."""
    sizes = [int(size.value) for size in tensor.shape if isinstance(size, Const)]
    return prod(sizes) * tensor.dtype.itemsize if len(sizes) == len(tensor.shape) else None
