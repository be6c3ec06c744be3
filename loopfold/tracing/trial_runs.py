"""Any pure function as a Call. A run on model arrays tells its results' shapes and types."""

import inspect
import math
import sys
import warnings
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from loopfold.adt import Const, Expr, Refused
from loopfold.adt.index import constant
from loopfold.adt.library import (
    SHAPED_BY_OPERANDS,
    TAKE_A_LIST,
    named_function,
    named_ufunc,
    with_operands,
)
from loopfold.tracing.constructors import astype, layout
from loopfold.tracing.containers import leaves, rebuilt
from loopfold.tracing.elementwise import broadcast
from loopfold.tracing.layouts import elementwise_order, is_dense, model_of, order_of, view_like
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import as_view, scalar_if_0d
from loopfold.tracing.symbolic_numbers import Number, is_python_number, pinned
from loopfold.tracing.views import UNKNOWN_LENGTH, View

CALLED = {named_function(name): name for name in sorted(SHAPED_BY_OPERANDS)}
_TELL_UNIT_AXES = ("cov", "corrcoef")
_KEEPERS = """cov corrcoef einsum tensordot inner vdot dot trace cross median nanmedian percentile
    quantile nanpercentile nanquantile average ptp interp searchsorted digitize isin gradient
    trapezoid polyval unwrap nancumsum select sum prod mean std var min max where clip angle sinc i0
    linalg.cholesky linalg.inv linalg.solve linalg.det linalg.slogdet linalg.eigh linalg.eigvalsh
    linalg.pinv linalg.norm"""
_KEEP_SIZES = {*_KEEPERS.split(), *(x for x in SHAPED_BY_OPERANDS if x.startswith("fft."))}
"""The functions for which no size of a result is the least or the difference of the operands'."""
_SMALL = 4
_MOST_MODEL_BYTES = 2**28
_SHAPING = """axis axes axis1 axis2 source destination shape new_shape s n N k num reps repeats
    obj bins pad_width offset deg count ind indices_or_sections start dims"""
"""Parameters whose integers decide the shape of a result."""
_DATA = "first v b x y x2 indices condition a_min a_max min max"
"""Parameters where a lone integer is an operand, and not an option."""


def name_of(ufunc: np.ufunc) -> str:
    """How a Call spells a ufunc."""
    own = ufunc.__name__
    modules = sorted(sys.modules, key=lambda module: ("._" in f".{module}", len(module), module))
    for name in (own, *(f"{module}:{own}" for module in modules)):
        if named_ufunc(name) is ufunc:
            return name
    raise Refused(f"the ufunc {own} belongs to no module")


class _Operands:
    """The arrays of one Call, and its arguments as literals that refer to them."""

    def __init__(self, recording: Recording, name: str, args: Any, options: dict[str, Any]) -> None:
        self._recording, self._name = recording, name
        self._by_element = type(named_ufunc(name)) is np.ufunc
        self.views: list[View] = []
        labels = [*parameter_names(named_function(name)), *[""] * len(args)]
        self._args = tuple(map(self._literal, args, ["first", *labels[1:]]))
        self._given = args, options
        self._options = {label: self._literal(value, label) for label, value in options.items()}

    def _literal(self, value: Any, label: str) -> Hashable:
        value, shaping = pinned(value), label in _SHAPING.split()
        if type(value) in (tuple, list, range):
            return tuple(self._literal(item, label) for item in value)
        if label == "dtype" and value is not None:
            return element_type(value).numpy.name
        if shaping and isinstance(value, np.integer):
            return int(value)
        # At run time, a Call's operands are not laid out as NumPy's would be.
        by_layout = label == "order" and value not in ("C", "F", None)
        if type(value) is str and (label == "bins" or value.startswith("$") or by_layout):
            raise Refused(f"{self._name} is not traced with {label}={value!r}")
        if type(value) in (str, bool, int, float, type(None)):
            return value  # type: ignore[no-any-return]
        if label == "out" or type(value) is complex:
            raise Refused(f"this {label or 'argument'} of {self._name} is not traced")
        view = as_view(self._recording, value)
        if view.dtype.kind in "biu" and not self._known(view) and not self._by_element:
            is_data = label in ("", *_DATA.split())
            if shaping or not (view.shape or is_data):
                raise Refused(f"the result of {self._name} depends on the values of {label}")
        self.views.append(view)
        return f"${len(self.views) - 1}"

    def _known(self, view: View) -> bool:
        return view.is_whole and view.buffer in self._recording.constants

    def attrs(self) -> dict[str, Hashable]:
        """The Call's attributes, which are just the keywords where the inputs come in order."""
        in_order = tuple(f"${n}" for n in range(len(self.views)))
        plain = self._args == ((in_order,) if self._name in TAKE_A_LIST else in_order)
        if plain and self._name != "einsum":
            return self._options
        return {"arguments": self._args, **self._options}

    def model(self, view: View, fill: int) -> Any:
        """A read-only array of the view's shape, type and order."""
        if self._known(view):
            model = self._recording.constants[view.buffer].view()
        else:
            model = self.of_shape(view, [*map(self._recording.symbols.pin, view.shape)], fill)
        model.flags.writeable = False
        return model

    def sized(self, sizes: Mapping[Expr, int]) -> list[Any]:
        """A model of each array, with these values for some sizes. The others become constants."""
        pin = self._recording.symbols.pin
        shapes = ([sizes[n] if n in sizes else pin(n) for n in view.shape] for view in self.views)
        return list(map(self.of_shape, self.views, shapes))

    def of_shape(self, view: View, shape: Sequence[int], fill: int = 1) -> Any:
        """An array of the view's type and order."""
        symbols = self._recording.symbols
        if math.prod(shape) * view.dtype.itemsize > _MOST_MODEL_BYTES:
            raise Refused(f"an operand of {self._name} is too large for a trial run")
        if not symbols.varies(*view.shape):
            is_dense(symbols, view, order_of(view.strides))  # The model's gaps must stay true.
        model = model_of(symbols, view, shape, fill)
        if self._name.startswith("linalg.") and view.ndim > 1:  # Not singular.
            model[...] = np.eye(*model.shape[-2:])
        return model

    def run(self, models: Sequence[Any]) -> Any:
        """The function's result on other arrays."""
        given_args, given_options = self._given
        args = [_filled_in(*pair, models) for pair in zip(self._args, given_args, strict=True)]
        options = {
            label: _filled_in(literal, given_options[label], models)
            for label, literal in self._options.items()
        }
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return named_function(self._name)(*args, **options)


