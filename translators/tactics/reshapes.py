"""Taking the divisions out of the indices that a reshape leaves."""

from loopfold.adt import Const, Load, Map, OpCall, Program, Store, postorder
from loopfold.adt.index import remainder
from loopfold.translators.analyses.sites import Site, name_of
from loopfold.translators.rewrites import simplify, split
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import apply, loop_at, visit


def split_reshaped_loops(program: Program, estimates: Estimates) -> Program:
    """Make two loops of one that indexes by `i // n` and `i % n`, so that strides are plain."""

    def cut(program: Program, site: Site) -> Program:
        loop = loop_at(site)
        if loop.kind != "serial" or loop.start is not Const(0):
            return program
        uses = (node for node in postorder(loop) if isinstance(node, Load | Store))
        for node in postorder(*(index for use in uses for index in use.indices)):
            match node:
                case OpCall("remainder", (var, Const(int(n)))) if var is loop.var and n > 1:
                    if remainder(loop.stop, n) is Const(0) and loop.stop is not Const(n):
                        return apply(program, split(name_of(program, site), n), simplify())
        return program

    return visit(program, Map, cut)
