"""Python's operators and the form's functions, over the values of the text."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from loopfold.adt import OPERATORS, Const, DType, Expr, OpCall, Refused
from loopfold.adt.operators import CASTS, Number
from loopfold.translators import python_complex
from loopfold.translators.promotion import COMPARISONS, Weak, apply_ufunc, common_type
from loopfold.translators.text.python_integers import (
    EXACT_AS_FLOAT,
    WeakInt,
    rounding_error,
    without_rounding,
    without_wrapping,
)
from loopfold.translators.text.values import (
    Choice,
    EitherBool,
    Plain,
    Value,
    as_type,
    castable,
    choose,
    describe,
    dtype_of,
    either_bool,
    in_each_case,
    interval_of,
    is_python,
    operand,
    truth,
)

_SIGNS: Mapping[type[ast.AST], tuple[np.ufunc, Callable[..., Any]]] = {
    ast.Add: (np.add, operator.add),
    ast.Sub: (np.subtract, operator.sub),
    ast.Mult: (np.multiply, operator.mul),
    ast.Div: (np.divide, operator.truediv),
    ast.FloorDiv: (np.floor_divide, operator.floordiv),
    ast.Mod: (np.remainder, operator.mod),
    ast.Pow: (np.power, operator.pow),
    ast.LShift: (np.left_shift, operator.lshift),
    ast.RShift: (np.right_shift, operator.rshift),
    ast.BitAnd: (np.bitwise_and, operator.and_),
    ast.BitOr: (np.bitwise_or, operator.or_),
    ast.BitXor: (np.bitwise_xor, operator.xor),
    ast.USub: (np.negative, operator.neg),
    ast.UAdd: (np.positive, operator.pos),
    ast.Invert: (np.invert, operator.invert),
    ast.Lt: (np.less, operator.lt),
    ast.LtE: (np.less_equal, operator.le),
    ast.Gt: (np.greater, operator.gt),
    ast.GtE: (np.greater_equal, operator.ge),
    ast.Eq: (np.equal, operator.eq),
    ast.NotEq: (np.not_equal, operator.ne),
}
_KEEP_BOOLS = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_MOST_BITS = 1100  # Just past what a float can hold.

FUNCTIONS = frozenset(name for name, row in OPERATORS.items() if not row.lazy)
BUILTINS = frozenset(["abs", "min", "max", "complex"])


def apply_sign(sign: ast.AST, values: Sequence[Value]) -> Value:
    """`a + b`, `-a`, `a < b` and the like."""
    if isinstance(sign, ast.Not):
        return Weak(OpCall("logical_not", (truth(values[0]),)))
    if type(sign) not in _SIGNS:
        raise Refused("`@`, `is` and `in` are not part of the text form")
    return in_each_case(partial(_as_python_does, *_SIGNS[type(sign)]), values)


def short_circuit(op: str, a: Value, b: Value) -> Value:
    """`a and b` or `a or b`, whose value is one of the two."""
    plain = [x for x in (a, b) if not isinstance(x, Choice) and dtype_of(x) == DType.BOOL]
    if len(plain) == 2:
        return either_bool(OpCall(op, (truth(a), truth(b))), plain)
    return choose(truth(a), b, a) if op == "and" else choose(truth(a), a, b)


def apply_function(name: str, values: Sequence[Value]) -> Value:
    """One of `FUNCTIONS` or `BUILTINS`."""
    if name in ("min", "max"):
        if len(values) < 2:
            raise Refused(f"{name} takes two operands or more")
        return reduce(lambda a, b: in_each_case(partial(_extreme, name), [a, b]), values)
    if name in ("complex", "c64", "c128") and len(values) == 2:
        return in_each_case(partial(_of_parts, name), [*map(castable, values)])
    if name == "complex":
        raise Refused("complex takes a real and an imaginary part")
    arity = 1 if name == "abs" else OPERATORS[name].arity
    if len(values) != arity:
        raise Refused(f"{name} takes {arity} operand{'s' * (arity > 1)}, not {len(values)}")
    if name == "abs":
        return in_each_case(partial(_as_python_does, np.absolute, abs), values)
    if name in CASTS:
        return as_type(castable(values[0]), DType(name))
    if name in ("real", "imag"):
        return in_each_case(partial(_part, name), values)
    if name == "where":
        values = [truth(values[0]), *map(castable, values[1:])]
    return in_each_case(partial(_as_numpy_does, name), values)


def _of_parts(name: str, values: Sequence[Plain]) -> Plain:
    """`c64(x, y)`, or Python's own `complex(x, y)`."""
    dtype = DType.C128 if name == "complex" else DType(name)
    x, y = (as_type(value, dtype.real) for value in values)
    if all(isinstance(value, Number) for value in values):
        assert isinstance(x, Const) and isinstance(y, Const)
        known = complex(x.value, y.value)
        return known if name == "complex" else Const(known, dtype)
    return Weak(OpCall("from_parts", (x, y))) if name == "complex" else OpCall("from_parts", (x, y))


