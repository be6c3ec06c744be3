"""A value whose Python type, or whose identity as an array, depends on the path that was taken.

A total that starts as `0` and then has `float32`s added to it is one. What is done to it is done to
each of its alternatives.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from loopfold.adt import Const, DType, Expr
from loopfold.adt.dtypes import from_numpy
from loopfold.adt.index import FALSE, TRUE
from loopfold.tracing.containers import rebuilt
from loopfold.tracing.control.places import NOTHING, Holder
from loopfold.tracing.plain_data import is_named_tuple
from loopfold.tracing.python_arithmetic import COMPARISONS, as_type, both, selected
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import scalar_if_0d
from loopfold.tracing.sameness import fingerprint, is_numpy_number
from loopfold.tracing.sizes import Uncapturable
from loopfold.tracing.symbolic_numbers import expression, is_python_number, number
from loopfold.tracing.tracer import Tracer, tracer_for, view_of
from loopfold.tracing.views import View

Cases = Sequence[tuple[Expr, Any]]
"""Values, each under its condition. One of the conditions holds."""
_MOST_CASES = 12


class Either(Holder):
    """One of several values of different kinds."""

    __slots__ = ("_cases", "_recording")
    __array_ufunc__ = None
    is_tracer = True

    def __init__(self, recording: Recording, cases: Cases) -> None:
        self._recording, self._cases = recording, cases
        recording.flow.may_be_none |= any(value is None for _, value in cases)

    def held(self) -> Iterable[Any]:
        return [value for _, value in self._cases]

    def _each(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self._recording.flow.for_each_choice(function, *args, **kwargs)

    def refuse(self, *_: Any) -> NoReturn:
        """For a use that cannot be made of each alternative."""
        raise Uncapturable("Python needs a value whose type depends on what the kernel computes")

    __class__ = property(refuse)
    __bool__ = __index__ = __int__ = __float__ = __complex__ = __hash__ = refuse
    __str__ = __repr__ = __format__ = __contains__ = __array__ = refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if callable(getattr(self._cases[0][1].__class__, name, None)):
            return partial(self._each, lambda x, *a, **k: getattr(x, name)(*a, **k), self)
        return self._each(getattr, self, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        callee = self._recording.flow.callee
        return self._each(lambda f, /, *a, **k: callee(f)(*a, **k), self, *args, **kwargs)

    def __iter__(self) -> Any:
        return iter(self._each(tuple, self))

    def __len__(self) -> int:
        return operator.index(self._each(len, self))


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Either, *others: Any) -> Any:
        if is_scalar(self) and any(type(x) is Tracer for x in others):
            return NotImplemented  # A ufunc may well convert all the alternatives to one type.
        return self._each(function, *((*others, self) if reflected else (self, *others)))

    return method


_BINARY = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor"
for _name in _BINARY.split():
    setattr(Either, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(Either, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__")))
    setattr(Either, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), reflected=True))
for _name in (*COMPARISONS, "neg", "pos", "abs", "invert", "getitem", "setitem"):
    setattr(Either, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))


def cases_of(value: Any) -> Cases:
    """The alternatives of any value."""
    return value._cases if type(value) is Either else [] if value is NOTHING else [(TRUE, value)]


def scalar_type(value: Any) -> DType | None:
    """The type that holds a Python number or a NumPy scalar."""
    if is_python_number(value):
        return expression(value).dtype
    if type(value) is Tracer:
        view = view_of(value)
        return view.dtype if view.scalar else None
    return from_numpy(value.dtype) if is_numpy_number(value) else None


def is_scalar(value: Any) -> bool:
    """Whether each alternative is a number that a kernel can hold."""
    return all(scalar_type(each) for _, each in cases_of(value))


def kind_of(value: Any) -> tuple[Any, ...]:
    """Equal for values that a kernel can choose among with no trace of the choice."""
    if dtype := scalar_type(value):
        return "number" if is_python_number(value) else "scalar", dtype
    if type(value) is tuple or is_named_tuple(type(value)):
        return "items", type(value), len(value)
    if type(value) is Tracer:
        view = view_of(value)
        return "array", view.buffer, view.shape, view.index_map, view.part, view.writeable
    return "fixed", fingerprint(value)


def either(recording: Recording, cases: Cases) -> Any:
    """The value under the condition that holds, with as few alternatives as there can be."""
    groups: dict[Hashable, list[tuple[Expr, Any]]] = {}
    for outer, each in cases:
        for inner, value in cases_of(each):
            if (condition := both(outer, inner)) is not FALSE:
                groups.setdefault(kind_of(value), []).append((condition, value))
    if len(groups) > _MOST_CASES:
        raise Uncapturable("a value may be any of too many arrays or objects")
    joined = [(any_of(group), _joined(recording, group)) for group in groups.values()]
    return Either(recording, joined) if len(joined) > 1 else joined[0][1] if joined else NOTHING


def any_of(cases: Cases) -> Expr:
    """Whether one of some conditions holds."""
    return reduce(lambda a, b: selected(a, TRUE, b), (condition for condition, _ in cases))


def _joined(recording: Recording, cases: Cases) -> Any:
    first = cases[0][1]
    if kind_of(first)[0] == "array" and any(value is not first for _, value in cases):
        recording.lookalikes.setdefault(kind_of(first), None)
    if all(fingerprint(value) == fingerprint(first) for _, value in cases):
        return first
    match kind_of(first):
        case "number", DType() as dtype:
            return number(recording.symbols, chosen(cases, dtype)[1](()))
        case "scalar", DType() as dtype:
            computed = recording.compute(dtype, (), *chosen(cases, dtype))
            return tracer_for(recording, scalar_if_0d(computed))
        case "items", _, int(length):
            columns = ([(c, value[n]) for c, value in cases] for n in range(length))
            return rebuilt(first, [either(recording, column) for column in columns])
    return first


def chosen(cases: Cases, dtype: DType) -> tuple[list[View], Callable[[Any], Expr]]:
    """The reads and the element of a choice among numbers, which are cast to one type."""
    operands = [operand(x) for _, x in cases]

    def element(_: Any) -> Expr:
        values = [as_type(x.at(()) if isinstance(x, View) else x, dtype) for x in operands]
        result = values[-1]
        for (condition, _), value in reversed(list(zip(cases, values[:-1], strict=False))):
            result = selected(condition, value, result)
        return result

    return [x for x in operands if isinstance(x, View)], element


def operand(value: Any) -> View | Expr:
    """A Python number or a NumPy scalar, as a kernel reads it."""
    if type(value) is Tracer:
        return view_of(value)
    if is_python_number(value):
        return expression(value)
    return Const(value.item(), element_type(value.dtype))


def numpy_type(value: Any) -> Any:
    """A number or an array as `resolve_dtypes` takes it."""
    if is_python_number(value):
        return np.dtype(bool) if isinstance(value, bool) else value.__class__
    return value.dtype
