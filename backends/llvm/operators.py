"""Each operator as instructions, on scalars and vectors alike.

Every one is total: whatever its operands, it neither traps nor gives LLVM's `poison`. So a lane
that is switched off, or an arm that is not chosen, may be computed all the same.
"""

from collections.abc import Callable, Sequence

from loopfold.adt import DType
from loopfold.adt.operators import CASTS
from loopfold.backends.llvm.builder import Function, Value, constant, suffix, type_name
from loopfold.backends.llvm.library import call_library

_BOOL = DType.BOOL
# The instruction for booleans, signed integers, unsigned integers and floats.
_INSTRUCTIONS = {
    "add": ("or", "add", "add", "fadd"),
    "subtract": ("", "sub", "sub", "fsub"),
    "multiply": ("and", "mul", "mul", "fmul"),
    "divide": ("", "", "", "fdiv"),
    "maximum": ("or", "", "", ""),
    "minimum": ("and", "", "", ""),
    **dict.fromkeys(["and", "logical_and", "bitwise_and"], ("and", "and", "and", "")),
    **dict.fromkeys(["or", "logical_or", "bitwise_or"], ("or", "or", "or", "")),
    **dict.fromkeys(["logical_xor", "bitwise_xor"], ("xor", "xor", "xor", "")),
}
_COMPARISONS = {
    "less": ("icmp ult", "icmp slt", "icmp ult", "fcmp olt"),
    "less_equal": ("icmp ule", "icmp sle", "icmp ule", "fcmp ole"),
    "greater": ("icmp ugt", "icmp sgt", "icmp ugt", "fcmp ogt"),
    "greater_equal": ("icmp uge", "icmp sge", "icmp uge", "fcmp oge"),
    "equal": ("icmp eq", "icmp eq", "icmp eq", "fcmp oeq"),
    "not_equal": ("icmp ne", "icmp ne", "icmp ne", "fcmp une"),
}
_INTRINSICS = {
    "maximum": ("", "smax", "umax", ""),
    "minimum": ("", "smin", "umin", ""),
    "absolute": ("", "", "", "fabs"),
    **{
        op: ("", "", "", op) for op in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")
    },
}
_NONE = ("", "", "", "")


def apply(f: Function, op: str, operands: Sequence[Value]) -> Value:
    """The result of an operator, which is a vector if any operand is."""
    lanes = max(operand.lanes for operand in operands)
    if op in ("where", "select"):
        cond, then, otherwise = operands[0], *(f.spread(x, lanes) for x in operands[1:])
        return f.value(f"select {cond}, {then}, {otherwise}", then.dtype, lanes)
    args = [f.spread(operand, lanes) for operand in operands]
    a, b = args[0], args[-1]
    column = "biuf".index(a.dtype.kind)
    if instruction := _INSTRUCTIONS.get(op, _NONE)[column]:
        return _binary(f, instruction, a, b)
    if instruction := _COMPARISONS.get(op, _NONE)[column]:
        return f.value(f"{instruction} {a}, {b.code}", _BOOL, lanes)
    if intrinsic := _INTRINSICS.get(op, _NONE)[column]:
        return _intrinsic(f, intrinsic, *args)
    if op in CASTS:
        return convert(f, a, DType(op))
    match op, a.dtype.kind:
        case "negative", "f":
            return f.value(f"fneg {a}", a.dtype, lanes)
        case "negative", _:
            return _binary(f, "sub", _like(a, 0), a)
        case "absolute", "i":
            return _intrinsic(f, "abs", a, constant(False, _BOOL))
        case "absolute" | "ordered" | "unordered" | "libm", _:
            return a
        case "invert" | "logical_not", _:
            return _binary(f, "xor", a, _like(a, -1))
        case "maximum" | "minimum", _:
            return _extreme(f, op, a, b)
        case "to_bits" | "from_bits", kind:
            return _cast(f, "bitcast", a, DType(("i" if kind == "f" else "f") + a.dtype[1:]))
        case "left_shift" | "right_shift", _:
            return _shift(f, op, a, b)
        case "floor_divide" | "remainder" | "fmod", "i" | "u":
            return _divide(f, op, a, b)
    return call_library(f, op, args)


def across_lanes(f: Function, op: str, value: Value) -> Value:
    """Reduce a vector to a scalar, half against half."""
    while value.lanes > 2:
        half = value.lanes // 2
        value = apply(f, op, [f.shuffle(value, range(at, at + half)) for at in (0, half)])
    return apply(
        f, op, [f.value(f"extractelement {value}, i64 {at}", value.dtype) for at in (0, 1)]
    )


def convert(f: Function, value: Value, to: DType) -> Value:
    """NumPy's `astype`."""
    source, signed = value.dtype, value.dtype.kind == "i"
    if to is _BOOL:
        return apply(f, "not_equal", [value, _like(value, 0)])
    match source.kind == "f", to.kind == "f":
        case True, True:
            instruction = "fpext" if to.itemsize > source.itemsize else "fptrunc"
            return _fence(f, _cast(f, instruction, value, to))
        case False, True:
            return _cast(f, "sitofp" if signed else "uitofp", value, to)
        case True, False:
            return _float_to_integer(f, value, to)
    if source is _BOOL or source.itemsize < to.itemsize:
        return _cast(f, "sext" if signed else "zext", value, to)
    if source.itemsize > to.itemsize:
        return _cast(f, "trunc", value, to)
    return Value(value.code, to, value.lanes)


