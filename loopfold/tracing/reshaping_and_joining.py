"""Functions that regroup elements: reshaping, and joining arrays end to end."""

import operator
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from loopfold.adt import Const, Expr, Refused, index
from loopfold.adt.index import product
from loopfold.tracing.basic_indexing import set_view, sliced
from loopfold.tracing.constructors import as_shape, layout
from loopfold.tracing.elementwise import call_ufunc
from loopfold.tracing.layouts import is_dense, moving_axes, numpy_order, symbolic_strides
from loopfold.tracing.rearranging import as_array, crossed, expand_dims, transpose
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import as_python_integer, as_view, traces
from loopfold.tracing.sizes import ONE, ZERO, Shape, Symbols
from loopfold.tracing.symbolic_numbers import Number, as_size, number, pinned
from loopfold.tracing.views import View
from loopfold.tracing.views import axis as own_axis

_FEW_TILES = 4
"""So few copies are laid side by side, which needs no remainder."""


@traces(np.reshape)
def _reshape(recording: Recording, a: Any, shape: Any, order: str = "C") -> View:
    view, symbols = as_array(recording, a), recording.symbols
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if layout(recording, order, 2, view) == (1, 0):
        backwards = shape[::-1] if type(shape) in (tuple, list) else shape
        return transpose(recording, _reshape(recording, transpose(recording, view), backwards))
    new = _completed(symbols, view.shape, shape)
    if not all(symbols.varies(size) or symbols.at_least(size, 1) for size in new):
        return replace(recording.empty(view.dtype, new), writeable=view.writeable)
    indices, strides = [index.add()] * view.ndim, [0] * len(new)
    for olds, news in _matching_axes(symbols, view.shape, new):
        steps = symbolic_strides(symbols, view) if olds[1:] else ()
        for outer, inner in pairwise(olds):
            if not symbols.equal(steps[outer], index.multiply(steps[inner], view.shape[inner])):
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


def _completed(symbols: Symbols, old: Shape, shape: Any) -> Shape:
    """The shape, with its -1 worked out."""
    sizes = [as_size(size) for size in (shape if type(shape) in (tuple, list) else [shape])]
    unknown = [
        n for n, size in enumerate(sizes) if size not in old and not symbols.at_least(size, 0)
    ]
    rest, others = list(old), []
    for size in (size for n, size in enumerate(sizes) if n not in unknown):
        is_kept = size in rest and not isinstance(size, Const)
        if is_kept and symbols.expect_at_least(size, 1):  # It cancels, whatever it is.
            rest.remove(size)
        else:
            others.append(size)
    count, known = product(rest), product(others)
    if len(unknown) == 1 and symbols.at_least(known, 1):
        quotient = Const(symbols.value(count) // symbols.value(known))
        exact = index.multiply(known, quotient) is count
        sizes[unknown[0]] = quotient if exact else index.floor_divide(count, symbols.pin(known))
        known = index.multiply(known, sizes[unknown[0]])
    elif unknown:
        raise ValueError("a shape has one unknown size at most, beside sizes that are not zero")
    if not symbols.equal(known, count):
        raise ValueError(f"cannot reshape an array of size {symbols.value(product(old))} as asked")
    return tuple(sizes)


def _matching_axes(symbols: Symbols, old: Shape, new: Shape) -> list[list[list[int]]]:
    """The shortest runs of old and of new axes that hold as many elements as each other."""
    runs = []
    waiting = [
        [n for n, size in enumerate(s) if symbols.varies(size) or not symbols.equal(size, ONE)]
        for s in (old, new)
    ]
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
    given = (as_view(recording, x) for x in (a, b))
    pair = crossed(recording, *(x if x.ndim == 1 else _ravel(recording, x) for x in given))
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
    return _end_to_end(recording, views, axis, recording.empty(dtype, tuple(shape), order))


def _end_to_end(recording: Recording, views: list[View], axis: int, joined: View) -> View:
    """Fill a new array with the views, one after another along an axis."""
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
    axis, by = normalize_axis_index(axis, view.ndim), as_python_integer(recording, shift)
    size = view.shape[axis]
    if type(by) is not Number:
        by = operator.index(by)
    if type(by) is int and symbols.expect_at_least(size, abs(by)):
        cut = index.subtract(size, by) if by > 0 else Const(-by)
    elif by.__class__ is int and symbols.expect_at_least(size, 1):
        cut = recording.let(as_size(-by % number(symbols, size)), ZERO, size)
        symbols.expect_at_least(cut, 0)
        symbols.expect_at_least(size, cut)
    else:
        raise Refused("this roll is not fused")
    pieces = [view.slab(axis, cut, index.subtract(size, cut)), view.slab(axis, 0, cut)]
    order = numpy_order(symbols, view.shape, np.empty_like, view)
    return _end_to_end(recording, pieces, axis, recording.empty(view.dtype, view.shape, order))


def _repeated(
    recording: Recording, view: View, counts: Any, pick: Callable[[Expr, Expr, Expr], Expr]
) -> View:
    """A copy so many times as long on each axis. `pick` takes an index, a size and a count."""
    pairs = list(zip(view.shape, as_shape(recording, counts), strict=True))
    for size in (*view.shape, *(count for _, count in pairs)):
        if not recording.symbols.expect_at_least(size, 1):
            raise Refused("an empty repetition is not fused")
    indices = tuple(
        ZERO if size is ONE else own_axis(n) if count is ONE else pick(own_axis(n), size, count)
        for n, (size, count) in enumerate(pairs)
    )
    spread = view.through([index.multiply(*pair) for pair in pairs], view.strides, indices)
    return recording.copy(spread, tuple(range(view.ndim)))


@traces(np.repeat)
def _repeat(recording: Recording, a: Any, repeats: Any, axis: Any = None) -> View:
    if repeats.__class__ is not int:
        raise Refused("repeat is fused only for one count")
    view = _ravel(recording, a) if axis is None else as_array(recording, a)
    along = normalize_axis_index(0 if axis is None else pinned(axis), view.ndim)
    is_innermost = along == view.ndim - 1 and view.shape[along] is not ONE
    if is_innermost and pinned(repeats).bit_count() != 1:  # NumPy is faster than such a division.
        raise Refused("a repeat along the last axis is fused only for a power of two")
    counts = [repeats if n == along else 1 for n in range(view.ndim)]
    pin = recording.symbols.pin
    return _repeated(recording, view, counts, lambda i, _, n: index.floor_divide(i, pin(n)))


@traces(np.tile)
def _tile(recording: Recording, A: Any, reps: Any) -> View:
    view, counts = as_array(recording, A), [*reps] if type(reps) in (tuple, list) else [reps]
    if any(n.__class__ is not int for n in counts) or all(n == 1 for n in counts):
        raise Refused("tile is fused only for counts that enlarge the array")
    view = sliced(recording, view, (*[None] * (len(counts) - view.ndim), ...))
    counts[:0] = [1] * (view.ndim - len(counts))
    for axis, (size, count) in enumerate(zip(view.shape, counts, strict=True)):
        if type(count) is int and 1 < count <= _FEW_TILES and size is not ONE:
            view, counts[axis] = _concatenate(recording, [view] * count, axis), 1
    pin = recording.symbols.pin
    tiled = _repeated(recording, view, counts, lambda i, n, _: index.remainder(i, pin(n)))
    tiled.buffer.owned = False
    return tiled
