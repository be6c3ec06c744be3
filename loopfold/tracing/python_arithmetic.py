"""Python's operators on numbers that only the kernel knows.

Where Python would raise an error, or need more than 64 bits, the kernel has a doubt.
"""

from loopfold.adt import Const, DType, Expr, OpCall, Refused, index
from loopfold.adt.index import FALSE, TRUE
from loopfold.adt.intervals import Interval, whole_range
from loopfold.tracing.formulas import op
from loopfold.tracing.libm_calls import by_libm
from loopfold.tracing.sizes import Symbols
from loopfold.translators import python_complex
from loopfold.translators.analyses.checked_integers import value_and_failure
from loopfold.translators.promotion import PYTHON_TYPES, convert

EXACT = Interval(-(2**53), 2**53)
"""The integers that are floats exactly, and far from wrapping."""
WIDE = Interval(-(2**62), 2**62)
COMPARISONS = {
    "eq": "equal", "ne": "not_equal",
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
}  # fmt: skip
_BITWISE = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_DIVISIONS = {"truediv": "divide", "floordiv": "floor_divide", "mod": "remainder"}
_GROWING = {"add": "add", "sub": "subtract", "mul": "multiply", "pow": "power"}
_SHIFTS = {"lshift": "left_shift", "rshift": "right_shift"}
ARITHMETIC = _GROWING | _DIVISIONS | _BITWISE | _SHIFTS
"""With COMPARISONS, the ufunc for each binary operator, by the name of its method."""
_UFUNCS = ARITHMETIC | COMPARISONS


def literal(value: complex) -> Const:
    """A Python number as a constant."""
    if type(value) is int and not Interval(value, value).fits(DType.I64):
        raise Refused("an integer of more than 64 bits meets a number that the kernel computes")
    return Const(value, PYTHON_TYPES[type(value)])


def as_type(number: Expr, dtype: DType) -> Expr:
    """A cast, which leaves a constant a constant."""
    converted = convert(number, dtype)
    return Const(number.value, dtype) if isinstance(number, Const) else converted


def opposite(condition: Expr) -> Expr:
    """`not condition`."""
    match condition:
        case Const(value):
            return FALSE if value else TRUE
        case OpCall("logical_not", (inner,)):
            return inner
    return op("logical_not", condition)


def both(a: Expr, b: Expr) -> Expr:
    """`a and b`."""
    return b if a is TRUE else selected(a, b, FALSE)


def selected(condition: Expr, a: Expr, b: Expr) -> Expr:
    """`a if condition else b`, in a form that the analyses can read where there is one."""
    if a is b or isinstance(condition, Const):
        return b if condition is FALSE else a
    if a.dtype is DType.BOOL and (isinstance(a, Const) or isinstance(b, Const)):
        test, other, end = (
            (condition, a, b) if isinstance(b, Const) else (opposite(condition), b, a)
        )
        if isinstance(other, Const):
            return test if other is TRUE else opposite(test)
        if end is FALSE:
            return op("logical_and", test, other)
        return op("logical_or", opposite(test), other)
    match condition:
        case OpCall("less" | "greater" as how, sides) if sides == (a, b) and a.dtype.kind in "iu":
            return op("minimum" if how == "less" else "maximum", a, b)
    return op("where", condition, a, b)


def truth(number: Expr) -> Expr:
    """`bool(number)`."""
    return number if number.dtype is DType.BOOL else op("not_equal", number, 0)


def whole(symbols: Symbols, number: Expr) -> Expr:
    """`int(number)`."""
    if number.dtype.kind == "f":
        symbols.require(op("less", op("absolute", number), WIDE.high))  # For f16 that is inf.
    elif number.dtype is DType.U64:
        symbols.require(op("less", number, 2**63))
    return as_type(number, DType.I64)


def finite(symbols: Symbols, result: Expr) -> Expr:
    """The result of a function, which raises in Python for most infinite or NaN results."""
    symbols.require(op("isfinite", result))
    return result


