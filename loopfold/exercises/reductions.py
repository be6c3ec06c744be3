"""Notebook 6: sharing a pass, and the online softmax."""

from typing import Any

import numpy as np
from returns.result import Failure

from loopfold.adt import Load, Map, Program, Store
from loopfold.backends import run
from loopfold.exercises.judging import Unsolved, Wrong, jumping, nodes, require, scheduled

_GREATEST_FIRST = [3, 1, 2]


def _passes(program: Program) -> list[Map]:
    """The innermost loops that load X."""
    innermost = (loop for loop in nodes(Map, program) if nodes(Map, loop) == [loop])
    return [loop for loop in innermost if any(x.tensor.name == "X" for x in nodes(Load, loop))]


def one_pass_by_rows(program: Program, schedule: Any) -> str:
    result = scheduled(program, schedule)
    passes = _passes(result)
    require(
        len(passes) == 1,
        f"There are {len(passes)} passes over X: see compute_at_reduction.\n{result}",
    )
    require(
        jumping(passes[0]) is None,
        f"It is one pass, but the inner loop {passes[0].var} still goes down a column.\n{result}",
    )
    return f"One pass, along the rows.\n{result}"


def online_softmax(program: Program) -> str:
    if sum(store.tensor.name == "total" for store in nodes(Store, program)) == 1:
        raise Unsolved("Update total in the first loop, and run the cell again.")
    require(len(_passes(program)) <= 2, "Find top and total in one loop: two passes in all.")
    for row, hint in (
        (_GREATEST_FIRST, "Each element adds exp(x - new_top) to the total."),
        ([1, 2, 3], "When the maximum grows, the total so far is relative to the old one."),
        ([500, 1000, 999], "exp overflows unless its operand is at most 0."),
    ):
        x = np.array([row], np.float32)
        result = run(program, {"X": x})
        if isinstance(result, Failure):
            raise Wrong(f"It does not run: {result.failure()}")
        got, e = result.unwrap()["Y"][0], np.exp(x[0] - x.max())
        if np.isnan(got).any() and row == _GREATEST_FIRST:
            hint = "At first top is -inf, so subtract new_top in each exp, and never top."
        require(
            np.allclose(got, e / e.sum(), atol=1e-6),
            f"For {row} it gives {got.round(3)}, not {(e / e.sum()).round(3)}. {hint}",
        )
    return "Two passes and no row of temporaries, for the price of more calls of exp."
