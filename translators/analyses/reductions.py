"""Recognising `T[x] = op(T[x], e)`, and whether its terms may be taken in any order.

They may, unless the value is marked `ordered(...)`. A chain of `fma` is the other way round: it
keeps its order unless it is marked `unordered(...)`. `T[x] -= e` is a sum of the terms `-e`.
"""

from typing import NamedTuple

from loopfold.adt import OPERATORS, Const, Expr, Load, OpCall, Stmt, Store
from loopfold.adt.memo import memoized
from loopfold.translators.analyses.variables import loads_in


class Reduction(NamedTuple):
    """A store that folds `term` into an element."""

    op: str
    term: Expr
    identity: Const


@memoized
def as_reduction(statement: Stmt) -> Reduction | None:
    """The reduction that a statement is, if its order does not matter."""
    match statement:
        case Store(tensor, indices, OpCall("unordered", (OpCall("fma", (a, b, total)),))):
            unfused = OpCall("add", (total, OpCall("multiply", (a, b))))
            return as_reduction(Store(tensor, indices, unfused))
        case Store(tensor, indices, OpCall("subtract", (total, term))):
            negated = OpCall("add", (total, OpCall("negative", (term,))))
            return as_reduction(Store(tensor, indices, negated))
        case Store(tensor, indices, OpCall(op, (left, right))):
            identity, element = OPERATORS[op].identity, Load(tensor, indices)
            if op == "multiply" and tensor.dtype.kind == "c":
                return None  # It has no identity: 1 times an infinity has a NaN in it.
            if identity is None or element not in (left, right):
                return None
            term = right if left is element else left
            if all(load.tensor is not tensor for e in (term, *indices) for load in loads_in(e)):
                return Reduction(op, term, Const(identity(tensor.dtype), tensor.dtype))
    return None


def as_ordered_reduction(statement: Stmt) -> Reduction | None:
    """The reduction that a statement would be, but that it keeps its order."""
    match statement:
        case Store(tensor, indices, OpCall("ordered", (OpCall(_, (_, _)) as value,))):
            return as_reduction(Store(tensor, indices, value))
    return None


def as_any_reduction(statement: Stmt) -> Reduction | None:
    """The reduction that a statement is, whether or not it keeps its order."""
    return as_reduction(statement) or as_ordered_reduction(statement)
