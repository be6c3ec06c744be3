"""Recognising `T[x] = op(T[x], e)`."""

from functools import lru_cache
from typing import NamedTuple

from loopfold.adt import OPERATORS, Const, Expr, Load, OpCall, Stmt, Store
from loopfold.translators.analyses.variables import loads_in


class Reduction(NamedTuple):
    """A store that folds `term` into an element, in an order that does not matter."""

    op: str
    term: Expr
    identity: Const


@lru_cache(maxsize=16384)
def as_reduction(statement: Stmt) -> Reduction | None:
    """The reduction that a statement is, or None."""
    match statement:
        case Store(tensor, indices, OpCall(op, (left, right))):
            identity, element = OPERATORS[op].identity, Load(tensor, indices)
            if identity is None or element not in (left, right):
                return None
            term = right if left is element else left
            if all(load.tensor is not tensor for e in (term, *indices) for load in loads_in(e)):
                return Reduction(op, term, Const(identity(tensor.dtype), tensor.dtype))
    return None
