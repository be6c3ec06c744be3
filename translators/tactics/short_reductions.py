"""Running many short reductions side by side, one to a vector lane."""

from loopfold.adt import Alloc, Map, Program, Tensor, index
from loopfold.translators.analyses.accesses import accesses, reads, writes
from loopfold.translators.analyses.lifetimes import declared_at
from loopfold.translators.analyses.sites import Site, enclosing_loops, inside
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables, fresh_name
from loopfold.translators.rewrites import cache_read, permute_axes, reorder, vectorize
from loopfold.translators.strategies import seq
from loopfold.translators.strategies.strategy import Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import CACHE_BYTES
from loopfold.translators.tactics.kinds import SHORT_LOOP
from loopfold.translators.tactics.steps import (
    at_each,
    from_the_end,
    inner_loops,
    is_free,
    reduced,
    step,
)

LONGEST_REDUCTION = 128
FEWEST_LANES = 8
LARGEST_BLOCK = 4096  # Elements that stay in the first-level cache from one column to the next.
REUSE = 16  # How many times over a table must be read to be worth a transposed copy.


@at_each(Map)
def vectorize_across_reductions(
    program: Program, site: Site, estimates: Estimates
) -> Strategy | None:
    """Vectorize the loop around short reductions, where small tables can be transposed to suit.

    Along a short reduction, most of the time would go on folding each vector down to one number.
    """
    inner = list(inner_loops(site))
    if site.loop.kind != "serial" or estimates.extent(site) < FEWEST_LANES or not inner:
        return None
    suits = all(map(_is_short_reduction, inner)) and is_free(site)
    return vectorize_with_tables(program, site, estimates) if suits else None


def vectorize_with_tables(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Vectorize a loop, if transposed copies of small tables leave its lanes nothing to gather."""
    if (tables := _crosswise_tables(program, site, estimates)) is None:
        return None
    copies = (_transposed_copy(table, axis) for table, axis in tables.items())
    return seq(*copies, step(vectorize, from_the_end(program, site)))


def _transposed_copy(table: Tensor, axis: int) -> Strategy:
    def copied(program: Program) -> Outcome:
        others = (other for other in range(len(table.shape)) if other != axis)
        copy = fresh_name(f"{table.name}_read", program)
        return seq(step(cache_read, table.name), step(permute_axes, copy, *others, axis))(program)

    return copied


def _is_short_reduction(site: Site) -> bool:
    extent = trip_count(site.loop)
    short = extent is not None and extent <= LONGEST_REDUCTION
    return short and not any(inner_loops(site)) and bool(reduced(site))


def _crosswise_tables(
    program: Program, site: Site, estimates: Estimates
) -> dict[Tensor, int] | None:
    """What the lanes would read at a stride, with the axis. None if any is not worth a copy."""
    var, nest, tables = site.loop.var, program.body[site.path[0]], {}
    steady = reads(nest) - writes(nest) - writes(program)  # Any other would be copied in each step.
    for access in accesses(site):
        tensor, indices = access.tensor, access.indices
        if indices is None:  # A Call has no lanes.
            return None
        if access.home or estimates.stride(access, site) <= 1:
            continue
        size = estimates.nbytes(tensor)
        is_reused = estimates.runs(access.site) * tensor.dtype.itemsize >= REUSE * size
        if size > CACHE_BYTES // 2 or not is_reused or tensor not in steady:
            return None
        tables[tensor] = next(n for n, index in enumerate(indices) if var in free_variables(index))
    return tables


@at_each(Map)
def reduce_down_short_rows(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Where a block of short rows is reduced to one number, let each lane go down a column.

    The lanes are then folded once a block, and not once a row.
    """
    match inside(site):
        case [Site(Map(kind="serial")) as row] if site.loop.kind == "serial":
            rows, length = estimates.extent(site), estimates.extent(row)
        case _:
            return None
    if length < FEWEST_LANES or rows * length > LARGEST_BLOCK or not _is_short_reduction(row):
        return None
    if not writes(site.statement) <= reduced(site).keys():
        return None
    return seq(step(reorder, row, site), step(vectorize, site))


@at_each(Alloc)
def turn_short_sums(program: Program, alloc: Site, estimates: Estimates) -> Strategy | None:
    """Store partial sums column by column, where the lanes would update one short row each."""
    life = declared_at(program, alloc)
    *others, last = range(len(shape := life.tensor.shape)) or [0]
    if not others or (index.constant(shape[last]) or SHORT_LOOP + 1) > SHORT_LOOP:
        return None
    for store in (use for use in life.writes if use.reduces_by):
        lanes = (s for s in enclosing_loops(program, store.site) if s.loop.kind == "vector")
        if any(1 < estimates.stride(store, loop) <= SHORT_LOOP for loop in lanes):
            return step(permute_axes, life.tensor.name, last, *others)
    return None
