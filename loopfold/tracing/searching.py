"""The places of extrema."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from loopfold.adt import Const, DType, Expr, cast, index
from loopfold.tracing.elementwise import call_ufunc
from loopfold.tracing.formulas import op
from loopfold.tracing.recording import Recording
from loopfold.tracing.reductions import reduce_ufunc, reduced_axes, term_count
from loopfold.tracing.rules import RULES, as_view, scalar_if_0d
from loopfold.tracing.symbolic_numbers import pinned
from loopfold.tracing.views import Indices, View, axes

_BLOCK, _LONG_SEARCH = 2**11, 2**15


def _place_of(
    ufunc: np.ufunc, recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False
) -> View:
    """The first place that holds the extreme value or a NaN."""
    view = as_view(recording, a)
    if axis is not None:
        axis = normalize_axis_index(pinned(axis), view.ndim)
    is_flat = len(reduced_axes(view, axis)) == view.ndim and not keepdims
    if is_flat and (rows := _rows_a_block(recording, view)):
        return _by_blocks(ufunc, recording, view, rows)
    extreme = reduce_ufunc(recording, ufunc, view, axis, keepdims=True)
    count = term_count(view, axis)
    known = index.constant(count) or 2**31
    none = Const(known, DType.I32) if known < 2**31 else count  # Narrow places fill more lanes.
    dtype = none.dtype

    def candidate(at: Indices) -> Expr:
        x, along = view.at(at), reduced_axes(view, axis)
        place = index.flat((at[a] for a in along), (view.shape[a] for a in along))
        found = op("equal", x, extreme.at(at))
        if view.dtype.kind == "f":
            found = op("logical_or", found, op("isnan", x))
        return op("where", found, cast(place, dtype), none)

    places = recording.compute(dtype, view.shape, [view, extreme], candidate)
    first = reduce_ufunc(recording, np.minimum, places, axis, keepdims=keepdims)
    row_major = tuple(range(first.ndim))
    if (dtype, first.buffer.order) == (DType.I64, row_major):
        return first
    wide = recording.compute(
        DType.I64, first.shape, [first], lambda at: cast(first.at(at), DType.I64), row_major
    )
    return scalar_if_0d(wide)


def _rows_a_block(recording: Recording, view: View) -> int | None:
    """How much of the first axis makes a block, if the array is long enough to have many."""
    symbols, size = recording.symbols, index.product(view.shape)
    if recording.is_lazy or symbols.varies(size) or symbols.value(size) < _LONG_SEARCH:
        return None
    rows = max(_BLOCK // symbols.value(index.product(view.shape[1:])), 1)
    return rows if symbols.at_least(view.shape[0], rows) else None


def _by_blocks(ufunc: np.ufunc, recording: Recording, view: View, rows: int) -> View:
    """Read the array once, for each block's extreme, and search only the first block that wins.

    The last block is moved back to end with the array.
    """
    (length, *rest), (block, row, *others) = view.shape, axes(view.ndim + 1)

    def start(number: Expr) -> Expr:
        return index.minimum(index.multiply(number, rows), index.subtract(length, rows))

    blocks = view.through(
        (index.ceil_divide(length, rows), Const(rows), *rest),
        (view.strides[0] * rows, *view.strides),
        (index.add(start(block) if rows > 1 else block, row), *others),
    )
    extremes = reduce_ufunc(recording, ufunc, blocks, tuple(range(1, blocks.ndim)))
    best = _place_of(ufunc, recording, extremes)

    def first_row() -> Expr:
        return index.maximum(start(best.at(())), 0)

    def element(at: Indices) -> Expr:
        return view.at((index.add(first_row(), at[0]), *at[1:]))

    winner = recording.compute(view.dtype, blocks.shape[1:], [view, best], element)
    within = _place_of(
        ufunc, recording, RULES[np.squeeze](recording, winner, 0) if rows == 1 else winner
    )
    place = recording.compute(
        DType.I64, (), [best, within], lambda _: first_row() * index.product(rest) + within.at(())
    )
    return scalar_if_0d(place)


def nan_as_worst(recording: Recording, extreme: np.ufunc, view: View) -> View:
    """With the infinity that loses to all else in place of each NaN."""
    other, worst = (np.fmax, -np.inf) if extreme is np.maximum else (np.fmin, np.inf)
    return call_ufunc(recording, other, view, worst)


def _place_among_numbers(
    ufunc: np.ufunc, recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False
) -> View:
    """`_place_of`, with the worst value for each NaN. A slice of nothing else is an error."""
    view = as_view(recording, a)
    if view.dtype.kind != "f":
        return _place_of(ufunc, recording, view, axis, keepdims=keepdims)
    numbers = nan_as_worst(recording, ufunc, view)
    places = _place_of(ufunc, recording, numbers, axis, keepdims=keepdims)
    blank = reduce_ufunc(recording, np.logical_and, call_ufunc(recording, np.isnan, view), axis)
    any_blank = reduce_ufunc(recording, np.logical_or, blank, None)
    probe = RULES[np.where](recording, any_blank, [np.nan], 0.0)
    recording.check("nanargmax" if ufunc is np.maximum else "nanargmin", [probe], DType.I64, ())
    return places


RULES[np.nanargmax] = partial(_place_among_numbers, np.maximum)
RULES[np.nanargmin] = partial(_place_among_numbers, np.minimum)
RULES[np.argmax], RULES[np.argmin] = partial(_place_of, np.maximum), partial(_place_of, np.minimum)
