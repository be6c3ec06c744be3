"""Exchanging two statements."""

from loopfold.adt import Alloc, Program, Refused
from loopfold.adt.index import TRUE
from loopfold.translators.analyses.accesses import accesses
from loopfold.translators.analyses.dataflow import common_frames
from loopfold.translators.analyses.lifetimes import find_tensor
from loopfold.translators.analyses.sites import (
    Site,
    find_loop,
    find_store,
    names_a_loop,
    onwards,
    site_at,
    splice,
)
from loopfold.translators.rewrites.editing.reevaluation import describe
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.distribution import exact_conflict
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def swap(program: Program, a: str, b: str) -> Program:
    """Exchange two neighbouring statements, each named by a loop in it or a tensor that it writes.

    `a; b` is `b; a`, if neither writes an element that the other touches. The statements are those
    of the innermost list that holds both. A temporary that is declared between them moves up.

    >>> p = lf.parse('''
    ... def f(A: f32[N], B: Out[f32[N]], C: Out[f32[N]]):
    ...     for i in range(N):
    ...         B[i] = A[i] + 1.0
    ...     for j in range(N):
    ...         C[j] = A[j] * 2.0
    ... ''').unwrap()
    >>> print(lf.swap("i", "C")(p).unwrap())
    def f(A: f32[N], B: Out[f32[N]], C: Out[f32[N]]):
        for j in range(N):
            C[j] = A[j] * 2.0
        for i in range(N):
            B[i] = A[i] + 1.0

    Refuses, with a witness, when one depends on the other. Also refuses statements that are not
    neighbours, and a tensor that several statements of the list write.
    """
    groups = _named(program, a), _named(program, b)
    common = common_frames(*groups[0], *groups[1])
    for name, group in zip((a, b), groups, strict=True):
        if len({site.holder_in(common) for site in group}) > 1:
            raise Refused(f"several statements write {name}; name a loop, or a store as {name}#0")
    first, second = (site_at(program, p) for p in sorted(g[0].holder_in(common) for g in groups))
    if first.path == second.path:
        raise Refused(f"{a} and {b} are parts of one statement, {describe(first.statement)}")
    rest = onwards(program, first)
    place = rest.index(second)
    for site in rest[1:place]:
        if not isinstance(site.statement, Alloc):
            raise Refused(f"{describe(site.statement)} lies between {a} and {b}")
    if witness := exact_conflict(accesses(first), accesses(second), first.frames, TRUE):
        raise Refused(
            f"{describe(second.statement)} must follow {describe(first.statement)}", witness
        )
    statements = [site.statement for site in rest]
    earlier, *later = Names(program).apart([statements]) if place > 1 else statements
    return splice(program, first.path, [*later[:place], earlier, *later[place:]], len(rest))


def _named(program: Program, name: str) -> list[Site]:
    if names_a_loop(program, name):
        return [find_loop(program, name)]
    if "#" in name:
        return [find_store(program, name)]
    try:
        life = find_tensor(program, name)
    except Refused as refused:
        raise Refused(f"no loop is called {name!r}, and {refused}") from None
    if not life.writes:
        raise Refused(f"no statement writes {name}")
    return [write.site for write in life.writes]
