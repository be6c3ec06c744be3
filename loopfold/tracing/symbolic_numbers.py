"""Python numbers that stay symbolic: an argument, a size, or what a captured loop computes."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from loopfold.adt import Const, DType, Expr, OpCall, index
from loopfold.adt.intervals import LARGEST_SIZE, Interval, Known, interval_of, whole_range
from loopfold.tracing import python_arithmetic
from loopfold.tracing.python_arithmetic import ARITHMETIC, COMPARISONS, EXACT, literal
from loopfold.tracing.sizes import Symbols
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.promotion import PYTHON_TYPES, convert

_ON_SIZES: dict[str, Any] = {"add": index.add, "sub": index.subtract, "mul": index.multiply}
_CLASSES = {dtype: kind for kind, dtype in PYTHON_TYPES.items()}


class Number:
    """A number of Python's. Arithmetic keeps it symbolic, and any other use pins it."""

    __slots__ = ("_expr", "_symbols")
    __array_ufunc__ = None  # A NumPy operand then leaves the operation to the methods below.

    def __init__(self, symbols: Symbols, expr: Expr) -> None:
        self._symbols, self._expr = symbols, expr

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return _CLASSES[self._expr.dtype]

    def __getattr__(self, name: str) -> Any:
        getattr(self.__class__, name)  # NumPy probes for attributes, which should pin nothing.
        return getattr(pinned(self), name)

    @property
    def real(self: Any) -> Any:
        return _of_complex(self, "real") if isinstance(self, complex) else +self

    @property
    def imag(self: Any) -> Any:
        return _of_complex(self, "imag") if isinstance(self, complex) else self.__class__().imag

    def conjugate(self: Any) -> Any:
        return _of_complex(self, "conjugate") if isinstance(self, complex) else +self

    def __divmod__(self: Any, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> Any:
        return other // self, other % self

    def __bool__(self: Any) -> bool:
        return bool(pinned(self) if varies(self) else self != 0)


def _of_complex(value: Any, op: str) -> Any:
    if varies(value):
        return Number(value._symbols, OpCall(op, (value._expr,)))
    return on_each_call(complex.conjugate if op == "conjugate" else getattr(np, op), value)


def number(symbols: Symbols, expr: Expr) -> Any:
    """The Python number for an expression."""
    return expr.value if isinstance(expr, Const) else Number(symbols, expr)


def expression(value: Any) -> Expr:
    """What a Python number stands for."""
    return value._expr if type(value) is Number else literal(value)


def varies(value: Any) -> bool:
    """Whether a value is a Python number that only the kernel knows."""
    return type(value) is Number and value._symbols.varies(value._expr)


def is_python_number(value: Any) -> bool:
    """Whether a value is one of Python's own numbers, symbolic or not."""
    return type(value) in (*PYTHON_TYPES, Number)


def pinned(value: Any) -> Any:
    """The value with a real number for each Number in it."""
    if type(value) is Number:
        return value._symbols.pin(value._expr)
    if type(value) in (tuple, list):
        return type(value)(map(pinned, value))
    if type(value) is slice:
        return slice(*pinned((value.start, value.stop, value.step)))
    return value


def settled(value: Any) -> Any:
    """`pinned`, unless only the kernel knows it."""
    return value if varies(value) else pinned(value)


def fitting(value: Any, dtype: DType) -> Any:
    """A Python int that meets a NumPy type, which must hold it. One that does not is pinned."""
    if type(value) is not Number or value._expr.dtype is not DType.I64:
        return value
    # A float32 is reached through a float64, which must not round first.
    limits = whole_range(dtype) if dtype.kind in "iu" else EXACT if dtype.real == "f32" else None
    return (
        value if not limits or value._symbols.expect_within(value._expr, limits) else pinned(value)
    )


def on_each_call(function: Callable[..., Any], *operands: Any) -> Any:
    """A pure function of numbers, which Python works out again for each call if it can."""
    symbols = next(x._symbols for x in operands if type(x) is Number)
    if symbols.on_each_call is None or any(map(varies, operands)):
        return function(*pinned(operands))
    return symbols.on_each_call(function, *operands)


def as_size(value: Any) -> Expr:
    """An integer as a size or an index."""
    if type(value) is Number and value._expr.dtype == DType.I64:
        return value._expr
    return value if issubclass(type(value), Expr) else Const(operator.index(value))


def _symbolic(symbols: Symbols, name: str, operands: tuple[Any, Any]) -> Expr | None:
    """The operation as an expression, where that means just what Python's does."""
    if any(type(x) is int and abs(x) > EXACT.high for x in operands):
        return None
    a, b = (x._expr if type(x) is Number else x for x in operands)
    if name != "truediv" and all(isinstance(x, int) for x in operands):
        if name == "floordiv" and type(b) is int and b > 0:
            return index.floor_divide(a, b)
        linear = name in _ON_SIZES and (name != "mul" or int in map(type, operands))
        is_exact = linear and _stays_exact(symbols, getattr(operator, name)(a, b))
        return _ON_SIZES[name](a, b) if is_exact else None
    if name not in (*_ON_SIZES, "truediv") or any(isinstance(x, complex) for x in operands):
        return None
    a, b = convert(a, DType.F64), convert(b, DType.F64)
    if name == "truediv" and not number(symbols, b):
        return None
    return getattr(operator, name)(a, b)  # type: ignore[no-any-return]


def _stays_exact(symbols: Symbols, result: Expr) -> bool:
    """Whether an integer is small enough for sizes like this call's, which the program assumes."""
    # A set's order goes by addresses, and the key of a cached kernel must not.
    sizes = sorted(free_variables(result), key=lambda size: size.name)
    for largest in (LARGEST_SIZE >> bits for bits in range(LARGEST_SIZE.bit_length())):
        known: Known = dict.fromkeys(sizes, limits := Interval(-largest, largest))
        if interval_of(result, known).magnitude <= EXACT.high:
            return all(symbols.expect_within(n, limits) for n in sizes)
    return False


def _compared(symbols: Symbols, name: str, operands: tuple[Any, Any]) -> bool | None:
    """A comparison of integers, whose answer the program will assume."""
    is_huge = any(type(x) is int and abs(x) > EXACT.high for x in operands)
    if is_huge or not all(isinstance(x, int) for x in operands):
        return None
    a, b = map(as_size, operands)
    if name in ("eq", "ne"):
        return symbols.equal(a, b) == (name == "eq")
    if name in ("ge", "lt"):
        return symbols.at_least(a, b) == (name == "ge")
    return symbols.at_least(b, a) == (name == "le")


def _is_nan(value: Number) -> bool:
    return bool(isinstance(value, float | complex) and on_each_call(cmath.isnan, value))


def _binary(name: str, reflected: bool) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")

    def method(self: Number, other: Any) -> Any:
        if getattr(type(other), "is_tracer", False):
            return NotImplemented
        symbols = self._symbols
        if isinstance(other, np.generic) and varies(self):
            other = symbols.to_array(other)
            return function(other, self) if reflected else function(self, other)
        operands = (other, self) if reflected else (self, other)
        if not is_python_number(other):
            return function(*pinned(operands))
        if any(map(varies, operands)):
            a, b = map(expression, operands)
            return number(symbols, python_arithmetic.binary(symbols, name, a, b))
        if name in COMPARISONS:
            if (answer := _compared(symbols, name, operands)) is not None:
                return answer
            if name in ("eq", "ne") and any(_is_nan(x) for x in operands if type(x) is Number):
                return function(*pinned(operands))  # To `in`, its identity matters.
        elif type(other) is not bool and (result := _symbolic(symbols, name, operands)) is not None:
            return number(symbols, result)
        return on_each_call(function, *operands)

    return method


def _unary(name: str) -> Callable[..., Any]:
    def method(self: Any) -> Any:
        symbols, expr = self._symbols, self._expr
        if varies(self) or (name == "neg" and expr.dtype is DType.F64):
            return number(symbols, python_arithmetic.unary(symbols, name, expr))
        is_subtraction = name == "neg" and expr.dtype.kind != "c"
        return 0 - self if is_subtraction else on_each_call(getattr(operator, name), self)

    return method


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: function(*pinned(args))


for _name in ARITHMETIC:
    setattr(Number, f"__{_name}__", _binary(_name, reflected=False))
    setattr(Number, f"__r{_name}__", _binary(_name, reflected=True))
for _name in COMPARISONS:
    setattr(Number, f"__{_name}__", _binary(_name, reflected=False))
for _name in ("neg", "pos", "abs", "invert"):
    setattr(Number, f"__{_name}__", _unary(_name))
for _function in (
    *(int, float, complex, str, repr, format, hash, round),
    *(operator.index, math.floor, math.ceil, math.trunc),
):
    setattr(Number, f"__{_function.__name__}__", _on_value(_function))
