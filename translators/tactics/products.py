"""Computing in the kernel the matrix products that a library call would slow down."""

from math import prod
from typing import NamedTuple

from loopfold.adt import Call, DType, If, Load, Map, OpCall, Program, Stmt, Store, Tensor
from loopfold.adt.index import terms
from loopfold.adt.nesting import own_expressions, statements_in
from loopfold.adt.refusal import refusing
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
from loopfold.translators.analyses.variables import defined_in, free_variables
from loopfold.translators.rewrites import (
    cache_write,
    compute_inline,
    expand_call,
    partition,
    reorder,
    split,
    vectorize,
)
from loopfold.translators.rewrites.loops.products import PRODUCTS
from loopfold.translators.rewrites.loops.subscripts import Label, contraction_of
from loopfold.translators.strategies import attempt, seq
from loopfold.translators.strategies.strategy import NO_MATCH, Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import CACHE_BYTES
from loopfold.translators.tactics.kinds import ENOUGH_TASKS, SHORT_LOOP, WORTH_THREADS
from loopfold.translators.tactics.steps import (
    at_each,
    inner_loops,
    is_free,
    is_near,
    is_product,
    step,
)

BY_BLAS = ("matmul", "dot", "inner", "vdot", "tensordot")  # And an einsum that may optimize.
SMALL_PRODUCT = 2**15  # Multiplications that take about as long as a call of the library.
SMALL_FACTOR = 128  # The elements of a right operand that is too narrow for the library's tiles.
CACHED_FACTOR = 4 * CACHE_BYTES
THIN, MANY_ROWS, WORTH_TURNING = 256, 512, 128

LARGE_MATRIX = 8 * CACHE_BYTES
ROWS, BLOCK, SHORT_ROW = 4, 16, 256
FEWEST_OUTPUTS, LONG_FILTER, OUTPUTS_A_TAP = 16, 32, 32


class Extents(NamedTuple):
    """How many products a call makes, and the sides of each."""

    batch: int
    rows: int
    depth: int
    columns: int


