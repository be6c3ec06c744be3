"""Sums, extrema and their places."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from loopfold.adt import OPERATORS, Const, DType, Expr, Refused, cast
from loopfold.adt.complex_functions import NUMPY_FUSES
from loopfold.adt.index import product
from loopfold.tracing.elementwise import converted
from loopfold.tracing.formulas import op
from loopfold.tracing.layouts import elementwise_order
from loopfold.tracing.operations import Reduce
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import RULES, as_view, scalar_if_0d
from loopfold.tracing.sizes import ONE, Shape
from loopfold.tracing.symbolic_numbers import pinned
from loopfold.tracing.views import Indices, Order, View
from loopfold.tracing.views import axis as own_axis
from loopfold.translators.promotion import convert

_ON_BOOLEANS = {
    "add": "logical_or",
    "maximum": "logical_or",
    "multiply": "logical_and",
    "minimum": "logical_and",
}


def reduced_axes(view: View, axis: Any) -> tuple[int, ...]:
    """What an `axis=` stands for."""
    if axis is None:
        return tuple(range(view.ndim))
    if type(axis) is list or isinstance(axis, bool | range):
        raise TypeError("an axis is an integer or a tuple of them")
    return tuple(sorted(normalize_axis_tuple(pinned(axis), view.ndim)))


def mask_for(recording: Recording, where: Any, view: View) -> View:
    """A `where=`, broadcast to the array that it selects from."""
    mask: View = RULES[np.broadcast_to](recording, where, view.shape)
    if mask.dtype != DType.BOOL:
        raise TypeError("where= takes a boolean mask")
    return mask


def reduce_ufunc(
    recording: Recording,
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = ...,
    where: Any = True,
) -> View:
    """`ufunc.reduce(array)`."""
    row = OPERATORS.get(ufunc.__name__)
    if row is None or row.function is not ufunc or row.identity is None:
        raise Refused(f"{ufunc.__name__}.reduce is not traced")
    if out is not None:
        raise Refused("out= of a reduction is not traced")
    view = as_view(recording, array)
    if view.dtype.kind == "c" and row.name in ("maximum", "minimum"):
        raise Refused("the extremes of complex numbers are not fused")
    # NumPy lets a reduction name the first or last axis of an array that has none.
    reduced = reduced_axes(view, None if not view.shape and axis in (0, -1) else axis)
    if initial is None or (ufunc.identity is None and initial is ... and where is not True):
        raise Refused("this reduction has no first value")
    start = {} if initial is ... else {"initial": pinned(initial)}
    masks = [] if where is True else [mask_for(recording, where, view)]
    if ufunc.identity is None and not start:
        if not all(recording.symbols.expect_at_least(view.shape[a], 1) for a in reduced):
            raise ValueError(f"zero-size array to reduction operation {row.name}")
        result = element_type(ufunc.reduce(np.zeros(1, view.dtype.numpy), dtype=dtype).dtype)
        first = Const(row.identity(result), result)
    else:
        nothing = ufunc.reduce(np.zeros(0, view.dtype.numpy), dtype=dtype, **start)
        result = element_type(nothing.dtype)
        first = Const(nothing.item(), result)

    convert(Const(0, view.dtype), result)  # Any refusal must come now.

    kept = [a for a in range(view.ndim) if a not in reduced]
    order = elementwise_order(recording.symbols, view.shape, [view, *masks])
    by_rows = partial(_goes_by_rows, recording, view.shape, order, reduced)
    rounds_each = result is DType.F16 and row.name in ("add", "multiply") and by_rows()
    wide = DType.F32 if result is DType.F16 and not rounds_each else result
    unit_shape = tuple(ONE if a in reduced else size for a, size in enumerate(view.shape))
    if keepdims:
        total = target = recording.empty(wide, unit_shape, order)
    else:
        kept_order = tuple(kept.index(a) for a in order if a in kept)
        total = recording.empty(wide, tuple(view.shape[a] for a in kept), kept_order)
        target = total.through(unit_shape, [0] * view.ndim, tuple(map(own_axis, kept)))
    by = _ON_BOOLEANS.get(row.name, row.name) if result == DType.BOOL else row.name
    neutral = row.identity(result)
    if masks and by == "multiply" and result.kind == "c":
        raise Refused("no factor leaves every complex number as it is")

    def element(at: Indices) -> Expr:
        term = cast(cast(view.at(at), result), wide)
        return op("where", masks[0].at(at), term, neutral) if masks else term

    in_order, first = by == "multiply" or rounds_each, Const(first.value, wide)
    if by == "multiply" and result.kind == "c" and NUMPY_FUSES and by_rows():
        by = "fused_multiply"
    reads = (view, *masks)
    recording.record(
        Reduce(target, reads, element, view.shape, order, reduced, by, first, in_order)
    )
    return scalar_if_0d(total if wide is result else converted(recording, total, result))


def _goes_by_rows(
    recording: Recording, shape: Shape, order: Order, reduced: tuple[int, ...]
) -> bool:
    """Along memory NumPy keeps a total in a register. Across it, it updates the result row by row.

    An axis of one element does not count, so the program will assume which is the innermost.
    """
    for axis in reversed(order) if len(reduced) < len(shape) else ():
        if reduced == (axis,) or recording.symbols.at_least(shape[axis], 2):
            return axis not in reduced
    return False


def _total(
    ufunc: np.ufunc, recording: Recording, a: Any, axis: Any = None, *rest: Any, **options: Any
) -> View:
    return reduce_ufunc(recording, ufunc, a, axis, *rest, **options)


def _extreme(
    ufunc: np.ufunc, recording: Recording, a: Any, axis: Any = None, *rest: Any, **options: Any
) -> View:
    return reduce_ufunc(recording, ufunc, a, axis, None, *rest, **options)


RULES[np.sum], RULES[np.prod] = partial(_total, np.add), partial(_total, np.multiply)
RULES[np.max] = RULES[np.amax] = partial(_extreme, np.maximum)
RULES[np.min] = RULES[np.amin] = partial(_extreme, np.minimum)
RULES[np.any], RULES[np.all] = partial(_extreme, np.logical_or), partial(_extreme, np.logical_and)


def term_count(view: View, axis: Any) -> Expr:
    """How many elements make each result."""
    return product(view.shape[a] for a in reduced_axes(view, axis))
