"""Functions that are a few lines of other traced functions."""

import cmath
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from loopfold.adt import Const, DType, Expr, Refused, index
from loopfold.tracing.basic_indexing import get_view, set_view, sliced
from loopfold.tracing.constructors import as_shape
from loopfold.tracing.containers import map_leaves
from loopfold.tracing.elementwise import call_ufunc, converted, elementwise
from loopfold.tracing.formulas import exponent_of, fraction_of, in_single_precision, op
from loopfold.tracing.layouts import numpy_order
from loopfold.tracing.recording import Recording
from loopfold.tracing.reductions import reduce_ufunc
from loopfold.tracing.rules import RULES, as_view, scalar_if_0d, traces
from loopfold.tracing.searching import nan_as_worst
from loopfold.tracing.sizes import ONE, Shape
from loopfold.tracing.symbolic_numbers import Number, pinned
from loopfold.tracing.views import View

_ZERO = 0.0
"""The default of `constant_values`, known by its identity."""


def _with_rank(recording: Recording, a: Any, rank: int) -> View:
    view = as_view(recording, a)
    return view if view.ndim >= rank else get_view(recording, view, (None,) * (rank - view.ndim))


RULES[np.atleast_1d] = partial(_with_rank, rank=1)
RULES[np.atleast_2d] = partial(_with_rank, rank=2)


@traces(np.column_stack)
def _column_stack(recording: Recording, arrays: list[Any], /) -> Any:
    views = [_with_rank(recording, a, 1) for a in arrays]
    columns = [view if view.ndim > 1 else sliced(recording, view, (..., None)) for view in views]
    return RULES[np.concatenate](recording, columns, 1)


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
    constant_values: Any = _ZERO,
) -> View:
    view = as_view(recording, array)
    # NumPy broadcasts the places of the widths, so that these can stay symbols.
    given = list[Any]()

    def place_of(width: Any) -> int:
        given.append(width)
        return len(given) - 1

    places = map_leaves(place_of, pad_width)
    if not all(isinstance(width, int | np.integer) for width in given) or bool in map(type, given):
        raise Refused("pad is fused only for widths that are integers")
    widths = [
        as_shape(recording, [given[n] for n in pair])
        for pair in np.broadcast_to(places, (view.ndim, 2))
    ]
    if not isinstance(constant_values, int | float | complex):
        raise Refused("pad is fused only with one constant")
    shape = tuple(index.add(size, *ends) for size, ends in zip(view.shape, widths, strict=True))
    order = numpy_order(recording.symbols, shape, partial(np.pad, pad_width=1), view)
    if mode != "constant":
        if constant_values is not _ZERO:
            raise ValueError(f"mode {mode!r} takes no constant_values")
        return recording.copy(_extended(recording, view, widths, mode), order)
    padded = recording.empty(view.dtype, shape, order)
    constant, inside = np.array(pinned(constant_values))[()], padded
    # One pair of borders an axis, so that no element is written twice.
    for along, (size, (before, after)) in enumerate(zip(view.shape, widths, strict=True)):
        for start, width in ((0, before), (index.add(size, before), after)):
            set_view(recording, inside.slab(along, start, width), ..., constant)
        inside = inside.slab(along, before, size)
    set_view(recording, inside, ..., view)
    return padded


def _extended(recording: Recording, view: View, widths: list[Shape], mode: str) -> View:
    """Padded with the array's own elements, where no edge is wider than the array."""
    view = replace(recording.copy(view), scalar=False)
    for along, (before, after) in enumerate(widths):
        size = view.shape[along]
        if not all(recording.symbols.at_least(size, index.add(n, 1)) for n in (before, after)):
            raise Refused("a pad wider than its array is not fused")
        last = index.subtract(size, 1)
        # Where each edge starts in the array, and which way it goes.
        edges = {
            "edge": ((0, 0), (last, 0)),
            "wrap": ((index.subtract(size, before), 1), (0, 1)),
            "reflect": ((before, -1), (index.subtract(last, 1), -1)),
            "symmetric": ((index.subtract(before, 1), -1), (last, -1)),
        }[mode]
        pieces = [
            view.slab(along, start, width, step)
            for width, (start, step) in zip((before, after), edges, strict=True)
        ]
        view = RULES[np.concatenate](recording, [pieces[0], view, pieces[1]], along)
    return view


@traces(np.isclose)
def _isclose(
    recording: Recording,
    a: Any,
    b: Any,
    rtol: Any = 1e-5,
    atol: Any = 1e-8,
    equal_nan: bool = False,
) -> View:
    of = partial(call_ufunc, recording)
    finite: Any
    if type(b) in (int, float, complex, Number):  # Python's own tolerance stays weak.
        b = pinned(b) if isinstance(b, complex) else float(b)
        reach, finite = pinned(atol) + pinned(rtol) * abs(b), cmath.isfinite(b)
    else:
        b = as_view(recording, b)
        b = b if b.dtype.kind in "fc" else converted(recording, b, DType.F64)
        reach = of(np.add, atol, of(np.multiply, rtol, of(np.absolute, b)))
        finite = of(np.isfinite, b)
    near = of(np.less_equal, of(np.absolute, of(np.subtract, a, b)), reach)
    close = of(np.logical_or, of(np.logical_and, near, finite), of(np.equal, a, b))
    if equal_nan:
        return of(np.logical_or, close, of(np.logical_and, of(np.isnan, a), of(np.isnan, b)))
    return close


