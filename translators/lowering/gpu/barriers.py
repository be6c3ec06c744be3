"""Making a team wait wherever one thread touches memory that another has touched."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple, assert_never

from pyrsistent import pmap, pset
from pyrsistent.typing import PMap, PSet

from loopfold.adt import (
    Alloc,
    Barrier,
    Body,
    Call,
    Const,
    Expr,
    If,
    Map,
    OpCall,
    Stmt,
    Store,
    Tensor,
    Var,
    While,
)
from loopfold.adt.index import TRUE, all_of, chained
from loopfold.adt.nesting import holds_while, over_bodies, with_bodies
from loopfold.translators.analyses.accesses import Access, reads, writes
from loopfold.translators.analyses.dependences import is_earlier, may_conflict, primed
from loopfold.translators.analyses.sites import Frames, Loop, Site, inside, trips_of
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.lowering.gpu.plan import Registers, Triple
from loopfold.translators.lowering.gpu.thread_groups import (
    THREAD_AXES,
    Piece,
    Team,
    Unsuited,
    as_exchange,
    pieces,
    role_of,
    runs_everywhere,
)


class _Touches(NamedTuple):
    """Accesses, and on each axis the thread that makes them, or None for all of them."""

    accesses: list[Access]
    thread: PMap[str, Expr | None]


class _Flow(NamedTuple):
    """How control reached a statement list."""

    team: Team
    together: bool = True
    """Whether every thread of the block gets here equally often."""
    varying: PSet[Var | Tensor] = pset()
    """What may differ from team to team."""

    def require_meeting(self) -> None:
        if not (self.together or self.team.in_one_warp):
            raise Unsuited


def place_barriers(
    body: Sequence[Stmt],
    frames: Frames,
    grid: Sequence[Loop],
    block: Triple,
    registers: Registers,
    report: Tensor | None,
) -> list[Stmt]:
    """A block's statements with their barriers. Raises Unsuited if some thread could miss one."""
    scratch = {s.tensor for s in body if isinstance(s, Alloc) and s.scope != "stack"}
    # Only a While watches the report, and all of a team must then see the same.
    unread = set() if holds_while(body) else {report}
    placer = _Placer(registers, (writes(Body(body)) | scratch) - unread)
    sites = [Site(statement, (place,), (*frames, *grid)) for place, statement in enumerate(body)]
    team = Team(block)
    if not team.free:
        return list(body)
    placed, pending = placer.block(sites, _Flow(team), [])
    # A block that strides on to another iteration uses the same scratch again.
    reused = [t._replace(accesses=[a for a in t.accesses if a.tensor in scratch]) for t in pending]
    if grid and _clash(reused, placer.touches(pieces(sites, team)), team, frames):
        placed.append(Barrier())
    return placed


class _Placer:
    def __init__(self, registers: Registers, written: Container[Tensor]) -> None:
        self._registers, self._written = registers, written

    def touches(self, parts: Iterable[Piece]) -> list[_Touches]:
        found = []
        for piece in parts:
            everywhere = piece.role == "control" or (
                piece.role == "between" and runs_everywhere(piece.site.statement, self._registers)
            )
            leader: Expr | None = None if everywhere else Const(0)
            thread = pmap(dict.fromkeys(THREAD_AXES, leader))
            if made := [a for a in piece.accesses if a.tensor in self._written]:
                found.append(_Touches(made, thread.update(dict(piece.team.bound))))
        return found

    def block(
        self, sites: Sequence[Site], flow: _Flow, pending: list[_Touches]
    ) -> tuple[list[Stmt], list[_Touches]]:
        """A statement list with its barriers, and what has been touched since the last."""
        placed: list[Stmt] = []
        for site in sites:
            statement, own = site.statement, self.touches(pieces([site], flow.team))
            if _clash(pending, own, flow.team, site.frames):
                flow.require_meeting()
                placed.append(Barrier())
                pending = []
            if as_exchange(statement, self._registers):
                flow.require_meeting()
            elif isinstance(statement, Alloc) and flow.team.bound:
                flow = flow._replace(varying=flow.varying.add(statement.tensor))
            placed.append(
                self._control(site, flow) if role_of(statement) == "control" else statement
            )
            pending = [*pending, *own]
        return placed, pending

    def _control(self, site: Site, flow: _Flow) -> Stmt:
        statement, inner = site.statement, inside(site)
        team = flow.team.within(statement)
        header = self.touches([Piece(site, team, "control")])
        bare = with_bodies(statement, lambda _: ())
        used = free_variables(bare) | reads(bare)
        varying = flow.varying.update(var for _, var in team.bound)
        flow = _Flow(team, flow.together and varying.isdisjoint(used), varying)
        match statement:
            case If(cond, then):
                arms = inner[: len(then)], inner[len(then) :]
                return If(cond, *(self.block(arm, flow, header)[0] for arm in arms))
            case Map(kind=kind) if kind in THREAD_AXES:
                return statement.with_body(self.block(inner, flow, header)[0])
            case Map() | While():
                body, pending = self.block(inner, flow, header)
                pending = [each for each in pending if not any(each is h for h in header)]
                again = self.touches(pieces(inner, team))
                if isinstance(statement, While):
                    var, again = trips_of(statement).var, [*header, *again]
                else:
                    var = statement.var
                if _clash(pending, again, team, site.frames, is_earlier(var)):
                    flow.require_meeting()
                    body.append(Barrier())
                return over_bodies(statement, [body])
            case Store() | Alloc() | Call() | Barrier():
                return statement
        assert_never(statement)


def _clash(
    first: Sequence[_Touches],
    second: Sequence[_Touches],
    team: Team,
    shared: Frames,
    when: Expr = TRUE,
) -> bool:
    """Whether two threads of one team may touch an element, and one of them write it."""
    return any(
        may_conflict(a.accesses, b.accesses, shared, all_of([when, _differ(a, b, team)]))
        for a in first
        for b in second
    )


def _differ(first: _Touches, second: _Touches, team: Team) -> Expr:
    ways: list[Expr] = []
    for axis in team.free:
        a, b = first.thread[axis], second.thread[axis]
        if a is None or b is None:
            return TRUE
        ways.append(OpCall("not_equal", (a, primed(b) if isinstance(b, Var) else b)))
    return chained("or", ways)
