"""Functions that rearrange an array."""

import operator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from loopfold.adt import DType, Expr, Refused, index
from loopfold.adt.index import product
from loopfold.tracing.basic_indexing import get_view, sliced
from loopfold.tracing.constructors import as_shape
from loopfold.tracing.elementwise import call_ufunc, check_fits
from loopfold.tracing.formulas import op
from loopfold.tracing.layouts import numpy_order
from loopfold.tracing.recording import Recording
from loopfold.tracing.rules import RULES, as_view, traces
from loopfold.tracing.sizes import ONE, ZERO
from loopfold.tracing.symbolic_numbers import as_size, number, pinned
from loopfold.tracing.views import Indices, View
from loopfold.tracing.views import axis as own_axis


@traces(np.transpose)
def transpose(recording: Recording, a: Any, axes: Any = None) -> View:
    """The view with its axes in the given order."""
    view = as_view(recording, a)
    chosen = range(view.ndim)[::-1] if axes is None else pinned(axes)
    order = normalize_axis_tuple(chosen, view.ndim)
    if len(order) != view.ndim:
        raise ValueError("axes don't match array")
    if view.scalar:
        return view
    return view.through(
        [view.shape[old] for old in order],
        [view.strides[old] for old in order],
        tuple(own_axis(order.index(old)) for old in range(view.ndim)),
    )


def as_array(recording: Recording, a: Any) -> View:
    """An operand to take a view of. NumPy's answers for scalars vary from function to function."""
    view = as_view(recording, a)
    if view.scalar:
        raise Refused("rearranging a NumPy scalar is not traced")
    return view


@traces(np.swapaxes)
def _swapaxes(recording: Recording, a: Any, axis1: int, axis2: int) -> View:
    view = as_array(recording, a)
    one, other = (normalize_axis_index(axis, view.ndim) for axis in (axis1, axis2))
    swapped = {one: other, other: one}
    return transpose(recording, view, [swapped.get(n, n) for n in range(view.ndim)])


@traces(np.moveaxis)
def _moveaxis(recording: Recording, a: Any, source: Any, destination: Any) -> View:
    view = as_array(recording, a)
    sources, places = (normalize_axis_tuple(axes, view.ndim) for axes in (source, destination))
    order = [n for n in range(view.ndim) if n not in sources]
    for place, moved in sorted(zip(places, sources, strict=True)):
        order.insert(place, moved)
    return transpose(recording, view, order)


@traces(np.expand_dims)
def expand_dims(recording: Recording, a: Any, axis: Any) -> View:
    """The view with new axes of one element."""
    view = as_view(recording, a)
    rank = view.ndim + (len(axis) if type(axis) in (tuple, list) else 1)
    new = normalize_axis_tuple(axis, rank)
    key = tuple(None if n in new else slice(None) for n in range(rank))
    return sliced(recording, recording.copy(view) if view.scalar else view, key)


@traces(np.squeeze)
def _squeeze(recording: Recording, a: Any, axis: Any = None) -> View:
    view = as_array(recording, a)
    axes = range(view.ndim) if axis is None else normalize_axis_tuple(axis, view.ndim)
    units = [n for n in axes if recording.symbols.equal(view.shape[n], ONE)]
    if axis is not None and len(units) != len(axes):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    key = tuple(0 if n in units else slice(None) for n in range(view.ndim))
    return sliced(recording, view, key) if units else view


@traces(np.flip)
def _flip(recording: Recording, m: Any, axis: Any = None) -> View:
    view = as_view(recording, m)
    axes = range(view.ndim) if axis is None else normalize_axis_tuple(axis, view.ndim)
    key = tuple(slice(None, None, -1 if n in axes else 1) for n in range(view.ndim))
    return get_view(recording, view, key)


@traces(np.broadcast_to)
def _broadcast_to(recording: Recording, array: Any, shape: Any) -> View:
    view, sizes = as_view(recording, array), as_shape(recording, shape)
    check_fits(recording, [view.shape], sizes)
    added = len(sizes) - view.ndim
    indices = tuple(ZERO if n is ONE else own_axis(added + a) for a, n in enumerate(view.shape))
    strides = [0 if n is ONE else s for n, s in zip(view.shape, view.strides, strict=True)]
    return replace(view.through(sizes, [0] * added + strides, indices), writeable=False)


