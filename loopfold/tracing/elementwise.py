"""Ufuncs, and the other functions that work element by element."""

import numbers
import operator
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from loopfold.adt import Const, DType, Expr, Load, Refused, Tensor, cast
from loopfold.adt.dtypes import from_numpy
from loopfold.tracing.formulas import FORMULAS, Formula, as_for_arrays, loop_types, op
from loopfold.tracing.operations import Element
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import as_view, scalar_if_0d, traces
from loopfold.tracing.scipy_formulas import scipy_formula
from loopfold.tracing.sizes import ONE, Shape, Uncapturable
from loopfold.tracing.symbolic_numbers import (
    Number,
    expression,
    fitting,
    is_python_number,
    on_each_call,
    pinned,
    settled,
    varies,
)
from loopfold.tracing.views import Indices, View
from loopfold.translators.promotion import COMPARISONS, Weak, apply_ufunc, common_type, convert

_INTEGERS = np.arange(2)
"""Older versions of NumPy round integers by returning the very same array."""
_ANY_ELEMENT = {dtype: Load(Tensor("element", dtype)) for dtype in DType}


def broadcast(recording: Recording, shapes: Sequence[Shape]) -> Shape:
    """The shape that the given ones broadcast to."""
    if len(set(shapes)) == 1:
        return shapes[0]
    symbols = recording.symbols
    fixed = [tuple(ONE if symbols.varies(size) else size for size in shape) for shape in shapes]
    rank = len(np.broadcast_shapes(*map(symbols.concrete, fixed)))
    result = []
    for axis in range(-rank, 0):
        sizes = [s[axis] for s in shapes if len(s) >= -axis and s[axis] is not ONE] or [ONE]
        widest = max(sizes, key=lambda size: symbols.value(size) != 1)
        for size in sizes:
            if symbols.value(size) == 1 != symbols.value(widest):
                symbols.pin(size)  # It is 1 only in this call, and only a constant 1 broadcasts.
            elif not symbols.expect_equal(size, widest):
                raise Uncapturable("two lengths that differ in every step of a loop must broadcast")
        result.append(widest)
    return tuple(result)


def check_fits(recording: Recording, shapes: Sequence[Shape], target: Shape) -> None:
    """Raise unless the shapes broadcast to the target's."""
    joint = broadcast(recording, [target, *shapes])
    if len(joint) != len(target) or not all(map(recording.symbols.expect_equal, joint, target)):
        raise ValueError("the operands do not broadcast to the shape of the output")


def _operands(recording: Recording, values: Sequence[Any]) -> list[Any]:
    """Each value as a View, or as a scalar that `promotion` can type."""
    operands = [_operand(recording, value) for value in values]
    for dtype in {x.dtype for x in operands if isinstance(x, View | Expr)} - {DType.I64}:
        pairs = zip(values, operands, strict=True)
        operands = [x if fitting(v, dtype) is v else pinned(v) for v, x in pairs]
    return operands


def _operand(recording: Recording, value: Any) -> Any:
    if type(value) is Number:
        return Weak(expression(value))
    if type(value) in (bool, int, float, complex):
        return value
    if isinstance(value, np.generic) and from_numpy(value.dtype):
        return Const(value.item(), element_type(value.dtype))
    return as_view(recording, value)


def _applied(
    recording: Recording, formula: Formula, values: Sequence[Any]
) -> tuple[DType, list[View], Element]:
    """The type of a formula over some values, the arrays that it reads, and its elements."""
    operands = _operands(recording, values)
    sample = formula(*[_ANY_ELEMENT[x.dtype] if isinstance(x, View) else x for x in operands])

    def element(at: Indices) -> Expr:
        return formula(*[x.at(at) if isinstance(x, View) else x for x in operands])

    return sample.dtype, [x for x in operands if isinstance(x, View)], element


def elementwise(recording: Recording, formula: Formula, *values: Any) -> View:
    """A new array, of the formula over the broadcast values."""
    dtype, views, element = _applied(recording, formula, values)
    shape = broadcast(recording, [view.shape for view in views] or [()])
    return recording.compute(dtype, shape, views, element)


