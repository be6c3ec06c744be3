"""Reductions on a parallel loop, as one private accumulator for each chunk of iterations.

    for k in parallel(N):          S_parts = empty(f32[8])
        S[()] += X[k]              for c in parallel(8):
                                       S_part = empty(f32)
                                       S_part[()] = -0.0
                                       ...  # every eighth block of k
                                       S_parts[c] = S_part[()]
                                   for c in range(8):
                                       S[()] += S_parts[c]

The chunks are fixed and are merged in order, so the result does not depend on who runs which.
A loop that only raises flags needs none of this, and keeps its balance between the threads.
"""

from loopfold.adt import Alloc, Const, DType, Map, Program, Stmt, Store, Tensor
from loopfold.adt.index import add, ceil_divide, constant, minimum, subtract
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.lowering.accumulators import (
    Window,
    private_copies,
    redirected,
    reduction_windows,
)
from loopfold.translators.lowering.nests import with_steady_bounds
from loopfold.translators.lowering.work import work_per_iteration
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.strategies import bottom_up, rule

_WORK_PER_BLOCK = 2**15
_FLAGS = {("logical_or", DType.BOOL): "or", ("minimum", DType.I32): "min"}


def flag_update(window: Window) -> str | None:
    """The atomic update that merges a flag, such as the report of a fault. None for any other."""
    return None if window.tensor.shape else _FLAGS.get((window.op, window.tensor.dtype))


def chunk_parallel_reductions(program: Program, chunks: int) -> Program:
    """Split each parallel loop that carries a reduction into at most `chunks` independent parts."""
    return rewritten(bottom_up(chunk_reduction(chunks, Names(program))), program)


@rule
def chunk_reduction(loop: Map, chunks: int, names: Names) -> list[Stmt] | None:
    """A reduction over a parallel loop is that of its chunks' totals"""
    windows = reduction_windows(loop).values() if loop.kind == "parallel" else ()
    if not all(map(flag_update, windows)):
        return with_steady_bounds(loop, names, lambda steady: _chunked(steady, chunks, names))
    return None


def _chunked(loop: Map, chunks: int, names: Names) -> list[Stmt]:
    windows = reduction_windows(loop)
    chunk, turn = names.var(f"{loop.var.name}_chunk"), names.var(f"{loop.var.name}_turn")
    # Blocks of a constant length are dealt out in turn, which keeps every bound affine.
    length = _block_length(loop, chunks)
    blocks = ceil_divide(subtract(loop.stop, loop.start), length)
    first = add(loop.start, (turn * chunks + chunk) * length)
    count = minimum(blocks, chunks)

    copies = private_copies(windows.values(), names, "part")
    allocs: list[Stmt] = []
    starts: list[Stmt] = []
    ends: list[Stmt] = []
    merges: list[Stmt] = []
    for copy in copies.values():
        window, own, at = copy
        name, shape = names.fresh(f"{window.tensor.name}_parts"), (Const(chunks), *own.shape)
        allocs.append(Alloc(parts := Tensor(name, own.dtype, shape)))
        starts += [Alloc(own), *copy.each_position([copy.cleared()], "vector")]
        ends += copy.each_position([Store(parts, (chunk, *at), own[at])], "vector")
        merges += copy.each_position([window.merge(at, parts[chunk, *at])], "vector")

    body = redirected(loop.body, windows, copies)
    block = Map(loop.var, first, minimum(add(first, length), loop.stop), "serial", body)
    turns = Map(turn, 0, ceil_divide(subtract(blocks, chunk), chunks), "serial", [block])
    return [
        *allocs,
        Map(chunk, 0, count, "parallel", [*starts, turns, *ends]),
        Map(chunk, 0, count, "serial", merges),
    ]


def _block_length(loop: Map, chunks: int) -> int:
    work = constant(work_per_iteration(loop, guess_sizes=True)) or 1
    worthwhile = max(1, _WORK_PER_BLOCK // work)
    trips = trip_count(loop)
    return worthwhile if trips is None else max(worthwhile, -(-trips // chunks))
