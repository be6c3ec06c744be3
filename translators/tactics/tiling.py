"""Working a tile at a time, so that what is used twice is still in the cache."""

from loopfold.adt import Alloc, Map, Program, Tensor
from loopfold.translators.analyses.accesses import Access, accesses, reads, writes
from loopfold.translators.analyses.dependences import carried_reductions
from loopfold.translators.analyses.sites import Site, inside, site_at, top_level
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.rewrites import compute_at, reorder, split, tile
from loopfold.translators.strategies import attempt, seq
from loopfold.translators.strategies.strategy import Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import CACHE_BYTES
from loopfold.translators.tactics.kinds import ENOUGH_TASKS
from loopfold.translators.tactics.steps import at_each, from_the_end, inner_loops, step

LONGEST_CHAIN = 6  # Each stage widens the border that neighbouring tiles both compute.
FEWEST_ROWS, MOST_ROWS = 16, 4096
TRANSPOSE_TILE = 64
STRIP = 1024


@at_each(Map)
def tile_stencils(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Cut a nest into tiles, and compute the large temporaries that only it reads tile by tile."""
    chain = private_producers(program, site, estimates) if len(site.path) == 1 else []
    if not chain:
        return None
    row_bytes = sum(map(estimates.nbytes, chain)) // estimates.extent(site)
    rows = _power_of_two_within(min(CACHE_BYTES // max(row_bytes, 1), MOST_ROWS))
    inner, nest = list(inner_loops(site)), from_the_end(program, site)
    if rows >= FEWEST_ROWS or len(inner) != 1:
        return seq(step(split, site, max(rows, FEWEST_ROWS)), _compute_in_tiles(chain, nest, 0))
    columns = estimates.extent(inner[0]) * CACHE_BYTES // (row_bytes * FEWEST_ROWS)
    width = max(_power_of_two_within(columns), FEWEST_ROWS)
    return seq(step(tile, site, inner[0], FEWEST_ROWS, width), _compute_in_tiles(chain, nest, 1))


def _compute_in_tiles(chain: list[Tensor], nest: Site, depth: int) -> Strategy:
    """Move the first tensor to a loop of the nest, and then as many of the next as will go."""

    def place(program: Program) -> Outcome:
        loop = site_at(program, nest.path)
        for _ in range(depth):
            loop = next(inner_loops(loop))
        return step(compute_at, chain[0].name, loop)(program)

    return seq(place, attempt(_compute_in_tiles(chain[1:], nest, depth))) if chain else seq()


def private_producers(program: Program, nest: Site, estimates: Estimates) -> list[Tensor]:
    """The large temporaries that feed this nest and no other, consumers first."""
    if nest.loop.kind != "serial":
        return []
    statements = top_level(program)
    temporaries = {s.statement.tensor for s in statements if isinstance(s.statement, Alloc)}
    group, chain = [nest], list[Tensor]()
    for site in reversed(statements[: nest.path[0]]):
        made = writes(site.statement)
        if len(made) != 1 or not made <= temporaries or len(chain) == LONGEST_CHAIN:
            continue
        (tensor,) = made
        if estimates.nbytes(tensor) <= CACHE_BYTES // 2 or tensor not in _reads_of(group):
            continue
        others = [s for s in statements if s not in group and s != site]
        loads = [a for a in accesses(*group) if a.tensor is tensor]
        if all(map(_goes_row_by_row, loads)) and tensor not in _reads_of(others):
            group.append(site)
            chain.append(tensor)
    return chain


def _goes_row_by_row(load: Access) -> bool:
    """Whether its rows go with the outermost loop, so that a tile needs only some of them."""
    if not load.indices or not load.site.loops:
        return False
    return load.site.loops[0].var in free_variables(load.indices[0])


def _reads_of(sites: list[Site]) -> set[Tensor]:
    """What any of some statements read."""
    return {tensor for site in sites for tensor in reads(site.statement)}


def _power_of_two_within(limit: int) -> int:
    return 1 << max(limit.bit_length() - 1, 0)


@at_each(Map)
def tile_transposes(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Tile two loops where one large tensor runs along each, as in `x + y.T`."""
    row = _only_row(site)
    if row is None or min(map(estimates.extent, (site, row))) <= TRANSPOSE_TILE:
        return None
    crosswise = any(
        a.indices
        and estimates.nbytes(a.tensor) > CACHE_BYTES
        and estimates.stride(a, site) == 1
        and estimates.stride(a, row) > TRANSPOSE_TILE
        for a in accesses(site)
    )
    return step(tile, site, row, TRANSPOSE_TILE, TRANSPOSE_TILE) if crosswise else None


@at_each(Map)
def tile_wide_reductions(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Reduce down very long rows a strip of columns at a time, each strip's sums in the cache."""
    row = _only_row(site)
    if row and estimates.extent(row) >= STRIP * ENOUGH_TASKS and carried_reductions(site):
        return seq(step(split, row, STRIP), step(reorder, row, site))
    return None


def _only_row(site: Site) -> Site | None:
    """The innermost loop that is the whole of this loop's body, if there is one."""
    match inside(site):
        case [Site(Map()) as row] if not any(inner_loops(row)):
            return row
    return None
