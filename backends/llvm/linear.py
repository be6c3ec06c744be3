"""Indices as sums, which shows how an address moves from lane to lane."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from loopfold.adt import DType
from loopfold.backends.llvm.builder import Function, Value, constant, constants

_MOST_TERMS = 8


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


class Linear(NamedTuple):
    """The i64 `sum(factor * scalar) + offset + step * lane`, for which no code exists yet."""

    factors: Mapping[str, int]
    offset: int = 0
    step: int = 0

    @property
    def constant(self) -> int | None:
        """Its value, where that is one known number."""
        return None if self.factors or self.step else self.offset

    def plus(self, other: Linear, scale: int = 1) -> Linear:
        """self + scale * other."""
        factors = dict(self.factors)
        for name, factor in other.factors.items():
            factors[name] = _wrapped(factors.get(name, 0) + scale * factor)
        return Linear(
            {name: factor for name, factor in factors.items() if factor},
            _wrapped(self.offset + scale * other.offset),
            _wrapped(self.step + scale * other.step),
        )

    def stays_within(self, block: int, lanes: int) -> bool:
        """Whether consecutive lanes are sure to lie between the same two multiples of `block`."""
        numbers = (block, self.offset, *self.factors.values())
        return self.step == 1 and block > 0 and all(number % lanes == 0 for number in numbers)

    def first(self, f: Function) -> Value:
        """Its value in the first lane."""
        total = None
        for name, factor in self.factors.items():
            term = name if factor == 1 else f.emit(f"mul i64 {name}, {factor}")
            total = f.emit(f"add i64 {total}, {term}") if total else term
        if total is None:
            return constant(self.offset, DType.I64)
        return Value(f.emit(f"add i64 {total}, {self.offset}") if self.offset else total, DType.I64)

    def value(self, f: Function, lanes: int) -> Value:
        """A scalar if the lanes agree, and otherwise a vector."""
        if not self.step:
            return self.first(f)
        steps = constants([self.step * lane for lane in range(lanes)], DType.I64)
        return f.value(f"add {f.spread(self.first(f), lanes)}, {steps.code}", DType.I64, lanes)


ZERO = Linear({})
Operand = Value | Linear


def as_linear(operand: Operand) -> Linear | None:
    """An operand as a sum, where it is one or is an i64 scalar."""
    if isinstance(operand, Linear):
        return operand
    if operand.dtype is not DType.I64 or operand.lanes > 1:
        return None
    known = operand.constant
    return Linear({operand.code: 1}) if known is None else Linear({}, int(known))


def apply_linear(op: str, a: Linear, b: Linear) -> Linear | None:
    """An operator's result where it is again a short sum. A unary operator ignores `b`."""
    if len(a.factors) + len(b.factors) > _MOST_TERMS:
        return None
    match op, a.constant, b.constant:
        case "add", _, _:
            return a.plus(b)
        case "subtract", _, _:
            return a.plus(b, -1)
        case "negative", _, _:
            return ZERO.plus(a, -1)
        case "multiply", int(factor), _:
            return ZERO.plus(b, factor)
        case "multiply", _, int(factor):
            return ZERO.plus(a, factor)
    return None
