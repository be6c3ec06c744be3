"""Reading and writing `array[key]`."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from loopfold.adt import Const, DType, Expr, OpCall, Refused, index
from loopfold.tracing.elementwise import assign
from loopfold.tracing.python_arithmetic import whole
from loopfold.tracing.recording import Recording
from loopfold.tracing.rules import as_view, require_room
from loopfold.tracing.sizes import ONE, ZERO, Symbols
from loopfold.tracing.symbolic_numbers import Number, as_size, expression, fitting, pinned, varies
from loopfold.tracing.views import View, axis
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.promotion import convert

_FAR = 2**60
"""Beyond the end of any array, and safe to add to a size."""


def is_integer(part: Any) -> bool:
    """Whether a part of a key is an integer whose value is at hand."""
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


def from_the_start(symbols: Symbols, place: Expr, size: Expr) -> Expr:
    """An index, of which a negative one counts from the end."""
    is_natural = OpCall("greater_equal", (place, ZERO))
    answer = symbols.decides(is_natural) if symbols.varies(place) else symbols.at_least(place, 0)
    if answer is None:
        return OpCall("where", (is_natural, place, index.add(place, size)))
    return place if answer else index.add(place, size)


def _bound(recording: Recording, given: Any, size: Expr, low: Expr, high: Expr) -> Expr:
    """One end of a slice, counted from the start and clamped as Python does."""
    symbols = recording.symbols
    near = given if type(given) is Number else max(-_FAR, min(operator.index(given), _FAR))
    place = from_the_start(symbols, as_size(near), size)
    return recording.let(symbols.smaller(symbols.larger(place, low), high), low, high)


def _slice(recording: Recording, part: slice, size: Expr) -> tuple[Expr, int, Expr]:
    """The first index, the step and the number of elements."""
    step = 1 if part.step is None else operator.index(part.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low: Expr
    low, high = (ZERO, size) if step > 0 else (Const(-1), index.subtract(size, 1))
    first, last = (low, high)[:: np.sign(step)]
    start = first if part.start is None else _bound(recording, part.start, size, low, high)
    if type(part.stop) is Number and loads_in(expression(part.stop)):  # Then it never turns back.
        low, high = (start, high) if step > 0 else (low, start)
    stop = last if part.stop is None else _bound(recording, part.stop, size, low, high)
    span = index.subtract(stop, start) if step > 0 else index.subtract(start, stop)
    return start, step, index.ceil_divide(recording.count(span), abs(step))


def sliced(recording: Recording, view: View, key: Any) -> View:
    """The view that integers, slices, None and an ellipsis select."""
    parts = list(key) if type(key) is tuple else [key]
    if not all(p is None or p is ... or type(p) is slice or is_integer(p) for p in parts):
        raise Refused("an index is traced only if it is an integer, a slice or an array")
    spare = view.ndim - sum(part is not None and part is not ... for part in parts)
    dots = [place for place, part in enumerate(parts) if part is ...] or [len(parts)]
    if spare < 0 or len(dots) > 1:
        raise IndexError("too many indices for array")
    parts[dots[0] : dots[0] + 1] = [slice(None)] * spare

    symbols = recording.symbols
    shape: list[Expr] = []
    strides: list[int] = []
    indices: list[Expr] = []
    for part in parts:
        if part is None:
            shape.append(ONE)
            strides.append(0)
            continue
        size, stride = view.shape[len(indices)], view.strides[len(indices)]
        if type(part) is slice:
            start, step, count = _slice(recording, part, size)
            indices.append(index.add(index.multiply(step, axis(len(shape))), start))
            shape.append(count)
            strides.append(stride * step)
            continue
        place = from_the_start(symbols, as_size(part), size)
        last = index.subtract(size, 1)
        if not (symbols.expect_at_least(place, 0) and symbols.expect_at_least(last, place)):
            raise IndexError(f"an index is out of bounds for axis {len(indices)}")
        indices.append(place)
    return view.through(shape, strides, tuple(indices))


def stored(recording: Recording, value: Any, dtype: DType) -> Any:
    """A value as an operand of a store. NumPy checks that a scalar fits, and not an array."""
    if isinstance(value, View):
        if value.scalar:
            require_room(recording, value, dtype)
        return value
    if varies(value) and dtype.kind in "iu":
        value = Number(recording.symbols, whole(recording.symbols, expression(value)))
    if type(value) is Number and (dtype.kind in "fcb" or isinstance(value, int)):
        value = fitting(value, dtype)
        if type(value) is Number:
            return value
    if isinstance(value, int | float | complex | np.generic):
        cell = np.empty(1, dtype.numpy)
        cell[0] = pinned(value)
        return cell[0]
    view = as_view(recording, value)
    if dtype.kind in "iu" and view.dtype != dtype and not isinstance(value, np.ndarray):
        return recording.constant(np.array(pinned(value), dtype.numpy))
    return view


def get_view(recording: Recording, view: View, key: Any) -> View:
    """`view[key]`, for a key with no array in it."""
    part = sliced(recording, recording.copy(view) if view.scalar else view, key)
    if part.shape or any(p is ... for p in (key if type(key) is tuple else (key,))):
        return part
    element = recording.copy(replace(part, scalar=True))  # A scalar does not see later writes.
    element.buffer.contents = recording.number_of(part.contents)
    return element


def fitted(recording: Recording, value: Any, dtype: DType, rank: int) -> Any:
    """`stored`, without the leading axes of one element that the target has no room for."""
    value = stored(recording, value, dtype)
    while isinstance(value, View) and value.ndim > rank > 0 and value.shape[0] is ONE:
        value = sliced(recording, value, 0)
    return value


def set_view(recording: Recording, view: View, key: Any, value: Any) -> None:
    """`view[key] = value`, for a key with no array in it."""
    target, dtype = sliced(recording, view, key), view.dtype
    value = fitted(recording, value, dtype, target.ndim)
    if key is ... and isinstance(value, View) and not target.shape and {*value.shape} == {ONE}:
        value = sliced(recording, value, (0,) * value.ndim)
    is_in_place = isinstance(value, View) and value.same_elements(target)
    if is_in_place and target.writeable and target.buffer.written:
        return  # The second half of `a[key] += b`.
    assign(recording, target, lambda x: convert(x, dtype), value)
