"""What an expression of the text is worth when Python runs it.

A NumPy scalar is an `Expr`. Python's own numbers, which take the type of the NumPy scalar that they
meet, are literals where they are known and `Weak` where they are not. The classes here cover the
values that are one or the other depending on the path taken.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loopfold.adt import OPERATORS, Const, DType, Expr, Load, OpCall, Refused, transform
from loopfold.adt.intervals import Interval, hull, whole_range
from loopfold.adt.operators import Number
from loopfold.translators.analyses.variables import replaced
from loopfold.translators.promotion import PYTHON_TYPES, Operand, Weak, convert
from loopfold.translators.text.python_integers import WeakInt

_MOST_CASES = 32


@dataclass(frozen=True, slots=True)
class EitherBool:
    """Python's bool or NumPy's, as `i < N and A[i] > 0` is."""

    value: Expr


@dataclass(frozen=True, slots=True)
class Choice:
    """`then if cond else otherwise`, where the two differ in type."""

    cond: Expr
    then: Value
    otherwise: Value
    holding: tuple[Load, Expr] | None = None
    """A local and what it holds where `cond` is false, which may make the choice moot."""

    def __post_init__(self) -> None:
        if len(cases_of(self)) > _MOST_CASES:
            raise Refused("the type of this depends on too many conditions: cast, as in f32(0.0)")


Plain = Operand | EitherBool
Value = Plain | Choice


def cases_of(value: Value) -> list[Plain]:
    """Each thing that the value may be."""
    if isinstance(value, Choice):
        return [*cases_of(value.then), *cases_of(value.otherwise)]
    return [value]


def dtype_of(value: Plain) -> DType:
    """The type that holds the value."""
    if isinstance(value, Number):
        return PYTHON_TYPES[type(value)]
    return value.dtype if isinstance(value, Expr) else value.value.dtype


def is_python(value: Plain) -> bool:
    """Whether the value is surely one of Python's own numbers."""
    return isinstance(value, Number | Weak)


def describe(value: Plain) -> str:
    """The value's type, for a message."""
    dtype = dtype_of(value)
    name = {"b": "bool", "i": "int", "f": "float", "c": "complex"}.get(dtype.kind)
    return f"a Python {name}" if is_python(value) else str(dtype)


def interval_of(value: Plain) -> Interval:
    """What a Python int or bool may be."""
    if isinstance(value, int):
        return Interval(int(value), int(value))
    return value.interval if isinstance(value, WeakInt) else whole_range(dtype_of(value))


def castable(value: Value) -> Value:
    """The value as a cast takes it, which wraps a Python int too."""
    if isinstance(value, Choice):
        return replace(value, then=castable(value.then), otherwise=castable(value.otherwise))
    return Weak(value.value) if isinstance(value, WeakInt) else value


def operand(value: Plain) -> Operand:
    """The value as a NumPy function sees it, to which the two bools are one."""
    return value.value if isinstance(value, EitherBool) else value


def as_type(value: Value, dtype: DType) -> Expr:
    """The value cast to a type, as by a store."""
    if isinstance(value, Choice):
        return _select(value, as_type(value.then, dtype), as_type(value.otherwise, dtype))
    return convert(operand(value), dtype)


def truth(value: Value) -> Expr:
    """What `if` makes of the value."""
    return as_type(value, DType.BOOL)


def choose(cond: Expr, then: Value, otherwise: Value) -> Value:
    """`then if cond else otherwise`."""
    return _merged(Choice(cond, then, otherwise), lambda a, b: OpCall("select", (cond, a, b)))


def either_bool(expression: Expr, sources: Sequence[Plain]) -> Plain:
    """A bool that is one of `sources`, and so is Python's or NumPy's where they all are."""
    if all(map(is_python, sources)):
        return Weak(expression)
    return expression if all(isinstance(x, Expr) for x in sources) else EitherBool(expression)


def in_each_case(operation: Callable[[Sequence[Plain]], Value], values: Sequence[Value]) -> Value:
    """Apply an operation to whatever its operands turn out to be."""
    choice = next((value for value in values if isinstance(value, Choice)), None)
    if choice is None:
        return operation([value for value in values if not isinstance(value, Choice)])

    def case(taken: bool) -> Value:
        return in_each_case(operation, [given(value, choice.cond, taken) for value in values])

    result = replace(choice, then=case(True), otherwise=case(False))
    return _merged(result, lambda a, b: _factored(_select(result, a, b), choice.cond))


def given(value: Value, cond: Expr, holds: bool = True) -> Value:
    """The value where a condition is known."""
    if not isinstance(value, Choice):
        return value
    then, otherwise = given(value.then, cond, holds), given(value.otherwise, cond, holds)
    if value.cond is cond:
        return then if holds else otherwise
    return replace(value, then=then, otherwise=otherwise)


def _merged(choice: Choice, select: Callable[[Expr, Expr], Expr]) -> Value:
    """The choice as one value, if its sides have one type."""
    a, b = choice.then, choice.otherwise
    if isinstance(a, Choice) or isinstance(b, Choice) or dtype_of(a) != dtype_of(b):
        return choice
    dtype = dtype_of(a)
    too_wide = any(type(x) is int and not interval_of(x).fits(dtype) for x in (a, b))
    if too_wide or (is_python(a) != is_python(b) and dtype != DType.BOOL):
        return choice
    selected = select(as_type(a, dtype), as_type(b, dtype))
    if dtype == DType.BOOL:
        return either_bool(selected, (a, b))
    if not is_python(a):
        return selected
    if dtype.kind != "i":
        return Weak(selected)
    return WeakInt(selected, hull([*interval_of(a), *interval_of(b)]))


def _select(choice: Choice, then: Expr, otherwise: Expr) -> Expr:
    if choice.holding and _folded(then, *choice.holding) is _folded(otherwise, *choice.holding):
        return then
    return OpCall("select", (choice.cond, then, otherwise))


def _factored(expression: Expr, cond: Expr) -> Expr:
    """`s + a if c else s + b` as it was typed, `s + (a if c else b)`, which is still a sum."""
    match expression:
        case OpCall("select", (c, OpCall(op, xs), OpCall(other, ys))) if c is cond and op == other:
            pairs = list(zip(xs, ys, strict=True))
            if not OPERATORS[op].lazy and all(x.dtype == y.dtype for x, y in pairs):
                args = (x if x is y else OpCall("select", (cond, x, y)) for x, y in pairs)
                return OpCall(op, tuple(args))
    return expression


def _folded(expression: Expr, local: Load, content: Expr) -> Expr:
    """The expression with a local's content put in and constants worked out, for comparing."""

    def step(node: Any) -> Expr | None:
        match node:
            case OpCall("divide", (Const(0.0) as zero, OpCall(_, (count,)))) if (
                count.dtype == "i64"
            ):
                return zero  # An empty sum's mean. A count of 0 fails alike in either type.
            case OpCall(op, args) if op != "power" or node.dtype.kind in "fc":
                numbers = [x.dtype.numpy.type(x.value) for x in args if isinstance(x, Const)]
                if len(numbers) == len(args):
                    with np.errstate(all="ignore"):
                        return Const(OPERATORS[op].function(*numbers).item(), node.dtype)
        return None

    return transform(replaced(expression, {local: content}), step)
