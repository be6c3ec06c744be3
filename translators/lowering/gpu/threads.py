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
from math import prod

from loopfold.adt import Alloc, Const, DType, If, Map, OpCall, Stmt, Tensor, Var
from loopfold.adt.index import add, ceil_divide, constant, subtract
from loopfold.adt.intervals import constant_limit, interval_of, whole_range
from loopfold.adt.nesting import statements_in
from loopfold.translators.analyses.sites import Site, inside
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import respell
from loopfold.translators.lowering.accumulators import private_copies, redirected
from loopfold.translators.lowering.gpu.grids import shared_windows
from loopfold.translators.lowering.gpu.plan import LARGEST_BLOCK, MOST_THREADS, Triple
from loopfold.translators.lowering.gpu.thread_groups import THREAD_AXES
from loopfold.translators.lowering.loop_kinds import drop_barrier
from loopfold.translators.lowering.nests import with_steady_bounds
from loopfold.translators.rewrites.context import LoopContext, rewritten
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.strategies import bottom_up, choice, rule, top_down

_USUAL_BLOCK = (256, 8, 4)
_LARGEST_WINDOW = 4096


def settle_threads(statements: Iterable[Stmt], depth: int, report: Tensor | None) -> list[Stmt]:
    """Keep up to `depth` thread loops of a nest, one an axis. Barriers are placed anew later."""
    return rewritten(top_down(choice(drop_barrier, settle_axis(depth, report))), list(statements))


@rule
def settle_axis(loop: Map, depth: int, report: Tensor | None, context: LoopContext) -> Map | None:
    """A loop that gets no threads is serial"""
    taken = [outer.kind for outer in context.nest if outer.kind in THREAD_AXES]
    is_free = loop.kind in THREAD_AXES and loop.kind not in taken and len(taken) < depth
    if loop.kind in ("vector", "unrolled") or (is_free and _suits_threads(loop, report)):
        return None
    return loop.with_body(loop.body, "serial")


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
            axis = THREAD_AXES.index(loop.kind)
            limit = constant_limit(subtract(loop.stop, loop.start))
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

    @rule
    def fit(loop: Map) -> list[Stmt] | None:
        return with_steady_bounds(loop, names, fitted) if loop.kind in THREAD_AXES else None

    def fitted(loop: Map) -> list[Stmt]:
        threads = block[THREAD_AXES.index(loop.kind)]
        exact = loop.start is Const(0) and loop.stop is Const(threads)
        thread = loop.var if exact else names.var(f"{loop.var.name}_thread")
        windows = shared_windows(loop, report)
        copies = private_copies(windows.values(), names, "own", threads)
        body = redirected(loop.body, windows, copies, lambda at: (*at, thread))
        body = body if exact else _strided(loop, body, thread, threads, names)
        sure = {windows[s] for s in _sure_to_run(Site(loop, (), ())) if s in windows}
        each = Map(thread, 0, threads, loop.kind, ())
        clears: list[Stmt] = []
        merges: list[Stmt] = []
        for window, copy in copies.items():
            totals.append(names.tensor(f"{window.tensor.name}_total", copy.tensor.dtype))
            window = window._replace(certain=window in sure and not window.shape)
            clears += copy.each_position([copy.cleared(thread)])
            merges += copy._replace(window=window).merged(each, totals[-1])
        allocs = (Alloc(copy.tensor) for copy in copies.values())
        return [*allocs, each.with_body([*clears, *body]), *merges]

    return rewritten(bottom_up(fit), list(statements)), frozenset(totals)


def _strided(loop: Map, body: list[Stmt], thread: Var, threads: int, names: Names) -> list[Stmt]:
    """One thread's share of a loop. All go round equally often, and a guard stops the last."""
    extent = subtract(loop.stop, loop.start)
    count = constant(extent)
    if count is None or count % threads:
        body = [If(OpCall("less", (loop.var, loop.stop)), body)]
    # The variable of an outer loop may be far larger than any size.
    if interval_of(extent, {}, whole_range(DType.I64)).high <= threads:
        return respell(body, {loop.var: add(loop.start, thread)})
    turn = names.var(f"{loop.var.name}_turn")
    body = respell(body, {loop.var: add(loop.start, turn * threads, thread)})
    return [Map(turn, 0, ceil_divide(extent, threads), "serial", body)]


def _sure_to_run(site: Site) -> Iterable[Stmt]:
    if isinstance(site.statement, Map) and trip_count(site.statement):
        return [s for inner in inside(site) for s in _sure_to_run(inner)]
    return [site.statement]
