"""Notebooks 1 and 5: fusing elementwise code and stencils."""

from typing import Any

import numpy as np

from loopfold.adt import If, Map, OpCall, Program, Store
from loopfold.display import costs
from loopfold.exercises.judging import (
    called,
    innermost_loops,
    jumping,
    nodes,
    require,
    succeeded,
    temporaries,
    whole_numbers,
)
from loopfold.tracing import trace

_SIGNALS = (
    *([4, -2, 0, 1], [0.25, -0.5], [1, -8], [0, 0], [1.1, -0.3, 0.7], [1e-4, 0.99], [3e25, -1e24]),
    [[3, -1, 0.5], [0.25, 2, -6]],
)


def counted_accesses(loads: Any, stores: Any) -> str:
    whole_numbers(loads, stores)
    require(stores == 3000, "Count the stores again: each operation writes a whole new array.")
    require(
        loads == 5000,
        "The stores are right. Each operation loads every operand that is an array, "
        "temporaries included, and the number 2 is not an array.",
    )
    return "Fused, it would take 3,000 loads and 1,000 stores: half the traffic."


def fused_whole(result: Program) -> str:
    left = ", ".join(temporaries(result))
    require(not left, f"There is still {left} to inline: see compute_inline.\n{result}")
    require(len(nodes(Map, result)) == 1, f"There should be just one loop.\n{result}")
    return f"One loop, and no temporary.\n{result}"


def traceable_limit(function: Any) -> str:
    for values in _SIGNALS:
        x, given = np.array(values, np.float32), np.array(values, np.float32)
        with np.errstate(all="ignore"):  # A right answer may divide by zero and discard the result.
            got, wanted = called(function, given, str(values)), x / max(1, *np.abs(x).flat)
        is_array = isinstance(got, np.ndarray) and got.shape == x.shape
        require(is_array, f"It should return an array like x, and for {x} it gave {got!r}.")
        require(got.dtype == x.dtype, f"It turns float32 into {got.dtype}, and limit does not.")
        require(np.array_equal(given, x), "It changes its argument, and limit does not.")
        require(
            np.allclose(got, wanted, rtol=3e-7, atol=0),
            f"For {values} it gives {got.tolist()}, and limit gives {wanted.tolist()}.",
        )
    succeeded(
        trace(function, np.ones(8, np.float32)),
        "The answers are right, but tracing is refused. Let no shape depend on the values.\n",
    )
    return "It traces, so jit can compile it."


def within_budget(result: Program) -> str:
    is_kept = "T" in temporaries(result)
    require(is_kept, "T has gone, so each row sum is computed three times. Keep it.")
    cost, pixels = costs(result, {"H": 256, "W": 256}), 256 * 256
    extra = (cost.stores - pixels) / pixels - 1
    figures = f"T takes {cost.temporary_bytes:,} bytes, and there are {extra:.1%} more row sums"
    require(cost.temporary_bytes <= 4096, f"{figures}. Compute T for a smaller piece at a time.")
    require(extra <= 0.15, f"{figures}. Each piece repeats two rows, so make the pieces taller.")
    return f"{figures}."


def clean_inner_loop(result: Program) -> str:
    require(
        not temporaries(result),
        f"The temporary remains. Its store and load must share one if before inlining.\n{result}",
    )
    vectors = [loop for loop in nodes(Map, result) if loop.kind == "vector"]
    require(vectors, f"No loop is a vector loop yet.\n{result}")
    require(
        not any(map(_branches, vectors)),
        f"A vector loop still tests for the edge: see partition.\n{result}",
    )
    working = [loop for loop in innermost_loops(result) if loop in vectors and _sharpens(loop)]
    require(working, f"Vectorize the innermost loop that does the arithmetic.\n{result}")
    require(
        not any(map(jumping, working)),
        f"The vector loop goes down a column. Vectorize the one along a row.\n{result}",
    )
    return f"The edge has a loop of its own.\n{result}"


def _branches(loop: Map) -> bool:
    """Whether it has an `if`, as a statement or in an expression."""
    return bool(nodes(If, loop)) or any(call.op == "select" for call in nodes(OpCall, loop))


def _sharpens(loop: Map) -> bool:
    """Whether it computes new pixels, where the loop over the edge only copies them."""
    return any(isinstance(store.value, OpCall) for store in nodes(Store, loop))
