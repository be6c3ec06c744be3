"""Notebook 9: blocks, threads and coalescing. No device is needed."""

import math

import numpy as np
from returns.result import Failure

from loopfold.adt import Map, Program
from loopfold.exercises.judging import Unsolved, Wrong, jumping, nodes, require
from loopfold.testing import run_in_emulator
from loopfold.translators.analyses.trip_counts import trip_count


def _coalesced_threads(program: Program) -> Map:
    """The loop on threadIdx.x, whose neighbouring threads must touch neighbouring elements."""
    for loop in nodes(Map, program):
        if loop.kind == "threadIdx.x":
            element = jumping(loop)
            require(
                element is None,
                f"With {loop.var} on threadIdx.x, neighbouring threads are far apart in {element}, "
                "so that access is not coalesced.",
            )
            return loop
    raise Wrong(f"No loop is bound to threadIdx.x yet.\n{program}")


def coalesced_grid(result: Program) -> str:
    across = _coalesced_threads(result)
    loops = nodes(Map, result)
    unbound = ", ".join(loop.var.name for loop in loops if "Idx." not in loop.kind)
    require(not unbound, f"Still to be bound: {unbound}.\n{result}")
    threads = math.prod(trip_count(loop) or 0 for loop in loops if "threadIdx" in loop.kind)
    require(threads, "A block's size should not depend on the array's. Split or tile first.")
    require(128 <= threads <= 1024, f"A block has {threads:,} threads, not 128 to 1,024.")
    width = trip_count(across) or 0
    require(width >= 32, "Make the loop on threadIdx.x at least a warp wide: 32.")
    return f"Blocks of {threads:,} threads, and each warp reads along a row.\n{result}"


def block_for_each_row(result: Program) -> str:
    threads, rows = _coalesced_threads(result), nodes(Map, result)[-1]
    require(
        rows.var.name == "i" and rows.kind.startswith("blockIdx"),
        f"Bind the loop over rows to blockIdx.x.\n{result}",
    )
    require(trip_count(threads) == 128, f"The thread loop should have 128 iterations.\n{result}")
    require(
        len(nodes(Map, threads)) > 1,
        "The threads combine their sums after every element. Reorder, so that each thread's own "
        f"loop is inside the thread loop.\n{result}",
    )
    require(
        sum("Idx." in loop.kind for loop in nodes(Map, result)) == 2,
        f"Bind the rows and the 128 threads, and no other loop.\n{result}",
    )
    return f"Each thread sums its own elements, and the block combines them once.\n{result}"


def turned_in_shared_memory(result: Program) -> str:
    outcome = run_in_emulator(result, {"A": np.zeros((64, 64), np.float32)})
    if isinstance(outcome, Failure):
        raise Unsolved(f"This cannot be checked here: {outcome.failure()}.")
    run = outcome.unwrap()
    require(
        not run.uncoalesced,
        f"Warps still reach {' and '.join(run.uncoalesced)} out of order: {run}\n{result}",
    )
    require(
        run.bytes_moved == 2 * 64 * 64 * 4,
        f"It moves {run.bytes_moved:,} bytes, where each element need move only once. "
        f"Is every loop along a row on threadIdx.x?\n{result}",
    )
    require(not run.bank_conflicts, f"Threads queue at the banks of shared memory: {run}\n{result}")
    return f"Every sector that is moved is used in full: {run}\n{result}"
