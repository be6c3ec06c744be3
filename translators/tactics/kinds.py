"""Choosing the loops that become vectors and threads."""

from contextlib import suppress

from loopfold.adt import Const, Map, Program, Refused
from loopfold.translators.analyses.sites import Site, inside, name_of, walk
from loopfold.translators.lowering.nests import trip_count
from loopfold.translators.rewrites import fuse, parallel, split, unroll, vectorize
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import (
    apply,
    enclosing_loops,
    inner_loops,
    loop_at,
    name,
    visit,
)

SHORT_LOOP = 7  # Up to here a loop leaves most of a vector empty, and is unrolled instead.
WORTH_THREADS = 200_000  # In additions: below this, waking a thread costs more than it saves.
ENOUGH_TASKS = 16
TASK_ELEMENTS = 4096


def _is_short(site: Site) -> bool:
    extent = trip_count(loop_at(site))
    return extent is not None and extent <= SHORT_LOOP and not any(inner_loops(site))


def _suits_vectors(site: Site) -> bool:
    """Whether this is the innermost loop that is long enough to fill them."""
    chosen = loop_at(site).kind == "vector"
    return chosen or (not _is_short(site) and all(map(_is_short, inner_loops(site))))


def use_threads(program: Program, estimates: Estimates) -> Program:
    """In each nest with enough work, make parallel the outermost loop with enough iterations."""

    def spread(program: Program, site: Site) -> Program:
        if not is_worthwhile(site):
            return program
        related = [*enclosing_loops(program, site), *walk(site)]
        if any(isinstance(s.statement, Map) and s.statement.kind == "parallel" for s in related):
            return program
        if _suits_vectors(site):
            length = min(TASK_ELEMENTS, max(64, estimates.extent(site) // ENOUGH_TASKS // 64 * 64))
            program = apply(program, split(name_of(program, site), length))
        elif estimates.extent(site) < ENOUGH_TASKS:
            match inside(site):
                case [Site(Map(_, Const(), Const())) as inner] if not _suits_vectors(inner):
                    both = name_of(program, site), name_of(program, inner)
                    with suppress(Refused):
                        fused = apply(program, fuse(*both))
                        return apply(fused, parallel(name(fused, site.path)))
            if any(map(is_worthwhile, inner_loops(site))):
                return program
        return apply(program, parallel(name(program, site.path)))

    def is_worthwhile(site: Site) -> bool:
        free = loop_at(site).kind in ("serial", "vector")
        return free and estimates.extent(site) > 1 and estimates.work(site) >= WORTH_THREADS

    return visit(program, Map, spread, outermost_first=True)


def use_vectors(program: Program, estimates: Estimates) -> Program:
    """Vectorize the innermost loops. Around very short ones, unroll those and take the next."""

    def widen(program: Program, site: Site) -> Program:
        if loop_at(site).kind != "serial":
            return program
        if _is_short(site):
            return apply(program, unroll(name_of(program, site)))
        if any(loop_at(outer).kind == "vector" for outer in enclosing_loops(program, site)):
            return program
        return (
            apply(program, vectorize(name_of(program, site))) if _suits_vectors(site) else program
        )

    return visit(program, Map, widen)