def unary(symbols: Symbols, name: str, x: Expr) -> Expr:
    """The operator whose method is `__name__`."""
    if x.dtype is DType.C128 and name == "abs":
        return finite(symbols, python_complex.size(x))
    if x.dtype.kind in "fc" and name != "invert":
        return x if name == "pos" else op("negative" if name == "neg" else "absolute", x)
    if x.dtype.kind in "fc":
        raise TypeError("bad operand type for unary ~")
    x = as_type(x, DType.I64)
    if name == "pos":
        return x
    negated = binary(symbols, "sub", Const(-1 if name == "invert" else 0), x)
    return op("maximum", x, negated) if name == "abs" else negated


def binary(symbols: Symbols, name: str, a: Expr, b: Expr) -> Expr:
    """The operator whose method is `__name__`."""
    if name in _BITWISE and a.dtype is b.dtype is DType.BOOL:
        return op(f"logical_{name}", a, b)
    if DType.C128 in (a.dtype, b.dtype):
        return _of_complex(symbols, name, a, b)
    a, b = (x if x.dtype is DType.F64 else as_type(x, DType.I64) for x in (a, b))
    if name in _DIVISIONS and not (isinstance(b, Const) and b.value):
        symbols.require(truth(b))
    is_fraction = name == "truediv" or (name == "pow" and isinstance(b, Const) and b.value < 0)
    if a.dtype is b.dtype is DType.I64 and not is_fraction:
        return _of_integers(symbols, name, a, b)
    if name in COMPARISONS or (name == "truediv" and a.dtype is b.dtype):
        for x in (a, b):  # Here Python does not round an integer first.
            if x.dtype is DType.I64 and not symbols.expect_within(x, EXACT):
                raise Refused("an integer that no float holds meets a float")
    a, b = as_type(a, DType.F64), as_type(b, DType.F64)
    if name == "pow":
        return finite(symbols, by_libm(op("power", a, b)))
    if name in _BITWISE or name in _SHIFTS:
        raise TypeError("unsupported operand type for a bitwise operator: 'float'")
    return op(_UFUNCS[name], a, b)


def _of_complex(symbols: Symbols, name: str, a: Expr, b: Expr) -> Expr:
    for x in (a, b):  # Python compares an integer by its value.
        if x.dtype is DType.I64 and name in COMPARISONS and not symbols.expect_within(x, EXACT):
            raise Refused("an integer that no float holds meets a complex number")
    a, b = as_type(a, DType.C128), as_type(b, DType.C128)
    match name, b:
        case "add" | "sub" | "mul" | "eq" | "ne", _:
            return op(_UFUNCS[name], a, b)
        case "truediv", _:
            symbols.require(truth(b))
            return python_complex.quotient(a, b)
        case "pow", Const(n) if abs(n) <= python_complex.LARGEST_WHOLE_POWER and n == int(n.real):
            return finite(symbols, python_complex.whole_power(a, int(n.real)))
        case "pow", _:
            symbols.require(truth(a))
            return finite(symbols, op("power", a, b))
    raise TypeError("unsupported operand type: 'complex'")


def _of_integers(symbols: Symbols, name: str, a: Expr, b: Expr) -> Expr:
    if (name == "pow" or name in _SHIFTS) and not symbols.expect_at_least(b, 0):
        raise Refused("a shift or a power of integers has a negative count")
    if name == "pow":  # It may be computed outside its branch, or after a doubt, and must not fail.
        b = index.maximum(b, 0)
    result = OpCall(_UFUNCS[name], (a, b))
    if name == "floordiv" and not symbols.stays_within(result, whole_range(DType.I64)):
        symbols.require(op("not_equal", a, -(2**63)))
    grows = name in _GROWING or name == "lshift"
    if grows and not symbols.stays_within(result, whole_range(DType.I64)):
        symbols.require(opposite(value_and_failure(OpCall(f"checked_{result.op}", (a, b)))[1]))
    return index.tidy(result)
