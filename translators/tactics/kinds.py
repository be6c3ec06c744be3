"""Choosing the loops that become vectors and threads."""

from loopfold.adt import Call, Const, Map, Program
from loopfold.adt.nesting import statements_in
from loopfold.translators.analyses.accesses import outside_accesses
from loopfold.translators.analyses.sites import Site, enclosing_loops, inside, sites_of
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.lowering.streams import LONGEST_SHUFFLED_STRIDE
from loopfold.translators.rewrites import fuse, parallel, split, unroll, vectorize
from loopfold.translators.strategies import choice, seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import at_each, inner_loops, is_free, is_near, reduced, step

SHORT_LOOP = 7  # Up to here a loop leaves most of a vector empty, and is unrolled instead.
WORTH_THREADS = 200_000  # In additions: below this, waking a thread costs more than it saves.
ENOUGH_TASKS = 16
SHORTEST_TASK, TASK_ELEMENTS = 64, 4096
GATHER = 8  # The additions that vectors must speed up to pay for one access lane by lane.


def is_short(site: Site) -> bool:
    """Whether this is an innermost loop of a few iterations."""
    extent = trip_count(site.loop)
    return extent is not None and extent <= SHORT_LOOP and not any(inner_loops(site))


def _suits_vectors(site: Site) -> bool:
    """Whether this is the innermost loop that is long enough to fill them."""
    chosen = site.loop.kind == "vector"
    return chosen or (not is_short(site) and all(map(is_short, inner_loops(site))))


def _is_worth_threads(site: Site, estimates: Estimates) -> bool:
    free = site.loop.kind in ("serial", "vector") and not estimates.is_rare(site)
    return free and estimates.extent(site) > 1 and estimates.work(site) >= WORTH_THREADS


def _tasks(site: Site, estimates: Estimates) -> int:
    return estimates.extent(site) // (SHORTEST_TASK if _suits_vectors(site) else 1)


@at_each(Map, outermost_first=True)
def use_threads(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """In each nest with enough work, make parallel the outermost loop with enough iterations."""
    if not _is_worth_threads(site, estimates) or is_near(("parallel",), program, site):
        return None
    if any(isinstance(s, Call) for s in statements_in(site.loop.body)) or not is_free(site):
        return None
    threads = step(parallel, site)
    if _suits_vectors(site):
        length = min(TASK_ELEMENTS, max(_tasks(site, estimates) // ENOUGH_TASKS, 1) * SHORTEST_TASK)
        return seq(step(split, site, length), threads)
    if estimates.extent(site) >= ENOUGH_TASKS:
        return threads
    more = (s for s in sites_of(Map, site) if _tasks(s, estimates) > estimates.extent(site))
    is_shared_inside = any(_is_worth_threads(s, estimates) and is_free(s) for s in more)
    alone = [] if is_shared_inside else [threads]
    match inside(site):
        case [Site(Map(_, Const(), Const())) as inner] if is_free(inner):
            if not _suits_vectors(inner):
                return choice(seq(step(fuse, site, inner), threads), *alone)
    return choice(*alone)


@at_each(Map)
def use_vectors(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Vectorize the innermost loops. Around very short ones, unroll those and take the next."""
    if site.loop.kind != "serial" or trip_count(site.loop) in (0, 1):
        return None
    if is_short(site):
        return step(unroll, site)
    in_lanes = any(outer.loop.kind == "vector" for outer in enclosing_loops(program, site))
    if in_lanes or not _suits_vectors(site) or not is_free(site):
        return None
    return step(vectorize, site) if reduced(site) or not _is_scattered(site, estimates) else None


def _is_scattered(site: Site, estimates: Estimates) -> bool:
    """Whether taking most operands lane by lane would cost more than the arithmetic saves."""
    strides = [estimates.stride(a, site) for a in outside_accesses(site)]
    gathers = sum(stride > LONGEST_SHUFFLED_STRIDE for stride in strides)
    work = estimates.work(site) // estimates.extent(site)
    return gathers > 1 and 2 * gathers >= sum(map(bool, strides)) and GATHER * gathers > work
