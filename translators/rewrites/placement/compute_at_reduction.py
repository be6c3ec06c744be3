"""Joining independent loop nests that load the same elements, so that one pass serves them all."""

from collections.abc import Sequence
from functools import partial

from loopfold.adt import Program, Stmt
from loopfold.adt.nesting import bodies_of, with_bodies
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.placement.nest_joining import join_nests
from loopfold.translators.rewrites.placement.shared_loads import pair_up
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def compute_at_reduction(program: Program) -> Program:
    """Move each nest into a neighbour that loads the same elements, by preference a reduction.

    A nest looks up and then down its statement list, as far as the first statement that writes what
    it touches or reads what it writes. Its temporaries and initial stores travel with it. It joins
    the nearest reduction, or else the nearest nest, with an equal load in equal loops and guards.

    >>> p = lf.parse('''
    ... def moments(A: f32[N, M], S: Out[f32[N]], Q: Out[f32[N]]):
    ...     for i in range(N):
    ...         S[i] = 0.0
    ...         for k in range(M):
    ...             S[i] += A[i, k]
    ...     for j in range(N):
    ...         Q[j] = 0.0
    ...         for m in range(M):
    ...             Q[j] += A[j, m] * A[j, m]
    ... ''').unwrap()
    >>> print(lf.compute_at_reduction()(p).unwrap())
    def moments(A: f32[N, M], S: Out[f32[N]], Q: Out[f32[N]]):
        for i in range(N):
            S[i] = 0.0
            Q[i] = 0.0
            for k in range(M):
                S[i] += A[i, k]
                Q[i] += A[i, k] * A[i, k]

    It never refuses. It leaves alone nests that depend on each other (`merge_loops` joins those),
    nests that differ in bounds, kinds or guards, and stores under an If that has an else. A
    reduction moves only to a reduction. Another store of at most 8 iterations moves only to one
    with all the same loads, and a store of one iteration stays.
    """
    return program.with_body(_in_list(program.body, Names(program)))


def _in_list(statements: Sequence[Stmt], names: Names) -> list[Stmt]:
    while sum(bool(bodies_of(statement)) for statement in statements) > 1:
        # An Alloc may move up, into sight of the names that the nests define.
        groups = pair_up(names.apart([statements]))
        if len(groups) == len(statements):
            break
        statements = [s for g in groups for s in (*g.prelude, join_nests(g.host, g.guests, names))]
    return [with_bodies(each, partial(_in_list, names=names)) for each in statements]
