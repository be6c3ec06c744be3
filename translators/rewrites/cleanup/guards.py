"""Joining Ifs, and moving them out of loops."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from loopfold.adt import Alloc, Expr, If, Map, OpCall, Program, Stmt, Tensor, index
from loopfold.adt.nesting import allocated, bodies_of, over_bodies
from loopfold.translators.analyses.accesses import accesses, reads, writes
from loopfold.translators.analyses.dependences import may_conflict
from loopfold.translators.analyses.loop_bounds import largest, limits_of, smallest
from loopfold.translators.analyses.nests import nest, nested
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Frames, Loop, Site, framed_bodies
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.rewrites.cleanup.algebra import is_index
from loopfold.translators.rewrites.context import LoopContext, rewritten
from loopfold.translators.rewrites.editing.edits import does_nothing
from loopfold.translators.rewrites.editing.reevaluation import can_evaluate, initialised
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.rewrite import primitive
from loopfold.translators.strategies import bottom_up, rule, top_down


@primitive
def fuse_ifs(program: Program) -> Program:
    """Join neighbouring Ifs that have the same condition, at every depth.

    `if c: a else: b` and then `if c: d else: e` is `if c: a; d else: b; e`, unless `a` or `b` can
    change `c`. Allocs between the two move up, and temporaries that would share a name are renamed.

    >>> p = lf.parse('''
    ... def f(A: i32[N], B: InOut[i32[N]], C: InOut[i32[N]]):
    ...     for i in range(N):
    ...         if A[i] > 0:
    ...             B[i] = 1
    ...         if A[i] > 0:
    ...             C[i] = 2
    ...         else:
    ...             C[i] = 3
    ... ''').unwrap()
    >>> print(lf.fuse_ifs()(p).unwrap())
    def f(A: i32[N], B: InOut[i32[N]], C: InOut[i32[N]]):
        for i in range(N):
            if A[i] > 0:
                B[i] = 1
                C[i] = 2
            else:
                C[i] = 3

    Never refuses: Ifs that cannot be joined stay as they are.
    """
    return rewritten(top_down(join_ifs(Names(program))), program)


@rule
def join_ifs(statements: list[Stmt], names: Names, context: LoopContext) -> list[Stmt] | None:
    """`if c: a` and then `if c: b` is `if c: a; b`"""
    if len(_runs(statements, context.frames)) == len(statements):
        return None
    if any(isinstance(statement, Alloc) for statement in statements):
        statements = names.apart([statements])
    return [_joined(run, names) for run in _runs(statements, context.frames)]


def _joined(run: list[Stmt], names: Names) -> Stmt:
    if len(run) == 1:
        return run[0]
    return over_bodies(run[0], map(names.apart, zip(*map(bodies_of, run), strict=True)))


def _runs(statements: Iterable[Stmt], frames: Frames) -> list[list[Stmt]]:
    """The statements one by one, but for the Ifs that will be joined."""
    runs: list[list[Stmt]] = []
    allocs: list[list[Stmt]] = []
    for statement in statements:
        last = runs[-1][-1] if runs else None
        if isinstance(statement, Alloc):
            allocs.append([statement])
            continue
        if isinstance(last, If) and isinstance(statement, If) and _joins(last, statement, frames):
            runs[-1].append(statement)
            runs[-1:-1] = allocs
        else:
            runs += [*allocs, [statement]]
        allocs = []
    return runs + allocs


def _joins(first: If, second: If, frames: Frames) -> bool:
    if first.cond is not second.cond:
        return False
    if reads(first.cond).isdisjoint(writes(first)):
        return True
    test = Site(If(first.cond, ()), (1,), frames)
    return not may_conflict(accesses(Site(first, (0,), frames)), accesses(test), frames)


@primitive
def hoist_ifs(program: Program) -> Program:
    """Move each guard that holds a loop's whole body out of the loop, or into its bounds.

    `for i: if c: a` is `if c: for i: a`, where `c` neither uses `i` nor reads what the loop writes.
    An affine limit on `i` itself becomes a bound. The parts of an `and` move separately, and a load
    that is not provably harmless keeps a test that the loop runs at all, and passes no other guard.

    >>> p = lf.parse('''
    ... def f(A: f32[N], on: bool, C: InOut[f32[N]]):
    ...     for i in range(N):
    ...         if i >= 1 and on:
    ...             C[i] = A[i - 1]
    ... ''').unwrap()
    >>> print(lf.hoist_ifs()(p).unwrap())
    def f(A: f32[N], on: bool, C: InOut[f32[N]]):
        if on:
            for i in range(1, N):
                C[i] = A[i - 1]

    Never refuses: guards that cannot move stay as they are.
    """
    return rewritten(bottom_up(hoist_guards(initialised(program))), program)


def conjuncts(condition: Expr) -> list[Expr]:
    """The parts of a condition that must all hold, in the order that they are tested."""
    return index.links_of(condition, "and", "logical_and", "bitwise_and")


@rule
def hoist_guards(loop: Map, safe: Set[Tensor], context: LoopContext) -> Stmt:
    """`for i: if c: a` is `if c: for i: a`, where c may be tested sooner"""
    for outer in context.nest:
        if outer.kind not in ("serial", "unrolled"):
            safe -= writes(outer)  # A new load of what another thread writes would be a race.
    return _unguarded(loop, context.frames, safe)


def _unguarded(loop: Map, frames: Frames, safe: Set[Tensor]) -> Stmt:
    """A loop, with the guards that hold all of its body moved as far as they go."""
    match loop.body:
        case [*allocs, If(cond, _, otherwise) as guard] if does_nothing(allocs):
            if not otherwise:
                return _without_conjuncts(loop, allocs, guard, frames, safe)
            if (needs := _exit_guards(cond, loop, frames, safe, is_first=True)) is not None:
                arms = (
                    [_unguarded(loop.with_body([*allocs, *body]), (*frames, *needs, fact), safe)]
                    for body, fact in framed_bodies(guard)
                )
                return nest(needs, If(cond, *arms))
    return loop


def _without_conjuncts(
    loop: Map, allocs: Sequence[Stmt], guard: If, frames: Frames, safe: Set[Tensor]
) -> Stmt:
    levels, body = list[Expr](), list[Stmt]([guard])
    while len(body) == 1 and isinstance(inner := body[0], If) and not inner.otherwise:
        levels.append(inner.cond)
        body = list(inner.then)
    outside: list[Expr] = []
    kept: list[Expr] = []
    for cond in levels:
        parts, staying = conjuncts(cond), list[Expr]()
        for part in parts:
            known = (*frames, *outside)
            needs = _exit_guards(part, loop, known, safe, is_first=not kept and not staying)
            if needs is not None:
                outside += [*needs, part]
            elif narrower := narrowed(loop, part, known):
                loop = narrower
            else:
                staying.append(part)
        if staying:
            kept.append(cond if staying == parts else index.all_of(staying))
    if kept == levels:
        return loop
    # With its guards gone, the body may begin with others.
    result = _unguarded(loop.with_body([*allocs, *nested(kept, body)]), (*frames, *outside), safe)
    return If(index.all_of(outside), [result]) if outside else result


def _exit_guards(
    cond: Expr, loop: Map, frames: Frames, safe: Set[Tensor], *, is_first: bool
) -> list[Expr] | None:
    """What must hold for a condition to be tested before a loop, or None if it cannot be."""
    if loop.var in free_variables(cond) or reads(cond) & {*writes(loop), *allocated(loop.body)}:
        return None
    if can_evaluate(cond, frames, safe):
        return []
    if not is_first:
        return None
    # What the first iteration would test anyway is safe to test before it, if there is one.
    runs = OpCall("greater", (loop.stop, loop.start))
    return [] if proves(frames, runs) else [runs]


def narrowed(loop: Map, cond: Expr, frames: Frames) -> Map | None:
    """The loop over just the iterations at which a condition holds, if they are a range."""
    var = loop.var
    if var not in free_variables(cond) or not is_index(cond) or not can_evaluate(cond, frames):
        return None
    starts, stops = found = limits_of(var, (cond,))
    limits = index.all_of(found.conditions(var))
    within = (*frames, Loop.of(loop))
    if not (proves((*within, limits), cond) and proves((*within, cond), limits)):
        return None
    start, stop = largest([loop.start, *starts], frames), smallest([loop.stop, *stops], frames)
    narrower = replace(loop, start=start, stop=stop)
    needs_constant_extent = loop.kind not in ("serial", "parallel", "vector")
    return None if needs_constant_extent and trip_count(narrower) is None else narrower
