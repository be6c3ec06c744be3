"""Notebook 10: a tracer of the student's own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopfold.adt import DType, Expr, If, Map, Program, Tensor
from loopfold.adt.refusal import accepted
from loopfold.backends import build
from loopfold.exercises.judging import Unsolved, called, nodes, require, succeeded
from loopfold.translators.analyses.verify import verify

_SIGNAL = np.array([3.0, -1.0, 0.5, 4.0, -2.0, 1.5])


def _require_result(program: Program, x: Any, wanted: Any, hint: str) -> None:
    """Judge what a traced function of `x`, `y` and `n` leaves in a `y` of ones."""
    succeeded(verify(program), "The trace is not well-formed: ", program)
    got = np.ones_like(x)
    accepted(build(program, "numpy"))(x, got)
    require(
        np.allclose(got, wanted),
        f"For x = {x.tolist()} the trace gives {got.tolist()}, and not {wanted.tolist()}. "
        f"{hint}\n{program}",
    )


def recorded_division(value: Any) -> str:
    a, b = (Tensor(name, DType.F64, ())[()] for name in "ab")
    cases: list[tuple[str, Callable[[Any], Any], Expr, str]] = [
        ("a / 2", lambda x: x / 2, a / 2, "In divide, self is the left operand."),
        ("a / b", lambda x: x / value(b), a / b, "The divisor may be a Value too."),
        ("2 / a", lambda x: 2 / x, 2 / a, "In a reflected method, self is the right operand."),
    ]
    for text, divide, wanted, hint in cases:
        got = called(divide, value(a), text)
        require(isinstance(got, value), f"Return a Value, so that {text} can be an operand too.")
        require(got.expression == wanted, f"{text} is recorded as {got.expression}. {hint}")
    return "A Value may now stand on either side of a division."


def captured_branch(when: Any, loop: Any, trace: Any) -> str:
    def doubled_peaks(x: Any, y: Any, n: Any) -> None:
        for i in loop(0, n):
            y[i] = y[i] + 10.0
            with when(x[i] > 0.0):
                y[i] = y[i] + x[i]
                with when(x[i] > 2.0):
                    y[i] = y[i] * 2.0
                y[i] = y[i] + 0.25
            y[i] = y[i] * 3.0

    program = called(trace, doubled_peaks, "a loop with one branch inside another")
    if not nodes(If, program):
        raise Unsolved("It records no If yet, so every statement runs for every element.")
    x = _SIGNAL
    wanted = 3 * np.where(x > 0, (11 + x) * np.where(x > 2, 2, 1) + 0.25, 11)
    hint = "An If holds just what its `with` recorded, and runs it where the condition is true."
    _require_result(program, x, wanted, hint)
    return f"Branches nest, in loops and in each other.\n{program}"


def carried_numbers(function: Any, trace: Any) -> str:
    program = called(trace, function, "symbolic arguments")
    if not program.body:
        raise Unsolved
    require(nodes(Map, program), "Capture the loop: write `for i in loop(0, n)`.")
    for x in (_SIGNAL, _SIGNAL[:1], _SIGNAL[:0]):
        position, speed, wanted = 0.0, 0.0, np.empty_like(x)
        for i, push in enumerate(x):
            position, speed = position + speed, 0.5 * speed + push
            wanted[i] = position
        hint = "Make both cells before the loop, and move by the speed of the step before."
        _require_result(program, x, wanted, hint)
    return f"Both numbers live in memory, so each step sees the last one's.\n{program}"