def _part(name: str, values: Sequence[Plain]) -> Plain:
    (value,), dtype = values, dtype_of(values[0])
    if isinstance(value, Number):
        return getattr(value, name)  # type: ignore[no-any-return]
    if dtype.kind not in "fc":
        raise Refused(f"{name} takes a complex number or a float, not {describe(value)}")
    number = as_type(value, dtype)
    of_float = number if name == "real" else Const(0, dtype)
    part = OpCall(name, (number,)) if dtype.kind == "c" else of_float
    return Weak(part) if is_python(value) else part


def _as_numpy_does(name: str, values: Sequence[Plain]) -> Expr:
    row, operands = OPERATORS[name], [operand(value) for value in values]
    if isinstance(row.function, np.ufunc):
        return apply_ufunc(row.function, operands)
    fixed = 1 if name == "where" else 0
    dtype = common_type(operands[fixed:])
    args = (*map(truth, values[:fixed]), *(as_type(value, dtype) for value in values[fixed:]))
    if tuple(arg.dtype for arg in args) not in row.signatures:
        allowed = " or ".join(types[0] for types in row.signatures)
        raise Refused(f"{name} takes {allowed}, not {dtype}")
    return OpCall(name, args)


def _as_python_does(ufunc: np.ufunc, exact: Callable[..., Any], values: Sequence[Plain]) -> Plain:
    left, right = values[0], values[-1]
    if is_python(left) and dtype_of(left).kind == "c" and isinstance(right, Expr):
        # NumPy's f64 is a float, so a Python complex on its left never asks NumPy.
        values = [left, Weak(right) if right.dtype is DType.F64 else right]
    if any(isinstance(value, Expr) for value in values):
        return apply_ufunc(ufunc, [operand(value) for value in values])
    if all(isinstance(value, Number) for value in values):
        return _on_literals(exact, values)
    kinds = {dtype_of(value).kind for value in values}
    if ufunc is np.positive and kinds != {"b"}:
        return values[0]
    if "c" in kinds and all(map(is_python, values)):
        return Weak(_of_python_complex(ufunc, values))
    if ufunc in COMPARISONS and kinds == {"i", "f"} and all(map(_may_be_large, values)):
        return Weak(_compared_exactly(ufunc, values))
    if ufunc in COMPARISONS or (ufunc in _KEEP_BOOLS and kinds == {"b"}):
        result = apply_ufunc(ufunc, [operand(value) for value in values])
        return Weak(result) if all(map(is_python, values)) else EitherBool(result)
    if not all(map(is_python, values)):
        raise Refused(
            "arithmetic differs between Python's bool and NumPy's, and this condition may give "
            "either: cast it, as in i32(...)"
        )
    if ufunc is np.divide and kinds == {"i"} and not _is_power_of_two(values[1]):
        values = [without_rounding(x) for x in values if isinstance(x, int | WeakInt)]
    if "f" in kinds or ufunc is np.divide or _has_negative_exponent(ufunc, values):
        return Weak(apply_ufunc(ufunc, [as_type(value, DType.F64) for value in values]))
    result = apply_ufunc(ufunc, [as_type(value, DType.I64) for value in values])
    return without_wrapping(result, [interval_of(value) for value in values])


