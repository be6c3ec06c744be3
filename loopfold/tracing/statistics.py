"""Means, variances and norms."""

from functools import partial
from typing import Any

import numpy as np

from loopfold.adt import Const, DType, Expr, Refused, cast, index
from loopfold.tracing.elementwise import call_ufunc, converted, elementwise
from loopfold.tracing.formulas import op
from loopfold.tracing.recording import Recording
from loopfold.tracing.reductions import mask_for, reduce_ufunc, reduced_axes, term_count
from loopfold.tracing.rules import RULES, Rule, as_view, scalar_if_0d, traces
from loopfold.tracing.symbolic_numbers import pinned
from loopfold.tracing.views import View
from loopfold.translators.python_complex import parts


def _divided(recording: Recording, total: View, count: Expr) -> View:
    """NumPy divides in f64. By a count that f32 holds exactly, f32 gives the same bits."""
    exact = isinstance(count, Const) and count.value <= 2**24 and total.dtype is DType.F32
    dtype = total.dtype if exact else DType.C128 if total.dtype.kind == "c" else DType.F64
    divisor = Const(count.value, dtype) if isinstance(count, Const) else cast(count, dtype)
    quotient = elementwise(recording, lambda x: cast(cast(x, dtype) / divisor, total.dtype), total)
    return scalar_if_0d(quotient)


def _averaged(
    recording: Recording,
    terms: View,
    axis: Any,
    dtype: Any,
    keepdims: bool,
    where: Any,
    ddof: Any = 0,
) -> View:
    """The sum, over the number of terms less `ddof`."""
    total = reduce_ufunc(recording, np.add, terms, axis, dtype, None, keepdims, where=where)
    if where is True and isinstance(ddof, int):
        freedom = index.subtract(term_count(terms, axis), ddof)
        return _divided(recording, total, index.maximum(freedom, 0))
    mask = mask_for(recording, where, terms)
    count = reduce_ufunc(recording, np.add, mask, axis, keepdims=keepdims)
    count = call_ufunc(recording, np.maximum, call_ufunc(recording, np.subtract, count, ddof), 0)
    quotient = call_ufunc(recording, np.divide, total, count)
    return scalar_if_0d(converted(recording, quotient, total.dtype))


@traces(np.mean)
def _mean(
    recording: Recording,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> View:
    view = as_view(recording, a)
    reduced_axes(view, axis)
    if dtype is None and view.dtype is DType.F16:
        mean = _averaged(recording, view, axis, np.float32, keepdims, where)
        return scalar_if_0d(converted(recording, mean, view.dtype))
    dtype = np.float64 if dtype is None and view.dtype.kind not in "fc" else dtype
    return _averaged(recording, view, axis, dtype, keepdims, where)


def _squared_size(recording: Recording, view: View) -> View:
    if view.dtype.kind != "c":
        return call_ufunc(recording, np.square, view)
    return elementwise(recording, lambda z: op("add", *(part * part for part in parts(z))), view)


@traces(np.var)
def _var(
    recording: Recording,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
) -> View:
    view = as_view(recording, a)
    if dtype is not None and (np.dtype(dtype).kind != "f" or view.dtype.kind == "c"):
        raise Refused("a variance is fused only in floats")
    summed_in = np.float16 if dtype is None and view.dtype is DType.F16 else dtype
    mean = _mean(recording, view, axis, summed_in, keepdims=True, where=where)
    squares = _squared_size(recording, call_ufunc(recording, np.subtract, view, mean))
    return _averaged(recording, squares, axis, dtype, keepdims, where, pinned(ddof))


@traces(np.nanvar)
def _nanvar(
    recording: Recording, a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> View:
    view = as_view(recording, a)
    if view.dtype.kind not in "fc":
        return _var(recording, view, axis, ddof=ddof, keepdims=keepdims)
    known = call_ufunc(recording, np.equal, view, view)
    variance = _var(recording, view, axis, ddof=ddof, keepdims=keepdims, where=known)
    count = reduce_ufunc(recording, np.add, known, axis, keepdims=keepdims)
    enough = call_ufunc(recording, np.greater, count, pinned(ddof))
    result = RULES[np.where](recording, enough, variance, np.nan)
    by_numpy = partial(np.nanvar, axis=pinned(axis), keepdims=keepdims)
    return scalar_if_0d(recording.laid_out(result, by_numpy, view))


def _deviation(variance: Rule, recording: Recording, *args: Any, **options: Any) -> View:
    return call_ufunc(recording, np.sqrt, variance(recording, *args, **options))


RULES[np.std], RULES[np.nanstd] = partial(_deviation, _var), partial(_deviation, _nanvar)


@traces(np.ptp)
def _ptp(recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False) -> View:
    over = partial(reduce_ufunc, recording, array=a, axis=axis, keepdims=keepdims)
    return call_ufunc(recording, np.subtract, over(np.maximum), over(np.minimum))


@traces(np.linalg.norm)
def _norm(
    recording: Recording, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> View:
    view, ord = as_view(recording, x), pinned(ord)
    if view.dtype.kind not in "fc":
        view = converted(recording, view, DType.F64)
    rank = len(reduced_axes(view, axis))
    over = partial(reduce_ufunc, recording, axis=axis, keepdims=keepdims)
    if (ord is None and (axis is None or rank in (1, 2))) or (ord, rank) in ((2, 1), ("fro", 2)):
        if view.dtype is DType.F16 and axis is None:  # `dot` does not round its products.
            total = over(np.add, _squared_size(recording, converted(recording, view, DType.F32)))
            return call_ufunc(recording, np.sqrt, converted(recording, total, view.dtype))
        return call_ufunc(recording, np.sqrt, over(np.add, _squared_size(recording, view)))
    if rank == 1 and ord in (1, np.inf):
        sizes = call_ufunc(recording, np.absolute, view)
        return over(np.add if ord == 1 else np.maximum, sizes, initial=0)
    if rank == 1 and type(ord) in (int, float) and 0 < ord < np.inf:
        powers = call_ufunc(recording, np.power, call_ufunc(recording, np.absolute, view), ord)
        root = np.reciprocal(ord, dtype=view.dtype.real.numpy)
        return call_ufunc(recording, np.power, over(np.add, powers), root)
    raise Refused(f"the norm of order {ord!r} over {rank} axes is not traced")
