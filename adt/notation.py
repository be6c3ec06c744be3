"""Writing formulas: `m` has every operator as an attribute."""

from collections.abc import Callable
from typing import Any

from loopfold.adt.expressions import Const, Expr, OpCall
from loopfold.adt.index import FALSE, TRUE


class _Operators:
    """`m.cos(x)` builds an OpCall, in which a Python number takes the type of its neighbour."""

    def __getattr__(self, op: str) -> Callable[..., Expr]:
        def build(*args: Any) -> Expr:
            typed = [x for x in args[op in ("where", "select") :] if isinstance(x, Expr)]
            operands = (x if isinstance(x, Expr) else Const(x, typed[0].dtype) for x in args)
            return _shortened(OpCall(op, tuple(operands)))

        return build


def _shortened(node: OpCall) -> Expr:
    """What a constant exponent leaves of the formula for a power."""
    match node:
        case OpCall("equal", (Const(a), Const(b))):
            return TRUE if a == b else FALSE
        case OpCall("logical_and", (first, _)) if first is FALSE:
            return FALSE
        case OpCall("where", (Const(truth), a, b)):
            return a if truth else b
        case OpCall("power", (base, OpCall("subtract", (Const(a), Const(b))))):
            return base if a - b == 1 else OpCall("power", (base, Const(a - b, node.dtype)))
    return node


m = _Operators()