def assign(
    recording: Recording, target: View, formula: Formula, *values: Any, casting: Any = "unsafe"
) -> View:
    """Store the formula over the broadcast values in an array that exists."""
    if not isinstance(target, View) or target.scalar:
        raise Refused("it writes to something that is not a traced array")
    dtype, views, element = _applied(recording, formula, values)
    if not np.can_cast(dtype.numpy, target.dtype.numpy, casting):
        raise TypeError(f"cannot cast {dtype.numpy} to {target.dtype.numpy} by rule {casting!r}")
    convert(_ANY_ELEMENT[dtype], target.dtype)  # Any refusal must come before the write.
    check_fits(recording, [view.shape for view in views], target.shape)
    recording.write(target, views, lambda at: cast(element(at), target.dtype))
    return target


def call_ufunc(
    recording: Recording,
    ufunc: np.ufunc,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> View:
    """`ufunc(*inputs)`."""
    if casting not in ("same_kind", "unsafe"):
        raise Refused(f"casting={casting!r} is not traced")
    if ufunc is np.power:
        inputs = (inputs[0], as_exponent(*inputs))
    if ufunc in COMPARISONS and any(type(x) is View and x.dtype.kind in "iu" for x in inputs):
        # Integers are compared by their values, so a Python int need not fit the other's type.
        inputs = tuple(as_view(recording, x) if varies(x) else x for x in inputs)
    elif ufunc in COMPARISONS and any(type(x) is View and x.dtype == "bool" for x in inputs):
        np.array([x for x in inputs if type(x) is int], np.int64)  # Beside a bool, an int must fit.
    on_scalars = out is None and all(map(is_scalar, inputs))
    formula = _ufunc_formula(ufunc, dtype, casting, on_scalars)
    if out is None and where is True:
        result = elementwise(recording, formula, *inputs)
        recipe = (ufunc, result.dtype, dtype is None, on_scalars, *map(_contents, inputs))
        result.buffer.contents = recording.number_of(recipe)
        return scalar_if_0d(result)
    if where is True:
        return assign(recording, out, formula, *inputs, casting=casting)
    if as_view(recording, where).dtype != DType.BOOL:
        raise TypeError("where= takes a boolean mask")
    if out is None:  # NumPy leaves the other elements unset.
        return scalar_if_0d(elementwise(recording, lambda _, *xs: formula(*xs), where, *inputs))
    result = elementwise(recording, formula, *inputs)
    if not np.can_cast(result.dtype.numpy, out.dtype.numpy, casting):
        raise TypeError(f"cannot cast the result to {out.dtype.numpy}")

    def masked(mask: Any, old: Expr, *operands: Any) -> Expr:
        return op("where", convert(mask, DType.BOOL), convert(formula(*operands), old.dtype), old)

    return assign(recording, out, masked, where, out, *inputs)


def as_exponent(base: Any, exponent: Any) -> Any:
    """A constant, where one would give a kernel that is faster or has other bits."""
    is_of_floats = type(base) is View and base.dtype.kind in "fc"
    if is_of_floats and type(exponent) is Number and not varies(exponent):
        return pinned(exponent) if on_each_call(_has_shortcut, exponent) else exponent
    return settled(exponent)


def _has_shortcut(exponent: float) -> bool:
    return exponent in (-1, 0, 0.5, 1, 2, 3, 4)


def _contents(operand: Any) -> Hashable:
    if type(operand) is View:
        return operand.contents
    if type(operand) is Number:
        return expression(operand)
    number = isinstance(operand, int | float | complex | np.generic) and operand == operand
    return (type(operand), np.asarray(operand).tobytes(), operand) if number else object()


def is_scalar(value: Any) -> bool:
    """Whether a value is a number, and no array of any rank."""
    return value.scalar if type(value) is View else isinstance(value, np.generic | numbers.Number)


def _ufunc_formula(ufunc: np.ufunc, dtype: Any, casting: Any, on_scalars: bool) -> Formula:
    def by_its_row(*operands: Any) -> Expr:
        result = apply_ufunc(ufunc, operands)
        return result if on_scalars and ufunc is np.multiply else as_for_arrays(result)

    plain = FORMULAS.get(ufunc) or scipy_formula(ufunc) or by_its_row
    if dtype is None:
        return plain

    def in_type(*operands: Any) -> Expr:
        signature = (*[None] * ufunc.nin, np.dtype(dtype))
        types = loop_types(ufunc, operands, signature=signature, casting=casting)
        return plain(*(convert(x, element_type(t)) for x, t in zip(operands, types, strict=True)))

    return in_type


def converted(recording: Recording, view: View, dtype: DType) -> View:
    """A copy in another type."""
    return elementwise(recording, lambda x: convert(x, dtype), view)


@traces(np.where)
def _where(recording: Recording, condition: Any, x: Any, y: Any, /) -> View:
    def choose(test: Any, a: Any, b: Any) -> Expr:
        dtype = common_type([a, b])
        return op("where", convert(test, DType.BOOL), convert(a, dtype), convert(b, dtype))

    return elementwise(recording, choose, condition, x, y)


@traces(np.clip)
def _clip(
    recording: Recording,
    a: Any,
    a_min: Any = ...,
    a_max: Any = ...,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    casting: Any = "same_kind",
) -> View:
    if casting not in ("same_kind", "unsafe"):
        raise Refused(f"casting={casting!r} is not traced")
    limits = [x for x in (a_min, a_max) if x is not ...]
    if len(limits) == 1 or (limits and not (min is None and max is None)):
        raise TypeError("clip takes both a_min and a_max, or else min and max")
    low, high = limits or (min, max)
    bounds = {op: x for op, x in (("maximum", low), ("minimum", high)) if x is not None}
    # Where 0.0 meets -0.0, NumPy keeps the element only between two bounds that do not vary.
    limit_wins_ties = len(bounds) < 2 or any(_varies(recording, x) for x in bounds.values())

    def clamp(x: Any, *limits: Any) -> Expr:
        dtype = common_type([x, *limits])
        result = convert(x, dtype)
        for name, limit in zip(bounds, limits, strict=True):
            result = _limited(name, result, convert(limit, dtype), limit_wins_ties)
        return result

    values = (as_view(recording, a), *bounds.values())
    if out is None:
        return scalar_if_0d(elementwise(recording, clamp, *values))
    return assign(recording, out, clamp, *values, casting=casting)


def _varies(recording: Recording, limit: Any) -> bool:
    if is_python_number(limit):
        return False
    view = as_view(recording, limit)
    pairs = zip(view.shape, view.strides, strict=True)
    return any(stride and recording.symbols.is_lengthy(size) for size, stride in pairs)


def _limited(extreme: str, x: Expr, limit: Expr, limit_wins_ties: bool) -> Expr:
    """The "maximum" or "minimum", with a definite sign where two zeros meet."""
    if x.dtype.kind != "f" or (isinstance(limit, Const) and limit.value != 0):
        return op(extreme, x, limit)
    limit_wins_ties &= x.dtype is not DType.F16
    comparison = "less" if extreme == "maximum" else "greater"
    beyond = op(f"{comparison}_equal" if limit_wins_ties else comparison, x, limit)
    if not isinstance(limit, Const):
        beyond = op("logical_or", beyond, op("isnan", limit))
    return op("where", beyond, limit, x)


@traces(np.round, np.around)
def _round(recording: Recording, a: Any, decimals: int = 0) -> View:
    a, decimals = as_view(recording, a), operator.index(decimals)
    by_numpy = partial(np.round, decimals=decimals)
    if a.dtype.kind in "iu" and decimals >= 0 and np.round(_INTEGERS) is not _INTEGERS:
        return scalar_if_0d(recording.laid_out(recording.copy(a), by_numpy, a))
    if a.dtype.kind != "f" or abs(decimals) > 22:
        raise Refused("round is traced only for floats, and to at most 22 places")
    scale = 10.0 ** abs(decimals)

    def rounded(x: Expr) -> Expr:
        if decimals == 0:
            return op("rint", x)
        return op("rint", x * scale) / scale if decimals > 0 else op("rint", x / scale) * scale

    return scalar_if_0d(recording.laid_out(elementwise(recording, rounded, a), by_numpy, a))
