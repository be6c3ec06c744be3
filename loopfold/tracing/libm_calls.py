"""The functions that Python's floats and NumPy's scalars take from the C library.

NumPy's loops may differ from those in the last bit, which shows once a result is rounded to a whole
number, as in `int(n ** (1 / 3))`. Each such call is traced with a mark, and keeps it only there.
"""

from collections.abc import Sequence
from typing import Any

from loopfold.adt import Body, Const, Expr, OpCall, Stmt, fold, postorder
from loopfold.adt.tree import with_children
from loopfold.tracing.formulas import op
from loopfold.translators.lowering.elementary import EXPANDED
from loopfold.translators.lowering.elementary.notation import Term
from loopfold.translators.lowering.elementary.power import pow_root
from loopfold.translators.lowering.roundings import is_by_libm, later_rounded

_FAR_FROM_UNDERFLOW = 1e-140


def by_libm(call: Expr) -> Expr:
    """An elementary function of `f32` or `f64` with the mark, and anything else as it is."""
    match call:
        case OpCall(name, (first, *others)) if name in EXPANDED and first.dtype in ("f32", "f64"):
            return op(name, op("libm", first), *others)
    return call


def with_needed_marks(statements: list[Stmt], untouched: Sequence[Stmt]) -> list[Stmt]:
    """The statements, with marks on nothing but the calls that are later rounded."""
    if not any(map(is_by_libm, postorder(body := Body(statements)))):
        return statements
    rounded, kept = later_rounded(body), set(postorder(*untouched))

    def settle(old: Any, children: list[Any]) -> Any:
        new = with_children(old, children)
        if not is_by_libm(old) or old in kept:
            return new
        (x,), others = new.args[0].args, new.args[1:]
        if old in rounded:
            return _hypot(x, *others) if old.op == "hypot" else new
        match old.op, others:
            case "power", [Const(2)]:
                return x * x
            case "power", [Const(0.5)]:  # Unmarked, it would be `sqrt`, as for an array.
                return pow_root(Term(x)).expr
        return op(old.op, x, *others)

    return list(fold(body, settle).statements)


def _hypot(x: Expr, y: Expr) -> Expr:
    """Python's is its own, and correctly rounded. One Newton step makes the C library's so."""
    a, b = (op(how, op("absolute", x), op("absolute", y)) for how in ("maximum", "minimum"))
    h = op("hypot", x, y)
    lost = op("fma", h, h, -(h * h)) - op("fma", a, a, -(a * a))
    better = h - (op("fma", -b, b, h * h - a * a) + lost) / (2 * h)
    is_safe = op("logical_and", op("greater", h, _FAR_FROM_UNDERFLOW), op("isfinite", better))
    return op("where", is_safe, better, h)
