"""How a NumPy function is traced: by its rule if that can be done, or else as a Call."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from loopfold.adt import DType, Expr, Refused, cast
from loopfold.tracing import (  # noqa: F401  Importing these enters their rules.
    complex_arrays,
    composite_functions,
    counting,
    library_calls,
    masks,
    rearranging,
    reshaping_and_joining,
    statistics,
)
from loopfold.tracing.array_indexing import update_at
from loopfold.tracing.basic_indexing import set_view
from loopfold.tracing.elementwise import as_exponent, call_ufunc, elementwise, is_scalar
from loopfold.tracing.formulas import op
from loopfold.tracing.libm_calls import by_libm
from loopfold.tracing.operations import LibraryCall
from loopfold.tracing.python_arithmetic import as_type
from loopfold.tracing.recording import Recording
from loopfold.tracing.reductions import reduce_ufunc
from loopfold.tracing.rules import RULES, Rule, as_view, scalar_if_0d
from loopfold.tracing.scans import accumulate_ufunc
from loopfold.tracing.trial_runs import CALLED, by_element, by_example, name_of, parameter_names
from loopfold.tracing.views import Selection, View
from loopfold.translators.promotion import apply_ufunc


def _first_of(fused: Rule | None, called: Rule, /, *args: Any, **options: Any) -> Any:
    """A rule writes nothing until it is sure to succeed, and a Call raises NumPy's own errors."""
    if fused is not None:
        with suppress(ArithmeticError, LookupError, TypeError, ValueError):
            return fused(*args, **options)
    return called(*args, **options)


def _into(recording: Recording, out: Any, result: Any) -> View:
    """Store a result in the `out=` of a function that is not elementwise."""
    if type(out) is not View or out.scalar or type(result) is not View:
        raise Refused("it writes to something that is not a traced array")
    pairs = zip(out.shape, result.shape, strict=True)
    if out.dtype != result.dtype or not all(recording.symbols.expect_equal(a, b) for a, b in pairs):
        raise Refused("this out= is traced only with the shape and type of the result")
    set_view(recording, out, ..., result)
    return out


def trace_function(recording: Recording, function: Any, /, *args: Any, **options: Any) -> Any:
    """`function(*args, **options)`."""
    rule, name = RULES.get(function), CALLED.get(function)
    if any(type(x) is Selection for x in (*args, *options.values())):
        if rule is not None and function in masks.BY_ELEMENT and len(args) <= 3:
            return masks.by_element(rule, recording, *args, **options)
        if function is np.bincount:
            return counting.bincount_of_selection(recording, *args, **options)
        return masks.total(function, recording, *args, **options)
    if name is None:
        if rule is None:
            raise Refused(f"{function.__module__}.{function.__name__} is not traced")
        return rule(recording, *args, **options)
    labels = parameter_names(function)
    if "out" in labels[: len(args)]:
        options |= dict(list(zip(labels, args, strict=False))[labels.index("out") :])
        args = args[: labels.index("out")]
    out = options.pop("out", None)
    if rule is not None and (name == "astype" or (name == "clip" and out is not None)):
        options |= {} if out is None else {"out": out}
        return rule(recording, *args, **options)
    result = _first_of(rule, partial(by_example, name), recording, *args, **options)
    return result if out is None else _into(recording, out, result)


def trace_ufunc(
    recording: Recording, ufunc: np.ufunc, method: str, /, *args: Any, **options: Any
) -> Any:
    """A call of a ufunc, or of one of its methods."""
    if method == "__call__" and options.get("order") == "K":  # The default.
        del options["order"]
    outs = options.pop("out", None)
    outs = outs if type(outs) is tuple else (outs,) * ufunc.nout if outs is None else (outs,)
    if method == "__call__" and len(args) > ufunc.nin:
        if any(out is not None for out in outs):
            raise TypeError("out is given both by position and by keyword")
        args, outs = args[: ufunc.nin], args[ufunc.nin :]
    if len(outs) != ufunc.nout:
        raise Refused(f"{ufunc.__name__} is traced only with all of its outputs, or none")
    if method == "at":
        return update_at(recording, ufunc, *args, **options)
    if method == "outer" and len(args) == 2:
        args, method = rearranging.crossed(recording, *args), "__call__"
    if method == "__call__" and ufunc.signature is None:
        if ufunc.nout > 1:
            return _several(recording, ufunc, outs, *args, **options)
        if any(type(x) is Selection for x in (*args, *outs, *options.values())):
            return _on_selections(recording, ufunc, *args, out=outs[0], **options)
        return _elementwise(ufunc, recording, *args, out=outs[0], **options)
    fused = RULES.get(ufunc)
    if method != "__call__":
        rule = {"reduce": reduce_ufunc, "accumulate": accumulate_ufunc}.get(method)
        fused = rule and (lambda r, *a, **k: rule(r, ufunc, *a, **k))
    name = f"{name_of(ufunc)}.{method}".removesuffix(".__call__")
    result = _first_of(fused, partial(by_example, name), recording, *args, **options)
    return result if all(out is None for out in outs) else _into(recording, outs[0], result)


