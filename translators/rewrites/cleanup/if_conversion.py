"""Turning a choice between stores into a choice between values."""

from loopfold.adt import Expr, If, Load, OpCall, Program, Store
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.rewrites.rewrite import primitive
from loopfold.translators.strategies import attempt, bottom_up, rule, seq


@primitive
def convert_ifs(program: Program) -> Program:
    """Make one store of an If whose branches store to one element, and a reduction of a count.

    Law: `if c: T[x] = a` with `else: T[x] = b` is `T[x] = a if c else b`. An integer that is
    updated only where `c` holds takes the operator's identity elsewhere.

    >>> p = lf.parse('''
    ... def f(A: f32[N], C: Out[f32[N]], S: InOut[i64]):
    ...     for i in range(N):
    ...         if A[i] > 0.0:
    ...             C[i] = A[i]
    ...         else:
    ...             C[i] = 0.0
    ...         S[()] = where(A[i] > 0.0, S[()] + 1, S[()])
    ... ''').unwrap()
    >>> print(lf.convert_ifs()(p).unwrap())
    def f(A: f32[N], C: Out[f32[N]], S: InOut[i64]):
        for i in range(N):
            C[i] = A[i] if A[i] > 0.0 else f32(0.0)
            S[()] += where(A[i] > 0.0, 1, 0)

    It never refuses. It leaves alone a branch that is a reduction, which may be in a parallel loop.
    """
    return rewritten(bottom_up(seq(attempt(join_stores), attempt(reduce_always))), program)


@rule
def join_stores(branch: If) -> Store | None:
    """if c: T[x] = a, else: T[x] = b  =  T[x] = a if c else b"""
    match branch:
        case If(cond, [Store(tensor, at) as a], [Store() as b]) if b.tensor is tensor:
            if b.indices == at and not (as_reduction(a) or as_reduction(b)):
                return Store(tensor, at, OpCall("select", (cond, a.value, b.value)))
    return None


@rule
def reduce_always(store: Store) -> Store | None:
    """T[x] = where(c, T[x] + e, T[x])  =  T[x] += where(c, e, 0), and likewise for any reduction"""
    old = Load(store.tensor, store.indices)
    match store.value:
        case OpCall("where" | "select" as choose, (cond, a, b)) if old.dtype.kind not in "fc":
            update = Store(store.tensor, store.indices, a if b is old else b)
            if old in (a, b) and (reduction := as_reduction(update)):
                op, term, identity = reduction
                arms: tuple[Expr, Expr] = (term, identity) if b is old else (identity, term)
                always = OpCall(op, (old, OpCall(choose, (cond, *arms))))
                new = Store(store.tensor, store.indices, always)
                return new if as_reduction(new) else None
    return None
