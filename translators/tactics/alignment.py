"""Walking memory in the order in which it is laid out."""

from loopfold.adt import Program, Store
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Site, name_of
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.rewrites import reorder
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import apply, enclosing_loops, loop_at, visit


def align_iteration_spaces(program: Program, estimates: Estimates) -> Program:
    """Order each reduction's loops by the strides of the largest tensor that it reads.

    A sum down the columns then runs along the rows, as the nests that feed it do.
    """

    def align(program: Program, site: Site) -> Program:
        reduction = as_reduction(site.statement)
        if reduction is None or not loads_in(reduction.term):
            return program
        largest = max(loads_in(reduction.term), key=lambda load: estimates.nbytes(load.tensor))

        def stride(loop: Site) -> float:
            step = estimates.stride(largest.tensor, largest.indices, loop_at(loop).var)
            return step or float("inf")

        loops = enclosing_loops(program, site)
        wanted = sorted(loops, key=stride, reverse=True)
        while loops and loops[0] == wanted[0]:
            loops, wanted = loops[1:], wanted[1:]
        if not loops:
            return program
        return apply(program, reorder(*(name_of(program, loop) for loop in wanted)))

    return visit(program, Store, align)
