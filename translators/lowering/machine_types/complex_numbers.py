"""The operators on complex numbers, as arithmetic on their parts.

Arithmetic takes NumPy's own steps, and so has its bits. The functions have C's special values.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from loopfold.adt import Const, DType
from loopfold.translators.lowering.elementary.notation import Term, call, copysign, fma, sqrt, where

_LARGEST_WHOLE_POWER = 99  # NumPy multiplies out no higher one.


class Complex(NamedTuple):
    """The number x + iy."""

    x: Term
    y: Term

    def constant(self, x: float, y: float = 0) -> Complex:
        """A number of this one's type."""
        return Complex(self.x.constant(x), self.x.constant(y))


def multiply(a: Complex, b: Complex) -> Complex:
    """With four rounded products."""
    return Complex(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x)


def fused_multiply(a: Complex, b: Complex) -> Complex:
    """With two."""
    return Complex(fma(a.x, b.x, -(a.y * b.y)), fma(a.x, b.y, a.y * b.x))


def divide(a: Complex, b: Complex) -> Complex:
    """Smith's method, which divides through by the larger part of b so that nothing is squared."""
    is_flat = abs(b.x) >= abs(b.y)
    larger, smaller = _either(is_flat, b, Complex(b.y, b.x))
    ratio = smaller / larger
    flat = Complex(a.x + a.y * ratio, a.y - a.x * ratio)
    top = _either(is_flat, flat, Complex(a.x * ratio + a.y, a.y * ratio - a.x))
    top = _either(_is_zero(b), a, top)
    scale = where(_is_zero(b), math.inf, 1 / (larger + smaller * ratio))
    return Complex(top.x * scale, top.y * scale)


def absolute(z: Complex) -> Term:
    """The longer side, times the diagonal of a rectangle whose longer side is 1."""
    longer, ratio = _sides(z)
    return sqrt(fma(ratio, ratio, 1)) * longer


def exp(z: Complex) -> Complex:
    """e^x (cos y + i sin y), with e^x in two factors where it alone would overflow."""
    x, y = z
    is_huge = x > x.bias * math.log(2)
    first = call("exp", where(is_huge, 0.5 * x, x))
    second = where(is_huge, first, 1)
    usual = Complex(first * call("cos", y) * second, first * call("sin", y) * second)
    has_no_angle = abs(x).equals(math.inf) & ~call("isfinite", y)
    limit = Complex(first, where(x < 0, copysign(0, y), math.nan))
    return _either(has_no_angle, limit, Complex(usual.x, where(y.equals(0), y, usual.y)))


def log(z: Complex) -> Complex:
    """log |z| + i arg z. Near the unit circle, the size comes from x^2 + y^2 - 1."""
    longer, ratio = _sides(z)
    shorter = call("minimum", abs(z.x), abs(z.y))
    is_near = (longer > 0.7) & (longer < 1.4)
    excess = where(is_near, fma(shorter, shorter, fma(longer, longer, -1)), ratio * ratio)
    size = where(is_near, 0, call("log", longer)) + 0.5 * call("log1p", excess)
    return Complex(where(longer.equals(math.inf), longer, size), call("arctan2", z.y, z.x))


def square_root(z: Complex) -> Complex:
    """The larger part is sqrt((|x| + |z|) / 2), and the other follows without cancelling."""
    longer, _ = _sides(z)
    edge, step = 2.0 ** (z.x.bias - 3), z.x.constant(2.0**z.x.fraction_bits)
    scale = where(longer > edge, 0.25, where(longer < 1 / edge, step, 1))
    scaled = Complex(z.x * (scale * scale), z.y * (scale * scale))
    larger = sqrt(0.5 * (abs(scaled.x) + absolute(scaled))) / scale
    smaller = where(_is_zero(z), 0, abs(z.y) / (larger + larger))
    root = _either(z.x < 0, Complex(smaller, larger), Complex(larger, smaller))
    x, y = _either(abs(z.y).equals(math.inf), z.constant(math.inf, math.inf), root)
    return Complex(x, copysign(y, z.y))


