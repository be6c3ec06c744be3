"""Reductions by `maximum` and `minimum`, in which all ties get equal shares.

The rule for one `maximum` would give the last of three ties a half, and the others a quarter.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from loopfold.adt import (
    Alloc,
    Body,
    Const,
    DType,
    Expr,
    Map,
    OpCall,
    Stmt,
    Store,
    Tensor,
    While,
    cast,
)
from loopfold.adt.nesting import over_bodies
from loopfold.adt.notation import m
from loopfold.adt.tree import transform
from loopfold.translators.analyses.accesses import writes
from loopfold.translators.analyses.nests import nest
from loopfold.translators.analyses.reductions import Reduction, as_any_reduction
from loopfold.translators.analyses.sites import Frames, Loop, framed_bodies
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.derivatives import memory
from loopfold.translators.derivatives.chain_rule import pulled_back
from loopfold.translators.derivatives.nests import Builder, Indices, add_to, perfect_nest

Element = Callable[[Indices, Indices], Expr]
_LOSES = {"maximum": m.less, "minimum": m.greater}


def _as_extreme(statement: Stmt) -> Reduction | None:
    found = as_any_reduction(statement)
    return found if found and found.op in _LOSES else None


def extreme_of(statement: Stmt) -> Reduction | None:
    """The reduction, where some loops do nothing else."""
    loops, store = perfect_nest(statement)
    is_plain = not any(loads_in(loop.start) or loads_in(loop.stop) for loop in loops)
    return _as_extreme(store) if loops and is_plain else None


def shared_among_ties(
    loop: Map, extreme: Reduction, adjoints: Mapping[Tensor, Tensor], build: Builder, frames: Frames
) -> tuple[list[Stmt], list[Stmt]]:
    """The two sweeps of such a nest. The value that it starts from may be one of the ties."""
    loops, store = perfect_nest(loop)
    assert isinstance(store, Store)
    best, adjoint = store.tensor, adjoints[store.tensor]
    [slab] = memory.slabs_of([loop], {best}, frames)
    counts = DType.F64 if best.dtype is DType.F64 else DType.F32
    first = build.tensor(f"{best.name}_first", best.dtype, slab.box.shape)
    ties = build.tensor(f"{best.name}_ties", counts, slab.box.shape)
    share = build.tensor(f"{best.name}_share", best.dtype, slab.box.shape)

    def if_tied(value: Expr, at: Indices, amount: Expr) -> Expr:
        return m.where(_LOSES[extreme.op](value, best[at]), 0, amount)

    def each(tensor: Tensor, element: Element) -> Stmt:
        return slab.guarded(build.fill(tensor, lambda own: element(own, slab.box.element(own))))

    def to_first(own: Indices) -> Stmt:
        return Store(
            adjoint, slab.box.element(own), if_tied(first[own], slab.box.element(own), share[own])
        )

    at, own, one = store.indices, slab.box.locate(store.indices), Const(1, counts)
    backward = [
        *(Alloc(ties), each(ties, lambda own, at: if_tied(first[own], at, one))),
        nest(loops, add_to(ties, own, if_tied(extreme.term, at, one))),
        *(Alloc(share), each(share, lambda own, at: cast(adjoint[at] / ties[own], best.dtype))),
    ]
    g = if_tied(extreme.term, at, share[own])
    for load, gain in pulled_back(extreme.term, extreme.term, g, adjoints, True).items():
        backward.append(nest(loops, gain.added_to(adjoints[load.tensor], load.indices)))
    backward.append(slab.guarded(build.over(slab.box.shape, to_first)))
    return [Alloc(first), each(first, lambda _, at: best[at]), loop], backward


def with_plain_extremes(
    body: Sequence[Stmt], active: Collection[Tensor], build: Builder, frames: Frames
) -> list[Stmt]:
    """Statements in which each such reduction is a nest of its own, or keeps count of its ties."""
    found: list[Stmt] = []
    for statement in (part for each in body for part in _start_apart(each)):
        if extreme_of(statement):
            found.append(statement)
            continue
        reduced = writes(statement) if isinstance(statement, Map | While) else ()
        for tensor in sorted((t for t in reduced if t in active), key=lambda t: t.name):
            *setting_up, statement = _counting_ties(statement, tensor, build, frames)
            found += setting_up
        inner = [
            with_plain_extremes(each, active, build, (*frames, frame))
            for each, frame in framed_bodies(statement)
        ]
        found.append(over_bodies(statement, inner))
    return found


def _start_apart(statement: Stmt) -> list[Stmt]:
    """`for i: {T[i] = c; for j: T[i] = maximum(...)}` as two nests."""
    loops, inner = perfect_nest(statement)
    match inner:
        case Map(var, start, stop, _, [Store(tensor, at, Const()) as first, rest]):
            loops.append(Loop(var, start, stop))
            store, reducing = perfect_nest(rest)[1], nest(loops, rest)
            is_own = isinstance(store, Store) and (store.tensor, store.indices) == (tensor, at)
            if is_own and extreme_of(reducing) and {loop.var for loop in loops} <= {*at}:
                return [nest(loops, first), reducing]
    return [statement]


def _counting_ties(loop: Stmt, best: Tensor, build: Builder, frames: Frames) -> list[Stmt]:
    """Where a loop only reduces into a tensor, make that the running mean of the ties."""
    stores = {use.site.statement for use in memory.uses([loop], frames) if use.tensor is best}
    extremes = {s: x for s in stores if (x := _as_extreme(s)) and best in writes(s)}
    if len(extremes) < len(stores) or len({x.op for x in extremes.values()}) > 1:
        return [loop]
    slab, *others = memory.slabs_of([loop], {best}, frames)
    slab = memory.whole(best) if others else slab
    ties = build.tensor(f"{best.name}_ties", DType.I64, slab.box.shape)

    def counted(store: Any) -> Body | None:
        if store not in extremes:
            return None
        op, term, _ = extremes[store]
        old, own = best[store.indices], slab.box.locate(store.indices)
        is_tie = m.logical_and(m.equal(term, old), m.isfinite(old))
        count = m.where(_LOSES[op](old, term), 1, ties[own] + cast(is_tie, DType.I64))
        mean = old + (term - old) / cast(ties[own], best.dtype)
        value = m.where(is_tie, mean, OpCall(op, (old, term)))
        return Body([Store(ties, own, count), Store(best, store.indices, value)])

    return [Alloc(ties), build.fill(ties, lambda _: Const(1)), transform(loop, counted)]
