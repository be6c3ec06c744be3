"""Notebook 6: sharing a pass, and the online softmax."""

from typing import Any

import numpy as np

from loopfold.adt import Map, OpCall, Program, Store
from loopfold.backends import run
from loopfold.exercises.judging import (
    Unsolved,
    innermost_loops,
    jumping,
    nest_around,
    nodes,
    require,
    succeeded,
)

_GREATEST_FIRST = [[3, 1, 2]]


def one_pass_by_rows(result: Program) -> str:
    passes = [loop for loop in innermost_loops(result) if _takes_an_extreme(loop)]
    require(
        len(passes) == 1,
        f"There are {len(passes)} passes over X: see compute_at_reduction.\n{result}",
    )
    require(
        jumping(passes[0]) is None,
        f"It is one pass, but the inner loop {passes[0].var} still goes down a column.\n{result}",
    )
    outermost = nest_around(passes[0], result)[-1]
    require(
        outermost.var.name[0] in "ir",
        f"To go row after row, the loop over rows belongs outside {outermost.var}.\n{result}",
    )
    return f"One pass, along the rows.\n{result}"


def _takes_an_extreme(loop: Map) -> bool:
    values = [store.value for store in nodes(Store, loop)]
    return any(isinstance(value, OpCall) and value.op in ("minimum", "maximum") for value in values)


def online_softmax(program: Program) -> str:
    if sum(store.tensor.name == "total" for store in nodes(Store, program)) == 1:
        raise Unsolved("Update total in the first loop, and run the cell again.")
    passes = len(innermost_loops(program))
    require(passes <= 2, "Find top and total in one loop: two passes in all.")
    for rows, hint in (
        (_GREATEST_FIRST, "Each element adds exp(x - new_top) to the total."),
        ([[1, 2, 3]], "When the maximum grows, the total so far is relative to the old one."),
        ([[500, 1000, 999]], "exp overflows unless its operand is at most 0."),
        ([[-3e30, -1e30]], "Every element may be far below 0, so top has to start at -inf."),
        ([[2, 0.5, 2, -1.25, 2.5, 2.5]], "Every element adds a term, be it a new maximum or not."),
        ([[300, 299], [1, 2], [-4, -6]], "Each row starts afresh, and reads its own elements."),
    ):
        x = np.array(rows, np.float32)
        got = succeeded(run(program, {"X": x}), "It does not run: ")["Y"]
        terms = np.exp(x - x.max(axis=1, keepdims=True))
        wanted = terms / terms.sum(axis=1, keepdims=True)
        if np.isnan(got).any() and rows == _GREATEST_FIRST:
            hint = "At first top is -inf, so subtract new_top in each exp, and never top."
        require(
            np.allclose(got, wanted, rtol=1e-5, atol=1e-30),
            f"For {rows} it gives {_one_line(got)}, not {_one_line(wanted)}. {hint}",
        )
    return "Two passes and no row of temporaries, for the price of more calls of exp."


def _one_line(array: Any) -> str:
    return " ".join(str(array.round(5)).split())
