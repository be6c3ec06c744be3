"""Running a tensor's stores in step with another nest."""

from collections.abc import Iterable
from dataclasses import replace

from loopfold.adt import If, OpCall, Program, Refused, index
from loopfold.translators.analyses.lifetimes import find_tensor
from loopfold.translators.analyses.regions import Region, where, within
from loopfold.translators.analyses.sites import (
    Loop,
    Site,
    enclosing_loops,
    find_loop,
    find_store,
    inside,
    loops_of,
)
from loopfold.translators.rewrites.placement.move_legality import require_order_kept
from loopfold.translators.rewrites.placement.moving_stores import (
    Move,
    Spot,
    carried_out,
    holders,
    stores_of,
)
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def simple_compute_at(program: Program, tensor: str, loop: str) -> Program:
    """Move a tensor's stores to the head of a loop, whose nest stands in for their outer loops.

    Law: two nests of equal extents may run in step if no access then overtakes one that it depends
    on. A store in fewer loops, as a reduction's first is, goes to its own depth. `"T#1"` moves one.

    >>> p = lf.parse('''
    ... def f(A: f32[N, M], S: Out[f32[N]], C: Out[f32[N, M]]):
    ...     for i in range(N):
    ...         S[i] = 0.0
    ...         for k in range(M):
    ...             S[i] += A[i, k]
    ...     for r in range(N):
    ...         for c in range(M):
    ...             C[r, c] = A[r, c] * 2.0
    ... ''').unwrap()
    >>> print(lf.simple_compute_at("S", "c")(p).unwrap())
    def f(A: f32[N, M], S: Out[f32[N]], C: Out[f32[N, M]]):
        for r in range(N):
            S[r] = 0.0
            for c in range(M):
                S[r] += A[r, c]
                C[r, c] = A[r, c] * 2.0

    It refuses if the loop lies deeper than the stores, if the extents may differ, if a guard around
    the loop would leave out an iteration, and if two accesses to one element would change order.
    """
    life, target = find_tensor(program, tensor), find_loop(program, loop)
    stores = [find_store(program, tensor)] if "#" in tensor else stores_of(life)
    if any(map(target.encloses, stores)) or stores[0].path < target.path < stores[-1].path:
        raise Refused(f"{life.tensor.name} is written inside loop {loop} or on both sides of it")
    stretch = holders(program, [target, *stores])
    shared = len(stretch[0].loops)
    nest = [*enclosing_loops(program, target)[shared:], target]
    depths = [min(len(store.loops) - shared, len(nest)) for store in stores]
    if len(nest) not in depths:
        raise Refused(f"loop {loop} lies in more loops than {life.tensor.name} does")
    deepest = depths.index(len(nest))
    groups: dict[Spot, list[Site]] = {}
    for place, (store, depth) in enumerate(zip(stores, depths, strict=True)):
        if depth < len(nest):
            spot = Spot(nest[depth], after=place > deepest)
        elif inside(target):
            spot = Spot(inside(target)[0], after=False)
        else:
            raise Refused(f"loop {loop} is empty")
        groups.setdefault(spot, []).append(store)
    moves = [_deepest(Move(program, stretch, group, spot)) for spot, group in groups.items()]
    plans = [(move, move.parts([_in_step(move, store) for store in move.stores])) for move in moves]
    require_order_kept(plans)
    return carried_out(plans, life.alloc)


def _deepest(move: Move) -> Move:
    """The move to the head of a leading If, where that runs whenever the stores do."""
    match move.spot:
        case Spot(Site(If(then=then)) as branch, after=False) if then:
            deeper = replace(move, spot=Spot(inside(branch)[0], after=False))
            if all(_always_visited(deeper, store) for store in move.stores):
                return _deepest(deeper)
    return move


def _in_step(move: Move, store: Site) -> Region:
    """The visit to the spot that each iteration of a store goes to."""
    for own, other in _pairs(move, store):
        extents = [index.subtract(loop.stop, loop.start) for loop in (own, other)]
        if not move.context & _paired(move, store) <= where(OpCall("equal", tuple(extents))):
            names = own.var.name, other.var.name.removesuffix("@")
            raise Refused(f"loops {names[0]} and {names[1]} may differ in extent")
    if not _always_visited(move, store):
        raise Refused("a condition around the loop could leave out some of the stores")
    return _paired(move, store)


def _pairs(move: Move, store: Site) -> Iterable[tuple[Loop, Loop]]:
    """Each of a store's own loops, with the one that stands in for it."""
    return zip(store.loops[len(loops_of(move.outer)) :], loops_of(move.visits), strict=False)


def _paired(move: Move, store: Site) -> Region:
    trips = ([index.subtract(x.var, x.start) for x in pair] for pair in _pairs(move, store))
    return where(*(OpCall("equal", tuple(pair)) for pair in trips))


def _always_visited(move: Move, store: Site) -> bool:
    paired = _paired(move, store)
    return paired.exact and within(store.frames) & paired <= within(move.visits)
