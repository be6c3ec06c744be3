"""Library functions that a gradient traces as a few lines of others, which have derivatives.

`jit` calls the library instead, to keep its rounding. A form takes the traced NumPy as `xp`, and
gives NotImplemented for what it does not cover.
"""

import inspect
import operator
import sys
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from loopfold.tracing.containers import leaves
from loopfold.tracing.recording import Recording


def _average(
    xp: Any, a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False
) -> Any:
    if weights is None:
        return xp.mean(a, axis, keepdims=keepdims)
    a, w = xp.asarray(a), xp.asarray(weights)
    if w.shape != a.shape:
        if not isinstance(axis, int) or w.shape != (a.shape[axis],):
            return NotImplemented
        w = w[tuple(slice(None) if n == axis % a.ndim else None for n in range(a.ndim))]
    w = w.astype(np.result_type(a.dtype, w.dtype))
    return xp.sum(a * w, axis, keepdims=keepdims) / xp.sum(w, axis, keepdims=keepdims)


def _median(xp: Any, a: Any, axis: Any = None) -> Any:
    if isinstance(axis, tuple | list):
        return NotImplemented
    ranked = xp.sort(xp.ravel(a) if axis is None else xp.moveaxis(xp.asarray(a), axis, 0), 0)
    count, last = ranked.shape[0], ranked[-1]
    return xp.where(xp.isnan(last), last, ranked[(count - 1) // 2] / 2 + ranked[count // 2] / 2)[()]


def _cov(xp: Any, m: Any, y: Any = None, rowvar: Any = True) -> Any:
    given = [xp.asarray(x) for x in (m, y) if x is not None]
    if not rowvar and any(x.ndim == 2 and x.shape[0] == 1 for x in given):
        return NotImplemented  # NumPy's versions differ.
    rows = xp.vstack([x if rowvar else x.T for x in given]).astype(np.float64)
    rows = rows - rows.mean(1, keepdims=True)
    return xp.squeeze(rows @ rows.T / (rows.shape[1] - 1))


def _corrcoef(xp: Any, x: Any, y: Any = None, rowvar: Any = True) -> Any:
    if (c := _cov(xp, x, y, rowvar)) is NotImplemented or not c.ndim:
        return NotImplemented
    spread = xp.sqrt(xp.diagonal(c))
    return c / spread[:, None] / spread


def _polyval(xp: Any, p: Any, x: Any) -> Any:
    x = xp.asarray(x)
    return reduce(lambda y, coefficient: y * x + coefficient, xp.asarray(p), xp.zeros_like(x))


def _interp(traced: Any, x: Any, xp: Any, fp: Any) -> Any:
    x, knots, values = (traced.asarray(each, np.float64) for each in (x, xp, fp))
    if knots.ndim != 1 or knots.shape != values.shape:
        return NotImplemented
    i = traced.clip(traced.searchsorted(knots, x, "right") - 1, 0, knots.shape[0] - 2)
    inside = values[i] + (x - knots[i]) * ((values[i + 1] - values[i]) / (knots[i + 1] - knots[i]))
    inside = traced.where(x >= knots[-1], values[-1], inside)
    return traced.where(x < knots[0], values[0], inside)[()]


def _trapezoid(xp: Any, y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = xp.moveaxis(xp.asarray(y), axis, -1)
    if (x is not None and (x := xp.asarray(x)).ndim not in (1, y.ndim)) or xp.ndim(dx):
        return NotImplemented
    if x is not None:
        dx = xp.diff(x if x.ndim == 1 else xp.moveaxis(x, axis, -1))
    return xp.sum(dx * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


def _gradient(xp: Any, f: Any, /, *steps: Any, axis: Any = None) -> Any:
    f = xp.asarray(f)
    axes = range(f.ndim) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
    steps = (steps or (1.0,)) * (1 if steps[1:] else len(axes))
    if f.dtype.kind != "f" or any(map(xp.ndim, steps)) or any(f.shape[n] < 2 for n in axes):
        return NotImplemented
    slopes = []
    for n, step in zip(axes, steps, strict=True):
        g = xp.moveaxis(f, n, 0)
        rises = xp.concatenate([g[1:2] - g[:1], (g[2:] - g[:-2]) / 2, g[-1:] - g[-2:-1]])
        slopes.append(xp.moveaxis((rises / step).astype(f.dtype), 0, n))
    return tuple(slopes) if slopes[1:] else slopes[0]


def _cross(xp: Any, a: Any, b: Any) -> Any:
    a, b = xp.asarray(a), xp.asarray(b)
    if not a.shape[-1:] == b.shape[-1:] == (3,):
        return NotImplemented
    pairs = (1, 2), (2, 0), (0, 1)
    return xp.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], -1)


def _matrix_power(xp: Any, a: Any, n: Any) -> Any:
    if (n := operator.index(n)) < 1:
        return NotImplemented
    if n == 1:
        return xp.asarray(a)
    half = _matrix_power(xp, a, n // 2)
    return half @ half @ a if n % 2 else half @ half


def _shifted(xp: Any, x: Any, axis: Any) -> tuple[Any, Any]:
    """x less its greatest element, so that `exp` cannot overflow, and that element."""
    top = xp.max(x, axis, keepdims=True)
    top = xp.where(xp.isfinite(top), top, 0)
    return xp.asarray(x) - top, top


def _logsumexp(xp: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    shifted, top = _shifted(xp, a, axis)
    total = xp.log(xp.sum(xp.exp(shifted), axis, keepdims=True)) + top
    return total if keepdims else xp.squeeze(total, axis)[()]


def _log_softmax(xp: Any, x: Any, axis: Any = None) -> Any:
    shifted, _ = _shifted(xp, x, axis)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis, keepdims=True))


def _softmax(xp: Any, x: Any, axis: Any = None) -> Any:
    weights = xp.exp(xp.asarray(x) - xp.max(x, axis, keepdims=True))
    return weights / xp.sum(weights, axis, keepdims=True)


_OF_NUMPY: dict[Any, Callable[..., Any]] = {
    np.average: _average,
    np.median: _median,
    np.cov: _cov,
    np.corrcoef: _corrcoef,
    np.polyval: _polyval,
    np.interp: _interp,
    np.trapezoid: _trapezoid,
    np.gradient: _gradient,
    np.cross: _cross,
    np.linalg.matrix_power: _matrix_power,
    np.linalg.multi_dot: lambda xp, arrays: reduce(xp.dot, arrays),
    np.vecdot: lambda xp, a, b, /: (xp.expand_dims(a, -2) @ xp.expand_dims(b, -1))[..., 0, 0],
    np.trace: lambda xp, a, offset=0, axis1=0, axis2=1: xp.sum(
        xp.diagonal(a, offset, axis1, axis2), -1
    ),
    np.append: lambda xp, arr, values, axis=None: xp.concatenate(
        [xp.ravel(x) if axis is None else x for x in (arr, values)], axis or 0
    ),
}
_OF_SCIPY: dict[str, Callable[..., Any]] = {
    "logsumexp": _logsumexp,
    "log_softmax": _log_softmax,
    "softmax": _softmax,
    "log_expit": lambda xp, x: -xp.logaddexp(0, -xp.asarray(x)),
}


def or_its_form(recording: Recording, function: Any, usual: Any, /, *args: Any, **kw: Any) -> Any:
    """Call `usual`, unless a gradient is being traced and the function has a form for the call."""
    form = form_of(function) if recording.open_gradients else None
    if not (form and _takes_real_floats(args, kw) and _fits(form, (None, *args), kw)):
        return usual(*args, **kw)
    result = form(recording.namespace(), *args, **kw)
    return usual(*args, **kw) if result is NotImplemented else result


def form_of(function: Any) -> Callable[..., Any] | None:
    """SciPy's are known by name, so that it is never imported."""
    name = getattr(function, "__name__", "")
    if name in _OF_SCIPY and getattr(sys.modules.get("scipy.special"), name, None) is function:
        return _OF_SCIPY[name]
    return _OF_NUMPY.get(function)


def _takes_real_floats(*values: Any) -> bool:
    given = leaves(values)
    kinds = {x.dtype.kind for x in given if hasattr(type(x), "dtype")}
    kinds |= {"f" if isinstance(x, float) else "c" for x in given if isinstance(x, float | complex)}
    return "f" in kinds and "c" not in kinds


def _fits(form: Callable[..., Any], args: Any, keywords: Any) -> bool:
    try:
        inspect.signature(form).bind(*args, **keywords)
    except TypeError:
        return False
    return True
