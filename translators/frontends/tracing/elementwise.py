"""Ufuncs, and the other functions that work element by element."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopfold.adt import Const, DType, Expr, Load, OpCall, Refused, Tensor, cast
from loopfold.adt.dtypes import from_numpy
from loopfold.translators.frontends.promotion import Weak, apply_ufunc, common_type, convert
from loopfold.translators.frontends.tracing.numbers import Number, expression, pinned
from loopfold.translators.frontends.tracing.recording import Element, Recording, element_type
from loopfold.translators.frontends.tracing.rules import as_view, scalar_if_0d, traces
from loopfold.translators.frontends.tracing.sizes import ONE, Shape
from loopfold.translators.frontends.tracing.views import View

Formula = Callable[..., Expr]
"""One element of a result, from one element of each operand."""

_ANY_ELEMENT = {dtype: Load(Tensor("element", dtype)) for dtype in DType}


def broadcast(recording: Recording, shapes: Sequence[Shape]) -> Shape:
    """The shape that the given ones broadcast to."""
    if len(set(shapes)) == 1:
        return shapes[0]
    symbols = recording.symbols
    rank = len(np.broadcast_shapes(*map(symbols.concrete, shapes)))
    result = []
    for axis in range(-rank, 0):
        sizes = [s[axis] for s in shapes if len(s) >= -axis and s[axis] is not ONE] or [ONE]
        widest = max(sizes, key=lambda size: symbols.value(size) != 1)
        for size in sizes:
            if not symbols.equal(size, widest):
                symbols.pin(size)  # It broadcasts only because it is 1 in this call.
        result.append(widest)
    return tuple(result)


def check_fits(recording: Recording, shapes: Sequence[Shape], target: Shape) -> None:
    """Raise unless the shapes broadcast to the target's."""
    joint = broadcast(recording, [target, *shapes])
    if recording.symbols.concrete(joint) != recording.symbols.concrete(target):
        raise ValueError("the operands do not broadcast to the shape of the output")


def as_operands(recording: Recording, values: Sequence[Any]) -> list[Any]:
    """Each value as a View, or as a scalar that `promotion` can type."""
    operands = [_operand(recording, value) for value in values]
    typed = [x.dtype for x in operands if isinstance(x, View | Expr)]
    if any(dtype.kind in "iu" and dtype != DType.I64 for dtype in typed):
        # Whether a Python integer fits a narrow type depends on its value.
        pairs = zip(values, operands, strict=True)
        return [pinned(v) if isinstance(x, Weak) and isinstance(v, int) else x for v, x in pairs]
    return operands


def _operand(recording: Recording, value: Any) -> Any:
    if type(value) is Number:
        return Weak(expression(value))
    if type(value) in (bool, int, float):
        return value
    if isinstance(value, np.generic):
        return Const(value.item(), element_type(value.dtype))
    return as_view(recording, value)


def _sample(operand: Any) -> Any:
    return _ANY_ELEMENT[operand.dtype] if isinstance(operand, View) else operand


def _element(formula: Formula, operands: Sequence[Any]) -> Element:
    return lambda at: formula(*[x.at(at) if isinstance(x, View) else x for x in operands])


def elementwise(recording: Recording, formula: Formula, *values: Any) -> View:
    """A new array, of the formula over the broadcast values."""
    operands = as_operands(recording, values)
    views = [x for x in operands if isinstance(x, View)]
    dtype = formula(*map(_sample, operands)).dtype
    shape = broadcast(recording, [view.shape for view in views] or [()])
    return recording.compute(dtype, shape, views, _element(formula, operands))


def assign(
    recording: Recording, target: View, formula: Formula, *values: Any, casting: Any = "unsafe"
) -> View:
    """Store the formula over the broadcast values in an array that exists."""
    if not isinstance(target, View) or target.scalar:
        raise Refused("it writes to something that is not a traced array")
    operands = as_operands(recording, values)
    views = [x for x in operands if isinstance(x, View)]
    dtype = formula(*map(_sample, operands)).dtype
    if not np.can_cast(dtype.numpy, target.dtype.numpy, casting):
        raise TypeError(f"cannot cast {dtype.numpy} to {target.dtype.numpy} by rule {casting!r}")
    check_fits(recording, [view.shape for view in views], target.shape)
    element = _element(formula, operands)
    recording.write(target, views, lambda at: cast(element(at), target.dtype))
    return target


