"""Notebook 4: what may move."""

from typing import Any

from returns.result import Failure

from loopfold.adt import Map, Program
from loopfold.exercises.judging import Unsolved, Wrong, nodes, parsed, require
from loopfold.translators.analyses.graphs import dependence_graph
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.rewrites import parallel

_NEST = """
def f(A: InOut[f32[N, N]]):
    for i in range(1, N - 1):
        for j in range(1, N - 1):
            {}
"""
_STATEMENTS = {
    "A[i, j] = A[i, j] * 2.0",
    "A[i, j] = A[i, j - 1] * 2.0",
    "A[i, j] = A[i + 1, j] * 2.0",
    "A[i, j] = A[i - 1, j] + A[i, j - 1]",
}


def block_order(program: Program, order: Any) -> str:
    graph = dependence_graph(program)
    require(
        isinstance(order, list | tuple) and sorted(order, key=str) == sorted(graph.names),
        f"Give a list that has each of {', '.join(graph.names)} once.",
    )
    for (first, second), hazards in sorted(graph.edges.items()):
        kind, tensor = min(hazards)
        require(
            order.index(first) < order.index(second),
            f"{first} must come before {second}: there is a {kind} on {tensor}.",
        )
    needless = [name for name in order[: order.index("X")] if name not in graph.upstream("X")]
    require(not needless, f"That is legal, but X need not wait for {', '.join(needless)}.")
    return "X waits only for the blocks that have a path to it."


def parallel_loops(answers: Any) -> str:
    require(
        isinstance(answers, dict) and answers.keys() == _STATEMENTS,
        "Keep the four statements as they were given, and put an answer beside each.",
    )
    for statement, answer in answers.items():
        if answer is ...:
            continue
        is_loops = isinstance(answer, str) and set(answer) <= set("ij")
        require(is_loops, f'Give "", "i", "j" or "ij", not {answer!r}.')
        for loop in "ij":
            result = parallel(loop)(parsed(_NEST.format(statement)))
            if isinstance(result, Failure) and loop in answer:
                witness = result.failure().witness
                raise Wrong(f"In {statement}, loop {loop} carries a dependence: {witness}.")
            require(
                isinstance(result, Failure) or loop in answer,
                f"In {statement}, loop {loop} can be parallel too. With any outer loop fixed, "
                "which element would two of its iterations share?",
            )
    if ... in answers.values():
        raise Unsolved
    return "The compiler agrees on every loop."


def all_vector(result: Program) -> str:
    require(
        all(loop.kind == "vector" for loop in nodes(Map, result)),
        f"Not every loop is a vector loop yet.\n{result}",
    )
    return f"No loop carries the dependence now.\n{result}"


def tiled_in_time(result: Program) -> str:
    sides = [trip_count(loop) for loop in nodes(Map, result)]
    is_tiled = any(step.name == "tile" for step in result.history)
    require(is_tiled, f"The loops are not tiled yet: see tile.\n{result}")
    require(1 not in sides, "Make the tiles at least 2 by 2.")
    return f"No distance points left, so one tile can end before the next begins.\n{result}"
