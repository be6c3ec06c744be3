"""NumPy's choice of types for an operation, spelled out as casts.

NumPy itself is asked which loop it would run, so there is no promotion table here.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopfold.adt import OPERATORS, Const, DType, Expr, OpCall, Refused, cast
from loopfold.adt.dtypes import from_numpy
from loopfold.adt.index import FALSE, TRUE
from loopfold.adt.intervals import Interval
from loopfold.adt.operators import Number


@dataclass(frozen=True, slots=True)
class Weak:
    """A Python number known only at run time. It takes the type of what it meets."""

    value: Expr

    def as_type(self, dtype: DType) -> Expr:
        """The number, once it has met that type."""
        return convert(self.value, dtype)


Operand = Expr | Weak | Number

PYTHON_TYPES = {bool: DType.BOOL, int: DType.I64, float: DType.F64, complex: DType.C128}
"""The type that holds each of Python's numbers."""

COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor, np.logical_not)
_ROW_OF = {operator.function: operator for operator in reversed(list(OPERATORS.values()))}

# What NumPy has a loop for, and the table has no row for, in terms of what it has.
_DERIVED: Mapping[np.ufunc, Callable[[Expr], Expr]] = {
    np.square: lambda x: OpCall("multiply", (x, x)),
    np.fabs: lambda x: OpCall("absolute", (x,)),
    **dict.fromkeys([np.positive, np.conjugate, np.floor, np.ceil, np.trunc], lambda x: x),
    **dict.fromkeys([np.isnan, np.isinf], lambda _: FALSE),
    np.isfinite: lambda _: TRUE,
}


def convert(operand: Operand, dtype: DType) -> Expr:
    """The operand as `dtype`. A literal is converted now, and refused where it does not fit."""
    if isinstance(operand, Weak):
        return operand.as_type(dtype)
    if np.dtype(numpy_type(operand)).kind == "c" and dtype.kind not in "cb":
        raise Refused(f"{dtype} has no room for an imaginary part: take the real part first")
    if isinstance(operand, Expr):
        return cast(operand, dtype)
    try:
        return Const(int(operand.real) if dtype.kind in "iu" else operand, dtype)
    except (OverflowError, ValueError):
        raise Refused(f"{operand!r} does not fit in {dtype}") from None


def common_type(operands: Sequence[Operand]) -> DType:
    """The type that `numpy.where` would give a choice among the operands."""
    types = map(numpy_type, operands)
    return _supported(np.result_type(*(t() if isinstance(t, type) else t for t in types)))


def apply_ufunc(ufunc: np.ufunc, operands: Sequence[Operand]) -> Expr:
    """What `ufunc(*operands)` computes for one element. Raises Refused where NumPy would raise.

    >>> from loopfold.adt import Var
    >>> print(apply_ufunc(np.multiply, [Const(2, DType.F32), Weak(Var("i"))]))
    2.0 * f32(i)
    """
    if len(operands) != ufunc.nin or ufunc.nout != 1:
        raise Refused(f"{ufunc.__name__} takes {ufunc.nin} operands, not {len(operands)}")
    described = [numpy_type(operand) for operand in operands]
    kinds = {np.dtype(d).kind for d in described}
    if ufunc in COMPARISONS and kinds <= set("biu"):
        return _compare_integers(ufunc, *operands)
    if ufunc in _LOGICAL:
        return OpCall(ufunc.__name__, tuple(convert(x, DType.BOOL) for x in operands))
    try:
        *inputs, _ = ufunc.resolve_dtypes((*described, None))
    except TypeError:
        types = " and ".join(np.dtype(d).name for d in described)
        raise Refused(f"NumPy has no {ufunc.__name__} for {types}") from None
    args = tuple(convert(x, _supported(t)) for x, t in zip(operands, inputs, strict=True))
    row = _ROW_OF.get(ufunc)
    if row is not None and tuple(arg.dtype for arg in args) in row.signatures:
        return OpCall(row.name, args)
    if ufunc in _DERIVED:
        return _DERIVED[ufunc](*args)
    raise Refused(f"loopfold has no operator for {ufunc.__name__} of {args[0].dtype}")


def numpy_type(operand: Operand) -> Any:
    """The operand as `resolve_dtypes` takes it: a dtype, or Python's own type for a weak one."""
    if isinstance(operand, Weak):
        return {"i": int, "f": float, "c": complex}.get(operand.value.dtype.kind, np.dtype(bool))
    if isinstance(operand, Expr):
        return operand.dtype.numpy
    return np.dtype(bool) if isinstance(operand, bool) else type(operand)


def _supported(dtype: np.dtype[Any]) -> DType:
    found = from_numpy(dtype)
    if found is None:
        raise Refused(f"NumPy would compute this in {dtype.name}, which loopfold does not have")
    return found


def _compare_integers(ufunc: np.ufunc, left: Operand, right: Operand) -> Expr:
    """NumPy compares integers by their values, whether or not one type holds them both."""
    a, b = (x.value if isinstance(x, Weak) else x for x in (left, right))
    if not isinstance(a, Expr) and not isinstance(b, Expr):
        a = convert(a, common_type([a]))
    dtype, literal = common_type([a, b]), b if isinstance(a, Expr) else a
    if isinstance(literal, int) and not Interval(literal, literal).fits(dtype):
        # Every value of the type lies on the same side of the literal as zero does.
        answer = _python_comparison(ufunc, *(0 if isinstance(x, Expr) else x for x in (a, b)))
        return Const(answer, DType.BOOL)
    if dtype.kind != "f":
        return OpCall(ufunc.__name__, (convert(a, dtype), convert(b, dtype)))
    # u64 against a signed type: a negative number is below all, and any other fits in u64.
    left_is_signed = common_type([a]).kind == "i"
    signed = convert(a if left_is_signed else b, DType.I64)
    if_negative = _python_comparison(ufunc, *((-1, 0) if left_is_signed else (0, -1)))
    as_unsigned = OpCall(ufunc.__name__, (convert(a, DType.U64), convert(b, DType.U64)))
    negative = OpCall("less", (signed, Const(0)))
    return OpCall("where", (negative, Const(if_negative, DType.BOOL), as_unsigned))


def _python_comparison(ufunc: np.ufunc, a: Any, b: Any) -> bool:
    return bool(ufunc(a, b, dtype=object))
