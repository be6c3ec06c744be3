"""Thread loops of any extent, as loops of just the block's extent that share nothing.

for j in threadIdx.x(M):       S_own = empty(f32[256])
    S[()] += X[j]              for t in threadIdx.x(256):
                                   S_own[t] = -0.0
                                   ...  # every 256th j, into S_own[t]
                               S_total = empty(f32)
                               S_total[()] = -0.0
                               for t in threadIdx.x(256):  # an exchange: shuffles
                                   S_total[()] += S_own[t]
                               S[()] += S_total[()]
"""

from collections.abc import Iterable, Sequence
from functools import partial
from math import prod

from loopfold.adt import (
    Alloc,
    Barrier,
    Const,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Stmt,
    Store,
    Tensor,
    Var,
)
from loopfold.adt.index import add, ceil_divide, constant, multiply, subtract
from loopfold.adt.intervals import constant_limit
from loopfold.adt.nesting import statements_in, with_bodies
from loopfold.translators.analyses.sites import Site, inside
from loopfold.translators.analyses.substitution import respell
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.lowering.accumulators import Window, redirected
from loopfold.translators.lowering.gpu.grids import shared_windows
from loopfold.translators.lowering.gpu.plan import LARGEST_BLOCK, MOST_THREADS, Triple
from loopfold.translators.lowering.gpu.thread_groups import THREAD_AXES
from loopfold.translators.lowering.names import Names
from loopfold.translators.lowering.nests import replace_statements, with_steady_bounds

_USUAL_BLOCK = (256, 8, 4)
_LARGEST_WINDOW = 4096


def settle_threads(
    statements: Iterable[Stmt], depth: int, report: Tensor | None, taken: tuple[str, ...] = ()
) -> list[Stmt]:
    """Keep up to `depth` thread loops of a nest, one an axis. Barriers are placed anew later."""
    settled: list[Stmt] = []
    for statement in statements:
        inner = taken
        if isinstance(statement, Map) and statement.kind not in ("serial", "vector", "unrolled"):
            free = statement.kind in THREAD_AXES and statement.kind not in taken
            if free and len(taken) < depth and _suits_threads(statement, report):
                inner = (*taken, statement.kind)
            else:
                statement = Map(
                    statement.var, statement.start, statement.stop, "serial", statement.body
                )
        if not isinstance(statement, Barrier):
            settle = partial(settle_threads, depth=depth, report=report, taken=inner)
            settled.append(with_bodies(statement, settle))
    return settled


def _suits_threads(loop: Map, report: Tensor | None) -> bool:
    """Whether it has several iterations, and each thread can afford a copy of what they reduce."""
    for window in shared_windows(loop, report).values():
        sizes = [constant(size) for size in window.shape]
        if None in sizes or prod(size or 0 for size in sizes) > _LARGEST_WINDOW:
            return False
    limit = constant_limit(subtract(loop.stop, loop.start))
    return limit is None or limit > 1


def block_for(statements: Iterable[Stmt]) -> Triple:
    """The block that gives the longest loop on each axis a thread an iteration, if CUDA allows."""
    sizes, unknown = [1, 1, 1], set()
    for loop in statements_in(statements):
        if isinstance(loop, Map) and loop.kind in THREAD_AXES:
            axis, limit = (
                THREAD_AXES.index(loop.kind),
                constant_limit(subtract(loop.stop, loop.start)),
            )
            if limit is None:
                unknown.add(axis)
            else:
                sizes[axis] = max(sizes[axis], min(limit, LARGEST_BLOCK[axis]))
    for axis in unknown:
        sizes[axis] = _USUAL_BLOCK[axis] if sizes[axis] == 1 else sizes[axis]
    while prod(sizes) > MOST_THREADS:
        axis = max(reversed(range(3)), key=sizes.__getitem__)
        sizes[axis] = 1 << ((sizes[axis] - 1).bit_length() - 1)
    return sizes[0], sizes[1], sizes[2]


def fit_threads(
    statements: Sequence[Stmt], block: Triple, names: Names, report: Tensor | None
) -> tuple[list[Stmt], frozenset[Tensor]]:
    """The statements with their thread loops fitted to a block, and the totals of the exchanges."""
    totals: list[Tensor] = []

    def fit(loop: Stmt) -> list[Stmt] | None:
        if isinstance(loop, Map) and loop.kind in THREAD_AXES:
            return with_steady_bounds(loop, names, fitted)
        return None

    def fitted(loop: Map) -> list[Stmt]:
        threads = block[THREAD_AXES.index(loop.kind)]
        exact = loop.start is Const(0) and loop.stop is Const(threads)
        thread = loop.var if exact else names.var(f"{loop.var.name}_thread")
        windows = shared_windows(loop, report)
        copies = {
            w: Tensor(
                names.fresh(f"{w.tensor.name}_own"), w.tensor.dtype, (*w.shape, Const(threads))
            )
            for w in dict.fromkeys(windows.values())
        }
        body = redirected(loop.body, windows, copies, (thread,))
        body = body if exact else _strided(loop, body, thread, threads, names)
        sure = {windows[s] for s in _sure_to_run(Site(loop, (), ())) if s in windows}
        clears: list[Stmt] = []
        merges: list[Stmt] = []
        for window, own in copies.items():
            window = window._replace(certain=window in sure and not window.shape)
            clears += window.each_position(names, partial(clear, window, own, thread))
            merges += window.each_position(names, partial(merge, window, own, thread, loop.kind))
        each = Map(thread, 0, threads, loop.kind, [*clears, *body])
        return [*map(Alloc, copies.values()), each, *merges]

    def clear(window: Window, own: Tensor, thread: Var, at: tuple[Expr, ...]) -> list[Stmt]:
        return [Store(own, (*at, thread), window.identity)]

    def merge(
        window: Window, own: Tensor, thread: Var, axis: str, at: tuple[Expr, ...]
    ) -> list[Stmt]:
        totals.append(total := Tensor(names.fresh(f"{window.tensor.name}_total"), own.dtype))
        share = window.update(total, (), Load(own, (*at, thread)))
        return [
            Alloc(total),
            Store(total, (), window.identity),
            Map(thread, 0, own.shape[-1], axis, [share]),
            window.merge(at, Load(total)),
        ]

    return replace_statements(statements, fit), frozenset(totals)


def _strided(loop: Map, body: list[Stmt], thread: Var, threads: int, names: Names) -> list[Stmt]:
    """One thread's share of a loop. All go round equally often, and a guard stops the last."""
    extent = subtract(loop.stop, loop.start)
    limit, count = constant_limit(extent), constant(extent)
    if count is None or count % threads:
        body = [If(OpCall("less", (loop.var, loop.stop)), body)]
    if limit is not None and limit <= threads:
        return respell(body, {loop.var: add(loop.start, thread)})
    turn = names.var(f"{loop.var.name}_turn")
    body = respell(body, {loop.var: add(loop.start, multiply(turn, threads), thread)})
    return [Map(turn, 0, ceil_divide(extent, threads), "serial", body)]


def _sure_to_run(site: Site) -> Iterable[Stmt]:
    if isinstance(site.statement, Map) and trip_count(site.statement):
        return [s for inner in inside(site) for s in _sure_to_run(inner)]
    return [site.statement]