@at_each(Call)
def expand_products(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Write a product as loops, where that is quicker than BLAS."""
    is_better = is_better_as_loops(program, site, estimates)
    return as_loops(program, site, estimates) if is_better else None


def as_loops(program: Program, site: Site, estimates: Estimates) -> Strategy:
    """A product as loops, which read its operands where they were copied from."""
    inputs = dict.fromkeys(site.call.inputs)
    copies = (_spare_copy(program, site, each, estimates) for each in inputs)
    return seq(step(expand_call, site), *(attempt(compute_inline(c)) for c in copies if c))


def is_better_as_loops(program: Program, site: Site, estimates: Estimates) -> bool:
    """Whether this is a product that BLAS would not do, or that gains from the work around it."""
    if not isinstance(call := site.statement, Call) or call.function not in PRODUCTS:
        return False
    if call.function not in BY_BLAS and not dict(call.attrs).get("optimize"):
        return True
    if not (contraction := refusing(contraction_of)(call).value_or(None)):
        return False
    if len(contraction[0]) != 2:
        return call.outputs[0].dtype.kind != "c"
    (batch, rows, depth, columns), dtype = extents_of(site, estimates), call.outputs[0].dtype
    if dtype.kind == "c":  # It has no tiles.
        return depth * columns <= SMALL_FACTOR // 2
    is_small = rows * depth * columns <= SMALL_PRODUCT or depth * columns <= SMALL_FACTOR
    if is_small or dtype.kind in "iu" or dtype is DType.F16:
        return True
    is_alone = batch == 1 and len(site.path) == 1
    others = [s for s in top_level(program) if s != site and _computes(s.statement)]
    if min(rows, columns) == 1:
        matrix = max(call.inputs, key=estimates.nbytes)
        is_shared = any(s != site and matrix in touches(s.statement) for s in top_level(program))
        return not is_alone or is_shared or any(estimates.work(s) >= WORTH_THREADS for s in others)
    if is_alone and not others:
        return False
    left_by_rows, right_by_rows = (_is_summed_by_rows(program, site, side) for side in (0, 1))
    if right_by_rows and batch == 1 and rows * estimates.runs(site) < WORTH_TURNING:
        return False  # As in `x @ w.T` for a few rows: most of the time would go on turning `w`.
    last = estimates.elements(call.outputs[0].shape[-1:], site.frames)
    if last < min(columns, SHORT_LOOP):
        return False  # BLAS takes several axes as one, where a tile would have only the last.
    is_cached = depth * columns * dtype.itemsize <= CACHED_FACTOR
    is_thin = min(depth, columns) <= THIN and rows >= MANY_ROWS
    is_flat = rows * columns * dtype.itemsize <= CACHE_BYTES // 2 and not left_by_rows
    # In any other, BLAS gains more than the work around it could lose.
    return dtype.kind == "f" and (is_cached or is_thin or is_flat)


def _is_summed_by_rows(program: Program, site: Site, side: int) -> bool:
    """Whether a product sums along the rows of one factor, or of what that is a copy of."""
    factors, kept = contraction_of(site.call)
    tensor, labels = factors[side]
    match [write.site.statement for write in lifetime(program, tensor, site.path).writes]:
        case [Store(_, (*_, last), Load(_, (*_, source)))] if last not in terms(source):
            return labels[-1] in kept
    return labels[-1] not in kept


def extents_of(site: Site, estimates: Estimates) -> Extents:
    """Those of a call with two factors."""
    (a, b), kept = contraction_of(site.call)
    sizes: dict[Label, int] = {}
    for tensor, labels in (a, b):
        for label, size in zip(labels, tensor.shape, strict=True):
            sizes[label] = max(sizes.get(label, 0), estimates.value(size, site.frames))
    left, right = {*a.labels}, {*b.labels}
    sides = left & right & {*kept}, left - right, left - {*kept}, right - left
    return Extents(*(prod(sizes[label] for label in side) for side in sides))


def _computes(statement: Stmt) -> bool:
    return any(
        isinstance(s, Call) or (isinstance(s, Store) and isinstance(s.value, OpCall))
        for s in statements_in([statement])
    )


def _spare_copy(program: Program, site: Site, operand: Tensor, estimates: Estimates) -> str | None:
    """The name of an operand that is a copy, unless it gathers what the product reads often."""
    life = lifetime(program, operand, site.path)
    match life.alloc, [write.site for write in life.writes]:
        case Site() as alloc, [Site(Store(_, (_, *_), Load() as source)) as copy]:
            is_read_once = False
            if site.call.function == "matmul":
                _, rows, _, columns = extents_of(site, estimates)
                is_read_once = (columns if operand is site.call.inputs[0] else rows) == 1
            loops = enclosing_loops(program, copy)
            if is_read_once or not loops or estimates.stride(source, loops[-1]) <= 1:
                return name_of(program, alloc)
    return None


@at_each(Map)
def read_rows_together(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Take a large matrix times a vector a few rows at a time.

    The vector is then loaded once for them all, and more of the matrix is on its way from memory.
    Short rows go through each pass in blocks, so that the work between passes fills a vector.
    """
    loop, passes = site.loop, list(inner_loops(site))
    if loop.kind != "serial" or not passes or estimates.extent(site) < ROWS * ENOUGH_TASKS:
        return None
    if is_near(("vector",), program, site):
        return None
    own = {*defined_in(program.body[site.path[0]])}  # Such a block of rows has just been written.
    for each in passes:
        has_terms = any(map(is_product, each.loop.body))
        is_steady = not any(loop.var in free_variables(e) for e in own_expressions(each.loop))
        if not (has_terms and is_steady) or any(inner_loops(each)) or each not in inside(site):
            return None
        along = (a for a in accesses(each) if estimates.stride(a, each) == 1)
        matrices = {a.tensor for a in along if estimates.stride(a, site) > 1} - own
        if not any(estimates.nbytes(matrix) >= LARGE_MATRIX for matrix in matrices):
            return None

    block = BLOCK if all(estimates.extent(each) <= SHORT_ROW for each in passes) else ROWS

    def moved_inward(program: Program) -> Outcome:
        for few in inner_loops(site_at(program, site.path)):
            if trip_count(few.loop) == block and (inner := next(inner_loops(few), None)):
                return step(reorder, inner, few)(program)
        return NO_MATCH

    def regrouped(program: Program) -> Outcome:
        for each in inner_loops(site_at(program, site.path)):
            if (few := next(inner_loops(each), None)) and trip_count(few.loop) == BLOCK:
                return seq(step(split, few, ROWS), step(reorder, few, each))(program)
        return NO_MATCH

    cut = step(split, site, block), attempt(step(partition, site))
    moves = [moved_inward, regrouped] if block == BLOCK else [moved_inward]
    return seq(*cut, *moves * len(passes)) if is_free(site) else None


@at_each(Map)
def slide_filters(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Give each lane one element of a convolution. Only at the ends are indices tested."""
    match [*inner_loops(site)]:
        case [taps] if site.loop.kind == "serial" and estimates.extent(site) >= FEWEST_OUTPUTS:
            both, sums = {site.loop.var, taps.loop.var}, [a for a in accesses(taps) if a.writes]
        case _:
            return None
    slides = any(both <= free_variables(a.indices[-1]) for a in accesses(taps) if a.indices)
    if not slides or not all(a.indices is not None and is_product(a.site.store) for a in sums):
        return None
    has_ends, length = any(isinstance(s, If) for s in taps.loop.body), estimates.extent(taps)
    if has_ends and length >= LONG_FILTER and estimates.extent(site) < OUTPUTS_A_TAP * length:
        return None  # Lanes are slow at the ends, so they go along the filter instead.
    own = (step(cache_write, a.tensor.name, site) for a in sums if a.tensor.shape)
    return seq(*own, step(vectorize, site), attempt(step(partition, site)))
