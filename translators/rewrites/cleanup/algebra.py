"""The identities that `simplify` knows. Each holds bit for bit, for NaN, -0.0 and wrapping too.

None of them regroups arithmetic on loaded values, whose shape may be that of a reduction.
"""

from collections.abc import Iterator

import numpy as np

from loopfold.adt import OPERATORS, Const, DType, Expr, Load, OpCall, Var, index
from loopfold.adt.index import FALSE, TRUE
from loopfold.adt.intervals import POLYNOMIAL
from loopfold.adt.operators import CASTS, COMPARISONS
from loopfold.translators.analyses.loop_bounds import at_most, limits_of_value
from loopfold.translators.analyses.polyhedra import conditions_of
from loopfold.translators.analyses.sites import Frames, negation
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.rewrites.context import LoopContext
from loopfold.translators.strategies import rule

_EXACT = frozenset(
    [
        *(name for name, row in OPERATORS.items() if row.symbol or row.identity),
        *("sqrt", "absolute", "sign", "floor", "ceil", "trunc", "rint", "where", *CASTS),
    ]
)
_LARGEST_INDEX = 200


def is_index(expression: Expr) -> bool:
    """Whether an expression is short, and made of nothing but variables, i64 and bool."""
    stack = [expression]
    for _ in range(_LARGEST_INDEX):
        if not stack:
            return True
        node = stack.pop()
        if isinstance(node, Load) or node.dtype not in (DType.I64, DType.BOOL):
            return False
        stack += node.children()
    return False


@rule
def fold_constants(node: OpCall) -> Expr | None:
    """2 * 3 = 6, for the operators that every backend rounds alike"""
    if node.op not in _EXACT or not all(isinstance(arg, Const) for arg in node.args):
        return None
    if node.args[-1].dtype.kind == "c" and node.op in ("multiply", "sqrt", "absolute"):
        return None
    values = [arg.dtype.numpy.type(arg.value) for arg in node.args if isinstance(arg, Const)]
    if node.op in CASTS and node.args[0].dtype.kind == "f" and node.dtype.kind in "iu":
        limits = np.iinfo(node.dtype.numpy)
        if not limits.min <= float(values[0]) <= limits.max:
            return None
    with np.errstate(all="ignore"):
        value = OPERATORS[node.op].function(*values).item()
    return Const(value, node.dtype) if value == value else None


@rule
def drop_identity(node: OpCall) -> Expr | None:
    """x * 1 = x, x + -0.0 = x (but not x + 0.0), maximum(x, -inf) = x, and so on"""
    if node.op == "multiply" and node.dtype.kind == "c":
        return None  # Each part of x meets the imaginary zero.
    match node.args, OPERATORS[node.op].identity:
        case (((x, Const() as unit) | (Const() as unit, x)), identity) if identity:
            return x if unit is Const(identity(node.dtype), node.dtype) else None
    return None


@rule
def drop_right_identity(node: OpCall) -> Expr | None:
    """x - 0 = x, x / 1 = x, x << 0 = x, x >> 0 = x, and for integers x // 1 = x"""
    match node:
        case OpCall("subtract" | "left_shift" | "right_shift", (x, Const() as zero)):
            return x if zero is Const(0, node.dtype) else None
        case OpCall("divide", (x, Const(1))) if node.dtype.kind != "c":
            return x
        case OpCall("floor_divide", (x, Const(1))) if node.dtype.kind != "f":
            return x
    return None


@rule
def cancel_twice(node: OpCall) -> Expr | None:
    """-(-x) = x, ~~x = x, not not x = x"""
    match node:
        case OpCall("negative" | "invert" | "logical_not" as op, (OpCall(inner, (x,)),)):
            return x if inner == op else None
    return None


@rule
def drop_repeat(node: OpCall) -> Expr | None:
    """maximum(x, x) = x, x & x = x, abs(abs(x)) = abs(x), and so on"""
    match node:
        case OpCall("maximum" | "minimum" | "bitwise_and" | "bitwise_or" | "and" | "or", (x, y)):
            return x if x is y else None
        case OpCall("absolute" | "floor" | "ceil" | "trunc" | "rint" as op, (OpCall() as x,)):
            return x if x.op == op else None
    return None


@rule
def undo_widening(node: OpCall) -> Expr | None:
    """f32(f64(x)) = x for an f32 x, and likewise through any wider type of one family"""
    match node:
        case OpCall(op, (OpCall(wider, (x,)) as between,)) if op in CASTS and wider in CASTS:
            family = between.dtype.kind == x.dtype.kind
            holds_it = family and between.dtype.itemsize > x.dtype.itemsize
            return x if holds_it and node.dtype is x.dtype else None
    return None


