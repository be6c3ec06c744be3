"""The parts of complex arrays, as views."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from loopfold.adt import Const, Expr, Refused, index
from loopfold.tracing.elementwise import call_ufunc, elementwise
from loopfold.tracing.formulas import op
from loopfold.tracing.layouts import is_dense
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import RULES, as_view, scalar_if_0d, traces
from loopfold.tracing.sizes import ZERO
from loopfold.tracing.symbolic_numbers import Number
from loopfold.tracing.views import Indices, View, axes


def _part(name: Literal["real", "imag"], recording: Recording, val: Any) -> Any:
    if type(val) is Number:
        return getattr(val, name)
    view = as_view(recording, val)
    if view.dtype.kind != "c":
        if name == "real":
            return view
        zeros = RULES[np.zeros_like](recording, view, order="A")
        return scalar_if_0d(zeros) if view.scalar else replace(zeros, writeable=False)
    if view.scalar:
        return scalar_if_0d(elementwise(recording, partial(op, name), view))
    strides = [2 * stride for stride in view.strides]
    return replace(view.through(view.shape, strides, axes(view.ndim)), part=name)


RULES[np.real], RULES[np.imag] = partial(_part, "real"), partial(_part, "imag")


@traces(np.angle)
def _angle(recording: Recording, z: Any, deg: bool = False) -> View:
    view = as_view(recording, z)
    y = _part("imag", recording, view) if view.dtype.kind == "c" else 0
    angle = call_ufunc(recording, np.arctan2, y, _part("real", recording, view))
    return call_ufunc(recording, np.multiply, angle, 180 / math.pi) if deg else angle


def viewed_as(recording: Recording, view: View, dtype: Any) -> View:
    """`view.view(dtype)`. Between complex numbers and their parts it is a copy that is on loan."""
    kind = view.dtype if dtype is None else element_type(dtype)
    rows = tuple(range(view.ndim))
    if kind is view.dtype and not view.scalar:
        return view.through(view.shape, view.strides, axes(view.ndim))
    if kind.real is not view.dtype.real or not (rows and is_dense(recording.symbols, view, rows)):
        raise Refused(".view is traced only between contiguous complex numbers and their parts")
    *others, length = view.shape

    def of_pair(at: Indices) -> Expr:
        first = index.multiply(2, at[-1])
        return op("from_parts", *(view.at((*at[:-1], index.add(first, n))) for n in (0, 1)))

    def part(at: Indices) -> Expr:
        z = view.at(at[:-1])
        return op("where", op("equal", at[-1], 0), op("real", z), op("imag", z))

    if kind.kind == "c":
        if not recording.symbols.equal(index.remainder(length, 2), ZERO):
            raise ValueError("the last axis must hold a whole number of complex numbers")
        shape = (*others, index.floor_divide(length, 2))
        copied = recording.compute(kind, shape, [view], of_pair, rows)
    else:
        pairs = recording.compute(kind, (*view.shape, Const(2)), [view], part, (*rows, len(rows)))
        *outer, last = axes(view.ndim)
        places = (*outer, index.floor_divide(last, 2), index.remainder(last, 2))
        strides = (*pairs.strides[:-2], 1)
        copied = pairs.through((*others, index.multiply(2, length)), strides, places)
    recording.borrow(copied, view)
    return replace(copied, writeable=view.writeable)
