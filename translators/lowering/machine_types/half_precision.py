"""An f16 is kept as its bits, in an i16. NumPy computes in f32 and rounds each result back."""

from loopfold.adt import Const, DType, cast
from loopfold.adt.scalar_functions import from_bits as number_with_bits
from loopfold.translators.lowering.elementary.notation import (
    Term,
    call,
    copysign,
    from_bits,
    to_bits,
    where,
)

_INFINITY, _NAN = 0x7C00, 0x7E00
_MORE_DIGITS, _MORE_BIAS = 23 - 10, 127 - 15


def widened(bits: Term, has_half: bool) -> Term:
    """The f32 that equals the f16 with these bits. `has_half` says that a processor converts."""
    if isinstance(bits.expr, Const):
        return Term(Const(number_with_bits(DType.I16.numpy.type(bits.expr.value)), DType.F32))
    if has_half:
        return call("f32", from_bits(bits))
    signed = call("i32", bits)
    fields = (signed & 0x7FFF) << _MORE_DIGITS
    finite = from_bits(fields) * 2.0**_MORE_BIAS  # The product also mends a subnormal.
    size = where(fields < _INFINITY << _MORE_DIGITS, finite, from_bits(fields | 0x7F800000))
    return copysign(size, from_bits(signed))


def narrowed(x: Term, has_half: bool) -> Term:
    """The bits of the f16 nearest to a real number of any type."""
    x = _rounded_to_odd(x) if x.expr.dtype is DType.F64 else Term(cast(x.expr, DType.F32))
    if has_half:
        return to_bits(call("f16", x))
    size = abs(x)
    bits = to_bits(size) - (_MORE_BIAS << 23)
    below_half, odd = (1 << (_MORE_DIGITS - 1)) - 1, (bits >> _MORE_DIGITS) & 1
    normal = call("minimum", (bits + below_half + odd) >> _MORE_DIGITS, _INFINITY)
    subnormal = to_bits(size + 0.5) - x.bits_of(0.5)  # Floats there are as far apart as these.
    fields = where(size < 2.0**-14, subnormal, where(x.equals(x), normal, _NAN))
    return call("i16", fields | ((to_bits(x) >> 16) & 0x8000))


def _rounded_to_odd(x: Term) -> Term:
    """An f32 whose last bit is set if it is inexact, so that rounding again sees no false tie."""
    near = call("f32", x)
    back = call("f64", near)
    toward_zero = to_bits(near) - call("i32", abs(back) > abs(x))
    return from_bits(toward_zero | call("i32", back.differs_from(x)))
