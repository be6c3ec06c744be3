"""Taking stores out of their nests and putting them inside another: what all placements share.

The loops around the new place are spelled `visiting(var)`, so that conditions can speak of them and
of the stores' own loops at once, whatever their names.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from loopfold.adt import Call, Program, Refused, Stmt, Store, Tensor, Var, Witness
from loopfold.translators.analyses.accesses import Access, accesses
from loopfold.translators.analyses.dataflow import common_frames
from loopfold.translators.analyses.footprints import element, element_at
from loopfold.translators.analyses.lifetimes import Lifetime
from loopfold.translators.analyses.regions import Region, union, within
from loopfold.translators.analyses.sites import (
    Frames,
    Loop,
    Path,
    Site,
    is_while,
    onwards,
    site_at,
    variables_of,
    walk,
)
from loopfold.translators.analyses.variables import defined_in, respell, substitute
from loopfold.translators.rewrites.editing.edits import Edit, edited, removal
from loopfold.translators.rewrites.editing.iteration_subsets import Part, iterations_of, sliced
from loopfold.translators.rewrites.editing.scopes import Names


def visiting(var: Var) -> Var:
    """A loop variable's value at the place that something moves to."""
    return Var(f"{var.name}@")


def without_visitors(witness: Witness) -> Witness:
    """A witness in the program's own names alone."""
    return replace(witness, sizes=tuple(size for size in witness.sizes if "@" not in size[0]))


class Spot(NamedTuple):
    """The gap just before or just after a statement."""

    site: Site
    after: bool

    @property
    def order(self) -> tuple[float, ...]:
        """Where it sorts among paths."""
        *outer, place = self.site.path
        return (*outer, place + (0.5 if self.after else -0.5))

    def insertion(self, statements: Sequence[Stmt]) -> tuple[Path, Edit]:
        """The edit that puts statements here."""
        return self.site.path, lambda old: [old, *statements] if self.after else [*statements, old]


def holders(program: Program, sites: Sequence[Site]) -> list[Site]:
    """In the innermost list that holds all the sites, from the first one's holder to the last's."""
    first, last = min(sites, key=lambda site: site.path), max(site.path for site in sites)
    start = site_at(program, first.holder_in(common_frames(*sites)))
    stretch = [site for site in onwards(program, start) if site.path <= last]
    if len(stretch) == 1:
        raise Refused("the stores and the loop lie in different branches of an If")
    return stretch


