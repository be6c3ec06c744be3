"""SciPy's common ufuncs, known by name so that SciPy is never imported."""

import math

import numpy as np

from loopfold.adt import DType, Expr, cast
from loopfold.adt.library import named_ufunc
from loopfold.tracing.formulas import Formula, in_own_loop, op


def _expit(x: Expr) -> Expr:
    odds = op("exp", -x)
    return op("where", op("isinf", odds), 0, 1 / (1 + odds))  # The choice keeps a gradient finite.


def _logit(p: Expr) -> Expr:
    """log(p / (1 - p)), but that would lose its digits near one half."""
    central = op("log1p", (2 * p - 1) / (1 - p))
    return op("where", op("less", p, 0.25), op("log", p / (1 - p)), central)


def _ndtr(x: Expr) -> Expr:
    exact = cast(x, DType.F64) * -math.sqrt(0.5)
    t = cast(exact, x.dtype)
    tail = 0.5 * op("erfc", t)
    if t is exact:
        return tail
    # SciPy does not round t to f32. Far out, a step of d scales the tail by 1 - 2 t d.
    step = cast(exact - cast(t, DType.F64), x.dtype)
    is_far = op("logical_and", op("greater", t, 0.5), op("less", t, 11))
    return op("where", is_far, tail * (1 - 2 * t * step), tail)


def _xlogy(x: Expr, y: Expr) -> Expr:
    logarithm = op("log", y)
    vanishes = op("logical_and", op("equal", x, 0), op("equal", y, y))
    zero = op("where", op("isfinite", logarithm), x * logarithm + 0.0, 0)  # It has a slope in x.
    return op("where", vanishes, zero, x * logarithm)


_FORMULAS: dict[str, Formula] = {
    "erf": lambda x: op("erf", x),
    "erfc": lambda x: op("erfc", x),
    "expit": _expit,
    "logit": _logit,
    "ndtr": _ndtr,
    "xlogy": _xlogy,
}


def scipy_formula(ufunc: np.ufunc) -> Formula | None:
    """The formula for a ufunc of `scipy.special`, if there is one."""
    name = ufunc.__name__
    if name in _FORMULAS and named_ufunc(f"scipy.special:{name}") is ufunc:
        return in_own_loop(ufunc, _FORMULAS[name])
    return None
