"""Confining a strategy to one loop, by showing it the loop's body as a program of its own."""

from dataclasses import dataclass, replace
from typing import Any

from returns.result import Result

from loopfold.adt import Body, Param, Program, Refusal, Refused, Stmt
from loopfold.adt.refusal import accepted, refusing
from loopfold.translators.analyses.accesses import touches
from loopfold.translators.analyses.checked_integers import as_assumptions
from loopfold.translators.analyses.sites import (
    Loop,
    Site,
    enclosing_loops,
    find_loop,
    known_facts,
    splice,
)
from loopfold.translators.analyses.verify import verify
from loopfold.translators.rewrites.context import LoopContext
from loopfold.translators.strategies.families import context_of, verified
from loopfold.translators.strategies.strategy import Rewrite, Strategy, guarded, require_strategy


def within(name: str, rewrite: Strategy) -> Rewrite:
    """Apply a rewrite to the body of one loop, and to nothing else.

    The body counts as a whole program whose outputs are all the tensors from outside it. Names such
    as `"j#1"` count from the start of the body.

    >>> p = lf.parse('''
    ... def f(A: InOut[f32[N]]):
    ...     for i in range(N):
    ...         A[i] = 1.0 * A[i] + 2.0
    ...     A[0] = 1.0 * A[0] + 2.0
    ... ''').unwrap()
    >>> print(lf.within("i", lf.simplify())(p).unwrap())
    def f(A: InOut[f32[N]]):
        for i in range(N):
            A[i] += 2.0
        A[0] = 1.0 * A[0] + 2.0
    """
    if not isinstance(name, str):
        raise TypeError(f"within takes the name of a loop, not {name!r}")
    require_strategy(rewrite, "within")
    return Within(name, rewrite)


@dataclass(frozen=True, slots=True, repr=False)
class Within(Rewrite):
    """A rewrite, and the loop that it is confined to."""

    name: str
    rewrite: Strategy

    def __call__(self, tree: Any) -> Result[Any, Refusal]:
        result = self._applied(tree)
        return result.alt(lambda refusal: replace(refusal, step=refusal.step or repr(self)))

    def __repr__(self) -> str:
        return f"within({self.name!r}, {self.rewrite!r})"

    @refusing
    def _applied(self, tree: Any) -> Any:
        if isinstance(tree, Stmt | Body):
            loose = _Excerpt("statements", (), Body([tree]).statements, is_loose=True)
            return LoopContext().fitted(tree, self._applied_to(loose).body, self)
        if not isinstance(tree, Program):
            raise Refused(f"expected a Program or a statement, not {type(tree).__name__}")
        return verified(self._applied_to(verified(tree)))

    def _applied_to(self, program: Program) -> Program:
        site = find_loop(program, self.name)
        before = _excerpt(program, site)
        after = accepted(guarded(self.rewrite)(before))
        if _signature(after) != _signature(before):
            raise Refused(f"it would change more than the body of loop {self.name}")
        changed = splice(program, site.path, [site.loop.with_body(after.body)])
        steps = (replace(step, name="within", args=(self.name, step)) for step in after.history)
        return replace(changed, history=(*program.history, *steps))


@dataclass(frozen=True, slots=True, repr=False)
class _Excerpt(Program):
    context: LoopContext = LoopContext()  # noqa: RUF009
    is_loose: bool = False
    """Whether it comes from a statement that is in no program, and so goes unverified."""


context_of.register(_Excerpt, lambda excerpt: excerpt.context)
# Some of its parameters are temporaries, whose sizes may be negative.
known_facts.register(_Excerpt, lambda excerpt: excerpt.assumes)
verified.register(_Excerpt, lambda part: part if part.is_loose else accepted(verify(part)))


def _signature(program: Program) -> object:
    return program.params, program.integers, program.assumes


def _excerpt(program: Program, site: Site) -> _Excerpt:
    """A loop's body as a program: outer tensors are parameters, and outer variables integers."""
    loop, outside = site.loop, context_of(program)
    assert isinstance(outside, LoopContext)
    around = site.frames[len(known_facts(program)) :]
    frames = (*outside.frames, *around, Loop.of(loop))
    nest = (*outside.nest, *(each.loop for each in enclosing_loops(program, site)), loop)
    own = {param.tensor for param in program.params}
    outer = [Param(t, "inout") for t in sorted(touches(loop) - own, key=lambda t: t.name)]
    return _Excerpt(
        program.name,
        (*program.params, *outer),
        loop.body,
        as_assumptions(frames),
        LoopContext(frames, nest),
        getattr(program, "is_loose", False),
        integers=tuple(dict.fromkeys([*program.integers, *(each.var for each in nest)])),
    )
