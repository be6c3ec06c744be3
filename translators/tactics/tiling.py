"""Working a tile at a time, so that what is used twice is still in the cache."""

from functools import partial

from loopfold.adt import Alloc, Map, Program, Tensor
from loopfold.translators.analyses.accesses import Access, accesses, reads, writes
from loopfold.translators.analyses.lifetimes import declared_at, find_tensor
from loopfold.translators.analyses.sites import Site, enclosing_loops, inside, siblings, site_at
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.lowering.work import cost
from loopfold.translators.rewrites import compute_at, merge_loops, parallel, reorder, split, tile
from loopfold.translators.strategies import attempt, seq
from loopfold.translators.strategies.strategy import NO_MATCH, Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import CACHE_BYTES
from loopfold.translators.tactics.kinds import ENOUGH_TASKS
from loopfold.translators.tactics.steps import (
    at_each,
    from_the_end,
    inner_loops,
    is_free,
    is_near,
    is_outermost_free,
    loop_below,
    power_of_two_within,
    reduced,
    step,
)

LONGEST_CHAIN = 6  # Each stage widens the border that neighbouring tiles both compute.
FEWEST_ROWS, MOST_ROWS = 16, 4096
TRANSPOSE_TILE = 64
STRIP = 1024
# A narrower strip reaches the cache too slowly, and a taller one does not stay there.
STRIP_BYTES, TALLEST_STRIP = 512, 2048
FEWEST_STRIPS, LARGE_MATRIX = ENOUGH_TASKS // 2, 8 * CACHE_BYTES
COSTLY = 12  # In additions: more than a store to the outer caches and a load from them.


