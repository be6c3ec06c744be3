"""How NumPy lays out a result. NumPy itself is asked, on models of the operands.

The layout decides whether a later `ravel` or `reshape` is a view, and so where a write lands.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from loopfold.adt import Const, Expr, OpCall, fold, index
from loopfold.adt.index import product
from loopfold.tracing.sizes import ONE, ZERO, Shape, Symbols
from loopfold.tracing.views import Indices, Order, View, axes, compose, dense_strides
from loopfold.translators.analyses.variables import free_variables


def order_of(strides: Sequence[int]) -> Order:
    """The axes from the longest step to the shortest."""
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def moving_axes(shape: Shape, among: Iterable[int] | None = None) -> list[int]:
    """Those that may have more than one element. The strides of the others mean nothing."""
    every = range(len(shape)) if among is None else among
    return [axis for axis in every if shape[axis] is not ONE]


def is_ascending(shape: Shape, order: Order) -> bool:
    """Whether an order is row-major, but for axes of one element."""
    moving = moving_axes(shape, order)
    return moving == sorted(moving)


def _is_row_major(view: View) -> bool:
    return is_ascending(view.shape, order_of(view.strides))


def symbolic_strides(symbols: Symbols, view: View) -> Shape:
    """The view's strides at any sizes."""
    buffer, own = view.buffer, axes(view.ndim)
    if buffer.tensor is None:
        steps = dense_strides(buffer.shape, buffer.order)
    else:
        steps = buffer.tensor.strides or dense_strides(buffer.shape, tuple(sorted(buffer.order)))
    if all(isinstance(step, Const) for step in steps):
        return tuple(map(Const, view.strides))
    places = view.index_map or own
    steps = tuple(index.multiply(2, step) for step in steps) if view.part else steps

    def offset(at: Indices) -> Expr:
        parts = zip(compose(places, at), steps, strict=True)
        return index.add(*(index.multiply(_folded(place), step) for place, step in parts))

    def stride(axis: Expr) -> Expr:
        terms = [index.terms(place) for place in places]
        if all(part is axis or axis not in free_variables(part) for each in terms for part in each):
            return index.add(*map(index.multiply, (each.get(axis, 0) for each in terms), steps))
        # A `reshape` divides its index. The view is strided all the same, so one step tells.
        first, second = (offset(tuple(n if a is axis else ZERO for a in own)) for n in (ZERO, ONE))
        return index.subtract(second, first)

    return tuple(map(stride, own))


def _folded(place: Expr) -> Expr:
    def node(each: Expr, operands: list[Expr]) -> Expr:
        return index.tidy(OpCall(each.op, tuple(operands))) if isinstance(each, OpCall) else each

    return fold(place, node)


def is_dense(symbols: Symbols, view: View, order: Order) -> bool:
    """Whether the view lies in this order with no gaps. The program will assume the same."""
    strides = symbolic_strides(symbols, view)
    step: Expr = ONE
    for axis in reversed(order):
        size = view.shape[axis]
        fits = strides[axis] is step or symbols.equal(size, ONE)
        if not (fits or symbols.equal(strides[axis], step)):
            return symbols.equal(product(view.shape), ZERO)
        step = index.multiply(step, size)
    return True


def model_of(symbols: Symbols, view: View, shape: Sequence[int], fill: int = 0) -> Any:
    """An array of the given shape whose strides rank, flip, gap and repeat as the view's do."""
    steps, span, real_span = [0] * view.ndim, 1, 1
    last_step = last_real_step = 0
    for axis in reversed(order_of(view.strides)):
        real_step, real_size = abs(view.strides[axis]), symbols.value(view.shape[axis])
        if real_step and real_size > 1:
            if real_step != last_real_step:
                last_step = span if real_step == real_span else span + 1
            steps[axis], last_real_step = last_step, real_step
            span = max(last_step * shape[axis], span + last_step * (shape[axis] - 1))
            real_span = real_step * real_size
    memory = np.full(span, fill, view.dtype.numpy)
    strides = [step * memory.itemsize for step in steps]
    model: Any = np.ndarray(shape, memory.dtype, memory, strides=strides)
    return model[(*(slice(None, None, -1 if step < 0 else 1) for step in view.strides), ...)]


def view_like(view: View, model: Any, part: Any) -> View | None:
    """What is to the view as `part` is to its model, if each step in it is a step in the model."""
    if part is model:
        return view
    if part.dtype != model.dtype:
        return None
    offset = part.ctypes.data - model.ctypes.data
    start = _indices_at(model, offset)
    moves = [
        _indices_at(model, offset + stride * (size > 1)) - start
        for size, stride in zip(part.shape, part.strides, strict=True)
    ]
    reaches = [move * (size - 1) for move, size in zip(moves, part.shape, strict=True)]
    lowest, highest = (start + sum(end(0, r) for r in reaches) for end in (np.minimum, np.maximum))
    if (lowest < 0).any() or (highest >= model.shape).any():
        return None
    indices = tuple(
        index.add(first, *map(index.multiply, [int(move[n]) for move in moves], axes(part.ndim)))
        for n, first in enumerate(start.tolist())
    )
    strides = [int(move @ view.strides) for move in moves]
    found = view.through(list(map(Const, part.shape)), strides, indices)
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of its plans for this flag.
        return replace(found, writeable=view.writeable and part.flags.writeable)


def _indices_at(model: Any, offset: int) -> Any:
    """Those of the element so many bytes from a model's first."""
    indices = np.zeros(model.ndim, int)
    for axis in order_of(model.strides):
        if stride := model.strides[axis]:
            inner = zip(model.strides, model.shape, strict=True)
            behind = sum(s * (n - 1) for s, n in inner if -abs(stride) < s < 0)
            indices[axis] = (offset - behind) // abs(stride) * np.sign(stride)
            offset -= indices[axis] * stride
    return indices


def numpy_order(
    symbols: Symbols, shape: Shape, function: Callable[..., Any], *operands: View
) -> Order:
    """The layout of `function(*operands)`, which has this shape, from a run on tiny models."""
    row_major = tuple(range(len(shape)))
    if len(moving_axes(shape)) < 2:
        return row_major
    models = [
        model_of(symbols, view, [min(size, 2) for size in symbols.concrete(view.shape)])
        for view in operands
    ]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        order = order_of(function(*models).strides)
    if is_ascending(shape, order) and all(map(_is_row_major, operands)):
        return row_major
    if any(symbols.varies(*view.shape) for view in operands):
        return order
    for view in operands:  # At other sizes, an axis or a gap might vanish and change the answer.
        for size in view.shape:
            symbols.at_least(size, 2)
        is_dense(symbols, view, order_of(view.strides))
    return order


def elementwise_order(symbols: Symbols, shape: Shape, operands: Sequence[View]) -> Order:
    """The layout of a ufunc's result. The usual cases are too frequent to ask about."""
    if all(map(_is_row_major, operands)):
        return tuple(range(len(shape)))
    first = operands[0]
    alike = all((view.shape, view.strides) == (shape, first.strides) for view in operands)
    if alike and all(first.strides[axis] for axis in moving_axes(shape)):
        return order_of(first.strides)
    return numpy_order(symbols, shape, _allocated_by_iterator, *operands)


def _allocated_by_iterator(*models: Any) -> Any:
    operands: list[Any] = [*models, None]
    return np.nditer(operands, ["zerosize_ok"], order="K").operands[-1]
