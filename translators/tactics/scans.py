"""Computing running sums and the like in the kernel, beside the work around them."""

from loopfold.adt import Call, Map, Program, Store, Tensor
from loopfold.adt.nesting import own_expressions
from loopfold.translators.analyses.accesses import (
    accesses,
    by_tensor,
    outside_accesses,
    reads,
    writes,
)
from loopfold.translators.analyses.lifetimes import lifetime
from loopfold.translators.analyses.reductions import as_any_reduction
from loopfold.translators.analyses.sites import Site, site_at, sites_of
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.lowering.work import cost
from loopfold.translators.rewrites import (
    compute_inline,
    expand_call,
    merge_loops,
    partition,
    reorder,
    split,
    unroll,
)
from loopfold.translators.rewrites.loops.scans import SCANS
from loopfold.translators.strategies import attempt, choice, seq
from loopfold.translators.strategies.strategy import NO_MATCH, Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import CACHE_BYTES, fuse_neighbours, is_cheaper_inlined
from loopfold.translators.tactics.kinds import is_short
from loopfold.translators.tactics.steps import (
    and_if_changed,
    at_each,
    inner_loops,
    is_free,
    loops_from,
    reduced,
    step,
)

IDLE = 6  # The additions that fit in the wait for the last running value.
WIDE = 4096  # Bytes of running values side by side that are enough for both vectors and threads.
ROWS, LONG_ROW = 4, 8


def is_scan(site: Site) -> bool:
    """Whether this is a call that `expand_scans` takes."""
    call = site.statement
    return isinstance(call, Call) and call.function in SCANS and call.outputs[0].dtype.kind != "c"


def expand_scans(estimates: Estimates) -> Strategy:
    """Write each scan as loops, and fuse it with its neighbours.

    These have been fused among themselves already. Costly ones stay out of a loop that has no
    vectors or no threads, and share only the loops around it.
    """
    fused = fuse_neighbours(estimates)
    joined = and_if_changed(_join_neighbours(estimates), fused)
    return and_if_changed(_expand(estimates), seq(fused, joined))


@at_each(Call)
def _expand(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    return step(expand_call, site) if is_scan(site) else None


@at_each(Map)
def _join_neighbours(program: Program, scan: Site, estimates: Estimates) -> Strategy | None:
    if not (running := running_values(scan)):
        return None
    state = [estimates.nbytes(tensor, scan.frames) for tensor in running]
    is_wide = min(state) >= WIDE
    is_long = estimates.extent(scan) * min(state) > CACHE_BYTES // 8
    options = []
    for operand in sorted(reads(scan.statement) - writes(scan.statement), key=str):
        life = lifetime(program, operand, scan.path)
        if is_cheaper_inlined(life, estimates) and (is_wide or is_cheap(life.writes[0].site)):
            options.append(step(compute_inline, life.alloc))
    for later in loops_from(program, scan.path)[1:]:
        results = reads(later.statement) & writes(scan.statement)
        if not (results and later.loop.stop is scan.loop.stop):
            continue
        if (is_wide or (is_long and is_cheap(later))) and not reduced(later):
            options.append(step(merge_loops, scan, later))
    return choice(*options) if options else None


def is_cheap(site: Site) -> bool:
    """Whether a scan could do these stores while it waits."""
    return cost(*(each.store.value for each in sites_of(Store, site))) <= IDLE


def running_values(site: Site) -> set[Tensor]:
    """What a loop accumulates into, and looks at as it goes."""
    found = set[Tensor]()
    for tensor, uses in by_tensor(outside_accesses(site)).items():
        match [use for use in uses if use.writes]:
            case [write] if any(use.site != write.site for use in uses):
                moves = any(site.loop.var in free_variables(at) for at in write.indices or ())
                if not moves and as_any_reduction(write.site.statement):
                    found.add(tensor)
    return found


def _waits(loop: Site, estimates: Estimates) -> bool:
    """Whether this is an innermost scan along a long row."""
    if any(inner_loops(loop)) or estimates.extent(loop) < LONG_ROW or not running_values(loop):
        return False
    return all(estimates.stride(use, loop) <= 1 for use in accesses(loop))


@at_each(Map)
def interleave_scans(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Scan a few rows in turn, an element of each, so that none waits for its last addition."""
    scans = [loop for loop in inner_loops(site) if _waits(loop, estimates)]
    if site.loop.kind != "serial" or not scans or estimates.extent(site) < 4 * ROWS:
        return None
    if any(site.loop.var in free_variables(e) for s in scans for e in own_expressions(s.loop)):
        return None

    def moved_inward(program: Program) -> Outcome:
        for rows in inner_loops(site_at(program, site.path)):
            for loop in inner_loops(rows):
                if _waits(loop, estimates):
                    return step(reorder, loop, rows)(program)
        return NO_MATCH

    def unrolled(program: Program) -> Outcome:
        loops = inner_loops(site_at(program, site.path))
        inner = (rows for loop in loops for rows in inner_loops(loop) if is_short(rows))
        return seq(*(step(unroll, rows) for rows in inner))(program)

    cut = step(split, site, ROWS), attempt(step(partition, site))
    return seq(*cut, *[moved_inward] * len(scans), unrolled) if is_free(site) else None
