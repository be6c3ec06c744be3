"""Dealing a nest's loops out to blocks, threads and the lanes of 16-byte accesses."""

from contextlib import suppress
from functools import partial
from math import gcd

from loopfold.adt import Map, Program, Refused, Store
from loopfold.adt.index import terms
from loopfold.adt.refusal import refusing
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.dependences import carried_reductions
from loopfold.translators.analyses.sites import Site, enclosing_loops, inside, sites_of
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.lowering.gpu.plan import MOST_THREADS, WARP
from loopfold.translators.lowering.gpu.vector_accesses import offset_of
from loopfold.translators.rewrites import fission
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.gpu.nests import (
    BLOCK,
    ITEMS,
    Nest,
    chain_from,
    memory_accesses,
    outer_grid,
    spreadable,
)
from loopfold.translators.tactics.steps import at_each, inner_loops, innermost_loops, is_near, step

ACCESS_BYTES = 16
ENOUGH_BLOCKS = 512  # A few for each multiprocessor of a large device.
LONGEST_WARP_ROW, SHORTEST_ROW = 512, 16
FEW_ROWS, LONG_ROW = 64, 2**17


@at_each(Map, outermost_first=True)
def bind_nests(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Make a grid of each outermost loop whose iterations share nothing, or only a reduction."""
    if is_near(GPU_AXES, program, site):
        return None
    chain = spreadable(site)
    if not chain or all(trip_count(loop.loop) in (0, 1) for loop in chain):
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
    if cut := _cut_from_column_sums(chain[0]):
        return cut
    count = estimates.extent(*chain)
    rows = [loop for loop in innermost_loops(chain[-1]) if _is_row(loop, chain, estimates)]
    lengths = (estimates.runs(row) * estimates.extent(row) // count for row in rows)
    if count < FEW_ROWS and max(lengths, default=0) >= LONG_ROW:
        return None  # The host goes through the rows, and each fills the device.
    return partial(_rows if rows else _elements, chain, estimates)


def _cut_from_column_sums(site: Site) -> Strategy | None:
    """Rows that each add to a long vector would spend their time on exchanging it."""
    stores = sites_of(Store, site)
    for place, each in enumerate(stores):
        inner = {loop.var for loop in each.loops[len(site.loops) + 1 :]}
        moves = any(free_variables(at) & inner for at in each.store.indices)
        if moves and each.store.tensor in carried_reductions(site) and len(stores) > 1:
            return step(fission, site, stores[max(place - 1, 0)])
    return None


def _is_row(site: Site, chain: list[Site], estimates: Estimates) -> bool:
    """Whether an innermost loop runs along memory that an iteration of the chain has to itself."""
    if site in chain:
        return False
    direct = len(site.loops) == len(chain[-1].loops) + 1
    if estimates.extent(site) < (SHORTEST_ROW if direct else WARP + 1) or not spreadable(site):
        return False
    if estimates.extent(*chain) < ENOUGH_BLOCKS * WARP // 4:
        return estimates.extent(site) >= WARP  # A thread for each would leave the device idle.
    return any(
        estimates.stride(a, site) == 1 and any(estimates.stride(a, c) > 1 for c in chain)
        for a in memory_accesses(site)
    )


def _lanes(site: Site, estimates: Estimates, row: int | None) -> int:
    """The iterations that make a 16-byte access, or fewer if rows of this length call for it.

    The length is 0 for a lone row, and None where the rows follow each other and are taken as one.
    """
    if any(inner_loops(site)):
        return 1
    along = [access for access in memory_accesses(site) if estimates.stride(access, site) == 1]
    lanes = ACCESS_BYTES // max((a.tensor.dtype.itemsize for a in along), default=ACCESS_BYTES)
    # Lanes that do not make one access would only put neighbouring threads further apart.
    var, steps = site.loop.var, [row or 0]
    for access in along if row is not None else ():
        assert access.indices is not None
        offset = terms(offset_of(access.tensor, access.indices))
        steps += [factor for part, factor in offset.items() if part is not var]
    return gcd(lanes, *steps)


def _power_of_two(wanted: int, least: int, most: int) -> int:
    """The first one that is as large as wanted, kept within limits."""
    return min(most, max(least, 1 << max(wanted - 1, 0).bit_length()))


@refusing
def _elements(chain: list[Site], estimates: Estimates, program: Program) -> Program:
    """Neighbouring threads take neighbouring iterations, and several each where they reduce."""
    # A last loop that fills its blocks stays apart, so that the threads' rows can be staged.
    is_nested, reduces = any(inner_loops(chain[-1])), any(map(carried_reductions, chain))
    apart = is_nested and not reduces and estimates.extent(chain[-1]) >= BLOCK
    nest, count = Nest.of(program, chain[0], estimates).fused(0, len(chain) - apart)
    count += apart
    last = nest.site(count - 1)
    is_flat = len(chain) > count == 1 and _is_dense(chain, estimates)
    row = None if is_flat else 0 if len(chain) == 1 else trip_count(chain[-1].loop) or 1
    lanes = _lanes(chain[-1], estimates, row)
    accesses_needed = -(-estimates.extent(last) // lanes)
    threads = _power_of_two(accesses_needed, WARP, BLOCK)
    if is_nested:  # Each thread has much to do, so spread them over more blocks.
        share = accesses_needed // ENOUGH_BLOCKS
        threads = _power_of_two(share, 2 * WARP, min(threads, BLOCK // 2))
    turns = max(1, ITEMS // lanes) if reduces and not is_nested and accesses_needed > threads else 1
    nest, (turn, thread, lane) = nest.cut(count - 1, turns, threads, lanes)
    one_block = nest.trips(count - 1) == 1 and count == 1
    return nest.arranged(
        *outer_grid(count - 1),
        (count - 1, "serial" if one_block else "blockIdx.x"),
        (thread, "threadIdx.x"),
        (turn, "unrolled"),
        (lane, "vector"),
    ).program


def _is_dense(chain: list[Site], estimates: Estimates) -> bool:
    """Whether every access goes through memory just as the innermost two loops count."""
    outer, inner = chain[-2:]
    return all(
        estimates.stride(a, inner) == 1 and estimates.stride(a, outer) == trip_count(inner.loop)
        for a in memory_accesses(inner)
    )


@refusing
def _rows(chain: list[Site], estimates: Estimates, program: Program) -> Program:
    """A warp for each short row, and a block for each long one."""
    nest, count = Nest.of(program, chain[0], estimates).fused(0, len(chain))
    team = nest.site(count - 1)
    rows = innermost_loops(team)
    length = max(map(estimates.extent, rows))
    longest = [row for row in rows if estimates.extent(row) == length]
    lanes = min(_lanes(row, estimates, trip_count(row.loop) or 1) for row in longest)
    accesses_a_row = -(-length // lanes)
    elements = length * max(map(estimates.runs, longest)) // estimates.runs(inside(team)[0])
    if elements <= LONGEST_WARP_ROW:
        threads = _power_of_two(accesses_a_row, 1, WARP)
        nest, (row,) = nest.cut(count - 1, BLOCK // 2 // threads)
    else:
        threads, row = _power_of_two(elements // ITEMS, BLOCK // 2, MOST_THREADS), None
        if not all(_is_one_sum(enclosing_loops(nest.program, r)[-1]) for r in longest):
            threads = _power_of_two(accesses_a_row, WARP, threads)
    nest = nest.arranged(*outer_grid(count - 1), (count - 1, "blockIdx.x"), (row, "threadIdx.y"))
    return _across_threads(nest.program, nest.site(row or count - 1), threads, lanes)


def _is_one_sum(site: Site) -> bool:
    """Whether a chain of several loops reduces as a whole, so that they can be taken as one."""
    chain = chain_from(site)
    return 1 < len(chain) == len(spreadable(site)) and all(map(carried_reductions, chain))


def _across_threads(program: Program, team: Site, threads: int, lanes: int) -> Program:
    """Share out the innermost free loop of each nest inside a team's loop."""
    for site in reversed(list(inner_loops(team))):
        chain = chain_from(site)
        if any(inner_loops(chain[-1])):
            before, program = program, _across_threads(program, chain[-1], threads, lanes)
            if program != before:
                continue
        while chain and not spreadable(chain[-1]):
            chain.pop()
        if not chain:
            continue
        with suppress(Refused):
            nest, count = Nest(program, site.path), len(chain)
            if _is_one_sum(site) and chain == chain_from(site):
                nest, count = nest.fused(0, count)
            is_even = (trip_count(chain[-1].loop) or 1) % lanes == 0
            has_lanes = is_even and not any(inner_loops(chain[-1]))
            nest, (thread, lane) = nest.cut(count - 1, threads, lanes if has_lanes else 1)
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
    lanes = _lanes(chain[-1], estimates, trip_count(chain[-1].loop) or 1)
    nest, across = Nest.of(program, chain[0], estimates).fused(reducing, len(chain) - reducing)
    nest, down = nest.fused(0, reducing)
    row, column = down - 1, down + across - 1
    height = estimates.extent(nest.site(row))
    width = -(-estimates.extent(nest.site(column)) // lanes)
    others = [(depth, "serial") for depth in range(column) if depth != row]
    if height <= ITEMS or width >= ENOUGH_BLOCKS * BLOCK // 2:
        nest, (x, lane) = nest.cut(column, _power_of_two(width, WARP, BLOCK), lanes)
        inner = [*others, (row, "serial"), (lane, "vector")]
        return nest.arranged((column, "blockIdx.x"), (x, "threadIdx.x"), *inner).program
    threads = _power_of_two(width, 2, WARP)
    nest, (x, lane) = nest.cut(column, threads, lanes)
    # Rows are cut last, which puts two more loops above the columns'.
    strips = -(-width // threads)
    turns = _power_of_two(height * strips * threads // BLOCK // ENOUGH_BLOCKS, ITEMS, 4 * ITEMS)
    nest, (turn, y) = nest.cut(row, turns, BLOCK // threads)
    one_block = nest.trips(row) == 1
    return nest.arranged(
        (column + 2, "blockIdx.x"),
        (row, "serial" if one_block else "blockIdx.y"),
        (x and x + 2, "threadIdx.x"),
        (y, "threadIdx.y"),
        *((depth + 2 * (depth > row), kind) for depth, kind in others),
        (turn, "serial"),
        (lane and lane + 2, "vector"),
    ).program
