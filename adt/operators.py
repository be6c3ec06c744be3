"""The operator table: one row an operator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from loopfold.adt import complex_functions, scalar_functions
from loopfold.adt.dtypes import DType, from_numpy
from loopfold.adt.pullbacks import PULLBACKS, Pullback

Number = bool | int | float | complex
Signatures = Mapping[tuple[DType, ...], DType]


@dataclass(frozen=True, slots=True)
class Operator:
    """What an OpCall's name stands for."""

    name: str
    function: Callable[..., Any]
    """Its meaning on NumPy arrays, or on single numbers for one that is checked."""
    signatures: Signatures
    """The result type for each tuple of operand types that it takes."""
    symbol: str | None = None
    """How Python spells it, if not as a call."""
    identity: Callable[[DType], Number] | None = None
    """Set where it reduces: the value that leaves any other unchanged."""
    lazy: bool = False
    """Whether the first operand decides which of the others is evaluated."""
    pullback: Pullback | None = None
    """Its derivative, where it takes real floats to a real float."""

    @property
    def arity(self) -> int:
        """How many operands it takes."""
        return len(next(iter(self.signatures)))


def _ufunc(
    ufunc: np.ufunc,
    symbol: str | None = None,
    identity: Callable[[DType], Number] | None = None,
    on: str = "biuf",
) -> Operator:
    """A row whose types are those of NumPy's own loops over operands of one type."""
    signatures = {}
    for loop in ufunc.types:
        *operands, result = (from_numpy(np.dtype(code)) for code in loop.replace("->", ""))
        first = operands[0]
        if first and result and first.kind in on and len(set(operands)) == 1:
            signatures[(first,) * ufunc.nin] = result
    return Operator(ufunc.__name__, ufunc, MappingProxyType(signatures), symbol, identity)


def _lowest(dtype: DType) -> Number:
    return -np.inf if dtype.kind == "f" else 0 if dtype.kind == "b" else np.iinfo(dtype.numpy).min


def _highest(dtype: DType) -> Number:
    return np.inf if dtype.kind == "f" else 1 if dtype.kind == "b" else np.iinfo(dtype.numpy).max


def _zero(dtype: DType) -> Number:
    """0.0 would turn a sum of -0.0 into 0.0."""
    return {"f": -0.0, "c": complex(-0.0, -0.0)}.get(dtype.kind, 0)


def _all_bits(dtype: DType) -> Number:
    return -1 if dtype.kind == "i" else _highest(dtype)


def _convert(dtype: DType, x: Any) -> Any:
    return np.asarray(x).astype(dtype.numpy)[()]


def _casts_to(to: DType) -> Signatures:
    """None of them drops an imaginary part."""
    return {(of,): to for of in DType if of is not to and (of.kind != "c" or to.kind in "cb")}


_BOOL, _I64, _FLOATS = DType.BOOL, DType.I64, (DType.F32, DType.F64)
_CHOICE: Signatures = {(_BOOL, dtype, dtype): dtype for dtype in DType}
_COMPLEX = (DType.C64, DType.C128)
_ROUNDED: Signatures = {(dtype,): dtype for dtype in DType if dtype.kind in "fc"}
_ANY = "biufc"
_BITS = {DType.F16: DType.I16, DType.F32: DType.I32, DType.F64: DType.I64}
_FLOAT_FUNCTIONS = (
    *(np.cbrt, np.hypot, np.exp2, np.expm1, np.log2, np.log10, np.log1p),
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.arctan2),
    *(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh),
    *(np.floor, np.ceil, np.trunc, np.rint, np.fmax, np.fmin, np.copysign, np.signbit),
)
_ALSO_ON_COMPLEX = (np.sqrt, np.exp, np.log, np.isnan, np.isinf, np.isfinite)

CHECKED: Mapping[str, str] = {
    f"checked_{op}": op for op in ("add", "subtract", "multiply", "power", "left_shift")
}
"""The operators on Python's integers, which fail where the plain one beside each would wrap."""

