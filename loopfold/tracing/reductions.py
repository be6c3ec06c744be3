"""Sums, extrema and their places."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from loopfold.adt import OPERATORS, Const, DType, Expr, Refused, cast
from loopfold.adt.index import product
from loopfold.tracing.elementwise import elementwise
from loopfold.tracing.formulas import op
from loopfold.tracing.layouts import elementwise_order
from loopfold.tracing.operations import Reduce
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import RULES, as_view, scalar_if_0d
from loopfold.tracing.sizes import ONE
from loopfold.tracing.symbolic_numbers import pinned
from loopfold.tracing.views import Indices, View
from loopfold.tracing.views import axis as own_axis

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
    if dtype is not None and not element_type(dtype).computable:
        raise Refused(f"kernels cannot compute in {dtype}")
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

    kept = [a for a in range(view.ndim) if a not in reduced]
    order = elementwise_order(recording.symbols, view.shape, [view, *masks])
    unit_shape = tuple(ONE if a in reduced else size for a, size in enumerate(view.shape))
    if keepdims:
        total = target = recording.empty(result, unit_shape, order)
    else:
        kept_order = tuple(kept.index(a) for a in order if a in kept)
        total = recording.empty(result, tuple(view.shape[a] for a in kept), kept_order)
        target = total.through(unit_shape, [0] * view.ndim, tuple(map(own_axis, kept)))
    by = _ON_BOOLEANS.get(row.name, row.name) if result == DType.BOOL else row.name
    neutral = row.identity(result)

    def element(at: Indices) -> Expr:
        term = cast(view.at(at), result)
        return op("where", masks[0].at(at), term, neutral) if masks else term

    recording.record(Reduce(target, (view, *masks), element, view.shape, order, reduced, by, first))
    return scalar_if_0d(total)


def _total(
    ufunc: np.ufunc, recording: Recording, a: Any, axis: Any = None, *rest: Any, **options: Any
) -> View:
    return reduce_ufunc(recording, ufunc, a, axis, *rest, **options)


def _extreme(
    ufunc: np.ufunc, recording: Recording, a: Any, axis: Any = None, *rest: Any, **options: Any
) -> View:
    return reduce_ufunc(recording, ufunc, a, axis, None, *rest, **options)


def _skipping_nan(
    ufunc: np.ufunc, recording: Recording, a: Any, *rest: Any, **options: Any
) -> View:
    view, neutral = as_view(recording, a), ufunc.identity
    if view.dtype.kind == "f":
        filled = elementwise(recording, lambda x: op("where", op("isnan", x), neutral, x), view)
        view = recording.laid_out(filled, np.copy, view)
    return _total(ufunc, recording, view, *rest, **options)


RULES[np.sum], RULES[np.prod] = partial(_total, np.add), partial(_total, np.multiply)
RULES[np.max] = RULES[np.amax] = partial(_extreme, np.maximum)
RULES[np.min] = RULES[np.amin] = partial(_extreme, np.minimum)
RULES[np.any], RULES[np.all] = partial(_extreme, np.logical_or), partial(_extreme, np.logical_and)
RULES[np.nansum] = partial(_skipping_nan, np.add)
RULES[np.nanprod] = partial(_skipping_nan, np.multiply)


def term_count(view: View, axis: Any) -> Expr:
    """How many elements make each result."""
    return product(view.shape[a] for a in reduced_axes(view, axis))