def _of_python_complex(ufunc: np.ufunc, values: Sequence[Plain]) -> Expr:
    numbers = [as_type(value, DType.C128) for value in values]
    match ufunc, values:
        case np.add | np.subtract | np.multiply | np.negative | np.equal | np.not_equal, _:
            return apply_ufunc(ufunc, numbers)
        case np.absolute, _:
            return python_complex.size(*numbers)
        case np.divide, _:
            return python_complex.quotient(*numbers)
        case np.power, [_, int(n)] if abs(n) <= python_complex.LARGEST_WHOLE_POWER:
            return python_complex.whole_power(numbers[0], n)
    raise Refused(f"{ufunc.__name__} is not for Python's complex numbers: cast, as in c128(...)")


def _may_be_large(value: Plain) -> bool:
    """Whether a Python number may lie where not every int is a float."""
    if isinstance(value, WeakInt):
        return value.interval.magnitude > EXACT_AS_FLOAT.high
    return not isinstance(value, Number) or abs(value) >= EXACT_AS_FLOAT.high


def _compared_exactly(ufunc: np.ufunc, values: Sequence[Plain]) -> Expr:
    """Python compares an int with a float by their values, and does not round the int first."""
    left, right = (as_type(value, DType.F64) for value in values)
    first, second = values
    if isinstance(first, int | WeakInt):
        return apply_ufunc(ufunc, [left - right, rounding_error(first)])
    assert isinstance(second, int | WeakInt)
    return apply_ufunc(ufunc, [rounding_error(second), right - left])


def _is_power_of_two(value: Plain) -> bool:
    return isinstance(value, int) and value.bit_count() == 1


def _has_negative_exponent(ufunc: np.ufunc, values: Sequence[Plain]) -> bool:
    if ufunc is not np.power:
        return False
    if not isinstance(values[1], int):
        raise Refused(
            "a Python int to a varying power is an int or a float, by the exponent's sign: "
            "write 2.0 ** i, 1 << i or power(2, i)"
        )
    return values[1] < 0


def _on_literals(exact: Callable[..., Any], values: Sequence[Any]) -> Number:
    match values:
        case [int(a), int(b)] if b > _MOST_BITS and (
            (exact is operator.pow and abs(a) > 1) or exact is operator.lshift
        ):
            raise Refused("this number is too large for any type")
    try:
        result = exact(*values)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise Refused(f"Python cannot compute this: {error.args[-1]}") from None
    return checked_literal(result)


def checked_literal(number: Number) -> Number:
    """The number, unless it is an int that no type could hold."""
    if isinstance(number, int) and number.bit_length() > _MOST_BITS:
        raise Refused("this number is too large for any type")
    return number


def _extreme(name: str, values: Sequence[Plain]) -> Value:
    """Python's `min` or `max`, which keeps its first operand unless the second beats it."""
    a, b = values
    if isinstance(a, Number) and isinstance(b, Number):
        return _on_literals(min if name == "min" else max, values)
    dtype = dtype_of(a)
    if describe(a) == describe(b) and dtype.kind in "iu":
        result = OpCall(f"{name}imum", (as_type(a, dtype), as_type(b, dtype)))
        return without_wrapping(result, list(map(interval_of, values))) if is_python(a) else result
    beats = truth(apply_sign(ast.Lt() if name == "min" else ast.Gt(), [b, a]))
    return (b if beats.value else a) if isinstance(beats, Const) else choose(beats, b, a)
