"""Adding floats in blocks, so that rounding error grows about as slowly as in a pairwise sum."""

from loopfold.adt import DType, Program, Store
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.accesses import writes
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Site, enclosing_loops, sites_of
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.rewrites import merge_loops, rfactor, shrink_buffers, split
from loopfold.translators.strategies import seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import (
    at_each,
    inner_loops,
    is_product,
    power_of_two_within,
    step,
)

SCALAR_BLOCK = 64
LANES = 8  # A vector loop keeps at least this many partial sums, each with a block of its own.
_LONGEST = 2**24


@at_each(Store)
def block_long_sums(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Keep float sums accurate, counting on the lanes that innermost loops are about to get."""
    has_lanes = any(loop.loop.kind == "vector" for loop in enclosing_loops(program, site))
    return _in_blocks(program, site, estimates, 256, will_vectorize=not has_lanes)


@at_each(Store)
def keep_sums_accurate(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Keep float sums accurate in a program whose loops already have their kinds."""
    return _in_blocks(program, site, estimates, 32, will_vectorize=False)


def _in_blocks(
    program: Program, site: Site, estimates: Estimates, length: int, will_vectorize: bool
) -> Strategy | None:
    """Add `length` terms at a time into partial sums, and those in turn where there are many."""
    reduction, store = as_reduction(site.statement), site.store
    if reduction is None or reduction.op != "add" or store.tensor.dtype.kind not in "fc":
        return None
    if store.tensor.dtype in (DType.F64, DType.C128) and is_product(store):
        return None  # BLAS has no blocks either.
    loops = _summing_loops(program, site)
    # Accuracy must not hang on a hint, so each size is taken to be as large as it may be.
    longest = Estimates(estimates.limits, _LONGEST)
    # Partial sums of one number cost next to nothing, so their blocks can be shorter.
    adds_partial_sums = loops and any(inner_loops(loops[0])) and not store.indices
    room = min(length, SCALAR_BLOCK) if adds_partial_sums else length
    for loop in loops:
        if loop.loop.kind in GPU_AXES:
            room = length  # Each thread and each block has a partial sum of its own.
            continue
        innermost = not any(inner_loops(loop))
        if loop.loop.kind == "vector" or (will_vectorize and innermost):
            room *= LANES
        # With blocks of a quarter of the longest size, the analyses could not rule out overflow.
        if longest.extent(loop) > room * (2 if innermost or trip_count(loop.loop) else 4):
            return with_partial_sums(loop, room if room >= LANES else None)
        room //= longest.extent(loop)
    return None


def _summing_loops(program: Program, site: Site) -> list[Site]:
    """The loops across which one element goes on accumulating, innermost first."""
    store, loops = site.store, []
    for loop in reversed(enclosing_loops(program, site)):
        stores = (each.store for each in sites_of(Store, loop))
        restarts = any(s.tensor is store.tensor and not as_reduction(s) for s in stores)
        if restarts or store.tensor not in writes(loop.statement):
            break
        if not any(loop.loop.var in free_variables(index) for index in store.indices):
            loops.append(loop)
    return loops


def with_partial_sums(loop: Site, length: int | None) -> Strategy:
    """Let each stretch of about `length` iterations, or else each one, have a sum of its own."""
    cut = [step(split, loop, power_of_two_within(length))] if length else []
    return seq(*cut, step(rfactor, loop), step(merge_loops), step(shrink_buffers))
