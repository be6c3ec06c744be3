"""Work that a library does better, as Calls between the kernels."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from loopfold.adt import Const, Refused
from loopfold.translators.frontends.tracing.elementwise import broadcast
from loopfold.translators.frontends.tracing.numbers import pinned
from loopfold.translators.frontends.tracing.recording import LibraryCall, Recording, element_type
from loopfold.translators.frontends.tracing.rules import (
    RULES,
    as_view,
    holds_view,
    scalar_if_0d,
    traces,
)
from loopfold.translators.frontends.tracing.sizes import Shape, product
from loopfold.translators.frontends.tracing.views import View


def _call(
    recording: Recording, name: str, inputs: list[View], shape: Shape, **attrs: Hashable
) -> View:
    """Record a Call with one result. NumPy is asked for its type, and checks the attributes."""
    models = [np.zeros((1,) * view.ndim, view.dtype.numpy) for view in inputs]
    result = recording.empty(element_type(getattr(np, name)(*models, **attrs).dtype), shape)
    _record(recording, name, inputs, result, attrs)
    return scalar_if_0d(result)


def _record(
    recording: Recording, name: str, inputs: list[View], result: View, attrs: dict[str, Hashable]
) -> None:
    whole = tuple(view if view.index_map is None else recording.copy(view) for view in inputs)
    for view in (*whole, result):
        view.buffer.called = True
    recording.record(LibraryCall((result,), whole, name, tuple(attrs.items())))


@traces(np.matmul)
def _matmul(recording: Recording, a: Any, b: Any, /) -> View:
    left, right = as_view(recording, a), as_view(recording, b)
    if not (left.ndim and right.ndim):
        raise ValueError("matmul: an operand does not have enough dimensions")
    if not recording.symbols.equal(left.shape[-1], right.shape[-min(2, right.ndim)]):
        raise ValueError("matmul: the operands do not match in their core dimension")
    batch = broadcast(recording, [left.shape[:-2], right.shape[:-2]])
    shape = (*batch, *left.shape[-2:-1], *right.shape[1:][-1:])
    return _call(recording, "matmul", [left, right], shape)


@traces(np.dot)
def _dot(recording: Recording, a: Any, b: Any) -> View:
    left, right = as_view(recording, a), as_view(recording, b)
    if not {left.ndim, right.ndim} <= {1, 2}:
        raise Refused("dot is traced only for vectors and matrices")
    return _matmul(recording, left, right)


def _along_axis(
    name: str, default: int | None, recording: Recording, a: Any, *args: Any, **options: Any
) -> View:
    view = as_view(recording, a)
    (axis,) = pinned(args or (options.pop("axis", default),))
    if not all(type(value) in (str, bool) for value in options.values()):
        raise Refused(f"these options of {name} are not traced")
    axis = None if axis is None else normalize_axis_index(axis, view.ndim)
    shape = (product(view.shape),) if axis is None else view.shape
    return _call(recording, name, [view], shape, axis=axis, **options)


for _name, _default in {"sort": -1, "argsort": -1, "cumsum": None, "cumprod": None}.items():
    RULES[getattr(np, _name)] = partial(_along_axis, _name, _default)


@traces(np.take)
def _take(recording: Recording, a: Any, indices: Any, axis: Any = None) -> View:
    """A Call, so that an index out of range raises just as it does in NumPy."""
    view, places = as_view(recording, a), as_view(recording, indices)
    if places.dtype.kind not in "iu":
        raise Refused(
            "indexing is traced only by integers: what a mask selects depends on its values"
        )
    shape = places.shape
    if axis is not None:
        axis = normalize_axis_index(pinned(axis), view.ndim)
        shape = (*view.shape[:axis], *shape, *view.shape[axis + 1 :])
    return _call(recording, "take", [view, places], shape, axis=axis)


def _by_example(name: str, recording: Recording, *args: Any, **options: Any) -> View:
    """A Call whose result's shape depends only on its operands'. One run on models finds it."""
    leading = list(args[:1]) if name == "einsum" else []
    views = [as_view(recording, x) for x in args[len(leading) :] if holds_view(x)]
    options = {key: pinned(value) for key, value in options.items()}
    plain = all(type(x) in (str, bool, int, type(None)) for x in (*leading, *options.values()))
    if not plain or len(leading) + len(views) != len(args):
        raise Refused(f"{name} is traced only with arrays by position and literals by keyword")
    models = [np.ones([recording.symbols.pin(n) for n in v.shape], v.dtype.numpy) for v in views]
    if name.startswith("linalg."):  # These need a matrix that is not singular.
        models[0][...] = np.eye(*models[0].shape[-2:])
    with np.errstate(all="ignore"):
        example = attrgetter(name)(np)(*leading, *models, **options)
    if any(np.may_share_memory(example, model) for model in models):
        raise Refused(f"this {name} gives a view of its operand")
    result = recording.empty(element_type(example.dtype), tuple(map(Const, example.shape)))
    _record(
        recording, name, views, result, options | dict(zip(["subscripts"], leading, strict=False))
    )
    return replace(result, scalar=isinstance(example, np.generic))


_BY_EXAMPLE = """einsum tensordot inner vdot kron cross convolve correlate interp searchsorted
    median take_along_axis linalg.solve linalg.inv linalg.det linalg.cholesky linalg.pinv"""
for _name in _BY_EXAMPLE.split():
    RULES[attrgetter(_name)(np)] = partial(_by_example, _name)
