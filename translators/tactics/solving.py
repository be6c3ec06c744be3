"""Solving small systems in the kernel, where each call of the library would cost far more."""

from functools import partial

from loopfold.adt import Call, Program
from loopfold.adt.index import constant
from loopfold.translators.analyses.sites import Site, top_level, walk
from loopfold.translators.rewrites import expand_call, vectorize
from loopfold.translators.rewrites.loops.solving import SOLVERS
from loopfold.translators.strategies import attempt, seq
from loopfold.translators.strategies.strategy import Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import loop_below, loops_from, step

LARGEST_SYSTEM, MOST_COLUMNS = 12, 16
MANY_SYSTEMS = 8


def is_small_system(site: Site, estimates: Estimates) -> bool:
    """Whether this is an `inv` or a `solve` of a small matrix, in a loop or in a batch."""
    match site.statement:
        case Call(function, (a, *_) as inputs, _, ()) if function in SOLVERS and a.shape[1:]:
            sizes = [constant(t.shape[-1]) or MOST_COLUMNS + 1 for t in (a, inputs[-1])]
            is_small = sizes[0] <= LARGEST_SYSTEM and sizes[1] <= MOST_COLUMNS
            is_real = all(t.dtype.kind != "c" for t in inputs)
            return is_small and is_real and (len(site.path) > 1 or _is_batch(site, estimates))
    return False


def _is_batch(site: Site, estimates: Estimates) -> bool:
    return estimates.elements(site.call.inputs[0].shape[:-2], site.frames) >= MANY_SYSTEMS


def expand_solvers(estimates: Estimates) -> Strategy:
    """Write each small `inv` and `solve` as loops, and give each matrix of a batch a lane."""

    def in_lanes(site: Site, program: Program) -> Outcome:
        batch, depth = loops_from(program, site.path)[0], len(site.call.inputs[0].shape[3:])
        return step(vectorize, loop_below(batch, depth, program))(program)

    def expand(site: Site) -> Strategy:
        lanes = [attempt(partial(in_lanes, site))] if _is_batch(site, estimates) else []
        return attempt(seq(step(expand_call, site), *lanes))

    def expand_each(program: Program) -> Outcome:
        # One pass, since the loops end with the same call. From the end, so that paths hold good.
        calls = [site for site in walk(*top_level(program)) if is_small_system(site, estimates)]
        return seq(*map(expand, reversed(calls)))(program)

    return expand_each
