"""Counting into bins, where the number of them is known before the kernel runs."""

from typing import Any

import numpy as np

from loopfold.adt import DType, Expr, Refused, cast, index
from loopfold.tracing.constructors import as_shape
from loopfold.tracing.elementwise import call_ufunc, converted
from loopfold.tracing.formulas import clamped, conjunction, op
from loopfold.tracing.masks import doubt_if_none
from loopfold.tracing.operations import Element, Scatter
from loopfold.tracing.ranges import linspace
from loopfold.tracing.recording import Recording
from loopfold.tracing.rules import RULES, as_view, traces
from loopfold.tracing.sizes import ONE
from loopfold.tracing.symbolic_numbers import is_python_number
from loopfold.tracing.views import UNKNOWN_LENGTH, Indices, Selection, View

_MOST_BINS = 2**16


def _tally(
    recording: Recording, count: Expr, dtype: DType, places: View, term: Element, *reads: View
) -> View:
    """The sum of the terms, as a `dtype`, at each of `count` places."""
    totals: View = RULES[np.zeros](recording, count, dtype.numpy)

    def total(at: Indices) -> Expr:
        return totals.at((clamped(cast(places.at(at), DType.I64), 0, index.subtract(count, 1)),))

    def increased(at: Indices) -> Expr:
        return total(at) + cast(term(at), dtype)

    recording.before_write(totals)
    recording.record(Scatter(totals, (totals, places, *reads), increased, places.shape, total))
    return totals


def _bins_for(recording: Recording, places: View, minlength: Any) -> Expr:
    """An item beyond `minlength` would lengthen the result, and leaves the call to NumPy."""
    (count,) = as_shape(recording, [minlength])
    if not recording.symbols.expect_at_least(count, 1):
        raise Refused("the length of bincount's result depends on its values; give minlength=")
    if places.ndim != 1 or not np.can_cast(places.dtype.numpy, np.int64):
        raise Refused("bincount is traced only for a vector of integers")

    def is_outside(at: Indices) -> Expr:
        place = cast(places.at(at), DType.I64)
        return op("logical_or", op("less", place, 0), op("greater_equal", place, count))

    recording.doubt(places.shape, [places], is_outside)
    return count


@traces(np.bincount)
def _bincount(recording: Recording, x: Any, /, weights: Any = None, minlength: Any = 0) -> View:
    places, symbols = as_view(recording, x), recording.symbols
    count = _bins_for(recording, places, minlength)
    if weights is None:
        return _tally(recording, count, DType.I64, places, lambda _: ONE)
    terms, (length,) = as_view(recording, weights), places.shape
    if terms.ndim != 1 or not symbols.expect_equal(terms.shape[0], length):
        raise ValueError("the weights and the items of bincount differ in length")
    if terms.dtype.kind == "c":
        raise TypeError("the weights of bincount cannot be complex")
    if not symbols.expect_at_least(length, 1):  # NumPy then gives integers.
        raise Refused("bincount is not traced for no items")
    return _tally(recording, count, DType.F64, places, terms.at, terms)


def bincount_of_selection(
    recording: Recording, x: Any, /, weights: Any = None, minlength: Any = 0
) -> View:
    """`bincount(x[mask], weights[mask])`. What is left out adds zero to the first bin."""
    given = [x] if weights is None else [x, weights]
    if not all(type(s) is Selection and s.chosen == x.chosen and s.view.ndim == 1 for s in given):
        raise Refused(UNKNOWN_LENGTH)
    places, *terms = (RULES[np.where](recording, x.mask, s.view, False) for s in given)
    if not terms:
        count = _bins_for(recording, places, minlength)
        return _tally(recording, count, DType.I64, places, x.mask.at, x.mask)
    doubt_if_none(recording, x.mask)  # NumPy then gives integers.
    return _bincount(recording, places, terms[0], minlength)


@traces(np.histogram)
def _histogram(
    recording: Recording, a: Any, bins: Any = 10, range: Any = None, density: Any = None
) -> tuple[View, View]:
    """As in NumPy, a bin is estimated, and then corrected by a look at its two edges."""
    view = as_view(recording, a)
    is_usual = view.dtype.kind in "iuf" and view.dtype is not DType.F16
    if bins.__class__ is not int or not 1 <= bins <= _MOST_BINS or not is_usual:
        raise Refused("a histogram is fused only for a number of equal bins")
    if range is not None and not (len(range) == 2 and all(map(is_python_number, range))):
        raise Refused("a histogram is fused only for a range of two Python numbers")
    (count,), kind = as_shape(recording, bins), view.dtype if view.dtype.kind == "f" else DType.F64
    if range is None:
        range = [RULES[extreme](recording, view) for extreme in (np.min, np.max)]
    elif kind is not DType.F64:
        raise Refused("the edges of a histogram are fused only in the type of its range")
    first, last = (converted(recording, as_view(recording, end), kind) for end in range)
    edges = linspace(recording, first, last, bins + 1)
    width = call_ufunc(recording, np.subtract, last, first)
    scale = call_ufunc(recording, np.divide, bins, width)

    def is_unusual(_: Indices) -> Expr:
        """No width, bins so narrow that an estimate may be far off, or a NaN or an infinity."""
        size = op("maximum", op("absolute", first.at(())), op("absolute", last.at(())))
        is_wide = op("less", size * scale.at(()), 1 / 16 / float(np.finfo(kind.numpy).eps))
        is_small = op("less", size, 2.0**52 if view.dtype.kind != "f" else 1e30)
        has_width = op("greater", width.at(()), 1e-30)
        return op("logical_not", conjunction(is_wide, is_small, has_width))

    recording.doubt((), [first, last, width, scale], is_unusual)

    def is_inside(at: Indices) -> Expr:
        x = cast(view.at(at), kind)
        return conjunction(op("greater_equal", x, first.at(())), op("less_equal", x, last.at(())))

    def place(at: Indices) -> Expr:
        x = cast(view.at(at), kind)
        estimate = op("where", is_inside(at), (x - first.at(())) * scale.at(()), 0)
        near = clamped(cast(estimate, DType.I64), 0, index.subtract(count, 1))
        below = op("less", x, edges.at((near,)))
        above = op("greater_equal", x, edges.at((near + 1,)))
        return near - cast(below, DType.I64) + cast(above, DType.I64)

    places = recording.compute(DType.I64, view.shape, [view, first, last, scale, edges], place)
    counts = _tally(recording, count, DType.I64, places, is_inside, view, first, last)
    if density:
        widths = converted(recording, RULES[np.diff](recording, edges), DType.F64)
        shares = call_ufunc(recording, np.divide, counts, widths)
        counts = call_ufunc(recording, np.divide, shares, RULES[np.sum](recording, counts))
    return counts, edges
