"""Walking memory in the order in which it is laid out, at plain strides."""

from itertools import takewhile
from math import inf

from loopfold.adt import Const, Load, Map, OpCall, Program, Store, Tensor, postorder
from loopfold.adt.index import remainder
from loopfold.translators.analyses.accesses import writes
from loopfold.translators.analyses.reductions import as_any_reduction
from loopfold.translators.analyses.sites import Site, enclosing_loops
from loopfold.translators.analyses.variables import defined_in, loads_in
from loopfold.translators.rewrites import reorder, simplify, split
from loopfold.translators.strategies import seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.kinds import ENOUGH_TASKS
from loopfold.translators.tactics.steps import at_each, is_free, is_product, step

LONG_RUN = 512


@at_each(Store)
def align_iteration_spaces(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Order each reduction's loops by the strides of the largest tensor that it reads.

    A sum down the columns then runs along the rows, as the nests that feed it do.
    """
    reduction = as_any_reduction(site.statement)
    if reduction is None or not loads_in(reduction.term):
        return None
    largest = max(
        loads_in(reduction.term), key=lambda load: estimates.nbytes(load.tensor, site.frames)
    )
    loops = _own_loops(program, site)
    if is_product(site.store) and not all(estimates.stride(largest, loop) for loop in loops):
        return None  # A product of matrices, in which no one operand sets the order.
    wanted = sorted(loops, key=lambda loop: estimates.stride(largest, loop) or inf, reverse=True)
    while loops and loops[0] == wanted[0]:
        loops, wanted = loops[1:], wanted[1:]
    if not loops or _reads_long_runs(loops, wanted, estimates):
        return None
    return step(reorder, *wanted)


def _own_loops(program: Program, site: Site) -> list[Site]:
    """The loops around a store that are there for its tensor alone, and so are no time loops."""

    def is_own(loop: Site) -> bool:
        allocates = any(isinstance(named, Tensor) for named in defined_in(loop.statement))
        return not allocates and len(writes(loop.statement)) == 1

    return list(takewhile(is_own, reversed(enclosing_loops(program, site))))[::-1]


def _reads_long_runs(loops: list[Site], wanted: list[Site], estimates: Estimates) -> bool:
    """Whether the inner loops are right and long, so that the outer may stay for threads."""
    pairs = zip(reversed(loops), reversed(wanted), strict=True)
    in_place = takewhile(lambda pair: pair[0] == pair[1], pairs)
    run = estimates.extent(*(loop for loop, _ in in_place))
    return run >= LONG_RUN and estimates.extent(loops[0]) >= ENOUGH_TASKS


@at_each(Map)
def split_reshaped_loops(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Make two loops of one that indexes by `i // n` and `i % n`, so that strides are plain."""
    loop = site.loop
    if loop.kind != "serial" or loop.start is not Const(0):
        return None
    uses = (node for node in postorder(loop) if isinstance(node, Load | Store))
    for node in postorder(*(index for use in uses for index in use.indices)):
        match node:
            case OpCall("remainder", (var, Const(int(n)))) if var is loop.var and n > 1:
                if remainder(loop.stop, n) is Const(0) and loop.stop is not Const(n):
                    return seq(step(split, site, n), step(simplify)) if is_free(site) else None
    return None
