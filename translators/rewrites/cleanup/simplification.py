"""Removing what the loops and guards around a statement already settle."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from loopfold.adt import Alloc, Const, Expr, If, Load, Map, Program, Stmt, Store, Var
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.dependences import carried_reductions
from loopfold.translators.analyses.sites import Frames, Loop, Site, known_facts, negation
from loopfold.translators.analyses.substitution import respell
from loopfold.translators.analyses.variables import free_variables, loads_in
from loopfold.translators.rewrites.cleanup.algebra import IDENTITIES, Identity, simplified
from loopfold.translators.rewrites.editing.edits import does_nothing
from loopfold.translators.rewrites.editing.loop_bounds import at_most
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.kinds import extent_of
from loopfold.translators.rewrites.rewrite import primitive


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
    tidy = Simplifier(Names(program), IDENTITIES, opens_unit_loops=True)
    return program.with_body(tidy.statements(program.body, known_facts(program)))


def branches(cond: Expr, then: Sequence[Stmt], otherwise: Sequence[Stmt]) -> list[Stmt]:
    """An If without the branches that do nothing."""
    if does_nothing(then):
        return [] if does_nothing(otherwise) else [If(negation(cond), otherwise)]
    return [If(cond, then, () if does_nothing(otherwise) else otherwise)]


@dataclass(frozen=True, slots=True)
class Simplifier:
    """Simplifies statements by some of the identities."""

    names: Names
    rules: tuple[Identity, ...]
    opens_unit_loops: bool = False
    reducing: frozenset[Var] = frozenset()
    """The loops around that reduce out of order, whose variables must stay out of the indices."""

    def statements(self, statements: Iterable[Stmt], frames: Frames) -> list[Stmt]:
        """A statement list, under the frames that hold around it."""
        groups = [(s, self._statement(s, frames)) for s in statements]
        # The Allocs of a loop or an If that has gone now live to the end of this list.
        return [
            new
            for old, group in groups
            for new in (group if isinstance(old, Alloc) else self.names.opened(group))
        ]

    def _statement(self, statement: Stmt, frames: Frames) -> list[Stmt]:
        match statement:
            case Store(tensor, indices, value):
                *at, value = (simplified(part, frames, self.rules) for part in (*indices, value))
                return [] if value is Load(tensor, (*at,)) else [Store(tensor, (*at,), value)]
            case Map(var, start, stop, kind, body):
                start, stop = (simplified(bound, frames, self.rules) for bound in (start, stop))
                if at_most(stop, start, frames):
                    return []
                if self._opens(Map(var, start, stop, kind, ())):
                    return self.statements(respell(body, {var: start}), frames)
                below = self._inside(statement, frames)
                inner = below.statements(body, (*frames, Loop(var, start, stop)))
                return [] if does_nothing(inner) else [Map(var, start, stop, kind, inner)]
            case If(cond, then, otherwise):
                cond = simplified(cond, frames, self.rules)
                if isinstance(cond, Const):
                    return self.statements(then if cond.value else otherwise, frames)
                return branches(
                    cond,
                    self.statements(then, (*frames, cond)),
                    self.statements(otherwise, (*frames, negation(cond))),
                )
        return [statement]

    def _opens(self, loop: Map) -> bool:
        is_unit = extent_of(loop) == 1 and not loads_in(loop.start)
        is_free = loop.kind not in GPU_AXES and self.reducing.isdisjoint(free_variables(loop.start))
        return self.opens_unit_loops and is_unit and is_free

    def _inside(self, loop: Map, frames: Frames) -> "Simplifier":
        is_watched = self.opens_unit_loops and loop.kind not in ("serial", "unrolled")
        if is_watched and carried_reductions(Site(loop, (), frames)):
            return replace(self, reducing=self.reducing | {loop.var})
        return self
