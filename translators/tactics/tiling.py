"""Working a tile at a time, so that what is used twice is still in the cache."""

from contextlib import suppress

from loopfold.adt import Alloc, Map, Program, Refused, Tensor
from loopfold.translators.analyses.accesses import Access, accesses, reads, writes
from loopfold.translators.analyses.dependences import carried_reductions
from loopfold.translators.analyses.sites import Site, inside, name_of, site_at, top_level
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.rewrites import compute_at, reorder, split, tile
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import CACHE_BYTES
from loopfold.translators.tactics.kinds import ENOUGH_TASKS
from loopfold.translators.tactics.steps import apply, inner_loops, loop_at, name, visit

LONGEST_CHAIN = 6  # Each stage widens the border that neighbouring tiles both compute.
FEWEST_ROWS, MOST_ROWS = 16, 4096
TRANSPOSE_TILE = 64
STRIP = 1024


def tile_stencils(program: Program, estimates: Estimates) -> Program:
    """Cut a nest into tiles, and compute the large temporaries that only it reads tile by tile."""

    def place(program: Program, site: Site) -> Program:
        chain = private_producers(program, site, estimates) if len(site.path) == 1 else []
        if not chain:
            return program
        row_bytes = sum(map(estimates.nbytes, chain)) // estimates.extent(site)
        rows = _power_of_two(min(CACHE_BYTES // max(row_bytes, 1), MOST_ROWS))
        outer, inner = name_of(program, site), list(inner_loops(site))
        if rows >= FEWEST_ROWS or len(inner) != 1:
            cut, depth = split(outer, max(rows, FEWEST_ROWS)), 0
        else:
            columns = estimates.extent(inner[0]) * CACHE_BYTES // (row_bytes * FEWEST_ROWS)
            width = max(_power_of_two(columns), FEWEST_ROWS)
            cut, depth = tile(outer, name_of(program, inner[0]), FEWEST_ROWS, width), 1
        tiled = placed = apply(program, cut)
        from_end = len(tiled.body) - site.path[0]
        with suppress(Refused):
            for tensor in chain:
                tile_loop = site_at(placed, (len(placed.body) - from_end,))
                for _ in range(depth):
                    tile_loop = next(inner_loops(tile_loop))
                placed = apply(placed, compute_at(tensor.name, name_of(placed, tile_loop)))
        return program if placed is tiled else placed

    return visit(program, Map, place)


def private_producers(program: Program, nest: Site, estimates: Estimates) -> list[Tensor]:
    """The large temporaries that feed this nest and no other, consumers first."""
    if loop_at(nest).kind != "serial":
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


def _power_of_two(limit: int) -> int:
    return 1 << max(limit.bit_length() - 1, 0)


def tile_transposes(program: Program, estimates: Estimates) -> Program:
    """Tile two loops where one large tensor runs along each, as in `x + y.T`."""

    def cut(program: Program, site: Site) -> Program:
        row = _only_row(site)
        if row is None or min(map(estimates.extent, (site, row))) <= TRANSPOSE_TILE:
            return program
        crosswise = any(
            a.indices
            and estimates.nbytes(a.tensor) > CACHE_BYTES
            and estimates.stride(a.tensor, a.indices, loop_at(site).var) == 1
            and estimates.stride(a.tensor, a.indices, loop_at(row).var) > TRANSPOSE_TILE
            for a in accesses(site)
        )
        if not crosswise:
            return program
        loops = name_of(program, site), name_of(program, row)
        return apply(program, tile(*loops, TRANSPOSE_TILE, TRANSPOSE_TILE))

    return visit(program, Map, cut)


def tile_wide_reductions(program: Program, estimates: Estimates) -> Program:
    """Reduce down very long rows a strip of columns at a time, each strip's sums in the cache."""

    def cut(program: Program, site: Site) -> Program:
        row = _only_row(site)
        if row is None or estimates.extent(row) < STRIP * ENOUGH_TASKS:
            return program
        if not carried_reductions(site):
            return program
        program = apply(program, split(name_of(program, row), STRIP))
        return apply(program, reorder(name(program, row.path), name(program, site.path)))

    return visit(program, Map, cut)


def _only_row(site: Site) -> Site | None:
    """The innermost loop that is the whole of this loop's body, if there is one."""
    match inside(site):
        case [Site(Map()) as row] if not any(inner_loops(row)):
            return row
    return None
