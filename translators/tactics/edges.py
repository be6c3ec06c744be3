"""Giving the ends of a loop, where some neighbours are missing, loops of their own."""

from loopfold.adt import Map, OpCall, Program, postorder
from loopfold.translators.analyses.sites import Site
from loopfold.translators.analyses.variables import free_variables, loads_in
from loopfold.translators.rewrites import partition
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import at_each, inner_loops, step

LONG_LOOP = 64


@at_each(Map)
def peel_edges(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Partition a long inner loop in which the index decides whether an element is loaded."""
    if any(inner_loops(site)) or estimates.extent(site) < LONG_LOOP:
        return None
    for node in postorder(site.loop):
        match node:
            case OpCall("select", (test, *_)) if loads_in(node) and not loads_in(test):
                if site.loop.var in free_variables(test):
                    return step(partition, site)
    return None
