"""Scheduling a program around statements that have a schedule of their own."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from itertools import groupby

from loopfold.adt import Alloc, Body, Call, Map, Param, Program, Step, Stmt, Tensor
from loopfold.adt.nesting import allocated, over_bodies, statements_in
from loopfold.adt.printer import names_in
from loopfold.adt.vector import Vector
from loopfold.translators.analyses.accesses import touches
from loopfold.translators.analyses.checked_integers import as_assumptions
from loopfold.translators.analyses.sites import Frames, Site, framed_bodies, loops_of
from loopfold.translators.rewrites import parallel
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.kinds import WORTH_THREADS
from loopfold.translators.tactics.pieces import kept_apart
from loopfold.translators.tactics.steps import at_each, is_free, is_near, reduced, step


def schedule_around(
    program: Program, kept: Set[Stmt], schedule: Callable[[Program], Program]
) -> Program:
    """Schedule each run of other statements as a program, in the loops that hold kept ones too.

    The history has the steps of all the runs, each in its own run's names.
    """
    if not kept:
        return schedule(program)
    taken, history = set(names_in(program)), list[Step]()

    def block(statements: Sequence[Stmt], frames: Frames) -> Iterable[Stmt]:
        groups = [(key, list(run)) for key, run in groupby(statements, lambda s: _holds(s, kept))]
        users = Counter(tensor for _, run in groups for tensor in _mentioned(run))
        for holds_kept, run in groups:
            if holds_kept:
                yield from (s if s in kept else entered(s, frames) for s in run)
                continue
            shared = [s for s in run if isinstance(s, Alloc) and users[s.tensor] > 1]
            yield from shared
            if rest := [statement for statement in run if statement not in shared]:
                alone = _as_a_program(program, rest, frames)
                scheduled = kept_apart(schedule(alone), names_in(alone), taken)
                history.extend(scheduled.history)
                yield from scheduled.body

    def entered(statement: Stmt, frames: Frames) -> Stmt:
        bodies = framed_bodies(statement)
        return over_bodies(statement, [list(block(body, (*frames, at))) for body, at in bodies])

    body = list(block(program.body, ()))
    return replace(program.with_body(body), history=tuple(history))


def threads_around(program: Program, kept: Set[Stmt], estimates: Estimates) -> Program:
    """Share out a loop around kept statements, if nothing inside it has threads."""

    @at_each(Map, outermost_first=True)
    def choose(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
        inner = list(statements_in(site.loop.body))
        if kept.isdisjoint(inner) or any(isinstance(statement, Call) for statement in inner):
            return None
        is_worth_it = estimates.extent(site) > 1 and estimates.work(site) >= WORTH_THREADS
        if not is_worth_it or is_near(("parallel",), program, site):
            return None
        return step(parallel, site) if is_free(site) and not reduced(site) else None

    threaded: Program = choose(estimates)(program).value_or(program)
    return threaded


def _holds(statement: Stmt, kept: Set[Stmt]) -> bool:
    return not kept.isdisjoint(statements_in([statement]))


def _mentioned(run: Sequence[Stmt]) -> Set[Tensor]:
    return set(allocated(run)).union(*map(touches, run))


def _as_a_program(whole: Program, run: Sequence[Stmt], frames: Frames) -> Program:
    """What is declared around a run becomes its parameters, and what is known there is assumed."""
    params = {p.tensor: p if p.mode == "in" else Param(p.tensor, "inout") for p in whole.params}
    outer = sorted(touches(Body(run)) - params.keys(), key=lambda tensor: tensor.name)
    return Program(
        whole.name,
        (*params.values(), *(Param(tensor, "inout") for tensor in outer)),
        Vector(run),
        (*whole.assumes, *as_assumptions(frames)),
        integers=(*whole.integers, *(loop.var for loop in loops_of(frames))),
    )
