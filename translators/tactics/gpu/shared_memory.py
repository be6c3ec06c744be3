"""Staging through shared memory what a block reads twice, or would reach out of order."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

from loopfold.adt import Load, Map, Program, Refused, Store
from loopfold.adt.nesting import allocated
from loopfold.adt.refusal import accepted, refusing
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.dependences import carried_reductions
from loopfold.translators.analyses.sites import Path, Site, enclosing_loops, inside, site_at
from loopfold.translators.analyses.trip_counts import most_trips, trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in
from loopfold.translators.lowering.gpu.plan import SHARED_BYTES, WARP
from loopfold.translators.lowering.gpu.thread_groups import THREAD_AXES, has_loop_on
from loopfold.translators.rewrites import cache_read, cache_write, compute_at, reorder, split
from loopfold.translators.strategies import choice, seq
from loopfold.translators.strategies.strategy import Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.gpu.nests import (
    BLOCK,
    Nest,
    chain_from,
    memory_accesses,
    outer_grid,
    spreadable,
)
from loopfold.translators.tactics.steps import (
    at_each,
    from_the_end,
    inner_loops,
    is_near,
    is_outermost_free,
    step,
)
from loopfold.translators.tactics.tiling import private_producers

Placing = Callable[[str], Strategy]
"""A rewrite that puts a temporary in the loop that it is given."""

STENCIL_TILES = {2: (32, 64), 3: (8, 8, 32)}
NARROWEST_TRANSPOSE = 8
LINE_BYTES = 128
ROOM = SHARED_BYTES * 3 // 4  # The rest is for padding, and for reductions.


@at_each(Map)
def stage_stencils(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Give each block a tile, and compute the temporaries that only it reads in shared memory."""
    is_nest = site.loop.kind not in GPU_AXES and is_outermost_free(program, site)
    chain = spreadable(site) if is_nest else []
    shape = STENCIL_TILES.get(len(chain))
    if not shape or any(inner_loops(chain[-1])) or any(map(carried_reductions, chain)):
        return None
    producers = private_producers(program, site, estimates)
    if not producers or estimates.extent(chain[-1]) < WARP:
        return None
    nest = Nest.of(program, site, estimates)._replace(path=from_the_end(program, site).path)
    placings: list[Placing] = [partial(compute_at, tensor.name) for tensor in producers]
    return partial(_in_tiles, nest, 0, shape, placings, estimates)