@dataclass(frozen=True)
class Move:
    """Stores on their way to a spot, with the temporaries of their own nests that they read."""

    program: Program
    stretch: Sequence[Site]
    """The `holders` of the stores and the spot."""
    stores: Sequence[Site]
    spot: Spot

    def __post_init__(self) -> None:
        name = self.stores[0].store.tensor.name
        if any(nest.encloses(self.spot.site) for nest in self.nests):
            raise Refused(
                f"the stores to {name} lie partly inside and partly outside the other nest"
            )
        for site in (self.spot.site, *(access.site for access in self.moved)):
            if any(map(is_while, site.frames[len(self.outer) :])):
                raise Refused(f"the stores to {name} cannot move into a While or out of one")
        for access in (access for access in self.moved if access.writes):
            if access.home and access.site in self.stores:
                raise Refused(f"{name} is made anew inside a nest that its stores would leave")
            if not access.home and isinstance(access.site.statement, Call):
                raise Refused(f"a Call that {name} is made from also writes {access.tensor.name}")

    @property
    def outer(self) -> Frames:
        """The frames around both the old place and the new."""
        return self.stretch[0].frames

    @cached_property
    def visitors(self) -> dict[Var, Var]:
        """How conditions spell the other loops around the spot."""
        return {v: visiting(v) for v in variables_of(self.spot.site.frames[len(self.outer) :])}

    @cached_property
    def visits(self) -> Frames:
        """The other frames around the spot, so spelled."""
        return tuple(
            Loop(self.visitors[frame.var], *(substitute(b, self.visitors) for b in frame[1:]))
            if isinstance(frame, Loop)
            else substitute(frame, self.visitors)
            for frame in self.spot.site.frames[len(self.outer) :]
        )

    @cached_property
    def context(self) -> Region:
        """What holds at the spot."""
        return within(self.outer) & within(self.visits)

    @cached_property
    def nests(self) -> list[Site]:
        """The statements of the stretch that hold a store."""
        return [site for site in self.stretch if any(map(site.encloses, self.stores))]

    @cached_property
    def moved(self) -> list[Access]:
        """The accesses that go, those in the bounds and conditions around the stores included."""
        return _needed_by(self.stores, self._accesses)

    @cached_property
    def _accesses(self) -> list[Access]:
        return accesses(*self.nests)

    def own_loops(self, site: Site) -> list[Var]:
        """The variables of the loops that a statement takes along."""
        return variables_of(site.frames[len(self.outer) :])

    def writing(self, elements: Region) -> list[Part]:
        """The `parts` for the iterations at which each store writes one of some elements."""
        coordinates = element(len(self.stores[0].store.indices))
        at = [(elements & self.element_of(site)).without(coordinates) for site in self.stores]
        return self.parts(at)

    def element_of(self, site: Site) -> Region:
        """The element that a store writes at each iteration."""
        written = element_at(site.store.indices)
        if not written.without(self.own_loops(site)).exact:
            raise Refused(f"the indices that {site.store.tensor.name} is stored at are not affine")
        return written

    def parts(self, iterations: Sequence[Region]) -> list[Part]:
        """The stores at these iterations, and all that makes the temporaries they then read."""
        parts = {
            site.path: Part(site, region & within(site.frames[len(self.outer) :]))
            for site, region in zip(self.stores, iterations, strict=True)
        }
        local = [(access, access.home) for access in self.moved if access.home]
        for _ in {home.path for _, home in local}:
            for home in {home.path: home for _, home in local}.values():
                uses = [access for access, each in local if each.path == home.path]
                wanted = union(
                    iterations_of(use.site, parts.values()).without(
                        variables_of(use.site.frames[len(home.frames) :])
                    )
                    for use in uses
                )
                for site in (home, *(use.site for use in uses if use.writes)):
                    parts[site.path] = Part(site, wanted & within(site.frames[len(self.outer) :]))
        return list(parts.values())

    def code(self, parts: Sequence[Part], beside: Sequence[Stmt] = ()) -> list[Stmt]:
        """The parts as statements for the spot, with no name that is taken there or `beside`."""
        names = Names(self.program)
        code = sliced(self.nests, parts, self.context, names, self.visitors.values())
        defined = dict.fromkeys(named for statement in code for named in defined_in(statement))
        everywhere = (named for statement in self.program.body for named in defined_in(statement))
        in_sight = {n.name for n in everywhere if isinstance(n, Tensor)}
        in_sight |= {var.name for var in self.visitors}
        clashing = (v for v in defined if isinstance(v, Var) and v.name in in_sight)
        variables = {var: names.var(var.name) for var in clashing}
        variables |= {spelled: var for var, spelled in self.visitors.items()}
        twice = {named for statement in beside for named in defined_in(statement)}
        local = (named for named in defined if isinstance(named, Tensor))
        tensors = {t: names.renamed(t) if t in twice else names.unique(t) for t in local}
        return respell(code, {**variables, **tensors})

    def departures(self, others: Sequence[Site] = ()) -> Iterator[tuple[Path, Edit]]:
        """The edits that take the stores away, and the locals that only they or `others` use."""
        leaving = {site.path for site in (*self.stores, *others)}
        local = [access for access in self.moved if access.home]
        made = {access.site.path for access in local if access.writes}
        staying = [
            s
            for s in walk(*self.nests)
            if isinstance(s.statement, Store | Call) and s.path not in leaving | made
        ]
        kept = {a.home.path for a in _needed_by(staying, self._accesses) if a.home}
        yield from ((site.path, removal) for site in self.stores)
        for access in local:
            if access.writes and access.home and access.home.path not in kept:
                yield from ((site.path, removal) for site in (access.site, access.home))


def _needed_by(sites: Sequence[Site], among: Sequence[Access]) -> list[Access]:
    """The accesses of some statements, of the headers around them, and that fill their locals."""
    paths = {site.path for site in sites}
    while True:
        above = {path[:length] for path in paths for length in range(len(path) + 1)}
        needed = [access for access in among if access.site.path in above]
        homes = {access.home.path for access in needed if access.home}
        makers = {a.site.path for a in among if a.writes and a.home and a.home.path in homes}
        if makers <= paths:
            return needed
        paths |= makers


Plan = tuple[Move, Sequence[Part]]


def carried_out(plans: Sequence[Plan], alloc: Site | None) -> Program:
    """The program after the moves of one tensor's stores, its Alloc still in sight of them."""
    stores = [store for move, _ in plans for store in move.stores]
    edits = _declared_first(plans[0][0], alloc)
    arrived: list[Stmt] = []
    for move, parts in plans:
        edits += [*move.departures(stores), move.spot.insertion(code := move.code(parts, arrived))]
        arrived += code
    return edited(plans[0][0].program, edits)


def _declared_first(move: Move, alloc: Site | None) -> list[tuple[Path, Edit]]:
    if alloc is None or alloc.path < move.stretch[0].path:
        return []
    name = move.stores[0].store.tensor.name
    passed = (site.statement for site in move.stretch if site.path < alloc.path)
    if any(named.name == name for statement in passed for named in defined_in(statement)):
        raise Refused(f"another {name} is in the way of this one")
    return [(alloc.path, removal), Spot(move.stretch[0], after=False).insertion([alloc.statement])]


def stores_of(life: Lifetime) -> list[Site]:
    """The stores that make up a tensor's block."""
    if any(write.indices is None for write in life.writes):
        raise Refused(f"a Call writes the whole of {life.tensor.name}")
    if not life.writes:
        raise Refused(f"nothing is stored to {life.tensor.name}")
    return [write.site for write in life.writes]
