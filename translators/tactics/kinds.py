"""Choosing the loops that become vectors and threads."""

from loopfold.adt import Const, Map, Program
from loopfold.translators.analyses.sites import Site, enclosing_loops, inside
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.rewrites import fuse, parallel, split, unroll, vectorize
from loopfold.translators.strategies import choice, seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import at_each, inner_loops, is_near, step

SHORT_LOOP = 7  # Up to here a loop leaves most of a vector empty, and is unrolled instead.
WORTH_THREADS = 200_000  # In additions: below this, waking a thread costs more than it saves.
ENOUGH_TASKS = 16
TASK_ELEMENTS = 4096


def _is_short(site: Site) -> bool:
    extent = trip_count(site.loop)
    return extent is not None and extent <= SHORT_LOOP and not any(inner_loops(site))


def _suits_vectors(site: Site) -> bool:
    """Whether this is the innermost loop that is long enough to fill them."""
    chosen = site.loop.kind == "vector"
    return chosen or (not _is_short(site) and all(map(_is_short, inner_loops(site))))


def _is_worth_threads(site: Site, estimates: Estimates) -> bool:
    free = site.loop.kind in ("serial", "vector")
    return free and estimates.extent(site) > 1 and estimates.work(site) >= WORTH_THREADS


@at_each(Map, outermost_first=True)
def use_threads(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """In each nest with enough work, make parallel the outermost loop with enough iterations."""
    if not _is_worth_threads(site, estimates) or is_near(("parallel",), program, site):
        return None
    threads = step(parallel, site)
    if _suits_vectors(site):
        length = min(TASK_ELEMENTS, max(64, estimates.extent(site) // ENOUGH_TASKS // 64 * 64))
        return seq(step(split, site, length), threads)
    if estimates.extent(site) >= ENOUGH_TASKS:
        return threads
    alone = [] if any(_is_worth_threads(s, estimates) for s in inner_loops(site)) else [threads]
    match inside(site):
        case [Site(Map(_, Const(), Const())) as inner] if not _suits_vectors(inner):
            return choice(seq(step(fuse, site, inner), threads), *alone)
    return choice(*alone)


@at_each(Map)
def use_vectors(program: Program, site: Site, _: Estimates) -> Strategy | None:
    """Vectorize the innermost loops. Around very short ones, unroll those and take the next."""
    if site.loop.kind != "serial":
        return None
    if _is_short(site):
        return step(unroll, site)
    in_lanes = any(outer.loop.kind == "vector" for outer in enclosing_loops(program, site))
    return step(vectorize, site) if _suits_vectors(site) and not in_lanes else None
