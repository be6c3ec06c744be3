"""Putting index expressions in place of variables, so that the result reads as if written so."""

from collections.abc import Mapping

from loopfold.adt import DType, Expr, Load, OpCall, Var, fold, index
from loopfold.adt.tree import with_children


def respelled(expression: Expr, values: Mapping[Var, Expr]) -> Expr:
    """Replace variables all at once, and tidy the index arithmetic that changes."""

    def combine(node: Expr, parts: list[tuple[Expr, bool]]) -> tuple[Expr, bool]:
        if isinstance(node, Var):
            return values.get(node, node), True
        # Arithmetic on loaded values stays as it is: its shape may be that of a reduction.
        is_index = not isinstance(node, Load) and all(pure for _, pure in parts)
        new = with_children(node, [part for part, _ in parts])
        return (_tidy(new) if is_index and new is not node else new), is_index

    return fold(expression, combine)[0] if values else expression


def _tidy(node: Expr) -> Expr:
    match node:
        case OpCall("add" | "subtract" | "multiply" | "negative") if node.dtype is DType.I64:
            return index.from_terms(index.terms(node))
    return node