@at_each(Map)
def tile_stencils(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Cut a nest into tiles, and compute the large temporaries that only it reads tile by tile."""
    chain = private_producers(program, site, estimates)
    if not chain or not is_outermost_free(program, site):
        return None
    row_bytes = sum(estimates.nbytes(t, site.frames) for t in chain) // estimates.extent(site)
    rows = power_of_two_within(min(CACHE_BYTES // max(row_bytes, 1), MOST_ROWS))
    inner, nest = list(inner_loops(site)), from_the_end(program, site)
    if rows >= FEWEST_ROWS or len(inner) != 1:
        return seq(step(split, site, max(rows, FEWEST_ROWS)), _compute_in_tiles(chain, nest, 0))
    columns = estimates.extent(inner[0]) * CACHE_BYTES // (row_bytes * FEWEST_ROWS)
    width = max(power_of_two_within(columns), FEWEST_ROWS)
    return seq(step(tile, site, inner[0], FEWEST_ROWS, width), _compute_in_tiles(chain, nest, 1))


def _compute_in_tiles(chain: list[Tensor], nest: Site, depth: int) -> Strategy:
    """Move the first tensor to a loop of the nest, and then as many of the next as will go."""
    if not chain:
        return seq()
    first = step(compute_at, chain[0].name, partial(loop_below, nest, depth))
    return seq(first, attempt(_compute_in_tiles(chain[1:], nest, depth)))


def private_producers(program: Program, nest: Site, estimates: Estimates) -> list[Tensor]:
    """The large temporaries that feed this nest and no other, consumers first."""
    statements = siblings(program, nest)
    allocated = (s.alloc.tensor for s in statements if isinstance(s.statement, Alloc))
    temporaries = {t for t in allocated if estimates.nbytes(t, nest.frames) > CACHE_BYTES // 2}
    if nest.loop.kind != "serial" or temporaries.isdisjoint(reads(nest.statement)):
        return []
    group, chain = [nest], list[Tensor]()
    for site in reversed(statements[: statements.index(nest)]):
        made = writes(site.statement)
        if len(made) != 1 or not made <= temporaries or len(chain) == LONGEST_CHAIN:
            continue
        (tensor,) = made
        readers = [s for s in statements if s != site and tensor in reads(s.statement)]
        if not readers or any(reader not in group for reader in readers):
            continue
        uses = [a for a in accesses(site, *group) if a.tensor is tensor]
        if all(_goes_row_by_row(a, len(nest.loops)) for a in uses):
            group.append(site)
            chain.append(tensor)
    return chain


def _goes_row_by_row(use: Access, depth: int) -> bool:
    """Whether its rows go with its nest's first loop, so that a tile needs only some of them."""
    if not use.indices or len(use.site.loops) <= depth:
        return False
    return use.site.loops[depth].var in free_variables(use.indices[0])


@at_each(Map)
def tile_transposes(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Tile two loops where one large tensor runs along each, as in `x + y.T`."""
    row = _only_row(site)
    if row is None or min(map(estimates.extent, (site, row))) <= TRANSPOSE_TILE:
        return None
    if is_near(("vector",), program, site):
        return None
    crosswise = any(
        a.indices
        and estimates.nbytes(a.tensor) > CACHE_BYTES
        and estimates.stride(a, site) == 1
        and estimates.stride(a, row) > TRANSPOSE_TILE
        for a in accesses(site)
    )
    tiled = step(tile, site, row, TRANSPOSE_TILE, TRANSPOSE_TILE)
    return tiled if crosswise and is_free(site) else None


@at_each(Map)
def tile_wide_reductions(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Reduce down very long rows a strip of columns at a time, each strip's sums in the cache."""
    row = _only_row(site)
    if row and estimates.extent(row) >= STRIP * ENOUGH_TASKS and reduced(site):
        return seq(step(split, row, STRIP), step(reorder, row, site))
    return None


@at_each(Alloc)
def tile_column_passes(program: Program, alloc: Site, estimates: Estimates) -> Strategy | None:
    """Take a strip of columns through all the passes down a matrix, where one keeps costly values.

    Those then wait in the cache for the columns' totals, and are not computed a second time.
    """
    life, around = declared_at(program, alloc), siblings(program, alloc)
    if len(life.writes) != 1 or estimates.nbytes(life.tensor, alloc.frames) < LARGE_MATRIX:
        return None
    made = life.writes[0].site
    maker = next(site for site in around if site.encloses(made))
    if not isinstance(maker.statement, Map) or not (row := _only_row(maker)) or not reduced(maker):
        return None
    width = STRIP_BYTES // life.tensor.dtype.itemsize
    if cost(made.store.value) < COSTLY or estimates.extent(row) < FEWEST_STRIPS * width:
        return None
    height = trip_count(maker.loop) or TALLEST_STRIP + 1
    if height > TALLEST_STRIP or any(map(is_free, enclosing_loops(program, maker))):
        return None
    if 2 * height <= TALLEST_STRIP and estimates.extent(row) >= 2 * FEWEST_STRIPS * width:
        width *= 2  # Rows that lie a power of two apart then use more sets of the cache.
    cuts = []
    for nest in (site for site in reversed(around) if isinstance(site.statement, Map)):
        columns = _only_row(nest) or nest
        is_along = all(estimates.stride(use, columns) <= 1 for use in accesses(columns))
        if columns.loop.stop is row.loop.stop and is_along and not reduced(columns):
            cuts.append(step(split, columns, width))
            cuts += [] if columns == nest else [step(reorder, columns, nest)]

    def shared_out(program: Program) -> Outcome:
        uses = find_tensor(program, life.tensor.name).uses
        paths = {use.site.path[: len(alloc.path)] for use in uses}
        return step(parallel, site_at(program, *paths))(program) if len(paths) == 1 else NO_MATCH

    return seq(*cuts, step(merge_loops), shared_out)


def _only_row(site: Site) -> Site | None:
    """The innermost loop that is the whole of this loop's body, if there is one."""
    match inside(site):
        case [Site(Map()) as row] if not any(inner_loops(row)):
            return row
    return None
