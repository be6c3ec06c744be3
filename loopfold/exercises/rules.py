"""Notebook 8: rules and strategies."""

from typing import Any

from loopfold.adt import Map, OpCall, Program
from loopfold.exercises.judging import (
    Unsolved,
    Wrong,
    called,
    difference,
    nodes,
    parsed,
    require,
    scheduled,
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


def adaptive_strategy(strategy: Any) -> str:
    for value, wanted, hint in (
        ("A[i, j] * 2.0", "serial i, vector j", "Both loops are free, and j comes first."),
        ("A[i, j - 1] * 2.0", "serial j, vector i", "j carries a dependence, so i goes inside."),
        (
            "A[i - 1, j] - A[i, j - 1]",
            "serial i, serial j",
            "Neither loop is free: change nothing.",
        ),
    ):
        before = parsed(f"""
def f(A: InOut[f32[N, N]]):
    for i in range(1, N):
        for j in range(1, N):
            A[i, j] = {value}
""")
        try:
            after = scheduled(before, strategy)
        except Wrong as wrong:
            raise Wrong(f"For A[i, j] = {value}: {hint} {wrong}") from None
        loops = (f"{loop.kind} {loop.var}" for loop in reversed(nodes(Map, after)))
        require(", ".join(loops) == wanted, f"{hint} Your strategy gives this.\n{after}")
    return "It takes the best that each nest allows."