def _filled_in(literal: Hashable, given: Any, models: Sequence[Any]) -> Any:
    """An argument of a trial run. A Call makes a tuple of a list, which NumPy might reject."""
    value = with_operands(literal, models)
    return list(value) if type(given) in (list, range) else value


def parameter_names(function: Any) -> list[str]:
    """The names of the parameters that can be given by position."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]


def by_example(name: str, recording: Recording, /, *args: Any, **options: Any) -> Any:
    """A Call to one of the library's functions. The sizes of its operands may become constants."""
    if name == "where":
        args = (*args[:1], *typed_literals(recording, args[1:]))
        if len(args) == 1:
            raise Refused(UNKNOWN_LENGTH)
    operands = _Operands(recording, name, args, options)
    if name in _KEEP_SIZES and not options.get("optimize"):
        for must_match in (False, True):  # A symbol may have to equal a constant, as in a square.
            with suppress(ArithmeticError, LookupError, TypeError, ValueError):
                return _by_miniature(name, recording, operands, must_match)
    try:
        example = operands.run(models := [operands.model(view, 1) for view in operands.views])
    except (IndexError, ValueError):  # As an index, 1 may be out of range.
        example = operands.run(models := [operands.model(view, 0) for view in operands.views])
    several = isinstance(example, tuple | list)
    parts = list(example) if several else [example]
    if not all(isinstance(part, np.ndarray | np.generic) for part in parts):
        raise Refused(f"{name} gives a Python value, which needs the values of an array")
    bases = [_base_of(part, operands.views, models) for part in parts]
    only_views = any(bases) and all(b or not x.size for b, x in zip(bases, parts, strict=True))
    results = _as_views(recording, operands, models) if only_views else None
    if results is None:
        results = list(map(partial(_result_like, recording), parts, bases))
        recording.call(name, operands.views, results, **operands.attrs())
    return rebuilt(example, results) if several else results[0]


def _by_miniature(name: str, recording: Recording, operands: _Operands, must_match: bool) -> Any:
    """A Call that serves any sizes, if small runs show which of them its results have."""
    symbols = recording.symbols
    sizes = dict.fromkeys(size for view in operands.views for size in view.shape)
    if symbols.varies(*sizes) and name in _TELL_UNIT_AXES:
        raise Refused(f"the rank of the result of {name} may vary")
    large = [n for n in sizes if symbols.varies(n) or symbols.at_least(n, _SMALL)]
    ranks = {n: rank for rank, n in enumerate(large)}
    for a, b in combinations(large, 2) if must_match else ():
        if symbols.value(a) == symbols.value(b) and symbols.expect_equal(a, b):
            ranks[b] = ranks[a]
    trials = [{n: first + rank for n, rank in ranks.items()} for first in (_SMALL, _SMALL + 3)]
    examples = []
    for trial in trials:
        examples.append(parts := leaves(example := operands.run(models := operands.sized(trial))))
        if any(_base_of(part, operands.views, models) for part in parts) or not all(
            isinstance(part, np.ndarray | np.generic) and _has_no_gaps(part) for part in parts
        ):
            raise Refused(f"{name} gives a view")
    meanings = {(trials[0][n], trials[1][n]): n for n in large}
    results = []
    for one, other in zip(*examples, strict=True):
        pairs = zip(one.shape, other.shape, strict=True)
        shape = tuple(Const(a) if a == b else meanings[a, b] for a, b in pairs)
        result = recording.empty(element_type(one.dtype), shape, order_of(one.strides))
        result.buffer.owned = one.flags.owndata
        results.append(replace(result, scalar=isinstance(one, np.generic)))
    # Both runs would take one more than a size for the next size, so a third has them apart.
    if not _may_give(results, operands, {n: _SMALL + 1 + 2 * rank for n, rank in ranks.items()}):
        raise Refused(f"a size of the result of {name} is none of its operands'")
    for size in filter(symbols.varies, large):
        for small in reversed(range(_SMALL)):
            trial = {n: small if ranks[n] == ranks[size] else trials[0][n] for n in large}
            if not _may_give(results, operands, trial):
                symbols.expect_at_least(size, small + 1)
    recording.call(name, operands.views, results, **operands.attrs())
    return rebuilt(example, results) if isinstance(example, tuple | list) else results[0]


