"""Indexing by arrays of integers, as gathers and scatters that fuse."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from loopfold.adt import Const, DType, Expr, Refused, cast, index
from loopfold.adt.index import product
from loopfold.tracing.basic_indexing import fitted, get_view, is_integer, set_view, sliced
from loopfold.tracing.elementwise import broadcast, check_fits
from loopfold.tracing.formulas import clamped, op
from loopfold.tracing.layouts import is_dense, numpy_order
from loopfold.tracing.masks import get_masked, is_mask, set_masked
from loopfold.tracing.operations import Scatter
from loopfold.tracing.python_arithmetic import as_type
from loopfold.tracing.recording import Recording
from loopfold.tracing.reductions import reduce_ufunc
from loopfold.tracing.rules import RULES, as_view, scalar_if_0d, traces
from loopfold.tracing.sizes import ONE, ZERO, Shape
from loopfold.tracing.symbolic_numbers import pinned, settled, varies
from loopfold.tracing.views import Indices, Order, Selection, View
from loopfold.translators.promotion import apply_ufunc, convert


@dataclass(frozen=True, slots=True)
class _Lookup:
    """What a key with arrays in it selects."""

    base: View
    """The array, sliced by the rest of the key."""
    tables: dict[int, View]
    """The indices along some of its axes."""
    shape: Shape
    joint: slice
    """The axes of `shape` that the tables broadcast over."""

    def indices(self, at: Indices) -> Indices:
        """Those of the base. A separate check raises, so these are clamped to be safe."""
        others = iter((*at[: self.joint.start], *at[self.joint.stop :]))
        found = []
        for axis, size in enumerate(self.base.shape):
            if axis not in self.tables:
                found.append(next(others))
                continue
            given = cast(self.tables[axis].at(at[self.joint]), DType.I64)
            place = op("where", op("less", given, 0), given + size, given)
            found.append(clamped(place, 0, index.subtract(size, 1)))
        return tuple(found)

    def element(self, at: Indices) -> Expr:
        """One of the base's."""
        return self.base.at(self.indices(at))


def _parts(recording: Recording, key: Any) -> list[Any]:
    """The parts of a key, with a View for each sequence."""
    parts = list(key) if type(key) is tuple else [key]
    for place, part in enumerate(parts):
        if type(part) in (list, tuple, range, Selection):
            parts[place] = as_view(recording, np.zeros(0, int) if part == [] else part)
    return parts


def _is_advanced(part: Any) -> bool:
    """Beside an array, an integer counts as one."""
    return type(part) is View or is_integer(part)


def _lookup(recording: Recording, view: View, parts: Sequence[Any]) -> _Lookup:
    advanced = [n for n, part in enumerate(parts) if _is_advanced(part)]
    key = tuple(slice(None) if n in advanced else part for n, part in enumerate(parts))
    base = sliced(recording, view, key)
    dots = next((n for n, part in enumerate(parts) if part is ...), len(parts))
    tables = {}
    for n in advanced:
        axis = n if n < dots else base.ndim - (len(parts) - n)
        added = sum(part is None for part in parts[:n])
        tables[axis] = _checked(recording, parts[n], base.shape[axis], axis - added)
    try:
        joint = broadcast(recording, [table.shape for table in tables.values()])
    except ValueError:
        raise IndexError("the indexing arrays do not broadcast together") from None
    # NumPy puts the joint axes first unless the arrays are side by side in the key.
    start = min(tables) if advanced[-1] - advanced[0] < len(advanced) else 0
    others = [size for axis, size in enumerate(base.shape) if axis not in tables]
    shape = (*others[:start], *joint, *others[start:])
    if len(tables) > 1 and not all(recording.symbols.expect_at_least(size, 1) for size in joint):
        raise Refused("indexing by several arrays is not traced where they are empty")
    return _Lookup(base, tables, shape, slice(start, start + len(joint)))


def _checked(recording: Recording, part: Any, size: Expr, axis: int) -> View:
    """The indices along one axis, made sure to raise IndexError if any is out of range."""
    table, symbols = as_view(recording, settled(part)), recording.symbols
    if table.dtype.kind not in "iu":
        raise Refused("indexing is traced by integers, or by one mask")
    if not symbols.expect_at_least(size, 1):
        raise Refused("indexing an empty axis by an array is not traced")
    known: Any = recording.constants.get(table.buffer)
    known = pinned(part) if is_integer(part) and not varies(part) else known
    if known is not None:
        reach = max(int(np.max(known, initial=0)) + 1, -int(np.min(known, initial=0)))
        if symbols.holds(op("greater_equal", size, reach)):
            return table
    if recording.is_capturing or symbols.varies(size, *table.shape):
        recording.doubt(table.shape, [table], lambda at: _is_outside(table.at(at), size))
        return table
    is_empty = not all(symbols.at_least(length, 1) for length in table.shape)
    if is_empty or (table.contents, size) in recording.checked:
        return table
    recording.checked.add((table.contents, size))
    # Taking from an array of no elements costs nothing, and NumPy still checks the index.
    whole, taken = ((*[ONE] * axis, length, ZERO) for length in (size, ONE))
    operands = [recording.empty(DType.U8, whole), _first_outside(recording, table, size)]
    recording.check("take", operands, DType.U8, taken, axis=axis)
    return table


def _is_outside(place: Expr, size: Expr) -> Expr:
    # Without a sign, one comparison tests both ends.
    given, half = cast(cast(place, DType.I64), DType.U64), as_type(size, DType.U64)
    return op("greater_equal", given + half, half + half)