_ROWS = (
    _ufunc(np.add, "+", _zero, _ANY),
    _ufunc(np.subtract, "-", on=_ANY),
    _ufunc(np.multiply, "*", lambda _: 1, _ANY),
    _ufunc(np.divide, "/", on="fc"),
    _ufunc(np.floor_divide, "//"),
    _ufunc(np.remainder, "%"),
    _ufunc(np.fmod),
    _ufunc(np.power, on=_ANY),
    _ufunc(np.negative, "-", on=_ANY),
    _ufunc(np.absolute, on=_ANY),
    _ufunc(np.sign),
    _ufunc(np.maximum, identity=_lowest),
    _ufunc(np.minimum, identity=_highest),
    *(_ufunc(function, on="f") for function in _FLOAT_FUNCTIONS),
    *(_ufunc(function, on="fc") for function in _ALSO_ON_COMPLEX),
    _ufunc(np.conjugate, on="c"),
    _ufunc(np.less, "<", on=_ANY),
    _ufunc(np.less_equal, "<=", on=_ANY),
    _ufunc(np.greater, ">", on=_ANY),
    _ufunc(np.greater_equal, ">=", on=_ANY),
    _ufunc(np.equal, "==", on=_ANY),
    _ufunc(np.not_equal, "!=", on=_ANY),
    _ufunc(np.logical_and, identity=lambda _: True, on="b"),
    _ufunc(np.logical_or, identity=lambda _: False, on="b"),
    _ufunc(np.logical_xor, identity=lambda _: False, on="b"),
    _ufunc(np.logical_not, "not", on="b"),
    _ufunc(np.bitwise_and, "&", _all_bits),
    _ufunc(np.bitwise_or, "|", _zero),
    _ufunc(np.bitwise_xor, "^", _zero),
    _ufunc(np.invert, "~"),
    _ufunc(np.left_shift, "<<"),
    _ufunc(np.right_shift, ">>"),
    Operator("where", np.where, _CHOICE),
    Operator("select", np.where, _CHOICE, "if", lazy=True),
    Operator("and", np.logical_and, {(_BOOL, _BOOL): _BOOL}, "and", lazy=True),
    Operator("or", np.logical_or, {(_BOOL, _BOOL): _BOOL}, "or", lazy=True),
    Operator("erf", scalar_functions.erf, {(f,): f for f in _FLOATS}),
    Operator("erfc", scalar_functions.erfc, {(f,): f for f in _FLOATS}),
    Operator("fma", scalar_functions.fma, {(f, f, f): f for f in _FLOATS}),
    Operator("ordered", scalar_functions.ordered, _ROUNDED),
    Operator("unordered", scalar_functions.unordered, _ROUNDED),
    Operator("libm", scalar_functions.libm, {(f,): f for f in _FLOATS}),
    Operator("real", np.real, {(c,): c.real for c in _COMPLEX}),
    Operator("imag", np.imag, {(c,): c.real for c in _COMPLEX}),
    Operator("from_parts", complex_functions.from_parts, {(c.real, c.real): c for c in _COMPLEX}),
    Operator("fused_multiply", complex_functions.fused_multiply, {(c, c): c for c in _COMPLEX}),
    Operator("to_bits", scalar_functions.to_bits, {(f,): i for f, i in _BITS.items()}),
    Operator("from_bits", scalar_functions.from_bits, {(i,): f for f, i in _BITS.items()}),
    *(Operator(name, getattr(scalar_functions, name), {(_I64,) * 2: _I64}) for name in CHECKED),
    Operator("checked_range", scalar_functions.checked_range, {(_I64,) * 3: _I64}),
    # A cast is named for the type that it gives.
    *(Operator(to.value, partial(_convert, to), _casts_to(to)) for to in DType),
)

OPERATORS: Mapping[str, Operator] = MappingProxyType(
    {row.name: replace(row, pullback=PULLBACKS.get(row.name)) for row in _ROWS}
)
"""Every operator, by the name that an OpCall holds."""
CASTS = frozenset(dtype.value for dtype in DType)
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
