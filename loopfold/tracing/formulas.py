"""The ufuncs that the operator table has no row for, in terms of those that it has."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from loopfold.adt import OPERATORS, Const, DType, Expr, OpCall, Refused, cast
from loopfold.adt.complex_functions import NUMPY_FUSES
from loopfold.adt.dtypes import from_numpy
from loopfold.translators.promotion import Weak, apply_ufunc, convert, numpy_type
from loopfold.translators.python_complex import parts

Formula = Callable[..., Expr]
"""One element of a result, from one element of each operand."""


def loop_types(ufunc: np.ufunc, operands: Sequence[Any], **options: Any) -> tuple[Any, ...]:
    """The types that NumPy converts the operands to."""
    return ufunc.resolve_dtypes((*map(numpy_type, operands), None), **options)[:-1]


def op(name: str, *args: Any) -> Expr:
    """An operator over operands of one type, which literals take too."""
    typed = [x for x in args[name == "where" :] if isinstance(x, Expr)]
    call = OpCall(name, tuple(x if isinstance(x, Expr) else Const(x, typed[0].dtype) for x in args))
    if tuple(x.dtype for x in call.args) not in OPERATORS[name].signatures:
        raise Refused(f"{name} is not fused for {typed[0].dtype.numpy}")
    return call


def clamped(x: Expr, low: Any, high: Any) -> Expr:
    """The nearest number between two limits."""
    return op("minimum", op("maximum", x, low), high)


def conjunction(*tests: Expr) -> Expr:
    """Whether all hold."""
    return reduce(partial(op, "logical_and"), tests)


def in_single_precision(formula: Formula) -> Formula:
    """A formula that takes each f16 to f32 and rounds once, as one of NumPy's loops does."""

    def widened(*operands: Expr) -> Expr:
        if operands[0].dtype is not DType.F16:
            return formula(*operands)
        result = formula(*(cast(x, DType.F32) if x.dtype is DType.F16 else x for x in operands))
        return cast(result, DType.F16) if result.dtype is DType.F32 else result

    return widened


def as_for_arrays(product: Expr) -> Expr:
    """NumPy multiplies complex arrays with fewer roundings than scalars, on most processors."""
    match product:
        case OpCall("multiply", factors) if product.dtype.kind == "c" and NUMPY_FUSES:
            return OpCall("fused_multiply", factors)
    return product


def _reciprocal(z: Expr) -> Expr:
    if z.dtype.kind != "c":
        return 1 / z
    x, y = parts(z)
    is_flat = op("less_equal", op("absolute", y), op("absolute", x))
    larger, smaller = op("where", is_flat, x, y), op("where", is_flat, y, x)
    ratio = smaller / larger
    tops = op("where", is_flat, 1, ratio), op("where", is_flat, -ratio, -1)
    return op("from_parts", *(top / (larger + smaller * ratio) for top in tops))


def _power(base: Any, exponent: Any) -> Expr:
    general = apply_ufunc(np.power, [base, exponent])
    assert isinstance(general, OpCall)
    x = general.args[0]
    if x.dtype.kind == "c":
        return general
    power: Any = exponent.value if isinstance(exponent, Const) else exponent
    known = isinstance(power, int | float)
    if x.dtype.kind == "i" and (power < 0 if known else np.dtype(numpy_type(exponent)).kind == "i"):
        raise Refused("an integer is raised to a power that may be negative")
    match power if known else None:
        case 1:
            return x
        case 2:
            return x * x
        case 0.5:
            return op("sqrt", x)
        case -1:
            return 1 / x
    return general


def _scaled_as(ufunc: np.ufunc) -> Formula:
    return lambda x: x * ufunc(x.dtype.numpy.type(1))


def _log_of_sum(exp: str, log_of_two: float) -> Formula:
    def formula(x: Expr, y: Expr) -> Expr:
        # Each side of the choice is smooth, so the derivatives are right where x == y too.
        is_greater = op("greater", x, y)
        high, low = op("where", is_greater, x, y), op("where", is_greater, y, x)
        gap = low - high
        level = op("where", op("equal", x, y), 0, gap)  # inf - inf
        gap = op("where", op("isnan", gap), level, gap)
        return high + op("log1p", op(exp, gap)) * (log_of_two / math.log(2))

    return formula


def _heaviside(x: Expr, at_zero: Expr) -> Expr:
    return op("where", op("equal", x, 0), at_zero, op("maximum", op("sign", x), 0))


def _next_after(x: Expr, toward: Expr) -> Expr:
    bits = op("to_bits", x)
    outward = op("equal", op("less", x, toward), op("greater", x, 0))
    moved = op("from_bits", op("where", outward, bits + 1, bits - 1))
    least = op("copysign", np.finfo(x.dtype.numpy).smallest_subnormal, toward)
    moved = op("where", op("equal", x, 0), least, moved)
    moved = op("where", op("equal", x, toward), x if x.dtype is DType.F16 else toward, moved)
    return op("where", op("logical_or", op("isnan", x), op("isnan", toward)), math.nan, moved)


