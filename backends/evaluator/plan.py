"""What is decided once for a program: which loops are axes, and how long each temporary lives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Call,
    Const,
    Expr,
    If,
    Map,
    OpCall,
    Store,
    Tensor,
    Var,
    While,
    postorder,
)
from loopfold.adt.intervals import MODERATE
from loopfold.adt.memo import memoized
from loopfold.adt.nesting import own_expressions, statements_in
from loopfold.translators.analyses.accesses import touches
from loopfold.translators.analyses.dependences import (
    is_earlier,
    is_sliced_by,
    may_conflict,
    shared_by_tensor,
)
from loopfold.translators.analyses.reductions import as_ordered_reduction
from loopfold.translators.analyses.sites import Frames, Site, inside
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in

_TYPICAL_EXTENT = 256


class Block(NamedTuple):
    """A statement list."""

    steps: tuple[Step, ...] = ()
    temporaries: tuple[Tensor, ...] = ()
    breadth: int = 1
    """About how many lanes each one becomes in the loops within."""


class Step(NamedTuple):
    """A statement, with the temporaries that it is the first and the last to use."""

    action: Store | Call | Branch | Repeat | Sweep
    opens: list[Tensor]
    closes: list[Tensor]


class Branch(NamedTuple):
    """An If."""

    cond: Expr
    then: Block
    otherwise: Block = Block()


class Repeat(NamedTuple):
    """A While."""

    cond: Expr
    body: Block


class Sweep(NamedTuple):
    """A Map."""

    loop: Map
    body: Block
    reduced: frozenset[Tensor] | None
    """What its iterations share by reducing into it, or None if they must run one by one."""
    periods: tuple[int, ...]
    """What its variable is divided by, as that of a fused loop is."""


def plan(sites: Sequence[Site]) -> Block:
    """The plan for a statement list."""
    declared = dict.fromkeys(s.statement.tensor for s in sites if isinstance(s.statement, Alloc))
    acting = [(action, site.statement) for site in sites if (action := _action(site))]
    uses = [(tensor, place) for place, (_, each) in enumerate(acting) for tensor in touches(each)]
    first, last = dict(reversed(uses)), dict(uses)
    used = tuple(tensor for tensor in declared if tensor in first)
    steps = [Step(action, [], []) for action, _ in acting]
    for tensor in used:
        steps[first[tensor]].opens.append(tensor)
        steps[last[tensor]].closes.append(tensor)
    breadth = max((breadth_of(step.action) for step in steps), default=1)
    return Block(tuple(steps), used, breadth)


def breadth_of(action: Store | Call | Branch | Repeat | Sweep) -> int:
    """`Block.breadth` for one statement."""
    match action:
        case Branch(_, then, otherwise):
            return max(then.breadth, otherwise.breadth)
        case Repeat(_, body) | Sweep(_, body, None):
            return body.breadth
        case Sweep(loop, body):
            extent = trip_count(loop)
            return body.breadth * (_TYPICAL_EXTENT if extent is None else max(extent, 1))
        case Store() | Call():
            return 1
    assert_never(action)


def _action(site: Site) -> Store | Call | Branch | Repeat | Sweep | None:
    match statement := site.statement:
        case Store() | Call():
            return statement
        case If(cond, then):
            arms = inside(site)
            return Branch(cond, plan(arms[: len(then)]), plan(arms[len(then) :]))
        case While(cond):
            return Repeat(cond, plan(inside(site)))
        case Map():
            return _sweep(statement, site.frames)
        case Alloc() | Barrier():
            return None
    assert_never(statement)


@memoized
def _sweep(loop: Map, frames: Frames) -> Sweep:
    site = Site(loop, (), frames)
    return Sweep(loop, plan(inside(site)), _reduced(site, loop.var), _periods(loop))


def _reduced(site: Site, var: Var) -> frozenset[Tensor] | None:
    if any(isinstance(statement, Call) for statement in statements_in([site.statement])):
        return None  # A Call takes one lane's tensors.
    reduced, swapped = set(), is_earlier(var)
    for tensor, group in shared_by_tensor(site).items():
        if is_sliced_by(group, var) or not any(access.writes for access in group):
            continue
        if may_conflict(group, group, site.frames, swapped, regroup=True):
            return frozenset([tensor]) if _is_ordered_box(site) else None
        if any(access.reduces_by for access in group):
            reduced.add(tensor)
    return frozenset(reduced)


def _is_ordered_box(nest: Site) -> bool:
    """Whether this is one ordered reduction in a box of loops, whose lanes then come in order."""
    statement, variables = nest.statement, {loop.var for loop in nest.loops}
    while isinstance(statement, Map) and len(statement.body) == 1:
        if any(loads_in(e) or free_variables(e) & variables for e in own_expressions(statement)):
            return False
        variables.add(statement.var)
        statement = statement.body[0]
    return as_ordered_reduction(statement) is not None


def _periods(loop: Map) -> tuple[int, ...]:
    pace: dict[Expr, int] = {loop.var: 1}  # How many iterations pass before a node changes.
    periods = set()
    for node in postorder(loop):
        match node:
            case OpCall("add" | "subtract", (a, b)) if (a in pace) != (b in pace):
                pace[node] = pace[a if a in pace else b]
            case OpCall("floor_divide" | "remainder" as op, (a, Const(int(n)))) if a in pace:
                if 1 < pace[a] * n < MODERATE:
                    periods.add(pace[a] * n)
                    pace[node] = pace[a] * (n if op == "floor_divide" else 1)
    return tuple(sorted(periods))
