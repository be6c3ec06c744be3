"""Python numbers that stay symbolic: a float argument, or a size read from a shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from loopfold.adt import Const, DType, Expr, index
from loopfold.adt.intervals import LARGEST_SIZE, Interval, Known, interval_of
from loopfold.tracing.sizes import Symbols
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.promotion import convert

_ON_SIZES: dict[str, Any] = {
    "add": index.add,
    "sub": index.subtract,
    "mul": index.multiply,
}
_EXACT = 2**53
"""Up to here an integer is a float exactly, and far from wrapping."""


class Number:
    """An int or a float. Plain arithmetic keeps it symbolic, and any other use pins it."""

    __slots__ = ("_expr", "_symbols")
    __array_ufunc__ = None  # A NumPy operand then leaves the operation to the methods below.

    def __init__(self, symbols: Symbols, expr: Expr) -> None:
        self._symbols, self._expr = symbols, expr

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float if self._expr.dtype == DType.F64 else int

    def __getattr__(self, name: str) -> Any:
        getattr(self.__class__, name)  # NumPy probes for attributes, which should pin nothing.
        return getattr(pinned(self), name)

    def __neg__(self) -> Any:
        if self._expr.dtype == DType.I64:
            return number(self._symbols, index.subtract(0, self._expr))
        return Number(self._symbols, -self._expr)


def number(symbols: Symbols, expr: Expr) -> Any:
    """The Python number for an expression."""
    return expr.value if isinstance(expr, Const) else Number(symbols, expr)


def expression(value: Number) -> Expr:
    """What a Number stands for."""
    return value._expr


def pinned(value: Any) -> Any:
    """The value with a real number for each Number in it."""
    if type(value) is Number:
        return value._symbols.pin(value._expr)
    if type(value) in (tuple, list):
        return type(value)(map(pinned, value))
    if type(value) is slice:
        return slice(*pinned((value.start, value.stop, value.step)))
    return value


def as_size(value: Any) -> Expr:
    """An integer as a size or an index."""
    if type(value) is Number and value._expr.dtype == DType.I64:
        return value._expr
    return value if issubclass(type(value), Expr) else Const(operator.index(value))


def _symbolic(symbols: Symbols, name: str, operands: tuple[Any, Any]) -> Expr | None:
    """The operation as an expression, where that means just what Python's does."""
    if any(type(x) is int and abs(x) > _EXACT for x in operands):
        return None
    a, b = (x._expr if type(x) is Number else x for x in operands)
    if name != "truediv" and all(isinstance(x, int) for x in operands):
        if name == "floordiv" and type(b) is int and b > 0:
            return index.floor_divide(a, b)
        linear = name in _ON_SIZES and (name != "mul" or int in map(type, operands))
        is_exact = linear and _stays_exact(symbols, getattr(operator, name)(a, b))
        return _ON_SIZES[name](a, b) if is_exact else None
    if name not in (*_ON_SIZES, "truediv"):
        return None
    a, b = convert(a, DType.F64), convert(b, DType.F64)
    if name == "truediv":
        if symbols.value(b) == 0:
            return None
        symbols.divisors[b] = None
    return getattr(operator, name)(a, b)  # type: ignore[no-any-return]


def _stays_exact(symbols: Symbols, result: Expr) -> bool:
    """Whether an integer is small enough for sizes like this call's, which the program assumes."""
    sizes = free_variables(result)
    for largest in (LARGEST_SIZE >> bits for bits in range(LARGEST_SIZE.bit_length())):
        known: Known = dict.fromkeys(sizes, Interval(0, largest))
        if interval_of(result, known).magnitude <= _EXACT:
            return largest == LARGEST_SIZE or all(symbols.at_least(largest, n) for n in sizes)
    return False


def _binary(name: str, function: Callable[..., Any], reflected: bool) -> Callable[..., Any]:
    def method(self: Number, other: Any) -> Any:
        if getattr(type(other), "is_tracer", False):
            return NotImplemented
        operands = (other, self) if reflected else (self, other)
        if type(other) in (int, float, Number):
            result = _symbolic(self._symbols, name, operands)
            if result is not None:
                return number(self._symbols, result)
        return function(*pinned(operands))

    return method


def _comparison(name: str) -> Callable[..., Any]:
    compare = getattr(operator, name)

    def method(self: Number, other: Any) -> Any:
        sizes = type(other) is Number or (type(other) is int and abs(other) <= _EXACT)
        if not (sizes and isinstance(self, int) and isinstance(other, int)):
            return _binary(name, compare, reflected=False)(self, other)
        a, b, symbols = self._expr, as_size(other), self._symbols
        if name in ("eq", "ne"):
            return symbols.equal(a, b) == (name == "eq")
        if name in ("ge", "lt"):
            return symbols.at_least(a, b) == (name == "ge")
        return symbols.at_least(b, a) == (name == "le")

    return method


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: function(*pinned(args))


_BINARY = "add sub mul truediv floordiv mod pow lshift rshift and or xor divmod"
for _name in _BINARY.split():
    _function = divmod if _name == "divmod" else getattr(operator, f"__{_name}__")
    setattr(Number, f"__{_name}__", _binary(_name, _function, reflected=False))
    setattr(Number, f"__r{_name}__", _binary(_name, _function, reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Number, f"__{_name}__", _comparison(_name))
for _function in (
    *(bool, int, float, complex, str, repr, format, hash, round, abs),
    *(operator.index, operator.pos, operator.invert, math.floor, math.ceil, math.trunc),
):
    setattr(Number, f"__{_function.__name__}__", _on_value(_function))
