"""Solving small systems in the kernel, where each call of the library would cost far more."""

from functools import partial
from math import prod

from loopfold.adt import Call, Program
from loopfold.adt.index import constant
from loopfold.translators.analyses.sites import Site, site_at, top_level, walk
from loopfold.translators.rewrites import expand_call, vectorize
from loopfold.translators.rewrites.loops.solving import SOLVERS
from loopfold.translators.strategies import attempt, seq
from loopfold.translators.strategies.strategy import Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import inner_loops, step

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
    assert isinstance(site.statement, Call)
    leading = site.statement.inputs[0].shape[:-2]
    return prod(estimates.value(size, site.frames) for size in leading) >= MANY_SYSTEMS


def expand_solvers(estimates: Estimates) -> Strategy:
    """Write each small `inv` and `solve` as loops, and give each matrix of a batch a lane."""

    def in_lanes(site: Site, program: Program) -> Outcome:
        assert isinstance(site.statement, Call)
        # The loops come after the Alloc and the store of the flag for a doubtful matrix.
        loop = site_at(program, (*site.path[:-1], site.path[-1] + 2))
        for _ in site.statement.inputs[0].shape[3:]:
            loop = next(inner_loops(loop))
        return step(vectorize, loop)(program)

    def expand(site: Site) -> Strategy:
        lanes = [attempt(partial(in_lanes, site))] if _is_batch(site, estimates) else []
        return attempt(seq(step(expand_call, site), *lanes))

    def expand_each(program: Program) -> Outcome:
        # One pass, since the loops end with the same call. From the end, so that paths hold good.
        calls = [site for site in walk(*top_level(program)) if is_small_system(site, estimates)]
        return seq(*map(expand, reversed(calls)))(program)

    return expand_each