def call_ufunc(
    recording: Recording,
    ufunc: np.ufunc,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> View:
    """`ufunc(*inputs)`."""
    if casting not in ("same_kind", "unsafe"):
        raise Refused(f"casting={casting!r} is not traced")
    if out is None and len(inputs) == ufunc.nin + 1:
        inputs, out = inputs[:-1], inputs[-1]
    if ufunc is np.power:
        inputs = (inputs[0], pinned(inputs[1]))
    formula = _ufunc_formula(ufunc, dtype, casting)
    (out,) = out if type(out) is tuple else (out,)
    if out is None and where is True:
        try:
            return scalar_if_0d(elementwise(recording, formula, *inputs))
        except Refused:
            _raise_as_numpy_would(ufunc, inputs, dtype)
            raise
    if where is True:
        return assign(recording, out, formula, *inputs, casting=casting)
    if out is None or as_view(recording, where).dtype != DType.BOOL:
        raise Refused("where= is traced only as a boolean mask, and with out=")
    if not np.can_cast(
        elementwise(recording, formula, *inputs).dtype.numpy, out.dtype.numpy, casting
    ):
        raise TypeError(f"cannot cast the result to {out.dtype.numpy}")

    def masked(mask: Any, old: Expr, *operands: Any) -> Expr:
        new = cast(formula(*operands), old.dtype)
        return OpCall("where", (convert(mask, DType.BOOL), new, old))

    return assign(recording, out, masked, where, out, *inputs)


def _raise_as_numpy_would(ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any) -> None:
    """Tell the user's mistake, such as a literal that does not fit, from a gap in loopfold."""
    models = [np.ones(1, x.dtype.numpy) if type(x) is View else pinned(x) for x in inputs]
    with np.errstate(all="ignore"):
        ufunc(*models, dtype=dtype)


def _ufunc_formula(ufunc: np.ufunc, dtype: Any, casting: Any) -> Formula:
    plain: Formula = _FORMULAS.get(ufunc, lambda *operands: apply_ufunc(ufunc, operands))
    if dtype is None:
        return plain

    def in_type(*operands: Any) -> Expr:
        given = [x.dtype.numpy if isinstance(x, Expr) else type(_literal(x)) for x in operands]
        signature = (*[None] * ufunc.nin, np.dtype(dtype))
        *types, _ = ufunc.resolve_dtypes((*given, None), signature=signature, casting=casting)
        return plain(*(convert(x, element_type(t)) for x, t in zip(operands, types, strict=True)))

    return in_type


def _literal(operand: Any) -> Any:
    """A literal that promotes as the weak operand does."""
    return operand.value.dtype.numpy.type(0).item() if isinstance(operand, Weak) else operand


def _multiply(a: Expr, b: Expr) -> Expr:
    return OpCall("multiply", (a, b))


def _power(base: Any, exponent: Any) -> Expr:
    general = apply_ufunc(np.power, [base, exponent])
    assert isinstance(general, OpCall)
    x = general.args[0]
    power: Any = exponent.value if isinstance(exponent, Const) else exponent
    known = isinstance(power, int | float)
    if x.dtype.kind == "i" and (power < 0 if known else exponent.dtype.kind == "i"):
        raise Refused("an integer is raised to a power that may be negative")
    match power if known else None:
        case 1:
            return x
        case 2:
            return _multiply(x, x)
        case 3:  # This and the next are within 2 ulp, and far quicker than the general power.
            return _multiply(_multiply(x, x), x)
        case 4:
            return _multiply(_multiply(x, x), _multiply(x, x))
        case 0.5:
            return OpCall("sqrt", (x,))
        case -1:
            return OpCall("divide", (Const(1, x.dtype), x))
    return general


def _float_formula(ufunc: np.ufunc, formula: Formula) -> Formula:
    """A formula over operands that have the float type of the ufunc's own loop."""

    def typed(*operands: Any) -> Expr:
        given = [x.dtype.numpy if isinstance(x, Expr) else type(_literal(x)) for x in operands]
        dtype = from_numpy(ufunc.resolve_dtypes((*given, None))[-1])
        if dtype is None or dtype.kind != "f":
            raise Refused(f"{ufunc.__name__} is traced only for float32 and float64")
        return formula(*(convert(x, dtype) for x in operands))

    return typed


def _scaled_as(ufunc: np.ufunc) -> Formula:
    return lambda x: _multiply(x, Const(ufunc(x.dtype.numpy.type(1)).item(), x.dtype))


_ON_FLOATS: dict[np.ufunc, Formula] = {
    np.reciprocal: lambda x: OpCall("divide", (Const(1, x.dtype), x)),
    **{ufunc: _scaled_as(ufunc) for ufunc in (np.deg2rad, np.radians, np.rad2deg, np.degrees)},
}
_FORMULAS: dict[np.ufunc, Formula] = {
    np.power: _power,
    **{ufunc: _float_formula(ufunc, formula) for ufunc, formula in _ON_FLOATS.items()},
}


def power_operator(recording: Recording, base: Any, exponent: Any, out: Any = None) -> View:
    """`base ** exponent`, which is not quite `numpy.power`."""
    exponent = pinned(exponent)
    if isinstance(base, View) and type(exponent) in (int, float):
        if base.scalar and exponent == 0.5:  # A scalar's power differs from sqrt at -inf and -0.
            root = elementwise(recording, lambda x: apply_ufunc(np.power, [x, 0.5]), base)
            return scalar_if_0d(root)
        if base.dtype == DType.BOOL:
            raise Refused("the type of a power of booleans depends on NumPy's version")
    return call_ufunc(recording, np.power, base, exponent, out=out)


def converted(recording: Recording, view: View, dtype: DType) -> View:
    """A copy in another type."""
    return elementwise(recording, lambda x: cast(x, dtype), view)


@traces(np.where)
def _where(recording: Recording, condition: Any, x: Any, y: Any, /) -> View:
    def choose(test: Any, a: Any, b: Any) -> Expr:
        dtype = common_type([a, b])
        return OpCall("where", (convert(test, DType.BOOL), convert(a, dtype), convert(b, dtype)))

    return elementwise(recording, choose, condition, x, y)


@traces(np.clip)
def _clip(
    recording: Recording,
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> View:
    low, high = (min, max) if a_min is None and a_max is None else (a_min, a_max)
    bounds = {op: x for op, x in (("maximum", low), ("minimum", high)) if x is not None}

    def clamp(x: Any, *limits: Any) -> Expr:
        dtype = common_type([x, *limits])
        result = convert(x, dtype)
        for op, limit in zip(bounds, limits, strict=True):
            result = OpCall(op, (result, convert(limit, dtype)))
        return result

    values = (as_view(recording, a), *bounds.values())
    if out is None:
        return scalar_if_0d(elementwise(recording, clamp, *values))
    return assign(recording, out, clamp, *values, casting="same_kind")


@traces(np.round, np.around)
def _round(recording: Recording, a: Any, decimals: int = 0) -> View:
    a, decimals = as_view(recording, a), pinned(decimals)
    if a.dtype.kind != "f" or abs(decimals) > 22:
        raise Refused("round is traced only for floats, and to at most 22 places")
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    scale = Const(10.0 ** abs(decimals), a.dtype)

    def rounded(x: Expr) -> Expr:
        if decimals == 0:
            return OpCall("rint", (x,))
        return OpCall(back, (OpCall("rint", (OpCall(there, (x, scale)),)), scale))

    return scalar_if_0d(elementwise(recording, rounded, a))
