"""Functions that make a new array, or pass one through."""

import operator
from dataclasses import replace
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from loopfold.adt import Refused
from loopfold.tracing.containers import map_leaves
from loopfold.tracing.elementwise import assign
from loopfold.tracing.layouts import is_ascending, is_dense, order_of
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import (
    RULES,
    as_python_integer,
    as_view,
    holds_view,
    require_room,
    scalar_if_0d,
    traces,
)
from loopfold.tracing.sizes import Shape
from loopfold.tracing.symbolic_numbers import Number, as_size, pinned
from loopfold.tracing.views import Order, View
from loopfold.translators.promotion import convert

CONVERTERS = (np.array, np.asarray, np.asanyarray)
MAKES_ARRAYS = frozenset([np.ndarray, np.empty, np.zeros, np.ones, np.full, np.arange, *CONVERTERS])
"""These are traced even when no argument is."""
OF_ANY_SIZE: frozenset[Any] = frozenset([np.eye, np.identity, np.linspace, np.tile, np.repeat])
"""These are traced when an argument is a symbol. On constants they make a table."""


def evaluate_now(recording: Recording, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a pure NumPy function on literals. The arrays that it gives are constants."""
    result = function(*pinned(args), **{name: pinned(x) for name, x in kwargs.items()})
    return map_leaves(lambda x: recording.constant(x) if type(x) is np.ndarray else x, result)


def as_shape(recording: Recording, shape: Any) -> Shape:
    """A size or a sequence of sizes."""
    given = shape if type(shape) in (tuple, list) else [shape]
    sizes = [as_size(as_python_integer(recording, size)) for size in given]
    if not all(recording.symbols.expect_at_least(size, 0) for size in sizes):
        raise ValueError("negative dimensions are not allowed")
    return tuple(recording.count(size) for size in sizes)


def layout(recording: Recording, order: str | None, rank: int, like: View | None = None) -> Order:
    """The axis order that NumPy's `order=` stands for."""
    rows, columns = tuple(range(rank)), tuple(range(rank))[::-1]
    if order in ("C", "F", "c", "f"):
        return rows if order in ("C", "c") else columns
    if like is None or order not in ("K", "A"):
        raise Refused(f"order={order!r} is not traced")
    if order == "A":
        by_rows, by_columns = (
            is_dense(recording.symbols, like, tuple(range(like.ndim))[::step]) for step in (1, -1)
        )
        return columns if by_columns and not by_rows else rows
    return rows if is_ascending(like.shape, order_of(like.strides)) else order_of(like.strides)


def _filled(recording: Recording, array: View, value: Any) -> View:
    if value is not None:
        RULES[operator.setitem](recording, array, ..., value)
    return array


def _new(value: Any, recording: Recording, shape: Any, dtype: Any = None, order: str = "C") -> View:
    sizes = as_shape(recording, shape)
    array = recording.empty(element_type(dtype), sizes, layout(recording, order, len(sizes)))
    return _filled(recording, array, value)


def _like(
    value: Any,
    recording: Recording,
    a: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> View:
    like = as_view(recording, a)
    sizes = like.shape if shape is None else as_shape(recording, shape)
    if order == "K" and len(sizes) != like.ndim:
        order = "C"
    elif order == "K" and shape is not None:  # Now it matters where axes of one element lie.
        rows = tuple(range(like.ndim))
        lengthy = all(recording.symbols.at_least(size, 2) for size in like.shape)
        if not lengthy and any(is_dense(recording.symbols, like, o) for o in (rows, rows[::-1])):
            order = "A"
    kind = like.dtype if dtype is None else element_type(dtype)
    array = recording.empty(kind, sizes, layout(recording, order, len(sizes), like))
    return _filled(recording, array, value)


RULES[np.empty], RULES[np.empty_like] = partial(_new, None), partial(_like, None)
RULES[np.ndarray] = lambda recording, shape, dtype=None: _new(None, recording, shape, dtype)
RULES[np.zeros], RULES[np.zeros_like] = partial(_new, 0), partial(_like, 0)
RULES[np.ones], RULES[np.ones_like] = partial(_new, 1), partial(_like, 1)


@traces(np.full)
def _full(
    recording: Recording, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C"
) -> View:
    own = as_view(recording, fill_value).dtype.numpy
    return _new(fill_value, recording, shape, own if dtype is None else dtype, order)


@traces(np.full_like)
def _full_like(recording: Recording, a: Any, fill_value: Any, *rest: Any, **options: Any) -> View:
    as_view(recording, fill_value)  # None would mean no filling.
    return _like(fill_value, recording, a, *rest, **options)


def astype(
    recording: Recording,
    view: View,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> View:
    """`view.astype(dtype)`."""
    kind = element_type(dtype)
    if not np.can_cast(view.dtype.numpy, kind.numpy, casting):
        raise TypeError(f"cannot cast {view.dtype.numpy} to {kind.numpy} by rule {casting!r}")
    axes = layout(recording, order, view.ndim, view)
    may_stay = not copy and kind == view.dtype
    if may_stay and (order == "K" or is_dense(recording.symbols, view, axes)):
        return view
    result = recording.empty(kind, view.shape, axes)
    assign(recording, result, lambda x: convert(x, kind), view)
    return replace(result, scalar=view.scalar)


RULES[np.astype] = astype


@traces(np.array)
def _array(
    recording: Recording,
    a: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: str = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Any:
    if isinstance(copy, Enum):
        copy = {"ALWAYS": True, "NEVER": False, "IF_NEEDED": None}[copy.name]
    if ndmin:
        view = as_view(recording, _array(recording, a, dtype, copy=copy, order=order))
        added = (None,) * (ndmin - view.ndim)
        return RULES[operator.getitem](recording, view, added) if added else view
    if not holds_view(a) and not (type(a) is Number and dtype is None):
        return evaluate_now(recording, np.array, a, dtype, copy=copy, order=order)
    view = as_view(recording, a)
    kind = view.dtype if dtype is None else element_type(dtype)
    checked = kind != view.dtype and kind.kind in "iu" and (view is not a or view.scalar)
    if checked or copy is False:
        raise Refused("this form of numpy.array is not traced")
    if order == "A" and not copy and kind == view.dtype:
        order = "K"  # Unlike `astype`, this takes any layout as good enough.
    array = replace(view, scalar=False) if view.scalar else view
    return astype(recording, array, kind.numpy, order, copy=bool(copy) or view.scalar)


@traces(np.asarray, np.asanyarray)
def _asarray(
    recording: Recording,
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    copy: Any = None,
    device: Any = None,
) -> Any:
    if device not in (None, "cpu"):
        raise Refused(f"device={device!r} is not traced")
    return _array(recording, a, dtype, copy=copy, order=order or "K")


def _contiguous(order: str, recording: Recording, a: Any, dtype: Any = None) -> Any:
    return RULES[np.atleast_1d](recording, _asarray(recording, a, dtype, order))


RULES[np.ascontiguousarray] = partial(_contiguous, "C")
RULES[np.asfortranarray] = partial(_contiguous, "F")


@traces(np.copy)
def _copy(recording: Recording, a: Any, order: str = "K", subok: bool = False) -> Any:
    return _array(recording, a, order=order)


def as_scalar_type(recording: Recording, kind: type, value: Any, /) -> View:
    """`numpy.float32(value)` and the like."""
    dtype, view = element_type(kind), as_view(recording, value)
    if dtype == view.dtype and view.shape:
        return view
    if view is not value or view.scalar:
        require_room(recording, view, dtype)
    return scalar_if_0d(astype(recording, view, dtype.numpy))
