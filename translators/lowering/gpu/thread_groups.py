"""Which threads of a block run a statement.

The threads that agree on every axis bound so far are a team. A team goes through the loops and
guards above its next thread loops together, and one of them, the leader, stores to memory there.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from loopfold.adt import Map, Stmt, Store, Var
from loopfold.adt.nesting import statements_in
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.accesses import Access, accesses, writes
from loopfold.translators.analyses.sites import Site, inside
from loopfold.translators.lowering.gpu.plan import WARP, Registers, Triple

BLOCK_AXES, THREAD_AXES = GPU_AXES[:3], GPU_AXES[3:]


class Unsuited(Exception):
    """A kernel cannot run on as many threads as its loops ask for."""


class Team(NamedTuple):
    """A block's shape, and the thread loops that have been entered."""

    block: Triple
    bound: tuple[tuple[str, Var], ...] = ()

    def size(self, axis: str) -> int:
        """The block's extent on an axis."""
        return self.block[THREAD_AXES.index(axis)]

    @property
    def free(self) -> tuple[str, ...]:
        """The axes along which the team's threads differ."""
        return tuple(a for a in THREAD_AXES if self.size(a) > 1 and a not in dict(self.bound))

    @property
    def in_one_warp(self) -> bool:
        """Whether the team is some neighbouring lanes, which can meet without the other teams."""
        return self.free == THREAD_AXES[:1] and WARP % self.block[0] == 0

    def within(self, statement: Stmt) -> "Team":
        """The team that runs a statement's body."""
        if isinstance(statement, Map) and statement.kind in THREAD_AXES:
            return Team(self.block, (*self.bound, (statement.kind, statement.var)))
        return self


def has_loop_on(axes: tuple[str, ...], statements: Iterable[Stmt]) -> bool:
    """Whether any loop in some statements is bound to one of the axes."""
    return any(isinstance(s, Map) and s.kind in axes for s in statements_in(statements))


Role = Literal["innermost", "control", "between"]


def role_of(statement: Stmt) -> Role:
    """An innermost thread loop, a loop or guard above one, or a statement between those."""
    if not has_loop_on(THREAD_AXES, [statement]):
        return "between"
    if isinstance(statement, Map) and not has_loop_on(THREAD_AXES, statement.body):
        return "innermost"
    return "control"


class Piece(NamedTuple):
    """An innermost thread loop, a statement between thread loops, or the header of one above."""

    site: Site
    team: Team
    role: Role

    @property
    def accesses(self) -> list[Access]:
        """What the piece itself reads and writes."""
        found = accesses(self.site)
        return [a for a in found if self.role != "control" or a.site.path == self.site.path]


def pieces(sites: Iterable[Site], team: Team) -> Iterator[Piece]:
    """Statements cut into the parts that one set of threads runs."""
    for site in sites:
        role, inner = role_of(site.statement), team.within(site.statement)
        yield Piece(site, inner, role)
        if role == "control":
            yield from pieces(inside(site), inner)


def runs_everywhere(statement: Stmt, registers: Registers) -> bool:
    """Whether all of a team runs a statement that lies between thread loops, or its leader."""
    return writes(statement) <= registers.replicated


def as_exchange(statement: Stmt, registers: Registers) -> Store | None:
    """The reduction of a thread loop that totals one value from each thread."""
    match statement:
        case Map(_, _, _, kind, [Store() as only]) if kind in THREAD_AXES:
            return only if only.tensor in registers.totals else None
    return None
