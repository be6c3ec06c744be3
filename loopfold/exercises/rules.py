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
    if found := difference(before, after):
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
    cases += [("f32", "A[i] / 65536.0"), ("f64", "A[i] / 2.0**-20 + B[i] / 2.0")]
    pairs = [_applied(rule, *case) for case in cases]
    for divisor in ("3.0", "10.0", "0.1", "0.0", "2.0**-140", "inf", "B[i]"):
        _applied(rule, "f32", f"A[i] / {divisor}")
    for formula in ("4.0 / A[i]", "A[i] * 4.0", "A[i] - 4.0", "A[i] // 4.0", "A[i] / 6.0"):
        for dtype in ("f32", "f64"):
            _applied(rule, dtype, formula)
    _require_rewritten(pairs, gone="divide")
    return "It rewrites the exact divisions, and changed no result that was tried."


def integer_flip(rule: Any) -> str:
    for dtype in ("f32", "f64"):
        _applied(rule, dtype, "-(A[i] - B[i])")
    for formula in ("-(A[i] + B[i])", "abs(A[i] - B[i])", "A[i] - B[i]", "-A[i] - B[i]"):
        _applied(rule, "i32", formula)
    integers = [f"{kind}{bits}" for kind in "iu" for bits in (8, 16, 32, 64)]
    pairs = [_applied(rule, dtype, "-(A[i] - B[i])") for dtype in integers]
    pairs.append(_applied(rule, "i32", "-(A[i] * B[i] - 3) * 5"))
    _require_rewritten(pairs, gone="negative")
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
        ("A[i - 1, j + 1]", "serial i, vector j", "j is free, but the loops cannot change places."),
        (
            "A[i - 1, j + 1] - A[i, j - 1]",
            "serial i, serial j",
            "j is not free, and the loops cannot change places.",
        ),
    ):
        before = parsed(f"""
def f(A: InOut[f32[N, N]]):
    for i in range(1, N):
        for j in range(1, N - 1):
            A[i, j] = {value}
""")
        try:
            after = scheduled(before, strategy)
        except Wrong as wrong:
            raise Wrong(f"For A[i, j] = {value}: {hint} {wrong}") from None
        loops = (f"{loop.kind} {loop.var}" for loop in reversed(nodes(Map, after)))
        require(", ".join(loops) == wanted, f"{hint} Your strategy gives this.\n{after}")
    return "It takes the best that each nest allows."
