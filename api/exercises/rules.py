"""Notebook 8: rules, and where floats break them."""

from numbers import Real
from typing import Any

import numpy as np

from loopfold.adt import OpCall, Program
from loopfold.exercises.judging import (
    Unsolved,
    Wrong,
    called,
    difference,
    nodes,
    parsed,
    require,
)


def _applied(rule: Any, dtype: str, formula: str) -> tuple[Program, Program]:
    """A formula over two arrays as a program, before and after a rule that must keep its values."""
    before = parsed(f"""
def f(A: {dtype}[N], B: {dtype}[N], C: Out[{dtype}[N]]):
    for i in range(N):
        C[i] = {formula}
""")
    result = called(rule, before, formula)
    require(hasattr(result, "value_or"), "Put @lf.rule on the function.")
    if (after := result.value_or(None)) is None:
        raise Wrong(f"On {dtype} it was refused: {result.failure()}")
    if after != before and (found := difference(before, after, examples=60)):
        raise Wrong(f"It changes the {dtype} result of {formula}: {found}")
    return before, after


def _require_rewritten(pairs: list[tuple[Program, Program]], gone: str) -> None:
    if all(before == after for before, after in pairs):
        raise Unsolved("The rule matches nothing so far. Give it a case, and run the cell again.")
    for _, after in pairs:
        left = any(call.op == gone for call in nodes(OpCall, after))
        require(not left, f"It should have rewritten this one too.\n{after}")


def exact_reciprocal(rule: Any) -> str:
    cases = [("f32", "A[i] / 4.0"), ("f64", "A[i] / 8.0"), ("f32", "(A[i] + B[i]) / -0.5")]
    pairs = [_applied(rule, *case) for case in cases]
    for formula in ("A[i] / 3.0", "A[i] / 10.0", "A[i] / 0.0", "A[i] / B[i]", "4.0 / A[i]"):
        _applied(rule, "f32", formula)
    _require_rewritten(pairs, gone="divide")
    return "It rewrites the exact divisions, and changed no result that was tried."


def integer_flip(rule: Any) -> str:
    pairs = {t: _applied(rule, t, "-(A[i] - B[i])") for t in ("f32", "f64", "i32", "i64", "u8")}
    _require_rewritten([pairs["i32"], pairs["i64"], pairs["u8"]], gone="negative")
    return "It flips integers, signed or not, and keeps the sign of a float's zero."


def regrouping_differs(*numbers: Any) -> str:
    require(all(isinstance(n, Real | np.floating) for n in numbers), "Give three numbers.")
    with np.errstate(all="ignore"):
        a, b, c = values = np.array(numbers, np.float32)
        left, right = (a + b) + c, a + (b + c)
    require(np.isfinite(values).all(), "All three must be finite in float32, so below 3.4e38.")
    require(left != right, f"Both give {left!s}. Try one number that is tiny beside the others.")
    return f"(a + b) + c is {left!s}, and a + (b + c) is {right!s}."