def power(a: Complex, b: Complex) -> Complex:
    """Products for a small whole exponent, and otherwise e^(b log a)."""
    general = exp(multiply(b, log(a)))
    match b.x.expr, b.y.expr:
        case Const(n), Const(0) if abs(n) <= _LARGEST_WHOLE_POWER and n == int(n):
            result = _constant_power(a, int(n))
        case (Const(), Const()):
            result = general
        case _:
            n = call("i32", where(abs(b.x) <= _LARGEST_WHOLE_POWER, b.x, 0))
            is_whole = b.y.equals(0) & call(b.x.expr.dtype, n).equals(b.x)
            pairs = zip(_whole_power(a, n), general, strict=True)
            result = Complex(*(call("select", is_whole, *pair) for pair in pairs))
    of_zero = where(b.x > 0, b.x.constant(0), math.nan)
    result = _either(_is_zero(a), Complex(of_zero, of_zero), result)
    return _either(_is_zero(b), a.constant(1), result)


def _constant_power(a: Complex, n: int) -> Complex:
    if n in (1, 2, 3):
        return a if n == 1 else multiply(a, _constant_power(a, n - 1))
    product = a.constant(1)
    for bit in range(abs(n).bit_length()):
        product, a = multiply(product, a) if abs(n) >> bit & 1 else product, multiply(a, a)
    return divide(a.constant(1), product) if n < 0 else product


def _whole_power(a: Complex, n: Term) -> Complex:
    """`_constant_power`, for an exponent that only the kernel knows."""
    assert n.expr.dtype is DType.I32
    product, square = a.constant(1), a
    for bit in range(_LARGEST_WHOLE_POWER.bit_length()):
        product = _either((abs(n) & (1 << bit)) > 0, multiply(product, square), product)
        square = multiply(square, square)
    for small in (1, 2, 3):
        product = _either(n.equals(small), _constant_power(a, small), product)
    return _either(n < 0, divide(a.constant(1), product), product)


def _sides(z: Complex) -> tuple[Term, Term]:
    """The larger of |x| and |y|, which is infinite even beside a NaN, and the smaller over it."""
    x, y = abs(z.x), abs(z.y)
    longer, shorter = _either((x > y) | x.equals(math.inf), Complex(x, y), Complex(y, x))
    has_no_ratio = shorter.equals(0) | longer.equals(math.inf)
    return longer, where(has_no_ratio, 0, shorter / longer)


def _either(condition: Term, then: Complex, otherwise: Complex) -> Complex:
    return Complex(where(condition, then.x, otherwise.x), where(condition, then.y, otherwise.y))


def _is_zero(z: Complex) -> Term:
    return z.x.equals(0) & z.y.equals(0)


def _in_order(of_real: str, of_imaginary: str) -> Callable[[Complex, Complex], Term]:
    """The real parts decide, and the imaginary ones break a tie. Nothing is beside a NaN."""

    def compare(a: Complex, b: Complex) -> Term:
        decided = call(of_real, a.x, b.x) & a.y.equals(a.y) & b.y.equals(b.y)
        return decided | (a.x.equals(b.x) & call(of_imaginary, a.y, b.y))

    return compare


DEFINITIONS: Mapping[str, Callable[..., Complex | Term]] = {
    "real": lambda z: z.x,
    "imag": lambda z: z.y,
    "conjugate": lambda z: Complex(z.x, -z.y),
    "negative": lambda z: Complex(-z.x, -z.y),
    "add": lambda a, b: Complex(a.x + b.x, a.y + b.y),
    "subtract": lambda a, b: Complex(a.x - b.x, a.y - b.y),
    **{f.__name__: f for f in (multiply, fused_multiply, divide, absolute, exp, log, power)},
    "sqrt": square_root,
    "equal": lambda a, b: a.x.equals(b.x) & a.y.equals(b.y),
    "not_equal": lambda a, b: a.x.differs_from(b.x) | a.y.differs_from(b.y),
    **{op + tie: _in_order(op, op + tie) for op in ("less", "greater") for tie in ("", "_equal")},
    "isnan": lambda z: call("isnan", z.x) | call("isnan", z.y),
    "isinf": lambda z: call("isinf", z.x) | call("isinf", z.y),
    "isfinite": lambda z: call("isfinite", z.x) & call("isfinite", z.y),
    "bool": lambda z: ~_is_zero(z),
}
"""By name, each operator whose operands are all complex."""
