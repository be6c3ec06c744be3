"""How large an index can get, for what has to be sized before a kernel starts."""

from itertools import product

from loopfold.adt import Const, DType, Expr, OpCall, fold, index
from loopfold.adt.intervals import POLYNOMIAL
from loopfold.translators.analyses.loop_bounds import largest, smallest, upper_limit
from loopfold.translators.analyses.sites import Loop
from loopfold.translators.analyses.variables import free_variables, loads_in

Ends = tuple[Expr | None, Expr | None]
"""The least and the greatest value throughout some loops, where they are known."""
_MONOTONIC = (*POLYNOMIAL, "minimum", "maximum")


def ends_of(value: Expr, loops: tuple[Loop, ...]) -> Ends:
    """isl's limits on a value, and where it has none, what the limits of the parts allow."""
    hidden = {loop.var for loop in loops}

    def combine(node: Expr, parts: list[Ends]) -> Ends:
        if loads_in(node) or node.dtype is not DType.I64:
            return None, None
        if free_variables(node).isdisjoint(hidden):
            return node, node
        low, high = upper_limit(-node, loops, hidden), upper_limit(node, loops, hidden)
        low = low and index.subtract(0, low)
        for depth, (var, start, stop) in enumerate(loops):
            if var is node:
                first, last = (ends_of(end, loops[:depth]) for end in (start, stop - 1))
                return low or first[0], high or last[1]
        match node:
            case OpCall(op, args) if all(map(all, parts)):
                if op in _MONOTONIC or (op == "floor_divide" and isinstance(args[1], Const)):
                    corners = [index.tidy(node.rebuild(corner)) for corner in product(*parts)]
                    return low or smallest(corners, ()), high or largest(corners, ())
        return low, high

    return fold(value, combine)
