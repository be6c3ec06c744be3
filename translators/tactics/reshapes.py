"""Taking the divisions out of the indices that a reshape leaves."""

from loopfold.adt import Const, Load, Map, OpCall, Program, Store, postorder
from loopfold.adt.index import remainder
from loopfold.translators.analyses.sites import Site
from loopfold.translators.rewrites import simplify, split
from loopfold.translators.strategies import seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import at_each, step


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
                    return seq(step(split, site, n), step(simplify))
    return None
