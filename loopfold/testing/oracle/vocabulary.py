"""What the names of the text form mean, written again from NumPy and exact arithmetic."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

_FROM_NUMPY = """
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or
    bitwise_xor cbrt ceil copysign cos cosh divide equal exp exp2 expm1 floor floor_divide fmax fmin
    fmod greater greater_equal hypot invert isfinite isinf isnan left_shift less less_equal log
    log10 log1p log2 logical_and logical_not logical_or logical_xor maximum minimum multiply
    negative not_equal power remainder right_shift rint sign signbit sin sinh sqrt subtract tan tanh
    trunc conjugate
"""


@dataclass(frozen=True)
class ElementType:
    """`f32(x)` casts, and `f32[N, M]` describes a tensor."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()

    def __getitem__(self, shape: Any) -> "ElementType":
        return ElementType(self.dtype, shape if isinstance(shape, tuple) else (shape,))

    def __call__(self, value: Any, *imaginary: Any) -> Any:
        if imaginary:
            return from_parts(*map(ElementType(np.finfo(self.dtype).dtype), (value, *imaginary)))
        if type(value) is int and self.dtype.kind in "fc":
            value = float(value)
        elif type(value) is int and self.dtype.kind in "iu":
            value %= 2**64
        return np.asarray(value).astype(self.dtype)[()]


def where(cond: Any, then: Any, otherwise: Any) -> Any:
    """Both sides are evaluated, and brought to one type."""
    return np.where(cond, then, otherwise)[()]


def ordered(value: Any) -> Any:
    """The value itself. It only tells a compiler about an order, or about a last bit."""
    return value


def lazy(compute: Callable[[], Any]) -> Callable[[], Any]:
    """A part that is computed when it is first asked for, and then remembered."""
    known: list[Any] = []

    def part() -> Any:
        if not known:
            known.append(compute())
        return known[0]

    return part


def checked_range(value: Any, low: Any, high: Any) -> Any:
    """A Python int, which must lie between two limits."""
    if int(value) not in range(int(low), int(high) + 1):
        raise OverflowError(f"{value} is out of range")
    return np.int64(value)


def _exactly(function: Any) -> Any:
    return lambda a, b: np.int64(function(int(a), int(b)))


def erf(x: Any) -> Any:
    """The error function, as the C library has it."""
    return np.result_type(x).type(math.erf(x))


def erfc(x: Any) -> Any:
    """Its complement, likewise."""
    return np.result_type(x).type(math.erfc(x))


def to_bits(x: Any) -> Any:
    """A float's bits, as the signed integer of its width."""
    stored = np.asarray(x).tobytes()
    return np.frombuffer(stored, f"i{len(stored)}")[0]


def from_bits(x: Any) -> Any:
    """The float whose bits are this integer's."""
    stored = np.asarray(x).tobytes()
    return np.frombuffer(stored, f"f{len(stored)}")[0]


def from_parts(x: Any, y: Any) -> Any:
    """The complex number whose bytes are those of two floats."""
    pair = np.array([x, y], np.result_type(x, y))
    return np.frombuffer(pair.tobytes(), f"c{pair.nbytes}")[0]


def fused_multiply(*factors: Any) -> Any:
    """A complex product, in which those with the first real part are not rounded."""
    a, b = map(np.result_type(*factors).type, factors)
    return from_parts(fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real))


def fma(*operands: Any) -> Any:
    """a * b + c, worked out in fractions and then rounded."""
    kind = np.result_type(*operands).type
    a, b, c = (float(kind(operand)) for operand in operands)
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return kind(a * b + c)
    if not math.isfinite(c):
        return kind(c)
    (a_top, a_bottom), (b_top, b_bottom), (c_top, c_bottom) = map(float.as_integer_ratio, (a, b, c))
    top = a_top * b_top * c_bottom + c_top * a_bottom * b_bottom
    return _rounded(top, a_bottom * b_bottom * c_bottom, kind)


def _rounded(top: int, bottom: int, kind: Any) -> Any:
    """The float nearest to a fraction over a power of two. A tie goes to the even one."""
    limits, scale = np.finfo(kind), bottom.bit_length() - 1
    last_place = max(top.bit_length() - 1 - scale, limits.minexp) - limits.nmant
    dropped = max(last_place + scale, 0)
    digits, rest = divmod(abs(top), 1 << dropped)
    digits += 2 * rest + digits % 2 > 1 << dropped
    size = np.ldexp(kind(digits), dropped - scale)
    return -size if top < 0 else size


TYPES = {"bool": ElementType(np.dtype(bool))} | {
    f"{kind}{bits}": ElementType(np.dtype(f"{kind}{bits // 8}"))
    for kind, widths in {
        "i": (8, 16, 32, 64),
        "u": (8, 16, 32, 64),
        "f": (16, 32, 64),
        "c": (64, 128),
    }.items()
    for bits in widths
}
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _FROM_NUMPY.split()},
    **{function.__name__: function for function in (where, ordered, erf, erfc, fma)},
    **{function.__name__: function for function in (to_bits, from_bits)},
    **{function.__name__: function for function in (np.real, np.imag, from_parts, fused_multiply)},
    **dict.fromkeys(["unordered", "libm"], ordered),
    "checked_range": checked_range,
    "checked_add": _exactly(int.__add__),
    "checked_subtract": _exactly(int.__sub__),
    "checked_multiply": _exactly(int.__mul__),
    "checked_power": _exactly(lambda a, b: a ** min(b, 100 + b % 2)),
    "checked_left_shift": _exactly(lambda a, b: a << min(b, 100)),
    **TYPES,
}
NAMES: dict[str, Any] = {
    **FUNCTIONS,
    **dict.fromkeys(["parallel", "vector", "unrolled"], range),
    **dict.fromkeys(["blockIdx", "threadIdx"], SimpleNamespace(x=range, y=range, z=range)),
    "ops": SimpleNamespace(**FUNCTIONS),
    "lazy": lazy,
    "barrier": lambda: None,
    "inf": math.inf,
    "nan": math.nan,
}
