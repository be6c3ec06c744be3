"""Arrays that are functions of their own indices, for any size."""

import operator
from typing import Any

import numpy as np

from loopfold.adt import DType, Expr, Refused, cast, index
from loopfold.adt.intervals import Interval
from loopfold.tracing.constructors import as_shape, evaluate_now
from loopfold.tracing.containers import leaves
from loopfold.tracing.elementwise import call_ufunc, converted
from loopfold.tracing.formulas import op
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import RULES, as_python_integer, as_view, result_type, traces
from loopfold.tracing.sizes import ZERO
from loopfold.tracing.symbolic_numbers import as_size, is_python_number, number
from loopfold.tracing.views import Indices, View

_EXACT = Interval(-(2**23), 2**23)
"""Whole numbers that every type of 32 bits holds, with their differences."""


@traces(np.arange)
def _arange(recording: Recording, *args: Any, dtype: Any = None, **options: Any) -> Any:
    symbols, kind = recording.symbols, element_type(np.int64 if dtype is None else dtype)
    is_usual = not options and 1 <= len(args) <= 3 and kind.kind != "c" and kind.itemsize >= 4
    if is_usual and all(type(x) is not View or x.dtype is DType.I64 for x in args):
        args = tuple(as_python_integer(recording, x) for x in args)
    if is_usual and all(isinstance(x, int) for x in args) and kind.kind != "u":
        start, stop = (ZERO, *map(as_size, args[:2]))[-2:]
        step = operator.index(args[2]) if args[2:] else 1
        is_exact = kind is DType.I64 or all(symbols.expect_within(n, _EXACT) for n in (start, stop))
        if is_exact and 0 < abs(step) < _EXACT.high:
            span = index.subtract(*(stop, start)[:: np.sign(step)])
            count = index.ceil_divide(recording.count(span), abs(step))

            def element(at: Indices) -> Expr:
                return cast(index.add(index.multiply(step, *at), start), kind)

            return recording.compute(kind, (count,), [], element)
    if View in map(type, leaves((args, options))):
        raise Refused("the length of this numpy.arange depends on the values of an array")
    return evaluate_now(recording, np.arange, *args, dtype=dtype, **options)


@traces(np.eye)
def _eye(
    recording: Recording, N: Any, M: Any = None, k: Any = 0, dtype: Any = float, **options: Any
) -> Any:
    if options:
        return evaluate_now(recording, np.eye, N, M, k, dtype, **options)
    kind = element_type(dtype)
    shape, above = as_shape(recording, (N, N if M is None else M)), as_size(k)
    return recording.compute(
        kind, shape, [], lambda at: cast(op("equal", at[1], index.add(at[0], above)), kind)
    )


RULES[np.identity] = lambda recording, n, dtype=None: _eye(recording, n, dtype=dtype)


@traces(np.linspace)
def linspace(
    recording: Recording, start: Any, stop: Any, num: Any = 50, endpoint: Any = True, **options: Any
) -> Any:
    """NumPy's own steps, so that each point has the same bits."""
    ends: list[Any] = [x if is_python_number(x) else as_view(recording, x) for x in (start, stop)]
    arrays = [x for x in ends if type(x) is View]
    (count,) = as_shape(recording, [num])
    kind = element_type(result_type([*ends, 1.0]))
    is_plain = not options and not any(x.shape for x in arrays) and kind in (DType.F32, DType.F64)
    if not (is_plain and recording.symbols.expect_at_least(count, 2)):
        if View in map(type, leaves((start, stop))):
            raise Refused("linspace is fused only between two numbers")
        return evaluate_now(recording, np.linspace, start, stop, num, endpoint, **options)
    first, last = (converted(recording, as_view(recording, x), kind) for x in ends)
    steps = index.subtract(count, 1 if endpoint else 0)
    span = call_ufunc(recording, np.subtract, last, first)
    step = call_ufunc(recording, np.divide, span, number(recording.symbols, steps))

    def point(at: Any) -> Any:
        place, underflows = cast(at[0], kind), op("equal", step.at(()), 0)
        share = place / cast(steps, kind) * span.at(())
        inside = op("where", underflows, share, place * step.at(())) + first.at(())
        return op("where", op("equal", at[0], steps), last.at(()), inside) if endpoint else inside

    return recording.compute(kind, (count,), [first, last, span, step], point)


