"""The operator table's column of derivatives.

Each is a function of `m`, which has every operator as an attribute, of the result's adjoint `g`, of
the result `y` and of the operands. It gives what each operand's adjoint gains, or None for nothing.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

Pullback = Callable[..., tuple[Any, ...]]

_LN_2, _LN_10, _ERF = math.log(2), math.log(10), 2 / math.sqrt(math.pi)


def _flat(m: Any, g: Any, y: Any, *operands: Any) -> tuple[None, ...]:
    return (None,) * len(operands)


def _power(m: Any, g: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """At a = 0 the plain formulas would give 0 * inf."""
    lower = m.where(m.logical_and(m.equal(b, 0), m.equal(a, 0)), 1, b - 1)
    return g * (b * m.power(a, lower)), g * (y * m.log(m.where(m.equal(a, 0), 1, a)))


def _extreme(m: Any, g: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """A tie is shared. A NaN wins or loses, as it does for the result."""

    def share(x: Any) -> Any:
        won = m.logical_or(m.equal(x, y), m.isnan(y))
        return m.where(m.equal(a, b), g * 0.5, m.where(won, g, 0))

    return share(a), share(b)


def _angle(m: Any, g: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    length = m.hypot(a, b)
    return g * (b / length / length), -g * (a / length / length)


PULLBACKS: Mapping[str, Pullback] = {
    "add": lambda m, g, y, a, b: (g, g),
    "subtract": lambda m, g, y, a, b: (g, -g),
    "multiply": lambda m, g, y, a, b: (g * b, g * a),
    "divide": lambda m, g, y, a, b: (g / b, -(g / b) * y),
    "remainder": lambda m, g, y, a, b: (g, -g * (a // b)),
    "fmod": lambda m, g, y, a, b: (g, -g * m.rint((a - y) / b)),
    "fma": lambda m, g, y, a, b, c: (g * b, g * a, g),
    "power": _power,
    "negative": lambda m, g, y, x: (-g,),
    "absolute": lambda m, g, y, x: (g * m.sign(x),),
    "copysign": lambda m, g, y, a, b: (g * (m.sign(a) * m.sign(y)), None),
    "sqrt": lambda m, g, y, x: (g / (2 * y),),
    "cbrt": lambda m, g, y, x: (g / (3 * y * y),),
    "hypot": lambda m, g, y, a, b: (g * (a / y), g * (b / y)),
    "exp": lambda m, g, y, x: (g * y,),
    "exp2": lambda m, g, y, x: (g * (y * _LN_2),),
    "expm1": lambda m, g, y, x: (g * m.exp(x),),
    "log": lambda m, g, y, x: (g / x,),
    "log2": lambda m, g, y, x: (g / (x * _LN_2),),
    "log10": lambda m, g, y, x: (g / (x * _LN_10),),
    "log1p": lambda m, g, y, x: (g / (1 + x),),
    "sin": lambda m, g, y, x: (g * m.cos(x),),
    "cos": lambda m, g, y, x: (-g * m.sin(x),),
    "tan": lambda m, g, y, x: (g * (1 + y * y),),
    "arcsin": lambda m, g, y, x: (g / m.sqrt((1 - x) * (1 + x)),),
    "arccos": lambda m, g, y, x: (-g / m.sqrt((1 - x) * (1 + x)),),
    "arctan": lambda m, g, y, x: (g / (1 + x * x),),
    "arctan2": _angle,
    "sinh": lambda m, g, y, x: (g * m.cosh(x),),
    "cosh": lambda m, g, y, x: (g * m.sinh(x),),
    "tanh": lambda m, g, y, x: (g * ((1 - y) * (1 + y)),),
    "arcsinh": lambda m, g, y, x: (g / m.hypot(x, 1),),
    "arccosh": lambda m, g, y, x: (g / (m.sqrt(x - 1) * m.sqrt(x + 1)),),
    "arctanh": lambda m, g, y, x: (g / ((1 - x) * (1 + x)),),
    "erf": lambda m, g, y, x: (g * (_ERF * m.exp(-(x * x))),),
    "erfc": lambda m, g, y, x: (g * (-_ERF * m.exp(-(x * x))),),
    **dict.fromkeys(("maximum", "minimum", "fmax", "fmin"), _extreme),
    **dict.fromkeys(
        ("where", "select"), lambda m, g, y, c, a, b: (None, m.where(c, g, 0), m.where(c, 0, g))
    ),
    **dict.fromkeys(("ordered", "unordered", "libm", "f16", "f32", "f64"), lambda m, g, y, x: (g,)),
    **dict.fromkeys(("sign", "floor", "ceil", "trunc", "rint", "floor_divide"), _flat),
}
