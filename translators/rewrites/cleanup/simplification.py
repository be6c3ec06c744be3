"""Removing what the loops and guards around a statement already settle."""

from collections.abc import Sequence

from loopfold.adt import Const, Expr, If, Load, Map, Program, Stmt, Store, While
from loopfold.adt.index import FALSE
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.dependences import carried_reductions
from loopfold.translators.analyses.loop_bounds import at_most
from loopfold.translators.analyses.sites import Site, negation
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in, respell
from loopfold.translators.rewrites.cleanup.algebra import IDENTITIES
from loopfold.translators.rewrites.context import LoopContext, rewritten
from loopfold.translators.rewrites.editing.edits import does_nothing
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.rewrite import primitive
from loopfold.translators.strategies import choice, innermost, rule
from loopfold.translators.strategies.rules import Rule


@primitive
def simplify(program: Program) -> Program:
    """Apply the identities that hold bit for bit, and drop the loops and guards that do nothing.

    It folds constants, tidies indices, and decides comparisons, `minimum`, `maximum`, `//` and `%`
    from the loops, guards and assumptions around them. A loop of one step becomes its body, and a
    loop of none goes. `x + 0.0` and `x * 0.0` stay, since they differ from `x` and `0.0`.

    >>> p = lf.parse('''
    ... def f(A: f32[8], C: Out[f32[2, 4]]):
    ...     for i in range(2):
    ...         for j in range(4):
    ...             for k in range(1):
    ...                 if 4 * i + j < 8:
    ...                     C[(4 * i + j) // 4, (4 * i + j) % 4] = A[4 * i + j + k] * 1.0
    ... ''').unwrap()
    >>> print(lf.simplify()(p).unwrap())
    def f(A: f32[8], C: Out[f32[2, 4]]):
        for i in range(2):
            for j in range(4):
                C[i, j] = A[4 * i + j]

    Never refuses.
    """
    names = Names(program)
    rules = choice(*IDENTITIES, *on_statements(names), open_unit_loop(names))
    return rewritten(innermost(rules), program)


def on_statements(names: Names) -> tuple[Rule, ...]:
    """The rules that drop statements which do nothing."""
    on_loops = drop_idle_loop, drop_idle_while
    return drop_copy_to_itself, *on_loops, open_decided_if(names), drop_idle_branches


@rule
def drop_copy_to_itself(store: Store) -> list[Stmt] | None:
    """T[i] = T[i] is nothing"""
    return [] if store.value is Load(store.tensor, store.indices) else None


@rule
def drop_idle_loop(loop: Map, context: LoopContext) -> list[Stmt] | None:
    """A loop is nothing if its body is, or its range"""
    return [] if does_nothing(loop.body) or at_most(loop.stop, loop.start, context.frames) else None


@rule
def drop_idle_while(loop: While) -> list[Stmt] | None:
    """`while False: s` is nothing"""
    return [] if loop.cond is FALSE else None


@rule
def open_unit_loop(loop: Map, names: Names, context: LoopContext) -> list[Stmt] | None:
    """`for i in range(a, a + 1): s` is s with a for i"""
    if trip_count(loop) != 1 or loop.kind in GPU_AXES or loads_in(loop.start):
        return None
    for outer, frame in zip(context.nest, context.loops, strict=True):
        # The variable of a loop that reduces out of order must stay out of the indices.
        site = Site(outer, (), context.frames[: context.frames.index(frame)])
        is_unordered = outer.kind not in ("serial", "unrolled")
        if is_unordered and outer.var in free_variables(loop.start) and carried_reductions(site):
            return None
    return names.opened(respell(loop.body, {loop.var: loop.start}))


@rule
def open_decided_if(guard: If, names: Names) -> list[Stmt] | None:
    """`if True: a else: b` is a, and `if False: a else: b` is b"""
    match guard:
        case If(Const(truth), then, otherwise):
            return names.opened(list(then if truth else otherwise))
    return None


@rule
def drop_idle_branches(guard: If) -> list[Stmt]:
    """`if c: pass else: b` is `if not c: b`"""
    return branches(guard.cond, guard.then, guard.otherwise)


def branches(cond: Expr, then: Sequence[Stmt], otherwise: Sequence[Stmt]) -> list[Stmt]:
    """An If without the branches that do nothing."""
    if does_nothing(then):
        return [] if does_nothing(otherwise) else [If(negation(cond), otherwise)]
    return [If(cond, then, () if does_nothing(otherwise) else otherwise)]
