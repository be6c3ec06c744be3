"""Python's integers in 64 bits: when a checked operator fails, and when sizes are too large."""

from collections.abc import Mapping
from typing import TypeGuard

from loopfold.adt import Const, DType, Expr, Load, OpCall, Program, Var, cast, postorder
from loopfold.adt.intervals import USUAL_SIZE, Interval, Known, exact_intervals, loop_intervals
from loopfold.adt.nesting import own_expressions
from loopfold.adt.operators import CHECKED
from loopfold.translators.analyses.polyhedra import conditions_of
from loopfold.translators.analyses.sites import Frames, is_while, top_level, walk
from loopfold.translators.analyses.variables import loads_in

OUTGROWN = "a Python int outgrows its type (to have it wrap, cast an operand, as in i64(i))"


def is_checked(node: object) -> TypeGuard[OpCall]:
    """Whether a node is an operation that fails where it would wrap."""
    return isinstance(node, OpCall) and (node.op in CHECKED or node.op == "checked_range")


def is_computed(expression: Expr) -> bool:
    """Whether it loads or may fail, so that no shape and no assumption could hold it."""
    return any(isinstance(part, Load) or is_checked(part) for part in postorder(expression))


def as_assumptions(frames: Frames) -> tuple[Expr, ...]:
    """What statements may assume of the frames around them, as a program of their own."""
    known = conditions_of(tuple(frame for frame in frames if not is_while(frame)))
    return tuple(fact for fact in known if not is_computed(fact))


def value_and_failure(checked: OpCall) -> tuple[Expr, Expr]:
    """A checked operation in plain ones: its value, and the condition under which it fails."""
    if checked.op == "checked_range":
        value, low, high = checked.args
        outside = OpCall("less", (value, low)), OpCall("greater", (value, high))
        return value, OpCall("logical_or", outside)
    value = OpCall(CHECKED[checked.op], checked.args)
    if value.op in ("add", "subtract"):  # It moves from its first operand the wrong way.
        first, second = checked.args
        falls = OpCall("less" if value.op == "add" else "greater", (second, Const(0)))
        return value, OpCall("logical_xor", (OpCall("less", (value, first)), falls))
    a, b = (cast(operand, DType.F64) for operand in checked.args)
    estimate = a * OpCall("exp2", (b,)) if value.op == "left_shift" else OpCall(value.op, (a, b))
    # Rounding errs by a few thousand at most, and wrapping by 2**64 or more.
    error = OpCall("absolute", (estimate - cast(value, DType.F64),))
    return value, OpCall("greater", (error, Const(2.0**62, DType.F64)))


def outgrown_at(program: Program, sizes: Mapping[Var, int]) -> Expr | None:
    """Arithmetic that needed no check for usual sizes, but that may wrap at these."""
    if all(abs(size) <= USUAL_SIZE.high for size in sizes.values()):
        return None
    return outgrown_within(program, {var: Interval(size, size) for var, size in sizes.items()})


def outgrown_within(program: Program, given: Known) -> Expr | None:
    """The same, for sizes anywhere in some ranges."""
    for site in walk(*top_level(program)):
        roots = own_expressions(site.statement)
        actual = exact_intervals(roots, loop_intervals(site.loops, given))
        for node, usual in exact_intervals(roots, loop_intervals(site.loops, {})).items():
            if usual.fits(node.dtype) and not actual[node].fits(node.dtype) and not loads_in(node):
                return node
    return None