def _may_give(results: list[View], operands: _Operands, sizes: Mapping[Expr, int]) -> bool:
    """Whether the results have these types and shapes at some sizes, unless NumPy raises there."""
    try:
        parts = leaves(operands.run(operands.sized(sizes)))
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return True
    wanted = [(x.dtype.numpy, [sizes.get(n, constant(n)) for n in x.shape]) for x in results]
    return wanted == [(np.result_type(part), [*np.shape(part)]) for part in parts]


def _has_no_gaps(part: Any) -> bool:
    return bool(part.size and part.transpose(order_of(part.strides)).flags.c_contiguous)


def _base_of(part: Any, views: list[View], models: list[Any]) -> tuple[View, Any] | None:
    """The operand that a result is a view of, with its model."""
    pairs = zip(views, models, strict=True)
    return next((pair for pair in pairs if np.may_share_memory(part, pair[1])), None)


def _as_views(recording: Recording, operands: _Operands, models: list[Any]) -> list[View] | None:
    """Results that are only views of the operands, if they can be traced so, with no Call."""
    if any(view.scalar for view in operands.views):  # NumPy makes a new array of a scalar.
        return None
    for model in models:  # To learn which results are read-only in themselves.
        model.flags.writeable = True
    views = []
    for part in leaves(operands.run(models)):
        base = _base_of(part, operands.views, models)
        if (found := view_like(*base, part) if base else _result_like(recording, part)) is None:
            return None
        views.append(found)
    return views


def _result_like(recording: Recording, part: Any, base: tuple[View, Any] | None = None) -> View:
    """A new array with the shape, strides and flags of an example."""
    shape, steps = tuple(map(Const, part.shape)), [s // part.itemsize for s in part.strides]
    result = recording.empty(element_type(part.dtype), shape, order_of(steps))
    if base:
        recording.borrow(result, base[0])
    scalar, result.buffer.owned = isinstance(part, np.generic), part.flags.owndata
    result = replace(result, scalar=scalar, writeable=bool(scalar or base or part.flags.writeable))
    return recording.with_gaps(result, steps) if part.size else result


def by_element(recording: Recording, ufunc: np.ufunc, /, *inputs: Any, **options: Any) -> Any:
    """A Call to an elementwise ufunc, which serves any sizes."""
    values = [x if is_python_number(x) else as_view(recording, x) for x in inputs]

    def result_types(operands: Sequence[Any]) -> list[Any]:
        models = [_sample(x) for x in operands]
        with np.errstate(all="ignore"):
            example = ufunc(*models, **options)
        return [part.dtype for part in (example if ufunc.nout > 1 else [example])]

    dtypes = result_types(values)
    values = typed_literals(recording, values)
    if result_types(values) != dtypes:
        raise Refused(f"{ufunc.__name__} is not traced for these types")
    operands = _Operands(recording, name_of(ufunc), values, options)
    shape = broadcast(recording, [view.shape for view in operands.views] or [()])
    order = elementwise_order(recording.symbols, shape, operands.views)
    if options.get("order"):
        order = layout(recording, options["order"], len(shape))
    results = [recording.empty(element_type(dtype), shape, order) for dtype in dtypes]
    recording.call(name_of(ufunc), operands.views, results, **operands.attrs())
    return tuple(map(scalar_if_0d, results)) if ufunc.nout > 1 else scalar_if_0d(results[0])


def _sample(value: Any) -> Any:
    if type(value) is Number and isinstance(value, float | complex):
        return value.__class__(1)
    return np.ones(1, value.dtype.numpy) if type(value) is View else pinned(value)


def typed_literals(recording: Recording, values: Sequence[Any]) -> list[Any]:
    """With an array for each Python number that a Call cannot hold: complex, or not yet known."""
    dtypes = [x.dtype.numpy for x in values if type(x) is View and x.dtype.kind != "b"]

    def typed(x: Any) -> Any:
        if type(x) is complex or (type(x) is Number and isinstance(x, float | complex)):
            return astype(recording, as_view(recording, x), np.result_type(*dtypes, _sample(x)))
        return x

    return list(map(typed, values))
