"""Putting index expressions in place of variables, so that the result reads as if written so."""

from collections.abc import Mapping
from typing import Any, TypeVar

from loopfold.adt import Const, DType, Expr, OpCall, Tree, Var, fold, index, postorder
from loopfold.adt.memo import memoized
from loopfold.adt.tree import with_children

T = TypeVar("T", bound=Tree)
_SMALL = 2**20  # With factors below this, a sum of loop variables and sizes cannot wrap.


def respelled(root: T, values: Mapping[Var, Expr]) -> T:
    """Replace free variables all at once, and tidy the index arithmetic that they are part of."""

    def combine(node: Any, parts: list[tuple[Any, bool, bool]]) -> tuple[Any, bool, bool]:
        if isinstance(node, Var):
            return values.get(node, node), True, node in values
        # Arithmetic on loaded values stays as it is: its shape may be that of a reduction.
        is_index = isinstance(node, Const | OpCall) and all(pure for _, pure, _ in parts)
        is_reached = any(reached for _, _, reached in parts)
        new = with_children(node, [part for part, _, _ in parts])
        return (tidy(new) if is_index and is_reached else new), is_index, is_reached

    result: T = fold(root, combine)[0] if values else root
    return result


@memoized
def tidy(node: Expr) -> Expr:
    """An index expression with like terms collected, and whole multiples out of its divisions."""
    match node:
        case OpCall("add" | "subtract" | "multiply" | "negative") if node.dtype is DType.I64:
            return _with_remainders(index.from_terms(index.terms(node)))
        case OpCall("floor_divide" | "remainder" as op, (x, Const(int(n), DType.I64))) if n > 0:
            parts = index.terms(x).items()
            if all(isinstance(part, Var | Const) and abs(by) < _SMALL for part, by in parts):
                return index.floor_divide(x, n) if op == "floor_divide" else index.remainder(x, n)
    return node


def _with_remainders(total: Expr) -> Expr:
    """x = n * (x // n) + x % n, used wherever that makes a sum shorter."""
    for part, factor in index.terms(total).items():
        match part:
            case OpCall("floor_divide", (x, Const(int(n))) as operands) if n > 0 == factor % n:
                zero = index.subtract(
                    x, index.add(index.multiply(n, part), OpCall("remainder", operands))
                )
                other = index.add(total, index.multiply(factor // n, zero))
                total = min(total, other, key=lambda each: len(list(postorder(each))))
    return total
