"""Dealing a nest's loops out to blocks, threads and the lanes of 16-byte accesses."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import prod
from typing import NamedTuple

from loopfold.adt import Alloc, If, Map, Program, Refused, Tensor
from loopfold.adt.refusal import accepted, refusing
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.accesses import Access, accesses
from loopfold.translators.analyses.dependences import carried_reductions
from loopfold.translators.analyses.sites import Path, Site, enclosing_loops, inside, site_at, walk
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.lowering.gpu.plan import MOST_THREADS, SHARED_BYTES, WARP
from loopfold.translators.rewrites import bind, compute_at, fuse, reorder, split, unroll, vectorize
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import (
    at_each,
    from_the_end,
    inner_loops,
    is_near,
    is_outermost_free,
    step,
)
from loopfold.translators.tactics.tiling import private_producers

BLOCK, ACCESS_BYTES = 256, 16
ENOUGH_BLOCKS = 512  # A few for each multiprocessor of a large device.
ITEMS = 16  # The elements of a row or of a sum that one thread takes.
LONGEST_WARP_ROW, SHORTEST_ROW = 512, 16
FEW_ROWS, LONG_ROW = 64, 2**17
MOST_UNROLLED = 16
STENCIL_TILES = {2: (32, 64), 3: (8, 8, 32)}


@at_each(Map, outermost_first=True)
def bind_nests(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Make a grid of each outermost loop whose iterations share nothing, or only a reduction."""
    if is_near(GPU_AXES, program, site):
        return None
    chain = _spreadable(site)
    if not chain or all(_extent(loop) in (0, 1) for loop in chain):
        return None
    if not any(inner_loops(chain[-1])):
        reducing = [bool(carried_reductions(loop)) for loop in chain]
        if reducing[0] and not reducing[-1]:
            if reducing != sorted(reducing, reverse=True):
                return partial(_rows, chain[:1], estimates)
            return partial(_columns, chain, reducing.count(True), estimates)
        if reducing[0] or not any(reducing):
            return partial(_elements, chain, estimates)
        chain = chain[: reducing.index(True)]
    count = prod(map(estimates.extent, chain))
    rows = [loop for loop in walk(chain[-1]) if _is_row(loop, chain, estimates)]
    lengths = (estimates.runs(row) * estimates.extent(row) // count for row in rows)
    if count < FEW_ROWS and max(lengths, default=0) >= LONG_ROW:
        return None  # The host goes through the rows, and each fills the device.
    return partial(_rows if rows else _elements, chain, estimates)


def _extent(site: Site) -> int | None:
    return trip_count(site.loop)


def _chain(site: Site) -> list[Site]:
    """A loop, and each loop that is all of the last one's body but for guards."""
    chain, rest = [site], inside(site)
    while len(rest) == 1 and isinstance(rest[0].statement, Map | If):
        chain += rest if isinstance(rest[0].statement, Map) else []
        rest = inside(rest[0])
    return chain


def _spreadable(site: Site) -> list[Site]:
    """The start of a chain, as far as its iterations may run in any order."""
    found = []
    with suppress(Refused):
        for loop in _chain(site):
            carried_reductions(loop)
            found.append(loop)
    return found


def _memory_accesses(site: Site) -> list[Access]:
    return [a for a in accesses(site) if a.indices and a.home is None]


def _is_row(site: Site, chain: list[Site], estimates: Estimates) -> bool:
    """Whether an innermost loop runs along memory that an iteration of the chain has to itself."""
    if not isinstance(site.statement, Map) or site in chain or any(inner_loops(site)):
        return False
    direct = len(site.loops) == len(chain[-1].loops) + 1
    if estimates.extent(site) < (SHORTEST_ROW if direct else WARP + 1) or not _spreadable(site):
        return False
    if prod(map(estimates.extent, chain)) < ENOUGH_BLOCKS * WARP // 4:
        return estimates.extent(site) >= WARP  # A thread for each would leave the device idle.
    return any(
        estimates.stride(a, site) == 1 and any(estimates.stride(a, c) > 1 for c in chain)
        for a in _memory_accesses(site)
    )


def _lanes(site: Site, estimates: Estimates, row: int | None) -> int:
    """The iterations that make a 16-byte access, or fewer if rows of this length call for it."""
    if any(inner_loops(site)):
        return 1
    along = [access for access in _memory_accesses(site) if estimates.stride(access, site) == 1]
    lanes = ACCESS_BYTES // max((a.tensor.dtype.itemsize for a in along), default=ACCESS_BYTES)
    while row is not None and row % lanes:
        lanes //= 2
    return lanes


class _Nest(NamedTuple):
    """A chain of loops that is being cut up, in which a loop is known by its depth."""

    program: Program
    path: Path

    def site(self, depth: int) -> Site:
        return _chain(site_at(self.program, self.path))[depth]

    def step(self, rewrite: Callable[..., Strategy], depths: list[int], *more: object) -> "_Nest":
        taken = step(rewrite, *map(self.site, depths), *more)
        return _Nest(accepted(taken(self.program)), self.path)

    def fused(self, first: int, count: int) -> tuple["_Nest", int]:
        """Fuse as many as can be of some loops, from the innermost out, and count those left."""
        nest = self
        with suppress(Refused):
            while count > 1:
                nest = nest.step(fuse, [first + count - 2, first + count - 1])
                count -= 1
        return nest, count

    def cut(self, depth: int, *factors: int) -> tuple["_Nest", list[int | None]]:
        """Split off loops of these extents, and give their depths. An extent of 1 gives no loop."""
        nest, depths = self, list[int | None]()
        for place, factor in enumerate(factors):
            if factor > 1:
                nest, depth = nest.step(split, [depth], prod(factors[place:])), depth + 1
            depths.append(depth if factor > 1 else None)
        return nest, depths

    def arranged(self, *loops: tuple[int | None, str]) -> "_Nest":
        """Put loops in this order, each with its kind."""
        wanted = [(depth, kind) for depth, kind in loops if depth is not None]
        depths = [depth for depth, _ in wanted]
        nest = self if depths == sorted(depths) else self.step(reorder, depths)
        for depth, (_, kind) in zip(sorted(depths), wanted, strict=True):
            if kind in GPU_AXES:
                nest = nest.step(bind, [depth], kind)
            elif kind == "vector":
                nest = nest.step(vectorize, [depth])
            elif kind == "unrolled" and 0 < (_extent(nest.site(depth)) or 0) <= MOST_UNROLLED:
                nest = nest.step(unroll, [depth])
        return nest


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()


def _outer_grid(count: int) -> list[tuple[int, str]]:
    """Kinds for the loops around the one that gets blockIdx.x."""
    return list(zip(reversed(range(count)), ("blockIdx.y", "blockIdx.z"), strict=False))[::-1]


@refusing
def _elements(chain: list[Site], estimates: Estimates, program: Program) -> Program:
    """Neighbouring threads take neighbouring iterations, and several each where they reduce."""
    nest, count = _Nest(program, chain[0].path).fused(0, len(chain))
    last = nest.site(count - 1)
    lanes = _lanes(chain[-1], estimates, None if count == 1 else _extent(last) or 1)
    if count < len(chain) and not _is_dense(chain, estimates):
        lanes = _lanes(chain[-1], estimates, _extent(chain[-1]))
    accesses_needed = -(-estimates.extent(last) // lanes)
    threads = min(BLOCK, max(WARP, _power_of_two(accesses_needed)))
    if any(inner_loops(last)):  # Each thread has much to do, so spread them over more blocks.
        threads = min(threads, max(2 * WARP, _power_of_two(accesses_needed // ENOUGH_BLOCKS)))
    reduces = any(map(carried_reductions, chain)) and not any(inner_loops(last))
    turns = max(1, ITEMS // lanes) if reduces and accesses_needed > threads else 1
    nest, (turn, thread, lane) = nest.cut(count - 1, turns, threads, lanes)
    one_block = _extent(nest.site(count - 1)) == 1 and count == 1
    return nest.arranged(
        *_outer_grid(count - 1),
        (count - 1, "serial" if one_block else "blockIdx.x"),
        (thread, "threadIdx.x"),
        (turn, "unrolled"),
        (lane, "vector"),
    ).program


def _is_dense(chain: list[Site], estimates: Estimates) -> bool:
    """Whether every access goes through memory just as the innermost two loops count."""
    outer, inner = chain[-2:]
    return all(
        estimates.stride(a, inner) == 1 and estimates.stride(a, outer) == _extent(inner)
        for a in _memory_accesses(inner)
    )


@refusing
def _rows(chain: list[Site], estimates: Estimates, program: Program) -> Program:
    """A warp for each short row, and a block for each long one."""
    nest, count = _Nest(program, chain[0].path).fused(0, len(chain))
    team = nest.site(count - 1)
    rows = [s for s in walk(team) if isinstance(s.statement, Map) and not any(inner_loops(s))]
    length = max(map(estimates.extent, rows))
    longest = [row for row in rows if estimates.extent(row) == length]
    lanes = min(_lanes(row, estimates, _extent(row) or 1) for row in longest)
    elements = length * max(map(estimates.runs, longest)) // estimates.runs(inside(team)[0])
    if elements <= LONGEST_WARP_ROW:
        threads = min(WARP, _power_of_two(-(-length // lanes)))
        nest, (row,) = nest.cut(count - 1, BLOCK // 2 // threads)
    else:
        threads, row = min(MOST_THREADS, max(BLOCK // 2, _power_of_two(elements // ITEMS))), None
        if not all(_is_one_sum(enclosing_loops(nest.program, r)[-1]) for r in longest):
            threads = min(threads, max(WARP, _power_of_two(-(-length // lanes))))
    nest = nest.arranged(*_outer_grid(count - 1), (count - 1, "blockIdx.x"), (row, "threadIdx.y"))
    return _across_threads(nest.program, nest.site(row or count - 1), threads, lanes)


def _is_one_sum(site: Site) -> bool:
    """Whether a chain of several loops reduces as a whole, so that they can be taken as one."""
    chain = _chain(site)
    return 1 < len(chain) == len(_spreadable(site)) and all(map(carried_reductions, chain))


def _across_threads(program: Program, team: Site, threads: int, lanes: int) -> Program:
    """Share out the innermost loop of each nest inside a team's loop."""
    for site in reversed(list(inner_loops(team))):
        chain = _chain(site)
        if any(inner_loops(chain[-1])):
            program = _across_threads(program, chain[-1], threads, lanes)
            continue
        if not _spreadable(chain[-1]):
            continue
        with suppress(Refused):
            nest, count = _Nest(program, site.path), len(chain)
            if _is_one_sum(site):
                nest, count = nest.fused(0, count)
            even = (_extent(chain[-1]) or 1) % lanes == 0
            nest, (thread, lane) = nest.cut(count - 1, threads, lanes if even else 1)
            first, turn, last = (thread, "threadIdx.x"), (count - 1, "unrolled"), (lane, "vector")
            outer = [(depth, "serial") for depth in range(count - 1)]
            # With the threads outermost they exchange totals once, and reductions go innermost.
            between = [*outer, turn] if carried_reductions(chain[-1]) else [turn, *outer]
            try:
                program = nest.arranged(first, *between, last).program
            except Refused:
                program = nest.arranged(first, turn, last).program
    return program


@refusing
def _columns(chain: list[Site], reducing: int, estimates: Estimates, program: Program) -> Program:
    """Reduce down the columns: threadIdx.x goes along a row, and the rest share the rows."""
    lanes = _lanes(chain[-1], estimates, _extent(chain[-1]) or 1)
    nest, across = _Nest(program, chain[0].path).fused(reducing, len(chain) - reducing)
    nest, down = nest.fused(0, reducing)
    row, column = down - 1, down + across - 1
    height = estimates.extent(nest.site(row))
    width = -(-estimates.extent(nest.site(column)) // lanes)
    others = [(depth, "serial") for depth in range(column) if depth != row]
    if height <= ITEMS or width >= ENOUGH_BLOCKS * BLOCK // 2:
        nest, (x, lane) = nest.cut(column, min(BLOCK, max(WARP, _power_of_two(width))), lanes)
        inner = [*others, (row, "serial"), (lane, "vector")]
        return nest.arranged((column, "blockIdx.x"), (x, "threadIdx.x"), *inner).program
    threads = min(WARP, max(2, _power_of_two(width)))
    nest, (x, lane) = nest.cut(column, threads, lanes)
    # Rows are cut last, which puts two more loops above the columns'.
    strips = -(-width // threads)
    turns = max(
        ITEMS, min(4 * ITEMS, _power_of_two(height * strips * threads // BLOCK // ENOUGH_BLOCKS))
    )
    nest, (turn, y) = nest.cut(row, turns, BLOCK // threads)
    one_block = _extent(nest.site(row)) == 1
    return nest.arranged(
        (column + 2, "blockIdx.x"),
        (row, "serial" if one_block else "blockIdx.y"),
        (x and x + 2, "threadIdx.x"),
        (y, "threadIdx.y"),
        *((depth + 2 * (depth > row), kind) for depth, kind in others),
        (turn, "serial"),
        (lane and lane + 2, "vector"),
    ).program


@at_each(Map)
def stage_stencils(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Give each block a tile, and compute the temporaries that only it reads in shared memory."""
    is_nest = site.loop.kind not in GPU_AXES and is_outermost_free(program, site)
    chain = _spreadable(site) if is_nest else []
    shape = STENCIL_TILES.get(len(chain))
    if not shape or any(inner_loops(chain[-1])) or any(map(carried_reductions, chain)):
        return None
    producers = private_producers(program, site, estimates)
    if not producers or estimates.extent(chain[-1]) < WARP:
        return None
    return partial(_staged, from_the_end(program, site).path, shape, producers, estimates)


@refusing
def _staged(
    path: Path,
    shape: tuple[int, ...],
    producers: list[Tensor],
    estimates: Estimates,
    program: Program,
) -> Program:
    nest, rank = _Nest(program, path), len(shape)
    for depth in reversed(range(rank)):
        nest, _ = nest.cut(depth, shape[depth])
    tiles = [(2 * depth, "serial") for depth in range(rank)]
    nest = nest.arranged(*tiles, *((2 * depth + 1, "serial") for depth in range(rank)))
    for tensor in producers:
        nest = nest.step(partial(compute_at, tensor.name), [rank - 1])
    block = nest.site(rank - 1)
    staged = [s.statement.tensor for s in walk(block) if isinstance(s.statement, Alloc)]
    if sum(map(estimates.nbytes, staged)) > SHARED_BYTES:
        return program
    program = nest.arranged(*_outer_grid(rank - 1), (rank - 1, "blockIdx.x")).program
    for inner in reversed(list(inner_loops(site_at(program, block.path)))):
        stage, count = _Nest(program, inner.path), len(_chain(inner))
        stage, (x,) = stage.cut(count - 1, WARP)
        stage, (y,) = stage.cut(count - 2, BLOCK // WARP) if count > 1 else (stage, [None])
        x = x and x + (y is not None)
        program = stage.arranged((y, "threadIdx.y"), (x, "threadIdx.x")).program
    return program
