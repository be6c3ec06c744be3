"""The loops that blocks share, and reductions across blocks in two stages.

    for b in blockIdx.x(n):        S_parts = empty(f32[1024])
        ...                        for c in blockIdx.x(minimum(n, 1024)):
        S[()] += total                 S_parts[c] = -0.0
                                       ...  # every 1024th b, into S_parts[c]
                                   for c in threadIdx.x(minimum(n, 1024)):
                                       S[()] += S_parts[c]

There are no atomic operations, so a sum has the same bits on every run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

from loopfold.adt import Alloc, Const, Expr, If, Map, OpCall, Refused, Stmt, Store, Tensor, Var
from loopfold.adt.index import add, ceil_divide, constant, minimum, remainder, subtract
from loopfold.translators.analyses.dependences import carried_reductions
from loopfold.translators.analyses.nests import nested
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Frames, Site, inside
from loopfold.translators.analyses.variables import free_variables, loads_in, respell
from loopfold.translators.lowering.accumulators import (
    Window,
    private_copies,
    redirected,
    reduction_windows,
)
from loopfold.translators.lowering.gpu.plan import WARP
from loopfold.translators.lowering.gpu.thread_groups import BLOCK_AXES
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.strategies import bottom_up, rule

_MOST_PARTS, _FEWEST_PARTS, _PARTIAL_RESULTS = 1024, 16, 2**17
_UNKNOWN_EXTENT = 2048
_CLEARING_THREADS = 256


def shared_windows(loop: Map, report: Tensor | None) -> Mapping[Stmt, Window]:
    """What a loop's iterations reduce into. A fault is reported atomically instead."""
    return {s: w for s, w in reduction_windows(loop).items() if w.tensor is not report}


def grid_loops(loop: Map, report: Tensor | None) -> tuple[list[Map], list[Stmt]]:
    """The block loops that form a box, of which at most one reduces, and what lies inside them.

    Blocks cannot wait for each other, so any other block loop has to run serially.
    """
    loops, guards = [loop], list[Expr]()
    body = rest = list(loop.body)
    while len(rest) == 1:
        match rest[0]:
            case If(cond, then, []) if not loads_in(cond):
                guards, rest = [*guards, cond], list(then)
            case Map() as inner if _joins(inner, loops, report):
                loops.append(inner)
                body = nested(guards, rest := list(inner.body))
            case _:
                break
    return loops, body


def _joins(inner: Map, loops: Sequence[Map], report: Tensor | None) -> bool:
    if inner.kind not in BLOCK_AXES or any(inner.kind == loop.kind for loop in loops):
        return False
    bounds = inner.start, inner.stop
    if any(loads_in(b) or any(loop.var in free_variables(b) for loop in loops) for b in bounds):
        return False
    return sum(bool(shared_windows(loop, report)) for loop in (*loops, inner)) <= 1


def in_two_stages(
    loop: Map, frames: Frames, names: Names, report: Tensor | None
) -> list[Stmt] | None:
    """Nests whose blocks share nothing, or None if this one's already do not."""
    loops, body = grid_loops(loop, report)
    reducing = next((each for each in loops if shared_windows(each, report)), None)
    if reducing is None:
        return None
    others = [each for each in loops if each is not reducing]
    before, nest, after = _staged(reducing, others, body, names, report)
    if others and not _are_independent(nest, len(loops), frames, report):
        return nested([loop, *(each.with_body((), "serial") for each in loops[1:])], body)
    return [*before, nest, *after]


def _are_independent(nest: Stmt, depth: int, frames: Frames, report: Tensor | None) -> bool:
    site = Site(nest, (), frames)
    try:
        for _ in range(depth):
            if carried_reductions(site).keys() - {report}:
                return False
            site = inside(site)[0]
    except Refused:
        return False
    return True


