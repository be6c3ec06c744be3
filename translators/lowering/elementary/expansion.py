"""The pass that puts each operator's definition in its place, and the elementary functions'."""

from collections.abc import Callable, Container, Mapping

from loopfold.adt import OPERATORS, DType, Expr, OpCall, postorder
from loopfold.adt.memo import memoized
from loopfold.adt.tree import T
from loopfold.translators.lowering.elementary import (
    exponential,
    inverse_trigonometric,
    logarithm,
    power,
    roots,
    trigonometric,
)
from loopfold.translators.lowering.elementary.notation import Term
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.strategies import bottom_up, rule

Definitions = Mapping[str, Mapping[str, Callable[..., Term | None]]]
"""By the kind of the operands, "f", "i" or "u", and then by operator. None leaves the operator."""

# In these modules, a function with an operator's name is its definition.
_ELEMENTARY = {
    name: function
    for module in (exponential, inverse_trigonometric, logarithm, power, roots, trigonometric)
    for name, function in vars(module).items()
    if name in OPERATORS and function.__module__ == module.__name__
}

EXPANDED = frozenset(_ELEMENTARY)
"""The operators that `expand_elementary` replaces, where their operands are floats."""


def expanded(node: T, definitions: Definitions, but_for: Container[Expr] = ()) -> T:
    """Apply definitions from the leaves up. Mostly none matches, which is quick to see."""
    calls = (part for part in postorder(node) if isinstance(part, OpCall))
    if any(expand.function(call, definitions, but_for) for call in calls):
        return rewritten(bottom_up(expand(definitions, but_for)), node)
    return node


@rule
def expand(call: OpCall, definitions: Definitions, but_for: Container[Expr]) -> Expr | None:
    """f(x) = its definition"""
    dtype = call.args[0].dtype
    definition = definitions.get(dtype.kind, {}).get(call.op)
    if definition is None or dtype is DType.F16 or call in but_for:
        return None
    return _applied(definition, *call.args)


@memoized
def _applied(definition: Callable[..., Term | None], *args: Expr) -> Expr | None:
    return defined.expr if (defined := definition(*map(Term, args))) else None


def expand_elementary(node: T, but_for: Container[Expr] = ()) -> T:
    """Replace the elementary functions in any tree by arithmetic that vectorises, within 4 ulp.

    A sin, cos or tan stays in the rare arm of a lazy `select`, for huge angles. Run the pass once:
    a second run would expand that arm again.

    >>> from loopfold.adt import Load, OpCall, Tensor, Const
    >>> x = Load(Tensor("x", "f32"))
    >>> print(expand_elementary(OpCall("power", (x, Const(3, "f32")))))
    x[()] * x[()] * x[()]
    """
    return expanded(node, {"f": _ELEMENTARY}, but_for)


def expand_constant_powers(node: T, but_for: Container[Expr]) -> T:
    """Replace the powers that are a few multiplications or a root, and so need no `fma`."""
    return expanded(node, {"f": {"power": power.constant_power}}, but_for)