@traces(sliding_window_view)
def _sliding_windows(
    recording: Recording, x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False
) -> View:
    view, widths = as_array(recording, x), as_shape(recording, window_shape)
    chosen = range(view.ndim) if axis is None else pinned(axis)
    along = normalize_axis_tuple(chosen, view.ndim, allow_duplicate=True)
    if len(along) != len(widths):
        raise ValueError("window_shape must have a size for each axis")
    shape, indices = list(view.shape), list[Expr](map(own_axis, range(view.ndim)))
    for n, (each, width) in enumerate(zip(along, widths, strict=True), view.ndim):
        if not recording.symbols.expect_at_least(shape[each], width):
            raise ValueError("window shape cannot be larger than input array shape")
        shape[each] = index.add(index.subtract(shape[each], width), 1)
        indices[each] = index.add(indices[each], own_axis(n))
    strides = (*view.strides, *(view.strides[each] for each in along))
    return replace(view.through((*shape, *widths), strides, tuple(indices)), writeable=False)


def crossed(recording: Recording, a: Any, b: Any) -> tuple[View, View]:
    """Two operands that broadcast to every pair of their elements."""
    left, right = as_view(recording, a), as_view(recording, b)
    return sliced(recording, left, (..., *[None] * right.ndim)), right


RULES[np.fliplr], RULES[np.flipud] = partial(_flip, axis=1), partial(_flip, axis=0)
RULES[np.matrix_transpose] = RULES[np.linalg.matrix_transpose] = partial(
    _swapaxes, axis1=-1, axis2=-2
)


@traces(np.diagonal)
def _diagonal(
    recording: Recording, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1
) -> View:
    view, offset = _moveaxis(recording, a, (axis1, axis2), (-2, -1)), operator.index(offset)
    view = sliced(recording, view, (..., slice(max(-offset, 0), None), slice(max(offset, 0), None)))
    *others, rows, columns = view.shape
    length = columns if recording.symbols.at_least(rows, columns) else rows
    indices = (*map(own_axis, range(len(others) + 1)), own_axis(len(others)))
    strides = (*view.strides[:-2], sum(view.strides[-2:]))
    return replace(view.through((*others, length), strides, indices), writeable=False)


def _split(
    even: bool, recording: Recording, ary: Any, indices_or_sections: Any, axis: int = 0
) -> list[View]:
    view, cuts = as_array(recording, ary), indices_or_sections
    axis = normalize_axis_index(axis, view.ndim)
    if type(cuts) not in (list, tuple):
        count = operator.index(cuts)
        each, spare = divmod(recording.symbols.pin(view.shape[axis]), count)
        if count < 0 or (even and spare):
            raise ValueError("array split does not result in an equal division")
        cuts = [n * each + min(n, spare) for n in range(1, count)]
    before = [slice(None)] * axis
    return [sliced(recording, view, (*before, slice(*ends))) for ends in pairwise([0, *cuts, None])]


RULES[np.split], RULES[np.array_split] = partial(_split, True), partial(_split, False)


@traces(np.diff)
def _diff(recording: Recording, a: Any, n: int = 1, axis: int = -1) -> View:
    if not 1 <= operator.index(n) <= 16:
        raise Refused("only the first few differences are fused")
    view = as_view(recording, a) if n == 1 else _diff(recording, a, n - 1, axis)
    before = [slice(None)] * normalize_axis_index(axis, view.ndim)
    later, earlier = (sliced(recording, view, (*before, s)) for s in (slice(1, None), slice(-1)))
    difference = np.not_equal if view.dtype == DType.BOOL else np.subtract
    return call_ufunc(recording, difference, later, earlier)


def _triangle(keep: str, recording: Recording, m: Any, k: int = 0) -> View:
    view = as_view(recording, m)
    if view.ndim < 2:
        raise Refused("the triangle of a vector is not traced")
    diagonal = as_size(k)

    def element(at: Indices) -> Expr:
        inside = op(keep, at[-1], index.add(at[-2], diagonal))
        return op("where", inside, view.at(at), 0)

    order = numpy_order(recording.symbols, view.shape, np.tril, view)
    return recording.compute(view.dtype, view.shape, [view], element, order)


RULES[np.triu] = partial(_triangle, "greater_equal")
RULES[np.tril] = partial(_triangle, "less_equal")
RULES[np.ndim] = lambda recording, a: as_view(recording, a).ndim
RULES[np.shape] = lambda r, a: tuple(number(r.symbols, size) for size in as_view(r, a).shape)
RULES[np.iscomplexobj] = lambda recording, x: as_view(recording, x).dtype.kind == "c"
RULES[np.isrealobj] = lambda recording, x: as_view(recording, x).dtype.kind != "c"


@traces(np.size)
def _size(recording: Recording, a: Any, axis: Any = None) -> Any:
    shape = as_view(recording, a).shape
    return number(recording.symbols, product(shape) if axis is None else shape[axis])