def _staged(
    loop: Map, others: Sequence[Map], body: Sequence[Stmt], names: Names, report: Tensor | None
) -> tuple[list[Stmt], Stmt, list[Stmt]]:
    outermost = loop.with_body(nested(others, body))
    windows = {s: w._replace(certain=False) for s, w in shared_windows(outermost, report).items()}
    sizes = (prod(constant(n) or _UNKNOWN_EXTENT for n in w.shape) for w in windows.values())
    most = max(_FEWEST_PARTS, min(_MOST_PARTS, _PARTIAL_RESULTS // max(sizes, default=1)))
    extent = subtract(loop.stop, loop.start)
    count = minimum(extent, most)
    part, turn = names.var(f"{loop.var.name}_part"), names.var(f"{loop.var.name}_turn")

    # With the part first, neighbouring threads reach neighbouring partial results.
    copies = {
        window: copy._replace(tensor=replace(copy.tensor, shape=(Const(most), *window.shape)))
        for window, copy in private_copies(windows.values(), names, "parts").items()
    }
    first = add(loop.start, turn * most, part)
    body = redirected(body, windows, copies, lambda at: (part, *at))
    body = rewritten(bottom_up(spell_out(loop.var, first)), body)
    body = [Map(loop.var, first, add(first, 1), "serial", body)]
    body = [Map(turn, 0, ceil_divide(subtract(extent, part), most), "serial", body)]

    before: list[Stmt] = [Alloc(copy.tensor) for copy in copies.values()]
    after: list[Stmt] = []
    for group in _alike(list(copies)):
        at = copies[group[0]].at
        clear: list[Stmt] = [Store(copies[w].tensor, (part, *at), w.identity) for w in group]
        merge = [w.merge(at, copies[w].tensor[part, *at]) for w in group]
        boxed = [Map(var, 0, n, "serial", ()) for var, n in zip(at, group[0].shape, strict=True)]
        if at or others:
            each_part = Map(part, 0, count, "serial", ())
            before += _spread([each_part, *boxed], clear, _CLEARING_THREADS, names)
        else:
            body = [*clear, *body]
        totals = Map(part, 0, count, "threadIdx.y" if at else "threadIdx.x", merge)
        after += _spread(boxed, [totals], WARP, names) if at else [totals]
    return before, Map(part, 0, count, loop.kind, nested(others, body)), after


@rule
def spell_out(store: Store, var: Var, value: Expr) -> list[Stmt] | None:
    """A reduction whose element moves with `var` must be seen to move with the block as well."""
    moves = any(var in free_variables(index) for index in store.indices)
    return respell([store], {var: value}) if moves and as_reduction(store) else None


def _alike(windows: Sequence[Window]) -> list[list[Window]]:
    """Windows of one shape share a kernel, unless they lie in one tensor and so might overlap."""
    groups: list[list[Window]] = []
    for window in windows:
        for group in groups:
            if all(w.shape == window.shape and w.tensor is not window.tensor for w in group):
                group.append(window)
                break
        else:
            groups.append([window])
    return groups


def _spread(loops: Sequence[Map], body: Sequence[Stmt], threads: int, names: Names) -> list[Stmt]:
    """Loops from zero as a grid, with the last one across the threads.

    Its guard goes inside a thread loop in `body`, so that all threads reach the exchange after it.
    """
    *outer, last = loops
    strip, lane = names.var(f"{last.var.name}_o"), names.var(f"{last.var.name}_i")
    inside_box = OpCall("less", (last.var, last.stop))
    match body:
        case _ if remainder(last.stop, threads) is Const(0):
            pass
        case [Map() as across]:
            body = [across.with_body([If(inside_box, across.body)])]
        case _:
            body = [If(inside_box, body)]
    body = respell(body, {last.var: add(strip * threads, lane)})
    body = nested(outer[2:], [Map(lane, 0, threads, "threadIdx.x", body)])
    grid = [Map(o.var, 0, o.stop, axis, ()) for o, axis in zip(outer, BLOCK_AXES[1:], strict=False)]
    return nested([*grid, Map(strip, 0, ceil_divide(last.stop, threads), "blockIdx.x", ())], body)
