"""Python's own functions, on numbers that the kernel computes."""

import builtins
import cmath
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from loopfold.adt import DType, Expr, Refused, cast
from loopfold.tracing.control.either import cases_of
from loopfold.tracing.control.growing import Growing
from loopfold.tracing.formulas import op
from loopfold.tracing.libm_calls import by_libm
from loopfold.tracing.python_arithmetic import as_type, finite, whole
from loopfold.tracing.recording import Recording
from loopfold.tracing.sizes import Uncapturable
from loopfold.tracing.symbolic_numbers import expression, is_python_number, number, pinned
from loopfold.tracing.tracer import Tracer, view_of

_REAL = {
    **{name: name for name in "sqrt cbrt exp exp2 expm1 log2 log10 log1p erf erfc".split()},  # noqa: SIM905
    **{name: name for name in "sin cos tan sinh cosh tanh hypot fmod".split()},  # noqa: SIM905
    **{f"a{name}": f"arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()},  # noqa: SIM905
    "pow": "power",
}
_TOTAL = {"fabs": "absolute", **{name: name for name in ("copysign", "isnan", "isinf", "isfinite")}}
_NATURAL, NO_ITEM = object(), object()
_SUMS_WITH_CARE = bool(sum([1e100, 1.0, -1e100]))
"""From version 3.12 on, Python sums its own floats more carefully than it adds them."""


def _value(recording: Recording, x: Any) -> Expr:
    if type(x) is Tracer and not x.ndim:
        return recording.number_in(view_of(x))
    if is_python_number(x) or isinstance(x, np.number):
        return expression(x if is_python_number(x) else x.item())
    raise Refused("Python needs the values of an array")


def _of_floats(
    formula: Callable[..., Expr], checked: bool, recording: Recording, *args: Any
) -> Any:
    result = by_libm(formula(*(as_type(_value(recording, x), DType.F64) for x in args)))
    return number(recording.symbols, finite(recording.symbols, result) if checked else result)


def _of_complex(formula: Callable[[Expr], Expr], recording: Recording, z: Any, /) -> Any:
    result = by_libm(formula(as_type(_value(recording, z), DType.C128)))
    return number(recording.symbols, finite(recording.symbols, result))


def _complex(recording: Recording, x: Any, *y: Any) -> Any:
    if not y:
        return number(recording.symbols, as_type(_value(recording, x), DType.C128))
    if type(x) is Tracer and not view_of(x).scalar:
        raise Refused("Python would take the real part of `complex` as a complex number")
    return _of_floats(partial(op, "from_parts"), False, recording, x, *y)


def _rounded(how: str, recording: Recording, x: Any, /) -> Any:
    value = _value(recording, x)
    if how != "int" and value.dtype.kind in "iu" and type(x) is Tracer and how != "rint":
        value = cast(value, DType.F64)  # `math` has NumPy's integers converted first.
    is_float = value.dtype.kind == "f" and how != "int"
    return number(
        recording.symbols, whole(recording.symbols, op(how, value) if is_float else value)
    )


def _having(method: str, x: Any) -> Any:
    """Arrays, and some of NumPy's scalars, lack the method that Python would call."""
    if not hasattr(x.__class__, method):
        raise TypeError(f"type {x.__class__.__name__} doesn't define {method} method")
    return x


def _round(recording: Recording, x: Any, digits: Any = None, /) -> Any:
    _having("__round__", x)
    if digits is None:
        return _rounded("rint", recording, x)
    return x.round(digits) if type(x) is Tracer else round(x, digits)


def _log(recording: Recording, x: Any, base: Any = _NATURAL, /) -> Any:
    if base is _NATURAL:
        return _of_floats(partial(op, "log"), True, recording, x)
    log = recording.flow.callee(math.log)
    return log(x) / log(base)


def _better(is_max: bool, recording: Recording, a: Any, b: Any) -> Any:
    are_scalars = all(type(x) is Tracer and view_of(x).scalar for x in (a, b))
    if are_scalars and a.dtype == b.dtype and a.dtype.kind in "iu":
        return (np.maximum if is_max else np.minimum)(a, b)
    return recording.flow.choose(b > a if is_max else b < a, lambda: b, lambda: a)


def _extreme(is_max: bool, recording: Recording, *args: Any) -> Any:
    better = partial(_better, is_max, recording)
    if len(args) == 1 and type(args[0]) in (Tracer, Growing):
        return recording.flow.fold(better, args[0], args[0][0])
    items = list(args[0]) if len(args) == 1 else args
    return reduce(better, items) if items else max(items)


def _sum(recording: Recording, items: Any, /, start: Any = 0) -> Any:
    if type(items) in (Tracer, Growing):
        return recording.flow.fold(partial(feed, recording, sum), items, start)
    items = [sum((), start), *items]  # It raises for a string.
    if _SUMS_WITH_CARE and any(x.__class__ is float for x in items[1:]):
        return sum(map(pinned, items[1:]), pinned(start))
    return reduce(lambda a, b: a + b, items)


def _until(answer: bool, recording: Recording, items: Any, /) -> Any:
    """`any` or `all`."""
    if type(items) is Tracer and items.ndim == 1:
        return recording.flow.truth(items.any() if answer else items.all())
    if type(items) not in (list, tuple, Growing):
        return any(items) if answer else all(items)
    flow, combine = recording.flow, operator.or_ if answer else operator.and_
    fold = flow.fold if type(items) is Growing else reduce
    return fold(lambda total, item: combine(total, flow.truth(item)), items, not answer)


def feed(recording: Recording, function: Any, total: Any, item: Any) -> Any:
    """One step of one of the builtins `ON_SEVERAL`, given its total so far."""
    if function in (any, all):
        return recording.flow.truth(item)
    if function is not sum:
        flow, better = recording.flow, partial(_better, function is max, recording)
        is_first = flow.is_same(total, NO_ITEM)
        return flow.choose(is_first, lambda: item, lambda: better(flow.bound(total, NO_ITEM), item))
    if _SUMS_WITH_CARE and any(
        type(x) is not Tracer and isinstance(x, float) for _, x in cases_of(item)
    ):
        raise Uncapturable("Python sums its floats more carefully than a kernel would")
    return total + item


ON_NUMBERS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(math, name): partial(_of_floats, partial(op, row), name in _REAL)
        for name, row in (_REAL | _TOTAL).items()
    },
    **{getattr(math, name): partial(_rounded, name) for name in ("floor", "ceil")},
    **{
        f: partial(_of_complex, partial(op, f.__name__)) for f in (cmath.exp, cmath.sqrt, cmath.log)
    },
    cmath.phase: partial(_of_complex, lambda z: op("arctan2", op("imag", z), op("real", z))),
    builtins.complex: _complex,
    math.trunc: lambda recording, x, /: _rounded("int", recording, _having("__trunc__", x)),
    math.log: _log,
    math.radians: partial(_of_floats, lambda x: x * (math.pi / 180), False),
    math.degrees: partial(_of_floats, lambda x: x * (180 / math.pi), False),
    builtins.int: partial(_rounded, "int"),
    builtins.round: _round,
    builtins.float: partial(_of_floats, lambda x: x, False),
    builtins.bool: lambda recording, x: recording.flow.truth(x),
}
"""These take the Recording first, and are used where an argument is known only to the kernel."""
ON_SEVERAL: dict[Any, Callable[..., Any]] = {
    builtins.max: partial(_extreme, True),
    builtins.min: partial(_extreme, False),
    builtins.any: partial(_until, True),
    builtins.all: partial(_until, False),
    builtins.sum: _sum,
}
"""These are used for any arguments."""