def _first_outside(recording: Recording, table: View, size: Expr) -> View:
    """The first of the indices that is out of range, or else the last of all."""
    last = index.subtract(product(table.shape), 1)

    def place_if_outside(at: Indices) -> Expr:
        return op("where", _is_outside(table.at(at), size), index.flat(at, table.shape), last)

    places = recording.compute(DType.I64, table.shape, [table], place_if_outside)
    first = reduce_ufunc(recording, np.minimum, places, None)

    def index_there(at: Indices) -> Expr:
        place: Expr = first.at(at)
        indices = []
        for length in reversed(table.shape):
            indices.append(clamped(place % length, 0, index.subtract(length, 1)))
            place //= length
        return cast(table.at(tuple(reversed(indices))), DType.I64)

    return recording.compute(DType.I64, (ONE,), [table, first], index_there)


def _gathered(recording: Recording, lookup: _Lookup, order: Order) -> View:
    base, tables, shape = lookup.base, list(lookup.tables.values()), lookup.shape
    return recording.compute(base.dtype, shape, [base, *tables], lookup.element, order)


def _order(recording: Recording, lookup: _Lookup, parts: Sequence[Any]) -> Order:
    def indexed(base: Any, *tables: Any) -> Any:
        waiting = list(tables)
        key = [
            waiting.pop(0) if _is_advanced(part) else part if part is ... else slice(None)
            for part in parts
        ]
        return base[tuple(key)]

    operands = (lookup.base, *lookup.tables.values())
    return numpy_order(recording.symbols, lookup.shape, indexed, *operands)


@traces(operator.getitem)
def get_item(recording: Recording, view: View, key: Any) -> View | Selection:
    """`view[key]`."""
    parts = _parts(recording, key)
    arrays = [part for part in parts if type(part) is View]
    if not arrays:
        return get_view(recording, view, key)
    if any(map(is_mask, arrays)):
        return get_masked(recording, view, parts)
    lookup = _lookup(recording, view, parts)
    result = _gathered(recording, lookup, _order(recording, lookup, parts))
    result.buffer.owned = not lookup.joint.start  # NumPy gathers, and then moves the joint axes.
    if not (result.shape or any(part is ... for part in parts)):
        return scalar_if_0d(result)
    if all(array.scalar for array in arrays):  # To NumPy these are integers, which give a view.
        if sum(map(_is_advanced, parts)) > 1:
            raise Refused("which view an index selects depends on its value")
        anywhere = sliced(recording, view, tuple(0 if _is_advanced(x) else x for x in parts))
        is_dense(recording.symbols, anywhere, result.buffer.order)  # It must stay so, or not so.
        recording.borrow(result, view)
        return recording.with_gaps(result, anywhere.strides)
    return result


@traces(operator.setitem)
def set_item(recording: Recording, view: View, key: Any, value: Any) -> None:
    """`view[key] = value`."""
    if view.scalar:
        raise TypeError("a NumPy scalar does not support item assignment")
    parts = _parts(recording, key)
    if any(map(is_mask, parts)):
        set_masked(recording, view, parts, value)
    elif any(type(part) is View for part in parts):
        lookup = _lookup(recording, view, parts)
        _scatter(recording, lookup, fitted(recording, value, view.dtype, len(lookup.shape)), None)
    else:
        set_view(recording, view, key, value)


def update_at(recording: Recording, ufunc: np.ufunc, view: View, key: Any, value: Any, /) -> None:
    """`ufunc.at(view, key, value)`."""
    parts = _parts(recording, key)
    if type(view) is not View or view.scalar or not any(type(part) is View for part in parts):
        raise Refused(f"{ufunc.__name__}.at is traced only with arrays of indices")
    if ufunc not in (np.add, np.subtract, np.multiply, np.maximum, np.minimum):
        raise Refused(f"{ufunc.__name__}.at is not traced")
    _scatter(recording, _lookup(recording, view, parts), value, ufunc)


def _scatter(recording: Recording, lookup: _Lookup, value: Any, ufunc: np.ufunc | None) -> None:
    base, values = lookup.base, as_view(recording, value)
    check_fits(recording, [values.shape], lookup.shape)
    if any(table.buffer is base.buffer for table in lookup.tables.values()):
        raise Refused("an array is written at indices that it holds itself")
    values = recording.copy(values) if values.buffer is base.buffer else values
    if ufunc is not None:  # NumPy has no subtraction of booleans, for one.
        ufunc.resolve_dtypes((base.dtype.numpy, values.dtype.numpy, None))

    def updated(old: Expr, new: Expr) -> Expr:
        return convert(new if ufunc is None else apply_ufunc(ufunc, [old, new]), base.dtype)

    def element(at: Indices) -> Expr:
        return updated(lookup.element(at), values.at(at))

    updated(Const(0, base.dtype), Const(0, values.dtype))  # Any refusal must come now.
    recording.before_write(base)
    reads = (base, values, *lookup.tables.values())
    recording.record(Scatter(base, reads, element, lookup.shape, lookup.element))


@traces(np.take)
def _take(recording: Recording, a: Any, indices: Any, axis: Any = None) -> View:
    view = as_view(recording, a)
    if axis is None:
        view, axis = RULES[np.reshape](recording, view, -1), 0
    before = [slice(None)] * normalize_axis_index(pinned(axis), view.ndim)
    parts = [*before, indices if is_integer(indices) else as_view(recording, indices)]
    lookup = _lookup(recording, view, parts)
    return scalar_if_0d(_gathered(recording, lookup, tuple(range(len(lookup.shape)))))
