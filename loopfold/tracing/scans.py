"""Running sums, products and extrema, as Calls that the schedule may turn into loops."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from loopfold.adt import Refused
from loopfold.adt.index import product
from loopfold.adt.library import named_function
from loopfold.tracing.layouts import is_ascending, numpy_order
from loopfold.tracing.rearranging import transpose
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import RULES, as_view
from loopfold.tracing.sizes import ONE, Shape
from loopfold.tracing.symbolic_numbers import pinned
from loopfold.tracing.views import Order, View
from loopfold.translators.rewrites.loops.scans import SCANS


def accumulate_ufunc(
    recording: Recording, ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None
) -> View:
    """`ufunc.accumulate(array)`."""
    name = f"{ufunc.__name__}.accumulate"
    if name not in SCANS or named_function(ufunc.__name__) is not ufunc or axis is None:
        raise Refused(f"{name} is not traced")
    name = {np.add: "cumsum", np.multiply: "cumprod"}.get(ufunc, name)
    return _scan(name, recording, array, axis, dtype)


def _scan(name: str, recording: Recording, a: Any, axis: Any = None, dtype: Any = None) -> View:
    view = as_view(recording, a)
    typed = {} if dtype is None else {"dtype": element_type(dtype).numpy.name}
    function = partial(named_function(name), axis=pinned(axis), **typed)
    kind = element_type(function(np.zeros((1,) * view.ndim, view.dtype.numpy)).dtype)

    def scanned(operand: View, along: int | None, shape: Shape, order: Order | None = None) -> View:
        result = recording.empty(kind, shape, order)
        recording.call(name, [operand], [result], axis=along, **typed)
        return result

    if axis is None:
        return scanned(view, None, (product(view.shape),))
    axis = normalize_axis_index(pinned(axis), view.ndim)
    order = numpy_order(recording.symbols, view.shape, function, view)
    if is_ascending(view.shape, order):
        return scanned(view, axis, view.shape, order)
    # A Call's temporaries are row-major, so it gets the axes in the order of their memory.
    turned = transpose(recording, view, order)
    result = scanned(turned, order.index(axis), turned.shape)
    return recording.copy(transpose(recording, result, np.argsort(order).tolist()), order)


def _cumulative(
    name: str,
    neutral: int,
    recording: Recording,
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    include_initial: bool = False,
) -> View:
    view = RULES[np.atleast_1d](recording, x)
    if axis is None and view.ndim > 1:
        raise ValueError("an array of more than one axis needs an axis=")
    axis = normalize_axis_index(pinned(axis or 0), view.ndim)
    result = _scan(name, recording, view, axis, dtype)
    if not pinned(include_initial):
        return result
    if not is_ascending(result.shape, result.buffer.order):
        raise Refused("include_initial= is fused only for row-major arrays")
    first = recording.constant(np.array(neutral, result.dtype.numpy))
    first = RULES[np.broadcast_to](recording, first, result.slab(axis, 0, ONE).shape)
    joined: View = RULES[np.concatenate](recording, [recording.copy(first), result], axis)
    return joined


for _name, _neutral in ("sum", 0), ("prod", 1):
    RULES[getattr(np, f"cum{_name}")] = partial(_scan, f"cum{_name}")
    if _newer := getattr(np, f"cumulative_{_name}", None):
        RULES[_newer] = partial(_cumulative, f"cum{_name}", _neutral)
