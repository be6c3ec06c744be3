"""Computing in the kernel the matrix products that a library call would slow down."""

from math import prod

from loopfold.adt import Call, Load, Map, Program, Store, Tensor
from loopfold.adt.nesting import own_expressions
from loopfold.translators.analyses.accesses import accesses, touches
from loopfold.translators.analyses.lifetimes import lifetime
from loopfold.translators.analyses.sites import (
    Site,
    enclosing_loops,
    inside,
    name_of,
    site_at,
    top_level,
)
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.rewrites import compute_inline, expand_call, partition, reorder, split
from loopfold.translators.strategies import attempt, seq
from loopfold.translators.strategies.strategy import NO_MATCH, Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import CACHE_BYTES
from loopfold.translators.tactics.kinds import ENOUGH_TASKS
from loopfold.translators.tactics.steps import at_each, inner_loops, is_free, is_product, step

SMALL_PRODUCT = 2**15  # Multiplications that take about as long as a call of the library.
SMALL_FACTOR = 128  # The elements of a right operand that is too narrow for the library's tiles.

LARGE_MATRIX = 8 * CACHE_BYTES
ROWS = 4


@at_each(Call)
def expand_products(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Write a product as loops, and read its operands where they were copied from."""
    if not is_better_as_loops(program, site, estimates):
        return None
    assert isinstance(site.statement, Call)
    copies = (
        _spare_copy(program, site, each, estimates) for each in dict.fromkeys(site.statement.inputs)
    )
    return seq(step(expand_call, site), *(attempt(compute_inline(c)) for c in copies if c))


def is_better_as_loops(program: Program, site: Site, estimates: Estimates) -> bool:
    """Whether this is a product that is small, repeated, or can share a pass through memory."""
    match site.statement:
        case Call("matmul", (a, b), (c,), ()) if a.shape and b.shape and c.dtype != "f16":
            rows, depth, columns = _extents(a, b, site, estimates)
        case _:
            return False
    is_small = rows * depth * columns <= SMALL_PRODUCT or depth * columns <= SMALL_FACTOR
    if is_small or c.dtype.kind in "iu":  # NumPy has no BLAS for integers.
        return True
    if min(rows, columns) > 1:
        return False
    if len(site.path) > 1 or max(len(a.shape), len(b.shape)) > 2:
        return True
    matrix = max((a, b), key=estimates.nbytes)
    others = (s for s in top_level(program) if s != site and matrix in touches(s.statement))
    return any(not isinstance(s.statement, Call) or _is_of_a_vector(s, estimates) for s in others)


def _extents(a: Tensor, b: Tensor, site: Site, estimates: Estimates) -> list[int]:
    """The rows, the terms of each sum and the columns of one product of a batch."""
    sizes = a.shape[-2:-1], a.shape[-1:], b.shape[1:][-1:]
    return [prod(estimates.value(size, site.frames) for size in each) for each in sizes]


def _is_of_a_vector(site: Site, estimates: Estimates) -> bool:
    match site.statement:
        case Call("matmul", (a, b)):
            return min(_extents(a, b, site, estimates)[::2]) == 1
    return False


def _spare_copy(program: Program, call: Site, operand: Tensor, estimates: Estimates) -> str | None:
    """The name of an operand that is a copy, unless it gathers what the product reads often."""
    assert isinstance(call.statement, Call)
    left, right = call.statement.inputs
    life = lifetime(program, operand, call.path)
    match life.alloc, [write.site for write in life.writes]:
        case Site() as alloc, [Site(Store(_, (_, *_), Load() as source)) as copy]:
            rows, _, columns = _extents(left, right, call, estimates)
            uses = columns if operand is left else rows
            loops = enclosing_loops(program, copy)
            if uses == 1 or not loops or estimates.stride(source, loops[-1]) <= 1:
                return name_of(program, alloc)
    return None


@at_each(Map)
def read_rows_together(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Take a large matrix times a vector a few rows at a time.

    The vector is then loaded once for them all, and more of the matrix is on its way from memory.
    """
    loop, passes = site.loop, list(inner_loops(site))
    if loop.kind != "serial" or not passes or estimates.extent(site) < ROWS * ENOUGH_TASKS:
        return None
    for each in passes:
        stores = [s for s in each.loop.body if isinstance(s, Store) and is_product(s)]
        is_steady = not any(loop.var in free_variables(e) for e in own_expressions(each.loop))
        if not (stores and is_steady) or any(inner_loops(each)) or each not in inside(site):
            return None
        rows = (
            a for a in accesses(each) if estimates.stride(a, each) == 1 < estimates.stride(a, site)
        )
        if not any(estimates.nbytes(a.tensor) >= LARGE_MATRIX for a in rows):
            return None

    def moved_inward(program: Program) -> Outcome:
        for few in inner_loops(site_at(program, site.path)):
            if trip_count(few.loop) == ROWS and (inner := next(inner_loops(few), None)):
                return step(reorder, inner, few)(program)
        return NO_MATCH

    cut = step(split, site, ROWS), attempt(step(partition, site))
    return seq(*cut, *[moved_inward] * len(passes)) if is_free(site) else None