def _float_to_integer(f: Function, x: Value, to: DType) -> Value:
    """What does not fit gives the lowest signed integer, as the x86 instructions do."""
    through = DType.I64 if to.itemsize == 8 or to is DType.U32 else DType.I32
    limit = 2.0 ** (8 * through.itemsize - 1)
    fits = apply(f, "less", [apply(f, "absolute", [x]), _like(x, limit)])
    whole = _cast(f, "fptosi", apply(f, "where", [fits, x, _like(x, -limit)]), through)
    if to is DType.U64:
        above = apply(f, "greater_equal", [x, _like(x, limit)])
        below = apply(f, "less", [x, _like(x, 2 * limit)])
        unsigned = _cast(f, "fptoui", x, through)
        whole = apply(f, "where", [apply(f, "and", [above, below]), unsigned, whole])
    return convert(f, whole, to)


def _extreme(f: Function, op: str, a: Value, b: Value) -> Value:
    """The larger or smaller float, NaN if either is, and of two zeros the one that NumPy keeps.

    On x86 the first select is one instruction, which gives `b` for a tie or if either is NaN.
    """
    if f.module.target.is_arm:
        return _intrinsic(f, op, a, b)
    if b.constant and b.constant == b.constant:  # A tie with it cannot show.
        a, b = b, a
    beats = apply(f, "greater" if op == "maximum" else "less", [a, b])
    best = apply(f, "where", [beats, a, b])
    if a.constant is not None and a.constant == a.constant:
        return best
    # LLVM would make one slower select of the two, and a masked store of the second.
    return _fence(f, apply(f, "where", [apply(f, "not_equal", [a, a]), a, _fence(f, best)]))


def _fence(f: Function, value: Value) -> Value:
    """The same float, at no cost, hidden from LLVM's patterns.

    One of those takes a choice between casts of what is compared for a minimum or a maximum, and
    then picks the wrong one of two zeros.
    """
    return _intrinsic(f, "arithmetic.fence", value)


def _shift(f: Function, op: str, a: Value, count: Value) -> Value:
    """A count that is negative or too large shifts every bit out."""
    bits = 8 * a.dtype.itemsize
    instruction = "shl" if op == "left_shift" else "ashr" if a.dtype.kind == "i" else "lshr"
    if count.constant is not None and 0 <= count.constant < bits:
        return _binary(f, instruction, a, count)
    fits = f.value(f"icmp ult {count}, {_like(a, bits).code}", _BOOL, a.lanes)
    if instruction == "ashr":
        return _binary(f, instruction, a, apply(f, "where", [fits, count, _like(a, bits - 1)]))
    return apply(f, "where", [fits, _binary(f, instruction, a, count), _like(a, 0)])


def _divide(f: Function, op: str, a: Value, b: Value) -> Value:
    """Integer division. Dividing by zero gives zero, and the lowest integer over -1 wraps."""
    run: Callable[..., Value] = lambda name, *operands: apply(f, name, operands)  # noqa: E731
    signed, zero, known = a.dtype.kind == "i", _like(a, 0), int(b.constant or 0)
    if known > 0 and known.bit_count() == 1 and op != "fmod":
        if op == "remainder":
            return run("bitwise_and", a, _like(a, known - 1))
        return run("right_shift", a, _like(a, known.bit_length() - 1))
    divisor = b
    if known <= 0:
        by_zero, by_minus_one = run("equal", b, zero), run("equal", b, _like(a, -1))
        traps = run("or", by_zero, by_minus_one) if signed else by_zero
        divisor = run("where", traps, _like(a, 1), b)
    if op == "floor_divide":
        result = _binary(f, "sdiv" if signed else "udiv", a, divisor)
        left = run("subtract", a, run("multiply", result, divisor))
    else:
        result = left = _binary(f, "srem" if signed else "urem", a, divisor)
    if signed and op != "fmod":
        opposite = run("less", run("bitwise_xor", left, divisor), zero)
        overshoots = run("and", run("not_equal", left, zero), opposite)
        step = _like(a, -1) if op == "floor_divide" else divisor
        result = run("where", overshoots, run("add", result, step), result)
    if known <= 0 and op == "floor_divide":
        result = run("where", traps, run("multiply", a, b), result)
    return result


def _like(value: Value, number: float) -> Value:
    return constant(number, value.dtype, value.lanes)


def _binary(f: Function, instruction: str, a: Value, b: Value) -> Value:
    return f.value(f"{instruction} {a}, {b.code}", a.dtype, a.lanes)


def _intrinsic(f: Function, name: str, a: Value, *others: Value) -> Value:
    result = f.call(a.type, f"llvm.{name}.{suffix(a.dtype, a.lanes)}", a, *others)
    return Value(result, a.dtype, a.lanes)


def _cast(f: Function, instruction: str, value: Value, to: DType) -> Value:
    return f.value(f"{instruction} {value} to {type_name(to, value.lanes)}", to, value.lanes)
