"""Adding floats in blocks, so that rounding error grows about as slowly as in a pairwise sum."""

from loopfold.adt import Program, Store
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.accesses import writes
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Site, name_of, walk
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.rewrites import merge_loops, rfactor, shrink_buffers, split
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import (
    apply,
    enclosing_loops,
    inner_loops,
    loop_at,
    name,
    visit,
)

SCALAR_BLOCK = 64
LANES = 8  # A vector loop keeps at least this many partial sums, each with a block of its own.
# Accuracy must not hang on a hint, so a symbolic size is taken to be large.
_LONG = Estimates({}, unknown=2**24)


def block_sums(program: Program, length: int, *, will_vectorize: bool) -> Program:
    """Add `length` terms at a time into partial sums, and those in turn where there are many."""

    def block(program: Program, site: Site) -> Program:
        reduction, store = as_reduction(site.statement), site.statement
        assert isinstance(store, Store)
        if reduction is None or reduction.op != "add" or store.tensor.dtype.kind != "f":
            return program
        loops = _summing_loops(program, site, store)
        # Partial sums of one number cost next to nothing, so their blocks can be shorter.
        adds_partial_sums = loops and any(inner_loops(loops[0])) and not store.indices
        room = min(length, SCALAR_BLOCK) if adds_partial_sums else length
        for loop in loops:
            if loop_at(loop).kind in GPU_AXES:
                room = length  # Each thread and each block has a partial sum of its own.
                continue
            innermost = not any(inner_loops(loop))
            if loop_at(loop).kind == "vector" or (will_vectorize and innermost):
                room *= LANES
            if _LONG.extent(loop) > 2 * room:
                return _with_partial_sums(program, loop, room)
            room //= _LONG.extent(loop)
        return program

    return visit(program, Store, block)


def _summing_loops(program: Program, site: Site, store: Store) -> list[Site]:
    """The loops across which one element goes on accumulating, innermost first."""
    loops = []
    for loop in reversed(enclosing_loops(program, site)):
        stores = (s.statement for s in walk(loop) if isinstance(s.statement, Store))
        restarts = any(s.tensor is store.tensor and not as_reduction(s) for s in stores)
        if restarts or store.tensor not in writes(loop.statement):
            break
        if not any(loop_at(loop).var in free_variables(index) for index in store.indices):
            loops.append(loop)
    return loops


def _with_partial_sums(program: Program, loop: Site, length: int) -> Program:
    if length >= LANES:
        program = apply(program, split(name_of(program, loop), 1 << (length.bit_length() - 1)))
    return apply(program, rfactor(name(program, loop.path)), merge_loops(), shrink_buffers())
