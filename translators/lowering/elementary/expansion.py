"""The pass that puts each elementary function's definition in its place."""

from collections.abc import Callable, Container, Mapping

from loopfold.adt import postorder
from loopfold.adt.expressions import Const, Expr, OpCall
from loopfold.adt.tree import T
from loopfold.translators.lowering.elementary.exponential import (
    cosh,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    sinh,
    tanh,
)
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
from loopfold.translators.lowering.elementary.roots import cbrt, hypot
from loopfold.translators.lowering.elementary.trigonometric import cos, sin, tan
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.strategies import bottom_up, choice, rule
from loopfold.translators.strategies.rules import Rule

_FUNCTIONS: tuple[Callable[..., Term], ...] = (
    *(exp, exp2, expm1, log, log2, log10, log1p, power, hypot, cbrt, erf, erfc),
    *(sin, cos, tan, arcsin, arccos, arctan, arctan2),
    *(sinh, cosh, tanh, arcsinh, arccosh, arctanh),
)
_DEFINITIONS: Mapping[str, Callable[..., Term]] = {f.__name__: f for f in _FUNCTIONS}

EXPANDED = frozenset(_DEFINITIONS)
"""The operators that `expand_elementary` replaces, where their operands are floats."""


def expanded(node: T, *rules: Rule) -> T:
    """Apply rules for operators from the leaves up. Mostly none matches, which is quick to see."""
    calls = (part for part in postorder(node) if isinstance(part, OpCall))
    if any(each.function(call, *each.args) for call in calls for each in rules):
        return rewritten(bottom_up(choice(*rules)), node)
    return node


def expand_elementary(node: T, but_for: Container[Expr] = ()) -> T:
    """Replace the elementary functions in any tree by arithmetic that vectorises.

    A sin, cos or tan stays in the rare arm of a lazy `select`, for huge angles. Run the pass once:
    a second run would expand that arm again.

    >>> from loopfold.adt import Load, OpCall, Tensor, Const
    >>> x = Load(Tensor("x", "f32"))
    >>> print(expand_elementary(OpCall("power", (x, Const(3, "f32")))))
    x[()] * x[()] * x[()]
    """
    return expanded(node, expand_function(but_for))


def expand_constant_powers(node: T, but_for: Container[Expr]) -> T:
    """Replace the powers that are a few multiplications or a root, and so need no `fma`."""
    return expanded(node, expand_constant_power(but_for))


@rule
def expand_function(node: OpCall, but_for: Container[Expr]) -> Expr | None:
    """f(x) = its definition, within 4 ulp"""
    if node.op in EXPANDED and node.dtype in ("f32", "f64") and node not in but_for:
        return _DEFINITIONS[node.op](*map(Term, node.args)).expr
    return None


@rule
def expand_constant_power(node: OpCall, but_for: Container[Expr]) -> Expr | None:
    """x ** 2 = x * x, x ** 0.5 = sqrt(x), and so on"""
    match node:
        case OpCall("power", (x, Const(float(y)))) if node not in but_for:
            return cheap.expr if (cheap := constant_power(Term(x), y)) else None
    return None
