"""Joining independent loop nests that load the same elements, so that one pass serves them all."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from loopfold.adt import Map, Program, Stmt
from loopfold.adt.nesting import bodies_of, over_bodies, with_bodies
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.placement.shared_loads import Guest, pair_up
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
        statements = [s for g in groups for s in (*g.prelude, _as_one(g.host, g.guests, names))]
    return [with_bodies(each, partial(_in_list, names=names)) for each in statements]


def _as_one(host: Stmt, guests: Sequence[Guest], names: Names) -> Stmt:
    """The host, with each guest's statements at their old depth. None depends on another."""
    if not guests:
        return host
    apart = [guest._replace(nest=_with_own_names(guest.nest, names)) for guest in guests]
    return _joined(_with_own_names(host, names), apart, names)


def _joined(host: Stmt, guests: Sequence[Guest], names: Names) -> Stmt:
    if not guests:
        return host
    before: defaultdict[int, list[Stmt]] = defaultdict(list)
    inner: defaultdict[int, list[Guest]] = defaultdict(list)
    after: list[Stmt] = []
    for nest, path, host_path in guests:
        statements = bodies_of(nest)[0]
        if isinstance(host, Map) and isinstance(nest, Map):
            statements = names.body_over(nest, host.var, host.var)
        if path:
            before[host_path[0]] += statements[: path[0]]
            inner[host_path[0]].append(Guest(statements[path[0]], path[1:], host_path[1:]))
        after += statements[path[0] + 1 :] if path else statements
    body = [
        statement
        for place, own in enumerate(bodies_of(host)[0])
        for statement in (*before[place], _joined(own, inner[place], names))
    ]
    return over_bodies(host, [body + after])


def _with_own_names(statement: Stmt, names: Names) -> Stmt:
    """A statement in which no temporary shares its name with anything else in the program."""
    return with_bodies(
        statement, lambda body: names.opened([_with_own_names(s, names) for s in body])
    )
