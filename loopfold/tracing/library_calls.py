"""Work that a library does better, as Calls between the kernels."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from loopfold.adt import Refused
from loopfold.adt.index import add, multiply, product
from loopfold.tracing.elementwise import broadcast
from loopfold.tracing.layouts import numpy_order
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import RULES, as_view, scalar_if_0d, traces
from loopfold.tracing.sizes import Shape
from loopfold.tracing.symbolic_numbers import pinned
from loopfold.tracing.views import View, axes

_LARGE_COPY = 2**15


def _call(
    recording: Recording, name: str, inputs: list[View], shape: Shape, **attrs: Hashable
) -> View:
    """Record a Call with one result. NumPy is asked for its type and its layout."""
    function = partial(getattr(np, name), **attrs)
    models = [np.zeros((1,) * view.ndim, view.dtype.numpy) for view in inputs]
    dtype = element_type(function(*models).dtype)
    result = recording.empty(dtype, shape, numpy_order(recording.symbols, shape, function, *inputs))
    recording.call(name, inputs, [result], **attrs)
    return scalar_if_0d(result)


@traces(np.matmul)
def _matmul(recording: Recording, a: Any, b: Any, /) -> View:
    left, right = as_view(recording, a), as_view(recording, b)
    if not (left.ndim and right.ndim):
        raise ValueError("matmul: an operand does not have enough dimensions")
    if not recording.symbols.expect_equal(left.shape[-1], right.shape[-min(2, right.ndim)]):
        raise ValueError("matmul: the operands do not match in their core dimension")
    batch = broadcast(recording, [left.shape[:-2], right.shape[:-2]])
    shape = (*batch, *left.shape[-2:-1], *right.shape[1:][-1:])
    if _is_worth_turning(recording, left, right):
        operands = [_turned(view) or view for view in (left, right)]
        summed = int(operands[0] is left), int(operands[1] is not right)
        result = recording.empty(left.dtype, shape)
        recording.call("tensordot", operands, [result], axes=summed)
        return result
    return _call(recording, "matmul", [left, right], shape)


def _turned(matrix: View) -> View | None:
    """The whole buffer that a matrix is the transpose of."""
    back = matrix.through(matrix.shape[::-1], matrix.strides[::-1], axes(2)[::-1])
    return back if back.is_whole and not matrix.is_whole else None


def _is_worth_turning(recording: Recording, left: View, right: View) -> bool:
    """`tensordot` reads a transpose where it lies, but its result has to be copied."""
    is_plain = left.ndim == right.ndim == 2 and left.dtype == right.dtype and left.dtype.kind == "f"
    sizes = (*left.shape, *right.shape)
    if not is_plain or recording.is_lazy or recording.symbols.varies(*sizes):
        return False
    rows, depth, _, columns = map(recording.symbols.value, sizes)
    spared = depth * (rows * bool(_turned(left)) + columns * bool(_turned(right)))
    return bool(min(rows, columns) > 1 and spared >= max(_LARGE_COPY, rows * columns))


@traces(np.dot)
def _dot(recording: Recording, a: Any, b: Any) -> View:
    left, right = as_view(recording, a), as_view(recording, b)
    if not {left.ndim, right.ndim} <= {1, 2}:
        raise Refused("dot is traced only for vectors and matrices")
    return recording.laid_out(_matmul(recording, left, right), np.dot, left, right)


def _convolution(name: str, recording: Recording, a: Any, v: Any, mode: str) -> View:
    views, symbols = [as_view(recording, a), as_view(recording, v)], recording.symbols
    (n,), (m,) = (view.shape for view in views)
    n, m = (n, m) if symbols.at_least(n, m) else (m, n)
    if not symbols.expect_at_least(m, 1):
        raise ValueError(f"an operand of {name} is empty")
    more = {"full": 1, "same": 0, "valid": -1}[mode]
    return _call(recording, name, views, (add(n, multiply(add(m, -1), more)),), mode=mode)


RULES[np.convolve] = lambda r, a, v, mode="full": _convolution("convolve", r, a, v, mode)
RULES[np.correlate] = lambda r, a, v, mode="valid": _convolution("correlate", r, a, v, mode)


def _sorted(name: str, recording: Recording, a: Any, *args: Any, **options: Any) -> View:
    view = as_view(recording, a)
    (axis,) = pinned(args or (options.pop("axis", -1),))
    if not all(type(value) in (str, bool) for value in options.values()):
        raise Refused(f"these options of {name} are not traced")
    axis = None if axis is None else normalize_axis_index(axis, view.ndim)
    shape = (product(view.shape),) if axis is None else view.shape
    return _call(recording, name, [view], shape, axis=axis, **options)


RULES[np.sort], RULES[np.argsort] = partial(_sorted, "sort"), partial(_sorted, "argsort")
