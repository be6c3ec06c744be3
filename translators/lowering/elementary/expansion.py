"""The pass that puts each elementary function's definition in its place."""

from collections.abc import Callable, Container, Mapping

from loopfold.adt.expressions import Const, Expr, OpCall
from loopfold.adt.tree import T, transform
from loopfold.translators.lowering.elementary.cube_root import cbrt
from loopfold.translators.lowering.elementary.error_function import erf
from loopfold.translators.lowering.elementary.exponential import cosh, exp, exp2, expm1, sinh, tanh
from loopfold.translators.lowering.elementary.hypotenuse import hypot
from loopfold.translators.lowering.elementary.inverse_trigonometric import (
    arccos,
    arcsin,
    arctan,
    arctan2,
)
from loopfold.translators.lowering.elementary.logarithm import (
    arccosh,
    arcsinh,
    arctanh,
    log,
    log1p,
    log2,
    log10,
)
from loopfold.translators.lowering.elementary.notation import Term
from loopfold.translators.lowering.elementary.power import constant_power, power
from loopfold.translators.lowering.elementary.trigonometric import cos, sin, tan

_FUNCTIONS: tuple[Callable[..., Term], ...] = (
    *(exp, exp2, expm1, log, log2, log10, log1p, power, hypot, cbrt, erf),
    *(sin, cos, tan, arcsin, arccos, arctan, arctan2),
    *(sinh, cosh, tanh, arcsinh, arccosh, arctanh),
)
_DEFINITIONS: Mapping[str, Callable[..., Term]] = {f.__name__: f for f in _FUNCTIONS}

EXPANDED = frozenset(_DEFINITIONS)
"""The operators that `expand_elementary` replaces, where their operands are floats."""


def expand_elementary(node: T, but_for: Container[Expr] = ()) -> T:
    """Replace the elementary functions in any tree by arithmetic that vectorises.

    A sin, cos or tan stays in the rare arm of a lazy `select`, for huge angles. Run the pass once:
    a second run would expand that arm again.

    >>> from loopfold.adt import Load, OpCall, Tensor, Const
    >>> x = Load(Tensor("x", "f32"))
    >>> print(expand_elementary(OpCall("power", (x, Const(3, "f32")))))
    x[()] * x[()] * x[()]
    """
    return transform(node, lambda part: None if part in but_for else _expand(part))


def expand_constant_powers(node: T, but_for: Container[Expr]) -> T:
    """Replace the powers that are a few multiplications or a root, and so need no `fma`."""

    def expand(part: Expr) -> Expr | None:
        match part:
            case OpCall("power", (x, Const(float(y)))) if part not in but_for:
                return cheap.expr if (cheap := constant_power(Term(x), y)) else None
        return None

    return transform(node, expand)


def _expand(node: object) -> Expr | None:
    match node:
        case OpCall(op, operands) if op in EXPANDED and node.dtype.kind == "f":
            return _DEFINITIONS[op](*map(Term, operands)).expr
    return None