@rule
def take_branch(node: OpCall) -> Expr | None:
    """(a if True else b) = a, (a if c else a) = a, (True and c) = c, (False and c) = False"""
    match node:
        case OpCall("select" | "where", (Const(truth), a, b)):
            return a if truth else b
        case OpCall("select" | "where", (_, a, b)) if a is b:
            return a
        case OpCall("and" | "or" as op, (Const() as known, c) | (c, Const() as known)):
            return c if known.value == (op == "and") else known
    return None


@rule
def collect_terms(node: OpCall) -> Expr | None:
    """(i + 1) + (i - 1) = 2 * i, and n * (i // n) + i % n = i"""
    if node.op not in POLYNOMIAL or node.dtype is not DType.I64 or not is_index(node):
        return None
    return collected(node)


def collected(total: Expr) -> Expr:
    """A sum with its like terms added up, and each quotient joined with its remainder."""
    parts = index.terms(total)
    for part, factor in parts.items():
        match part:
            case OpCall("remainder", (x, Const(int(n)))) if n > 0:
                if parts.get(x // n) == factor * n:
                    return collected(total + factor * (x - n * (x // n) - part))
    return index.from_terms(parts)


@rule
def decide(node: OpCall, context: LoopContext) -> Expr | None:
    """(i < n) = True inside `for i in range(n)`"""
    if node.op not in (*COMPARISONS, "and", "or") or not is_index(node):
        return None
    return TRUE if context.proves(node) else FALSE if context.proves(negation(node)) else None


@rule
def pick_extreme(node: OpCall, context: LoopContext) -> Expr | None:
    """minimum(a, b) = a and maximum(a, b) = b, where a <= b"""
    if node.op not in ("minimum", "maximum") or node.dtype is not DType.I64 or not is_index(node):
        return None
    for low, high in (node.args, node.args[::-1]):
        if at_most(low, high, context.frames):
            return low if node.op == "minimum" else high
    return None


@rule
def divide_by_constant(node: OpCall, context: LoopContext) -> Expr | None:
    """(4 * q + r) // 4 = q + r // 4, which is q where 0 <= r < 4, and likewise for %"""
    match node:
        case OpCall("floor_divide" | "remainder" as op, (x, Const(int(n), DType.I64))) if (
            n > 0 and is_index(node)
        ):
            quotient = index.floor_divide(x, n)
            known = _with_known_quotients(quotient, n, context.frames)
            rest = index.subtract(x, n * known)
            if op == "remainder":
                known = index.remainder(x, n) if known is quotient else rest
            # The identity fails where 4 * q wraps, and then there is no proof.
            if known is not node and context.proves(OpCall("equal", (node, known))):
                return known
    return None


def _with_known_quotients(total: Expr, n: int, frames: Frames) -> Expr:
    for part, factor in index.terms(total).items():
        if isinstance(part, OpCall) and part.op == "floor_divide" and part.args[1] is Const(n):
            hidden = frozenset().union(*map(free_variables, (part, *conditions_of(frames))))
            starts, stops = limits_of_value(part, frames, hidden)
            for start in starts:
                if isinstance(start, Const) and index.add(start, 1) in stops:
                    total = index.add(total, factor * (start - part))
    return total


@rule
def divide_by_size(node: OpCall, context: LoopContext) -> Expr | None:
    """(i * N + j) // N = i and (i * N + j) % N = j, where 0 <= j < N"""
    match node:
        case OpCall("floor_divide" | "remainder" as op, (x, n)) if (
            n.dtype is DType.I64 and not isinstance(n, Const) and is_index(node)
        ):
            for quotient, rest in _divisions(x, n):
                is_natural = at_most(Const(0), rest, context.frames)
                if is_natural and context.proves(OpCall("less", (rest, n))):
                    return quotient if op == "floor_divide" else rest
    return None


def _divisions(x: Expr, n: Expr) -> Iterator[tuple[Expr, Expr]]:
    yield Const(0), x
    for part, factor in index.terms(x).items():
        match part:
            case OpCall("multiply", (Var() as a, Var() as b)) if factor == 1 and n in (a, b):
                yield (b if a is n else a), index.subtract(x, part)


ON_VALUES = (drop_identity, drop_right_identity, cancel_twice, drop_repeat, undo_widening)
ON_INDICES = (take_branch, collect_terms, decide, pick_extreme, divide_by_constant, divide_by_size)
IDENTITIES = (fold_constants, *ON_VALUES, *ON_INDICES)
