"""Functions that regroup elements: reshaping, and joining arrays end to end."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from loopfold.adt import Const, Expr, Refused, index
from loopfold.adt.index import product
from loopfold.tracing.basic_indexing import set_view, sliced
from loopfold.tracing.constructors import layout
from loopfold.tracing.elementwise import call_ufunc
from loopfold.tracing.layouts import is_dense, moving_axes, numpy_order
from loopfold.tracing.rearranging import as_array, crossed, expand_dims, transpose
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import as_view, traces
from loopfold.tracing.sizes import ONE, ZERO, Shape, Symbols
from loopfold.tracing.symbolic_numbers import as_size
from loopfold.tracing.views import View
from loopfold.tracing.views import axis as own_axis


@traces(np.reshape)
def _reshape(recording: Recording, a: Any, shape: Any, order: str = "C") -> View:
    view, symbols = as_array(recording, a), recording.symbols
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if layout(recording, order, 2, view) == (1, 0):
        backwards = shape[::-1] if type(shape) in (tuple, list) else shape
        return transpose(recording, _reshape(recording, transpose(recording, view), backwards))
    new = _completed(symbols, product(view.shape), shape)
    if not symbols.at_least(product(new), 1):
        return recording.empty(view.dtype, new)
    for axis in view.buffer.order[1:]:  # Whether NumPy copies depends on the strides.
        symbols.pin(view.buffer.shape[axis])
    indices, strides = [index.add()] * view.ndim, [0] * len(new)
    for olds, news in _matching_axes(symbols, view.shape, new):
        steps = [view.strides[n] * symbols.pin(view.shape[n]) for n in olds[1:]]
        if steps != [view.strides[n] for n in olds[:-1]]:
            return _reshape(recording, recording.copy(view, tuple(range(view.ndim))), shape)
        place, step = index.add(), 1
        for n in reversed(news):
            place = index.add(index.multiply(step, own_axis(n)), place)
            strides[n] = step * view.strides[olds[-1]]
            step *= symbols.pin(new[n]) if n != news[0] else 1
        for n in reversed(olds[1:]):
            size = symbols.pin(view.shape[n])
            indices[n], place = index.remainder(place, size), index.floor_divide(place, size)
        indices[olds[0]] = place
    return view.through(new, strides, tuple(indices))


def _completed(symbols: Symbols, count: Expr, shape: Any) -> Shape:
    """The shape, with its -1 worked out."""
    sizes = [as_size(size) for size in (shape if type(shape) in (tuple, list) else [shape])]
    unknown = [n for n, size in enumerate(sizes) if not symbols.at_least(size, 0)]
    known = product(size for n, size in enumerate(sizes) if n not in unknown)
    if len(unknown) == 1 and symbols.at_least(known, 1):
        quotient = Const(symbols.value(count) // symbols.value(known))
        exact = index.multiply(known, quotient) is count
        sizes[unknown[0]] = quotient if exact else index.floor_divide(count, symbols.pin(known))
    if any(symbols.value(size) < 0 for size in sizes) or not symbols.equal(product(sizes), count):
        raise ValueError(f"cannot reshape an array of size {symbols.value(count)} as asked")
    return tuple(sizes)


def _matching_axes(symbols: Symbols, old: Shape, new: Shape) -> list[list[list[int]]]:
    """The shortest runs of old and of new axes that hold as many elements as each other."""
    runs = []
    waiting = [[n for n, size in enumerate(s) if not symbols.equal(size, ONE)] for s in (old, new)]
    while waiting[0]:
        run = [[axes.pop(0)] for axes in waiting]
        while not symbols.equal(
            a := product(old[n] for n in run[0]), b := product(new[n] for n in run[1])
        ):
            fewer = 0 if symbols.value(a) < symbols.value(b) else 1
            run[fewer].append(waiting[fewer].pop(0))
        runs.append(run)
    return runs


@traces(np.ravel)
def _ravel(recording: Recording, a: Any, order: str = "C") -> View:
    view = as_array(recording, a)
    if order == "K" and not all(view.strides[axis] for axis in moving_axes(view.shape)):
        raise Refused("the memory order of a broadcast array is not fused")
    axes = layout(recording, order, view.ndim, view)
    dense = view if is_dense(recording.symbols, view, axes) else recording.copy(view, axes)
    return _reshape(recording, transpose(recording, dense, axes), -1)


@traces(np.outer)
def _outer_product(recording: Recording, a: Any, b: Any) -> View:
    pair = crossed(recording, _ravel(recording, a), _ravel(recording, b))
    return call_ufunc(recording, np.multiply, *pair)


@traces(np.concatenate)
def _concatenate(recording: Recording, arrays: Any, /, axis: Any = 0) -> View:
    if type(arrays) not in (tuple, list) or (axis is None and {*map(type, arrays)} != {View}):
        raise Refused("concatenate is fused only for a list of arrays")
    if axis is None:
        return _concatenate(recording, [_reshape(recording, array, -1) for array in arrays])
    views, symbols = [as_view(recording, array) for array in arrays], recording.symbols
    axis = normalize_axis_index(axis, views[0].ndim)
    for view in views:
        pairs = enumerate(zip(view.shape, views[0].shape, strict=True))
        if not all(n == axis or symbols.expect_equal(a, b) for n, (a, b) in pairs):
            raise ValueError("the arrays must match except along the concatenation axis")
    shape = list(views[0].shape)
    shape[axis] = index.add(*(view.shape[axis] for view in views))
    dtype = element_type(np.result_type(*(view.dtype.numpy for view in views)))
    order = numpy_order(symbols, tuple(shape), lambda *models: np.concatenate(models, axis), *views)
    joined = recording.empty(dtype, tuple(shape), order)
    start: Expr = ZERO
    for view in views:
        set_view(recording, joined.slab(axis, start, view.shape[axis]), ..., view)
        start = index.add(start, view.shape[axis])
    return joined


@traces(np.stack)
def _stack(recording: Recording, arrays: Any, axis: int = 0) -> View:
    if type(arrays) not in (tuple, list):
        raise Refused("stack is traced only for a list of arrays")
    return _concatenate(recording, [expand_dims(recording, a, axis) for a in arrays], axis)


@traces(np.roll)
def _roll(recording: Recording, a: Any, shift: Any, axis: Any = None) -> View:
    view, symbols = as_array(recording, a), recording.symbols
    if axis is None:
        return _reshape(recording, _roll(recording, _ravel(recording, view), shift, 0), view.shape)
    if type(axis) in (tuple, list):
        shifts = shift if type(shift) in (tuple, list) else [shift] * len(axis)
        rolled = recording.copy(view)
        for each, along in zip(shifts, axis, strict=True):
            rolled = _roll(recording, rolled, each, operator.index(along))
        return recording.laid_out(rolled, np.empty_like, view)
    axis, by = normalize_axis_index(axis, view.ndim), operator.index(shift)
    if not symbols.at_least(view.shape[axis], abs(by)):
        by %= symbols.pin(view.shape[axis]) or 1
    parts = (slice(-by, None), slice(None, -by))
    pieces = [sliced(recording, view, (*[slice(None)] * axis, part)) for part in parts]
    return recording.laid_out(_concatenate(recording, pieces, axis), np.empty_like, view)
