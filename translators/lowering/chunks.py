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
"""

from loopfold.adt import Alloc, Const, Expr, Load, Map, Program, Stmt, Store, Tensor, Var
from loopfold.adt.index import add, ceil_divide, constant, minimum, multiply, subtract
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.lowering.accumulators import Window, redirected, reduction_windows
from loopfold.translators.lowering.names import Names
from loopfold.translators.lowering.nests import replace_statements, with_steady_bounds
from loopfold.translators.lowering.work import work_per_iteration

_WORK_PER_BLOCK = 2**15


def chunk_parallel_reductions(program: Program, chunks: int) -> Program:
    """Split each parallel loop that carries a reduction into at most `chunks` independent parts."""
    names = Names(program)

    def split(loop: Stmt) -> list[Stmt] | None:
        if isinstance(loop, Map) and loop.kind == "parallel" and reduction_windows(loop):
            return with_steady_bounds(loop, names, lambda steady: _chunked(steady, chunks, names))
        return None

    return program.with_body(replace_statements(program.body, split))


def _chunked(loop: Map, chunks: int, names: Names) -> list[Stmt]:
    windows = reduction_windows(loop)
    chunk, turn = names.var(f"{loop.var.name}_chunk"), names.var(f"{loop.var.name}_turn")
    # Blocks of a constant length are dealt out in turn, which keeps every bound affine.
    length = _block_length(loop, chunks)
    blocks = ceil_divide(subtract(loop.stop, loop.start), length)
    first = add(loop.start, multiply(add(multiply(turn, chunks), chunk), length))
    count = minimum(blocks, chunks)

    copies: dict[Window, Tensor] = {}
    allocs: list[Stmt] = []
    starts: list[Stmt] = []
    ends: list[Stmt] = []
    merges: list[Stmt] = []
    for window in dict.fromkeys(windows.values()):
        name, dtype = window.tensor.name, window.tensor.dtype
        copy = copies[window] = Tensor(names.fresh(f"{name}_part"), dtype, window.shape)
        parts = Tensor(names.fresh(f"{name}_parts"), dtype, (Const(chunks), *window.shape))
        start, end, merge = _phases(window, copy, parts, chunk, names)
        allocs.append(Alloc(parts))
        starts += [Alloc(copy), *start]
        ends += end
        merges += merge

    body = redirected(loop.body, windows, copies)
    block = Map(loop.var, first, minimum(add(first, length), loop.stop), "serial", body)
    turns = Map(turn, 0, ceil_divide(subtract(blocks, chunk), chunks), "serial", [block])
    return [
        *allocs,
        Map(chunk, 0, count, "parallel", [*starts, turns, *ends]),
        Map(chunk, 0, count, "serial", merges),
    ]


def _phases(
    window: Window, copy: Tensor, parts: Tensor, chunk: Var, names: Names
) -> list[list[Stmt]]:
    """The loops that clear a chunk's accumulator, publish it, and merge it."""

    def clear(at: tuple[Expr, ...]) -> list[Stmt]:
        return [Store(copy, at, window.identity)]

    def publish(at: tuple[Expr, ...]) -> list[Stmt]:
        return [Store(parts, (chunk, *at), Load(copy, at))]

    def merge(at: tuple[Expr, ...]) -> list[Stmt]:
        return [window.merge(at, Load(parts, (chunk, *at)))]

    return [window.each_position(names, phase, "vector") for phase in (clear, publish, merge)]


def _block_length(loop: Map, chunks: int) -> int:
    work = constant(work_per_iteration(loop, guess_sizes=True)) or 1
    worthwhile = max(1, _WORK_PER_BLOCK // work)
    trips = trip_count(loop)
    return worthwhile if trips is None else max(worthwhile, -(-trips // chunks))
