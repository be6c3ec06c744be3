"""Functions that are a few lines of other traced functions."""

from functools import partial
from typing import Any

import numpy as np

from loopfold.adt import Const, Expr, OpCall, Refused, index
from loopfold.translators.frontends.tracing.elementwise import call_ufunc, converted, elementwise
from loopfold.translators.frontends.tracing.indexing import set_item, sliced
from loopfold.translators.frontends.tracing.numbers import pinned
from loopfold.translators.frontends.tracing.recording import Recording
from loopfold.translators.frontends.tracing.reductions import reduce_ufunc
from loopfold.translators.frontends.tracing.rules import RULES, as_view, scalar_if_0d, traces
from loopfold.translators.frontends.tracing.views import View, axis


def _with_rank(recording: Recording, a: Any, rank: int) -> View:
    view = as_view(recording, a)
    return view if view.ndim >= rank else sliced(recording, view, (None,) * (rank - view.ndim))


@traces(np.vstack)
def _vstack(recording: Recording, arrays: list[Any], /) -> Any:
    return RULES[np.concatenate](recording, [_with_rank(recording, a, 2) for a in arrays])


@traces(np.hstack)
def _hstack(recording: Recording, arrays: list[Any], /) -> Any:
    views = [_with_rank(recording, a, 1) for a in arrays]
    return RULES[np.concatenate](recording, views, 0 if views[0].ndim == 1 else 1)


@traces(np.pad)
def _pad(
    recording: Recording,
    array: Any,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = 0,
) -> View:
    view = as_view(recording, array)
    widths = np.broadcast_to(pinned(pad_width), (view.ndim, 2))
    if mode != "constant" or not isinstance(constant_values, int | float):
        raise Refused("pad is traced only with one constant")
    if widths.dtype.kind != "i" or (widths < 0).any():
        raise ValueError("the widths of a pad are integers, and not negative")
    shape = tuple(index.add(size, *ends) for size, ends in zip(view.shape, widths, strict=True))
    order = recording.order_like(view.shape, [view])
    padded = recording.empty(
        view.dtype, shape, order if order == tuple(sorted(order))[::-1] else None
    )
    set_item(recording, padded, ..., np.array(pinned(constant_values))[()])
    inside = tuple(index.add(axis(n), before) for n, (before, _) in enumerate(widths))
    set_item(recording, padded.through(view.shape, padded.strides, inside), ..., view)
    return padded


@traces(np.count_nonzero)
def _count_nonzero(
    recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False
) -> View:
    nonzero = call_ufunc(recording, np.not_equal, as_view(recording, a), 0)
    return reduce_ufunc(recording, np.add, nonzero, axis, keepdims=keepdims)


def _counted(recording: Recording, view: View, axis: Any, keepdims: bool) -> View:
    """How many elements are not NaN."""
    return _count_nonzero(
        recording, call_ufunc(recording, np.equal, view, view), axis, keepdims=keepdims
    )


@traces(np.nanmean)
def _nanmean(recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    view = as_view(recording, a)
    if view.dtype.kind != "f":
        return RULES[np.mean](recording, view, axis, keepdims=keepdims)
    total = RULES[np.nansum](recording, view, axis, keepdims=keepdims)
    mean = call_ufunc(recording, np.divide, total, _counted(recording, view, axis, keepdims))
    return scalar_if_0d(converted(recording, mean, view.dtype))


def _nan_extreme(
    ufunc: np.ufunc, recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False
) -> View:
    view = as_view(recording, a)
    if view.dtype.kind != "f":
        return reduce_ufunc(recording, ufunc, view, axis, keepdims=keepdims)
    other, worst = (np.fmax, -np.inf) if ufunc is np.maximum else (np.fmin, np.inf)
    best = reduce_ufunc(
        recording, ufunc, call_ufunc(recording, other, view, worst), axis, keepdims=keepdims
    )
    return scalar_if_0d(
        RULES[np.where](recording, _counted(recording, view, axis, keepdims), best, np.nan)
    )


RULES[np.nanmax], RULES[np.nanmin] = (
    partial(_nan_extreme, np.maximum),
    partial(_nan_extreme, np.minimum),
)


@traces(np.nan_to_num)
def _nan_to_num(recording: Recording, x: Any, *, nan: float = 0.0) -> View:
    view = as_view(recording, x)
    if view.dtype.kind != "f":
        return scalar_if_0d(recording.copy(view))
    most, filler = float(np.finfo(view.dtype.numpy).max), Const(pinned(nan), view.dtype)

    def finite(value: Expr) -> Expr:
        below = OpCall("minimum", (value, Const(most, view.dtype)))
        clamped = OpCall("maximum", (below, Const(-most, view.dtype)))
        return OpCall("where", (OpCall("isnan", (value,)), filler, clamped))

    return scalar_if_0d(elementwise(recording, finite, view))


@traces(np.divmod)
def _divmod(recording: Recording, a: Any, b: Any, /) -> tuple[View, View]:
    return call_ufunc(recording, np.floor_divide, a, b), call_ufunc(recording, np.remainder, a, b)


@traces(np.result_type)
def _result_type(recording: Recording, *values: Any) -> Any:
    return np.result_type(*(x.dtype.numpy if isinstance(x, View) else pinned(x) for x in values))
