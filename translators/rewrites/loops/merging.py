"""Making neighbouring loops one."""

from collections.abc import Iterable, Sequence

from loopfold.adt import Const, Expr, If, Map, OpCall, Program, Refused, Stmt, index
from loopfold.translators.analyses.accesses import (
    accesses,
    outside_accesses,
    reads,
    touches,
    writes,
)
from loopfold.translators.analyses.dependences import comes_before, find_conflict, primed
from loopfold.translators.analyses.loop_bounds import (
    at_most,
    largest,
    smallest,
    unrolled_if_fixed,
)
from loopfold.translators.analyses.sites import (
    Frames,
    Loop,
    Site,
    find_loop,
    known_facts,
    onwards,
    splice,
)
from loopfold.translators.rewrites.editing.reevaluation import describe, require_steady
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.distribution import exact_conflict
from loopfold.translators.rewrites.loops.kinds import joint_kind
from loopfold.translators.rewrites.loops.merging_pass import merge_all
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def merge_loops(program: Program, first: str | None = None, second: str | None = None) -> Program:
    """Make two loops of one statement list a single loop, named for the earlier.

    `for i: a` and then `for j: b` is `for i: a; b`, if no `b` depends on a later iteration's `a`.
    Statements between them move before or after the merged loop. Loops of one extent are aligned at
    their starts if that is legal. Otherwise, as after `shift`, equal values of the two variables
    meet: the loop runs over both ranges, each body under a guard.

    With no loops named, it merges at every depth the loops of equal bounds and kind that touch a
    common tensor, where one can move to the other and no parallelism is lost: they share elements
    only within an iteration.

    >>> p = lf.parse('''
    ... def f(A: f32[N], C: Out[f32[N]]):
    ...     T = empty(f32[N])
    ...     for i in range(N):
    ...         T[i] = A[i] + 1.0
    ...     for j in range(N):
    ...         C[j] = T[j] * 2.0
    ... ''').unwrap()
    >>> print(lf.merge_loops("i", "j")(p).unwrap())
    def f(A: f32[N], C: Out[f32[N]]):
        T = empty(f32[N])
        for i in range(N):
            T[i] = A[i] + 1.0
            C[i] = T[i] * 2.0

    Refuses, with a witness, when the second loop depends on a later iteration of the first, or when
    a statement between them can move neither way. Also refuses two different kinds, and bounds that
    read what the loops write. With no loops named, it never refuses.
    """
    names = Names(program)
    if first is None and second is None:
        return program.with_body(merge_all(list(program.body), known_facts(program), names))
    if first is None or second is None:
        raise Refused("name two loops, or none to merge all that can be")
    a, b = sorted((find_loop(program, first), find_loop(program, second)), key=lambda s: s.path)
    if a.path == b.path:
        raise Refused(f"loop {first} is named twice")
    listed = onwards(program, a)
    if b not in listed:
        raise Refused(f"loops {first} and {second} are not in the same statement list")
    stop = listed.index(b) + 1
    # An Alloc between the loops moves up, into sight of the names that the first one defines.
    statements = names.apart([(site.statement for site in listed)])
    renamed = zip(listed[:stop], statements, strict=False)
    a, *between, b = (site._replace(statement=statement) for site, statement in renamed)
    before, after = _out_of_the_way(a, between, b)
    merged = [*before, _merged(a, b, names), *after, *statements[stop:]]
    return splice(program, a.path, merged, len(statements))


def _out_of_the_way(a: Site, between: Sequence[Site], b: Site) -> tuple[list[Stmt], list[Stmt]]:
    """The statements between two loops: those that go before both, and those that go after."""
    before, passed = [], [a]
    for site in between:
        if not _depends(site, passed):
            before.append(site.statement)
        elif witness := find_conflict(accesses(site), accesses(b), a.frames):
            raise Refused(f"{describe(site.statement)} must stay between the loops", witness)
        else:
            passed.append(site)
    return before, [site.statement for site in passed[1:]]


def _depends(site: Site, earlier: Iterable[Site]) -> bool:
    written, used = writes(site.statement), touches(site.statement)
    near = [e for e in earlier if writes(e.statement) & used or reads(e.statement) & written]
    return bool(near) and find_conflict(accesses(*near), accesses(site), site.frames) is not None


def _merged(first: Site, second: Site, names: Names) -> Map:
    a, b = first.loop, second.loop
    if index.subtract(index.add(a.stop, b.start), index.add(b.stop, a.start)) is not Const(0):
        return _joined(first, second, names, aligned=False)
    try:
        return _joined(first, second, names, aligned=True)
    except Refused:
        if a.start is b.start:
            raise
    return _joined(first, second, names, aligned=False)


def _joined(first: Site, second: Site, names: Names, *, aligned: bool) -> Map:
    a, b, frames = first.loop, second.loop, first.frames
    kind = joint_kind(a, b)
    require_steady(b, a.body)
    shift = index.subtract(b.start, a.start) if aligned else Const(0)
    if not aligned or index.constant(shift) is None:
        for loop in (a, b):
            require_steady(loop, [*a.body, *b.body])
    overtakes = comes_before([index.subtract(primed(b.var), shift)], [a.var])
    earlier, later = outside_accesses(first), outside_accesses(second)
    if witness := exact_conflict(earlier, later, frames, overtakes):
        raise Refused(f"loop {b.var.name} depends on a later iteration of {a.var.name}", witness)
    bodies = list(a.body), names.body_over(b, a.var, index.add(a.var, shift))
    if aligned:
        return Map(a.var, a.start, a.stop, kind, names.apart(bodies))
    both = Loop(a.var, smallest([a.start, b.start], frames), largest([a.stop, b.stop], frames))
    guarded = (_within(loop, body, both, frames) for loop, body in zip((a, b), bodies, strict=True))
    return unrolled_if_fixed(Map(*both, kind, names.apart(guarded)))


def _within(loop: Map, body: list[Stmt], both: Loop, frames: Frames) -> list[Stmt]:
    """A loop's body, run for its own part of a wider range."""
    guards: list[Expr] = []
    if not at_most(loop.start, both.start, frames):
        guards.append(OpCall("greater_equal", (both.var, loop.start)))
    if not at_most(both.stop, loop.stop, frames):
        guards.append(OpCall("less", (both.var, loop.stop)))
    return [If(index.all_of(guards), body)] if guards else body