def _elementwise(ufunc: np.ufunc, recording: Recording, /, *args: Any, **options: Any) -> Any:
    def called(*args: Any, out: Any, where: Any = True, **options: Any) -> Any:
        if where is not True and ufunc is np.power:  # It would raise for the elements left out.
            raise Refused("an integer is raised to a power that may be negative")
        result = by_element(recording, ufunc, *args, **options)
        return _stored(recording, ufunc, out, result, where, options)

    fused = partial(call_ufunc, recording, ufunc)
    return _first_of(fused, called, *args, **options)


def _stored(
    recording: Recording, ufunc: np.ufunc, out: Any, result: View, where: Any, options: Any
) -> View:
    if out is None:
        if where is not True:
            raise Refused(f"where= of {ufunc.__name__} is traced only with out=")
        return result
    if type(out) is not View or out.scalar:
        raise Refused("it writes to something that is not a traced array")
    if not np.can_cast(result.dtype.numpy, out.dtype.numpy, options.get("casting", "same_kind")):
        raise TypeError(f"cannot cast {result.dtype.numpy} to {out.dtype.numpy}")
    if result.ndim > out.ndim:
        raise ValueError("the operands do not broadcast to the shape of the output")
    result = RULES[np.astype](recording, replace(result, scalar=False), out.dtype.numpy, copy=False)
    if where is not True:
        mask = as_view(recording, where)
        if mask.dtype != DType.BOOL or mask.ndim > out.ndim:
            raise TypeError("where= takes a boolean mask that fits the output")
        result = trace_function(recording, np.where, where, result, out)
    set_view(recording, out, ..., result)
    return out


def _several(
    recording: Recording, ufunc: np.ufunc, outs: Any, /, *args: Any, **options: Any
) -> Any:
    where = options.pop("where", True)
    rule = RULES.get(ufunc)
    fused, called = rule and partial(rule, recording), partial(by_element, recording, ufunc)
    results = _first_of(fused, called, *args, **options)
    pairs = zip(outs, results, strict=True)
    return tuple(_stored(recording, ufunc, out, result, where, options) for out, result in pairs)


def _on_selections(recording: Recording, ufunc: np.ufunc, /, *args: Any, **options: Any) -> Any:
    earlier = len(recording.block.operations)
    result = masks.by_element(partial(_elementwise, ufunc), recording, *args, **options)
    if ufunc is np.power and LibraryCall in map(type, recording.block.operations[earlier:]):
        raise Refused("an integer is raised to a power that may be negative")
    return result


def power_operator(recording: Recording, base: Any, exponent: Any, out: Any = None) -> Any:
    """`base ** exponent`, which is not quite `numpy.power`."""
    exponent, array = as_exponent(base, exponent), base.view if type(base) is Selection else base
    operands = base, exponent
    has_float = any(isinstance(x, View | np.generic) and x.dtype.kind == "f" for x in operands)
    if has_float and all(map(is_scalar, operands)):
        return scalar_if_0d(elementwise(recording, _power_of_scalars, *operands))
    if isinstance(array, View) and type(exponent) in (int, float):
        if array.dtype == DType.BOOL:
            raise Refused("the type of a power of booleans depends on NumPy's version")
        shortcuts = {(int, 2): np.square, (float, 0.5): np.sqrt, (int, -1): np.reciprocal}
        shortcut = shortcuts.get((type(exponent), exponent))
        if shortcut and array.dtype.kind == "c" and not array.scalar:
            return trace_ufunc(recording, shortcut, "__call__", base, out=out)
    return trace_ufunc(recording, np.power, "__call__", base, exponent, out=out)


def _power_of_scalars(*operands: Any) -> Expr:
    """`a ** b`, which NumPy leaves to its loop only where the result has a third type."""
    power = apply_ufunc(np.power, operands)
    if not any(isinstance(x, Expr) and x.dtype is power.dtype for x in operands):
        return power
    wide = DType.F32 if power.dtype is DType.F16 else power.dtype
    return cast(by_libm(op("power", *(as_type(x, wide) for x in power.children()))), power.dtype)
