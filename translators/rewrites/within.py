"""Confining a strategy to one loop, by showing it the loop's body as a program of its own."""

from dataclasses import dataclass, replace

from returns.result import Result

from loopfold.adt import Const, DType, Map, Param, Program, Refusal, Refused, Step, Tensor
from loopfold.adt.printer import names_in
from loopfold.adt.refusal import accepted, refusing
from loopfold.translators.analyses.accesses import touches
from loopfold.translators.analyses.polyhedra import conditions_of
from loopfold.translators.analyses.sites import (
    Frames,
    Loop,
    find_loop,
    known_facts,
    loops_of,
    splice,
)
from loopfold.translators.analyses.variables import fresh_name, loads_in
from loopfold.translators.analyses.verify import verify
from loopfold.translators.rewrites.context import LoopContext
from loopfold.translators.strategies.families import context_of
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

    def __call__(self, program: Program) -> Result[Program, Refusal]:
        result = verify(program).bind(self._applied).bind(verify)
        return result.alt(lambda refusal: replace(refusal, step=refusal.step or repr(self)))

    def __repr__(self) -> str:
        return f"within({self.name!r}, {self.rewrite!r})"

    @refusing
    def _applied(self, program: Program) -> Program:
        site = find_loop(program, self.name)
        loop = site.statement
        assert isinstance(loop, Map)
        known = program.frames if isinstance(program, _Excerpt) else known_facts(program)
        around = site.frames[len(known_facts(program)) :]
        before = _excerpt(program, loop, (*known, *around, Loop(loop.var, loop.start, loop.stop)))
        after = accepted(guarded(self.rewrite)(before))
        if (after.params, after.assumes) != (before.params, before.assumes):
            raise Refused(f"it would change more than the body of loop {self.name}")
        changed = splice(program, site.path, [replace(loop, body=after.body)])
        return replace(changed, history=(*program.history, *map(self._confined, after.history)))

    def _confined(self, step: Step) -> Step:
        return replace(step, name="within", args=(self.name, (step.name, *step.args)))


@dataclass(frozen=True, slots=True, repr=False)
class _Excerpt(Program):
    frames: Frames = ()


@context_of.register
def _where_it_came_from(excerpt: _Excerpt) -> LoopContext:
    return LoopContext(excerpt.frames)


def _excerpt(program: Program, loop: Map, frames: Frames) -> _Excerpt:
    """A loop's body as a program: outer tensors are parameters, and outer variables are sizes."""
    own = {param.tensor for param in program.params}
    outer = [Param(t, "inout") for t in sorted(touches(loop) - own, key=lambda t: t.name)]
    # A symbol has to appear in the signature, and as a stride it may have any value.
    variables = tuple(each.var for each in loops_of(frames))
    name = fresh_name("variables", names_in(program))
    symbols = Param(Tensor(name, DType.I64, (Const(1),) * len(variables), variables))
    facts = tuple(fact for fact in conditions_of(frames) if not loads_in(fact))
    return _Excerpt(program.name, (*program.params, *outer, symbols), loop.body, facts, frames)