@at_each(Map, outermost_first=True)
def stage_transposes(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Give each block a square tile, and turn in shared memory what runs across the threads."""
    chain = [] if is_near(GPU_AXES, program, site) else spreadable(site)
    if len(chain) < 2 or any(inner_loops(chain[-1])) or any(map(carried_reductions, chain)):
        return None
    *outer, last = chain
    uses = [a for a in memory_accesses(last) if not any(map(loads_in, a.indices or ()))]
    for depth, down in reversed(list(enumerate(outer))):
        turned = [a for a in uses if estimates.stride(a, down) == 1 < estimates.stride(a, last)]
        sides = [estimates.extent(loop) for loop in (down, last)]
        if turned and min(sides) >= NARROWEST_TRANSPOSE and prod(sides) >= WARP * WARP:
            return partial(_turned, chain, depth, _caches(turned), estimates)
    return None


def _caches(uses: Sequence[Access]) -> list[Placing]:
    """The step that puts each of their tensors in a copy."""
    written = {use.tensor for use in uses if use.writes}
    tensors = dict.fromkeys(use.tensor for use in uses)
    return [partial(cache_write if t in written else cache_read, t.name) for t in tensors]


@refusing
def _turned(
    chain: list[Site], down: int, caches: list[Placing], estimates: Estimates, program: Program
) -> Program:
    *others, last = (depth for depth in range(len(chain)) if depth != down)
    nest = Nest.of(program, chain[0], estimates)
    nest, count = nest.ordered(*others, down, last).fused(0, len(others))
    return accepted(_in_tiles(nest, count, (WARP, WARP), caches, estimates, program))


@refusing
def _in_tiles(
    nest: Nest,
    first: int,
    shape: tuple[int, ...],
    placings: list[Placing],
    estimates: Estimates,
    program: Program,
) -> Program:
    """Tile the loops from the `first` on, and place some work in each tile."""
    rank, depths = len(shape), range(first, first + 2 * len(shape))
    for depth in reversed(range(rank)):
        nest, _ = nest.cut(first + depth, shape[depth])
    nest, last = nest.ordered(*depths[::2], *depths[1::2]), first + rank - 1
    for placing in placings:
        nest = nest.step(placing, [last])
    block = nest.site(last)
    if _staged_bytes(block, estimates) > SHARED_BYTES:
        return program
    program = nest.arranged(*outer_grid(last), (last, "blockIdx.x")).program
    for inner in reversed(list(inner_loops(site_at(program, block.path)))):
        stage, count = _along_memory(Nest(program, inner.path), estimates), len(chain_from(inner))
        stage, (x,) = stage.cut(count - 1, WARP)
        stage, (y,) = stage.cut(count - 2, BLOCK // WARP) if count > 1 else (stage, [None])
        x = x and x + (y is not None)
        program = stage.arranged((y, "threadIdx.y"), (x, "threadIdx.x")).program
    return program


def _staged_bytes(scope: Site, estimates: Estimates) -> int:
    staged = allocated(scope.loop.body)
    return sum(estimates.nbytes(tensor, inside(scope)[0].frames) for tensor in staged)


def _along_memory(nest: Nest, estimates: Estimates) -> Nest:
    """Order the loops of a copy by the strides of its original, which need not be row-major."""
    chain = chain_from(nest.site(0))
    match chain[-1].loop.body, [a for a in memory_accesses(chain[-1]) if a.tensor.strides]:
        case [Store(value=Load())], [original]:
            order = sorted(range(len(chain)), key=lambda d: -estimates.stride(original, chain[d]))
            return nest.ordered(*order)
    return nest


@at_each(Map)
def stage_rows(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Where each thread goes along rows of its own, let the block copy those in and out together.

    Long rows go through a line at a time.
    """
    around = enclosing_loops(program, site)
    if site.loop.kind != "threadIdx.x" or not around or around[-1].loop.body != (site.loop,):
        return None
    if any(s.loop.kind in THREAD_AXES for s in around) or has_loop_on(THREAD_AXES, site.loop.body):
        return None
    rows = [
        (access, loop)
        for access in memory_accesses(site)
        if estimates.stride(access, site) > 1 and _moves_with(access, site)
        for loop in enclosing_loops(program, access.site)[len(around) + 1 :]
        if estimates.stride(access, loop) == 1 and loop.loop.kind == "serial"
    ]
    if not rows:
        return None
    uses, loops = [access for access, _ in rows], {loop for _, loop in rows}
    whole = partial(_copied, around[-1].path, _caches(uses), site, estimates)
    if len(loops) > 1:
        return whole
    (along,), width = loops, LINE_BYTES // max(use.tensor.dtype.itemsize for use in uses)

    def by_lines(program: Program) -> Outcome:
        block = site_at(program, around[-1].path)
        *_, lines = (s for s in inner_loops(block) if s.loop.kind == "serial")
        return _copied(lines.path, _caches(uses), site, estimates, program)

    return choice(whole, seq(step(split, along, width), step(reorder, along, site), by_lines))


def _moves_with(access: Access, threads: Site) -> bool:
    return any(
        threads.loop.var in free_variables(i) and not loads_in(i) for i in access.indices or ()
    )


@refusing
def _copied(
    path: Path, caches: list[Placing], threads: Site, estimates: Estimates, program: Program
) -> Program:
    for cache in caches:
        program = accepted(step(cache, site_at(program, path))(program))
    if _staged_bytes(site_at(program, path), estimates) > ROOM:
        raise Refused("the rows do not fit in shared memory")
    for copy in reversed(list(inner_loops(site_at(program, path)))):
        if copy.loop.kind == "serial":
            nest = _flattened(_along_memory(Nest(program, copy.path), estimates))
            last = len(chain_from(nest.site(0))) - 1
            nest, (x,) = nest.cut(last, trip_count(threads.loop) or WARP)
            program = nest.arranged((x, "threadIdx.x")).program
    return program


def _flattened(nest: Nest) -> Nest:
    """Fuse a copy's loops. A last one that may be short is first given its full length."""
    *outer, last = chain_from(nest.site(0))
    count = len(outer)
    if not count or trip_count(last.loop) is not None or not (width := most_trips(last.loop)):
        return nest.fused(0, count + 1)[0]
    nest, _ = nest.cut(count, width)
    nest = nest.ordered(count, *range(count))
    return nest.fused(1, count + 1)[0]