@traces(np.meshgrid)
def _meshgrid(
    recording: Recording, *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[View, ...]:
    views = [as_view(recording, x) for x in xi]
    if not copy or indexing not in ("xy", "ij") or any(view.ndim != 1 for view in views):
        raise Refused("meshgrid is fused only for copies of vectors")
    order = [*range(len(views))]
    order[:2] = order[:2][:: -1 if indexing == "xy" else 1]
    shape = [number(recording.symbols, views[n].shape[0]) for n in order]
    grids = (along(recording, view, order[n], len(views)) for n, view in enumerate(views))
    full = (grid if sparse else RULES[np.broadcast_to](recording, grid, shape) for grid in grids)
    return tuple(recording.copy(grid, tuple(sorted(order))) for grid in full)


def along(recording: Recording, vector: View, axis: int, rank: int) -> View:
    """A vector as one axis among others of one element."""
    key = tuple(slice(None) if n == axis else None for n in range(rank))
    return RULES[operator.getitem](recording, vector, key)  # type: ignore[no-any-return]


@traces(np.ix_)
def _ix(recording: Recording, *args: Any) -> tuple[View, ...]:
    views = [as_view(recording, x) for x in args]
    if not all(view.ndim == 1 and view.dtype.kind in "iu" for view in views):
        raise Refused("numpy.ix_ is traced only for vectors of integers")
    return tuple(along(recording, view, n, len(views)) for n, view in enumerate(views))


def _joined(table: Any, recording: Recording, key: Any) -> Any:
    """`numpy.r_[key]`, or `numpy.c_[key]`."""
    items = list(key) if type(key) is tuple else [key]
    if str in map(type, items):
        raise Refused("numpy.r_ and numpy.c_ are traced only without a string")
    items = [_of_slice(recording, x) if type(x) is slice else x for x in items]
    views = [as_view(recording, x) for x in items]
    operands = [x if is_python_number(x) else view for x, view in zip(items, views, strict=True)]
    dtype = result_type(operands)
    arrays = (x if type(x) is View else RULES[np.full](recording, 1, x, dtype) for x in operands)
    parts = [RULES[np.atleast_1d](recording, array) for array in arrays]
    if table is np.c_:
        parts = [part if part.ndim > 1 else along(recording, part, 0, 2) for part in parts]
    return RULES[np.concatenate](recording, parts, -1 if table is np.c_ else 0)


def _of_slice(recording: Recording, part: slice) -> Any:
    if _is_of_integers(part):
        return _arange(recording, number(recording.symbols, _start(part)), part.stop)
    return _evaluated(np.r_, recording, part)


def _start(part: slice) -> Expr:
    return ZERO if part.start is None else as_size(part.start)


def _is_of_integers(part: Any) -> bool:
    ends = (0 if part.start is None else part.start, part.stop) if type(part) is slice else [None]
    return all(x.__class__ is int for x in ends) and part.step is None


def _evaluated(table: Any, recording: Recording, key: Any) -> Any:
    ends = ((x.start, x.stop, x.step) for x in leaves(key) if type(x) is slice)
    if any(getattr(type(end), "is_tracer", False) for each in ends for end in each):
        raise Refused("the size of a grid depends on the values of an array")
    return evaluate_now(recording, table.__getitem__, key)


def _grid(table: Any, recording: Recording, key: Any) -> Any:
    """`numpy.mgrid[key]`, or `numpy.ogrid[key]`."""
    symbols = recording.symbols
    if type(key) is not tuple or not all(
        _is_of_integers(part) and symbols.expect_at_least(as_size(part.stop), _start(part))
        for part in key
    ):
        return _evaluated(table, recording, key)
    vectors = [_of_slice(recording, part) for part in key]
    grids = _meshgrid(recording, *vectors, sparse=table is np.ogrid, indexing="ij")
    return grids if table is np.ogrid else RULES[np.stack](recording, grids)


INDEXED = {id(np.r_): _joined, id(np.c_): _joined, id(np.mgrid): _grid, id(np.ogrid): _grid}
"""The rules of what NumPy has its users index, and not call. Each takes that object first."""