def _spacing(x: Expr) -> Expr:
    if x.dtype is DType.F16:
        raise Refused("the spacing of float16 has rules of its own")
    outward = op("where", op("less", x, 0), Const(-math.inf, x.dtype), math.inf)
    return _next_after(x, outward) - x


def _power_of_two(exponent: Expr, dtype: DType) -> Expr:
    """For an exponent in the normal range."""
    limits = np.finfo(dtype.numpy)
    biased = cast(exponent, DType(f"i{limits.bits}")) + (limits.maxexp - 1)
    return op("from_bits", op("left_shift", biased, limits.nmant))


def _scaled_by_two(x: Expr, exponent: Expr) -> Expr:
    """x * 2**exponent in three steps, of which only one can round."""
    limits, left = np.finfo(x.dtype.numpy), cast(exponent, DType.I64)
    most, least = limits.maxexp - 1, limits.minexp
    for _ in range(2):
        down = op("where", op("less", left, least), Const(least + limits.nmant + 1), 0)
        step = op("where", op("greater", left, most), most, down)
        x, left = x * _power_of_two(step, x.dtype), left - step
    return x * _power_of_two(clamped(left, least, most), x.dtype)


def _ldexp(*operands: Any) -> Expr:
    dtypes = [from_numpy(t) for t in loop_types(np.ldexp, operands)]
    if not (dtypes[0] and dtypes[1]) or isinstance(operands[1], Weak):
        raise Refused("ldexp is not fused for these types")
    scaled = in_single_precision(_scaled_by_two)
    return scaled(convert(operands[0], dtypes[0]), convert(operands[1], dtypes[1]))


def exponent_of(x: Expr) -> Expr:
    """The second result of `frexp`."""
    limits, size = np.finfo(x.dtype.numpy), op("absolute", x)
    subnormal = op("less", size, limits.smallest_normal)
    normal = op("where", subnormal, size * 2.0**limits.nmant, size)
    field = cast(op("right_shift", op("to_bits", normal), limits.nmant), DType.I32)
    bias = op("where", subnormal, Const(limits.nmant - limits.minexp, DType.I32), -limits.minexp)
    ordinary = op("logical_and", op("isfinite", x), op("not_equal", x, 0))
    return op("where", ordinary, field - bias, 0)


def fraction_of(x: Expr) -> Expr:
    """The first result of `frexp`."""
    return _scaled_by_two(x, -exponent_of(x))


def _bit_count(x: Expr) -> Expr:
    """Of the absolute value, by adding neighbouring fields of 1, 2 and 4 bits, then the bytes."""
    if x.dtype.kind == "i":
        x = op("absolute", cast(x, DType.I64))
    bits = cast(x, DType.U64)
    for width, mask in ((1, "55"), (2, "33"), (4, "0f")):
        fields = (bits, op("right_shift", bits, width))
        bits = op("add", *(op("bitwise_and", each, int(mask * 8, 16)) for each in fields))
    return cast(op("right_shift", bits * int("01" * 8, 16), 56), DType.U8)


def in_own_loop(ufunc: np.ufunc, formula: Formula, kinds: str = "f") -> Formula:
    """A formula over operands that have the type of the ufunc's own loop."""

    def typed(*operands: Any) -> Expr:
        dtype = from_numpy(loop_types(ufunc, operands)[0])
        if dtype is None or dtype.kind not in kinds:
            raise Refused(f"{ufunc.__name__} is not fused for these types")
        return formula(*(convert(x, dtype) for x in operands))

    return typed


_ON_FLOATS: dict[np.ufunc, Formula] = {
    np.float_power: lambda x, y: op("power", op("libm", x), y),
    np.logaddexp: _log_of_sum("exp", math.log(2)),
    np.logaddexp2: _log_of_sum("exp2", 1.0),
    np.heaviside: _heaviside,
    **{ufunc: _scaled_as(ufunc) for ufunc in (np.deg2rad, np.radians, np.rad2deg, np.degrees)},
}
FORMULAS: dict[np.ufunc, Formula] = {
    np.power: _power,
    np.ldexp: _ldexp,
    np.bitwise_count: in_own_loop(np.bitwise_count, _bit_count, "iu"),
    np.reciprocal: in_own_loop(np.reciprocal, _reciprocal, "fc"),
    np.nextafter: in_own_loop(np.nextafter, _next_after),
    np.spacing: in_own_loop(np.spacing, _spacing),
    **{f: in_own_loop(f, in_single_precision(formula)) for f, formula in _ON_FLOATS.items()},
}