@traces(np.modf)
def _modf(recording: Recording, x: View, /) -> tuple[View, View]:
    if as_view(recording, x).dtype.kind != "f":
        raise Refused("modf is fused only for floats")

    def fraction(value: Expr) -> Expr:
        return op("copysign", op("where", op("isinf", value), 0, value - op("trunc", value)), value)

    return scalar_if_0d(elementwise(recording, fraction, x)), call_ufunc(recording, np.trunc, x)


@traces(np.frexp)
def _frexp(recording: Recording, x: View, /) -> tuple[View, ...]:
    if (view := as_view(recording, x)).dtype.kind != "f":
        raise Refused("frexp is fused only for floats")
    formulas = map(in_single_precision, (fraction_of, exponent_of))
    return tuple(scalar_if_0d(elementwise(recording, formula, view)) for formula in formulas)


@traces(np.fill_diagonal)
def _fill_diagonal(recording: Recording, a: View, val: Any) -> None:
    if type(a) is not View or a.ndim != 2 or as_view(recording, val).ndim > 1:
        raise Refused("fill_diagonal is traced only for a matrix, and a scalar or a vector")
    set_view(recording, replace(RULES[np.diagonal](recording, a), writeable=a.writeable), ..., val)


@traces(np.copyto)
def _copyto(
    recording: Recording, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True
) -> None:
    while type(src) is View and src.ndim > as_view(recording, dst).ndim:
        if not recording.symbols.equal(src.shape[0], ONE):
            raise ValueError("the source does not broadcast to the shape of the destination")
        src = sliced(recording, src, 0)
    # There is no `positive` of booleans.
    same = np.absolute if as_view(recording, src).dtype == DType.BOOL else np.positive
    if type(src) in (int, float, complex, Number):
        src = np.result_type(as_view(recording, dst).dtype.numpy, pinned(src)).type(pinned(src))
    call_ufunc(recording, same, src, out=dst, where=where, casting=casting)


@traces(np.count_nonzero)
def _count_nonzero(
    recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False
) -> View:
    view = as_view(recording, a)
    nonzero = call_ufunc(recording, np.not_equal, view, 0)
    counts = reduce_ufunc(recording, np.add, nonzero, axis, keepdims=keepdims)
    by_numpy = partial(np.count_nonzero, axis=pinned(axis), keepdims=keepdims)
    return recording.laid_out(counts, by_numpy, view)


def _skipping_nan(
    plain: Any, neutral: int, recording: Recording, a: Any, *rest: Any, **options: Any
) -> Any:
    view = as_view(recording, a)
    if view.dtype.kind in "fc":
        filled = elementwise(recording, lambda x: op("where", op("isnan", x), neutral, x), view)
        view = recording.laid_out(filled, np.copy, view)
    return RULES[plain](recording, view, *rest, **options)


for _name, _neutral in {"sum": 0, "prod": 1, "cumsum": 0, "cumprod": 1}.items():
    RULES[getattr(np, f"nan{_name}")] = partial(_skipping_nan, getattr(np, _name), _neutral)


def _counted(recording: Recording, view: View, axis: Any, keepdims: bool) -> View:
    """How many elements are not NaN."""
    known = call_ufunc(recording, np.equal, view, view)
    return _count_nonzero(recording, known, axis, keepdims=keepdims)


@traces(np.nanmean)
def _nanmean(recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    view = as_view(recording, a)
    if view.dtype.kind not in "fc":
        return RULES[np.mean](recording, view, axis, keepdims=keepdims)
    total = RULES[np.nansum](recording, view, axis, keepdims=keepdims)
    mean = call_ufunc(recording, np.divide, total, _counted(recording, view, axis, keepdims))
    by_numpy = partial(np.nanmean, axis=pinned(axis), keepdims=keepdims)
    return scalar_if_0d(recording.laid_out(converted(recording, mean, view.dtype), by_numpy, view))


def _nan_extreme(
    ufunc: np.ufunc, recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False
) -> View:
    view = as_view(recording, a)
    if view.dtype.kind != "f":
        return reduce_ufunc(recording, ufunc, view, axis, keepdims=keepdims)
    numbers = nan_as_worst(recording, ufunc, view)
    best = reduce_ufunc(recording, ufunc, numbers, axis, keepdims=keepdims)
    count = _counted(recording, view, axis, keepdims)
    return scalar_if_0d(RULES[np.where](recording, count, best, np.nan))


RULES[np.nanmax] = partial(_nan_extreme, np.maximum)
RULES[np.nanmin] = partial(_nan_extreme, np.minimum)


@traces(np.nan_to_num)
def _nan_to_num(recording: Recording, x: Any, *, nan: float = 0.0) -> View:
    view = as_view(recording, x)
    if view.dtype.kind == "c":
        raise Refused("nan_to_num is fused only for real numbers")
    if view.dtype.kind != "f":
        return scalar_if_0d(recording.laid_out(recording.copy(view), np.copy, view))
    most, filler = float(np.finfo(view.dtype.numpy).max), Const(pinned(nan), view.dtype)

    def finite(value: Expr) -> Expr:
        clamped = op("maximum", op("minimum", value, most), -most)
        return op("where", op("isnan", value), filler, clamped)

    return scalar_if_0d(recording.laid_out(elementwise(recording, finite, view), np.copy, view))


@traces(np.divmod)
def _divmod(recording: Recording, a: Any, b: Any, /) -> tuple[View, View]:
    return call_ufunc(recording, np.floor_divide, a, b), call_ufunc(recording, np.remainder, a, b)


@traces(np.result_type)
def _result_type(recording: Recording, *values: Any) -> Any:
    return np.result_type(*(x.dtype.numpy if isinstance(x, View) else pinned(x) for x in values))
