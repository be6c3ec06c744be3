"""Changing the order of the loops in a nest."""

from collections.abc import Sequence, Set
from itertools import pairwise

from loopfold.adt import Map, Program, Refused, Stmt, Tensor, Var, index
from loopfold.translators.analyses import nests
from loopfold.translators.analyses.accesses import outside_accesses
from loopfold.translators.analyses.dependences import comes_before, find_conflict, primed
from loopfold.translators.analyses.loop_bounds import (
    at_most,
    largest,
    limits_of,
    smallest,
    unrolled_if_fixed,
)
from loopfold.translators.analyses.polyhedra import conditions_of, proves
from loopfold.translators.analyses.sites import (
    Frames,
    Loop,
    Site,
    find_loop,
    inside,
    is_while,
    splice,
)
from loopfold.translators.analyses.variables import free_variables, loads_in
from loopfold.translators.rewrites.editing.reevaluation import (
    can_evaluate,
    initialised,
    require_steady,
)
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.distribution import isolate
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def reorder(program: Program, *loops: str) -> Program:
    """Put some loops of one nest in the order given, outermost first, in the places that they hold.

    Iterations may run in any order that keeps each write in its place among the other accesses to
    its element; the updates of a reduction may pass each other. Statements between the loops get
    loops of their own, as by `fission`. Guards sink, and triangular bounds are solved anew.

    >>> p = lf.parse('''
    ... def f(A: f32[N, N], S: Out[f32[N]]):
    ...     for j in range(N):
    ...         S[j] = 0.0
    ...         for k in range(j + 1):
    ...             S[j] += A[k, j]
    ... ''').unwrap()
    >>> print(lf.reorder("k", "j")(p).unwrap())
    def f(A: f32[N, N], S: Out[f32[N]]):
        for j in range(N):
            S[j] = 0.0
        for k in range(N):
            for j in range(k, N):
                S[j] += A[k, j]

    Refuses, with a witness, when a dependence would be reversed. Also refuses loops that do not lie
    one inside another, bounds or guards between them that read what the nest writes, and bounds
    that would have to be solved but are not affine.
    """
    if not loops:
        raise Refused("name the loops, in the order that they should have")
    sites = [find_loop(program, name) for name in loops]
    nested = sorted(sites, key=lambda site: site.path)
    for outer, inner in pairwise(nested):
        a, b = (loops[sites.index(site)] for site in (outer, inner))
        if outer.path == inner.path:
            raise Refused(f"loop {a} is named twice")
        if not outer.encloses(inner):
            raise Refused(f"loops {a} and {b} do not lie one inside the other")
    return reordered(program, sites)


def reordered(program: Program, sites: Sequence[Site]) -> Program:
    """`reorder`, for the sites of loops that lie one inside another."""
    nested = sorted(sites, key=lambda site: site.path)
    moves = [(old, new) for old, new in zip(nested, sites, strict=True) if old.path != new.path]
    if not moves:
        return program
    outer, inner = moves[0][0], moves[-1][0]
    if any(map(is_while, inner.frames[len(outer.frames) :])):
        raise Refused(f"a While lies between loops {outer.loop.var.name} and {inner.loop.var.name}")
    depth = len(inner.path) - len(outer.path)
    before, nest, after = isolate(outer, inner.path[len(outer.path) :], Names(program))
    chain = [outer._replace(statement=nest)]
    for _ in range(depth):
        chain += inside(chain[-1])
    takes_place = {old.loop.var: new.loop.var for old, new in moves}
    held = [site.statement.var for site in chain if isinstance(site.statement, Map)]
    order = [takes_place.get(var, var) for var in held]
    _require_same_results(chain, held, order)
    nest = _rebuilt(chain, order, initialised(program))
    return splice(program, outer.path, [*before, nest, *after])


def _require_same_results(chain: Sequence[Site], old: Sequence[Var], new: Sequence[Var]) -> None:
    innermost = chain[-1]
    for site in chain:
        require_steady(site.statement, [innermost.statement])
    shared = outside_accesses(innermost)
    was_before = comes_before(old, [primed(var) for var in old])
    is_after = comes_before([primed(var) for var in new], new)
    swapped = index.all_of([was_before, is_after])
    if witness := find_conflict(shared, shared, chain[0].frames, swapped, regroup=True):
        raise Refused("the new order reverses a dependence", witness)


def _rebuilt(chain: Sequence[Site], order: Sequence[Var], safe: Set[Tensor]) -> Stmt:
    """A perfect nest of loops and guards, with the loops in another order."""
    outside, innermost = chain[0].frames, chain[-1].loop
    old = (*chain[-1].frames[len(outside) :], Loop.of(innermost))
    loops = {frame.var: frame for frame in old if isinstance(frame, Loop)}
    entangled = _entangled(list(loops.values()), order)
    waiting, frames = list(old), outside
    for depth, var in enumerate(order):
        loop = loops[var]
        if loop in entangled:
            loop = solved_range(var, entangled, order[depth + 1 :], frames)
        elif waiting[0] != loop and not all(
            can_evaluate(bound, frames, safe) for bound in loop[1:]
        ):
            raise Refused(
                f"the bounds of loop {var.name} cannot be read outside the loops around it"
            )
        frames = (*frames, loop)
        # A guard returns as soon as all that stood around it has, so no load leaves its guard.
        while waiting and not (
            isinstance(waiting[0], Loop) and waiting[0].var in order[depth + 1 :]
        ):
            frame = waiting.pop(0)
            if not isinstance(frame, Loop):
                frames = (*frames, frame)
            elif frame in entangled:
                frames = (*frames, *(c for c in conditions_of((frame,)) if not proves(frames, c)))
    kinds = {s.statement.var: s.statement.kind for s in chain if isinstance(s.statement, Map)}
    headers = [
        unrolled_if_fixed(Map(*each, kinds[each.var], ())) if isinstance(each, Loop) else each
        for each in frames[len(outside) :]
    ]
    return nests.nested(headers, innermost.body)[0]


def _entangled(loops: Sequence[Loop], order: Sequence[Var]) -> tuple[Loop, ...]:
    """The loops whose bounds must be solved anew, since one uses a variable that moves inward."""
    uses = {loop: free_variables(loop.start) | free_variables(loop.stop) for loop in loops}
    if not any(uses[loop] & {*order[order.index(loop.var) :]} for loop in loops):
        return ()
    used = frozenset().union(*uses.values())
    return tuple(loop for loop in loops if loop.var in used or uses[loop] & {*order})


def solved_range(var: Var, loops: Frames, inner: Sequence[Var], frames: Frames) -> Loop:
    """A range for `var` that leaves out no iteration of `loops`."""
    conditions = tuple(conditions_of(loops))
    starts, stops = limits_of(var, conditions, tuple(inner))
    known, following = (*frames, *loops), index.add(var, 1)
    starts = [s for s in starts if at_most(s, var, known) and can_evaluate(s, frames)]
    stops = [s for s in stops if at_most(following, s, known) and can_evaluate(s, frames)]
    if not starts or not stops or any(map(loads_in, conditions)):
        raise Refused(
            f"the new order needs new bounds for {var.name}, and no affine ones were found"
        )
    return Loop(var, largest(starts, frames), smallest(stops, frames))
