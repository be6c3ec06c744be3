"""Choosing which nests of a statement list join which, for the sake of a load that they share.

Statements keep their places and a guest takes its host's, so the users of each tensor and the
owners of each load are sorted lists of places, and the nearest of either is a bisection away.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from loopfold.adt import Alloc, Barrier, DType, Expr, If, Map, Stmt, Store, Tensor, Var
from loopfold.adt.memo import memoized
from loopfold.adt.nesting import own_expressions, statements_in
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.accesses import reads, writes
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Path
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in, substitute
from loopfold.translators.rewrites.editing.reevaluation import header_reads

# In so short a loop, a join pays for its registers only if it shares every load.
_FEW_ITERATIONS = 8
# Every statement reads it, and a Barrier writes it.
_BARRIER = Tensor("<barrier>", DType.BOOL)


class _Loader(NamedTuple):
    """A store that loads in a loop. A key is its loops and guards, with one or all of its loads."""

    path: Path
    """Where the loop or If that holds it lies within the nest."""
    reduces_into: Tensor | None
    offers: tuple[Hashable, ...]
    seeks: tuple[Hashable, ...]


@memoized
def _loaders(nest: Stmt) -> tuple[_Loader, ...]:
    outside = reads(nest)

    def within(
        holder: Stmt, path: Path, control: tuple[Hashable, ...], loops: tuple[Map, ...]
    ) -> Iterator[_Loader]:
        if not isinstance(holder, Map | If) or not header_reads(holder) <= outside:
            return  # Two nests' private tensors may be spelled alike, and still differ.
        header = [substitute(e, _by_depth(loops)) for e in own_expressions(holder)]
        if isinstance(holder, Map):
            body, control, loops = holder.body, (*control, (holder.kind, *header)), (*loops, holder)
        elif holder.otherwise:
            return
        else:
            body, control = holder.then, (*control, *header)
        for place, statement in enumerate(body):
            if isinstance(statement, Store):
                yield from _loader(statement, path, control, loops, outside)
            else:
                yield from within(statement, (*path, place), control, loops)

    return tuple(within(nest, (), (), ()))


def _by_depth(loops: Sequence[Map]) -> Mapping[Var, Expr]:
    return {loop.var: Var(f"<{depth}>") for depth, loop in enumerate(loops)}


def _loader(
    store: Store, path: Path, control: Hashable, loops: Sequence[Map], outside: frozenset[Tensor]
) -> Iterator[_Loader]:
    serial, names = [loop for loop in loops if loop.kind not in GPU_AXES], _by_depth(loops)
    loads = [
        substitute(load, names)
        for load in loads_in(store)
        if load.tensor in outside and load.tensor is not store.tensor
        if any(loop.var in free_variables(load) for loop in serial)
    ]
    iterations: float = 1
    for loop in serial:
        extent = trip_count(loop)
        iterations *= inf if extent is None else max(extent, 1)
    placed = {var for each in store.indices for var in free_variables(each)}
    reduces = as_reduction(store) is not None and any(loop.var not in placed for loop in loops)
    if loads and iterations > 1:
        some = tuple((control, load) for load in loads)
        every = (control, frozenset(loads))
        seeks = some if reduces or iterations > _FEW_ITERATIONS else (every,)
        yield _Loader(path, store.tensor if reduces else None, (*some, every), seeks)


class Guest(NamedTuple):
    """A nest, and the paths in it and in its host along which their loops and guards are equal."""

    nest: Stmt
    path: Path
    host_path: Path


@dataclass(slots=True)
class Group:
    """A statement, the nests that join it, and what they need to run before them."""

    host: Stmt
    guests: list[Guest] = field(default_factory=list)
    prelude: list[Stmt] = field(default_factory=list)


def pair_up(statements: Sequence[Stmt]) -> list[Group]:
    """The statements as groups, in order. A nest that has been joined stays where it is."""
    row = _Row(statements)
    # Reductions move first, and upwards first, so that of two the later joins the earlier.
    for reducing, upwards_only in ((True, True), (True, False), (False, False)):
        for place in range(len(statements)):
            if place in row.groups and not row.groups[place].guests:
                row.move(place, reducing, upwards_only)
    return list(row.groups.values())


class _Places:
    """For each key, the places that have it, sorted."""

    def __init__(self) -> None:
        self._sorted: defaultdict[Hashable, list[int]] = defaultdict(list)

    def add(self, key: Hashable, place: int) -> None:
        places = self._sorted[key]
        at = bisect_left(places, place)
        if places[at : at + 1] != [place]:
            places.insert(at, place)

    def discard(self, key: Hashable, place: int) -> None:
        places = self._sorted[key]
        at = bisect_left(places, place)
        if places[at : at + 1] == [place]:
            del places[at]

    def above(self, key: Hashable, place: int) -> Iterator[int]:
        """Nearest first."""
        places = self._sorted[key]
        return (places[at] for at in reversed(range(bisect_left(places, place))))

    def below(self, key: Hashable, place: int) -> Iterator[int]:
        """Nearest first."""
        places = self._sorted[key]
        return (places[at] for at in range(bisect_left(places, place + 1), len(places)))


@memoized
def _uses(statement: Stmt) -> tuple[tuple[Tensor, bool], ...]:
    """Each tensor that a statement touches, and whether it writes it."""
    if isinstance(statement, Alloc):
        return ((statement.tensor, True),)
    waits = Barrier() in statements_in([statement])
    read, written = reads(statement), writes(statement)
    return (*((t, False) for t in read - written), *((t, True) for t in written), (_BARRIER, waits))


def _hazards(statement: Stmt) -> Iterable[tuple[Tensor, bool]]:
    """The uses that a statement may not pass."""
    for tensor, written in _uses(statement):
        yield from ((tensor, True), (tensor, False)) if written else ((tensor, True),)


class _Row:
    """A statement list, as its nests move."""

    def __init__(self, statements: Sequence[Stmt]) -> None:
        self.groups = {place: Group(statement) for place, statement in enumerate(statements)}
        self._end = len(statements)
        self._users, self._owners = _Places(), _Places()
        self._paths: dict[tuple[Hashable, bool, int], Path] = {}
        for place, statement in enumerate(statements):
            for use in _uses(statement):
                self._users.add(use, place)
            for loader in _loaders(statement):
                self._offer(loader, place, loader.path)

    def move(self, place: int, reducing: bool, upwards_only: bool) -> None:
        """Move a nest to the best host within its reach, if it has one."""
        nest = self.groups[place].host
        loaders = _loaders(nest)
        reduced = {loader.reduces_into for loader in loaders if loader.reduces_into}
        if not loaders or bool(reduced) != reducing:
            return
        top, luggage = self._reach_up(place, reduced)
        blockers = (next(self._users.below(use, place), self._end) for use in _hazards(nest))
        bottom = place if upwards_only else min(blockers)
        options = [
            (not reduction, host > place, abs(host - place), host, loader.path, key, reduction)
            for loader in loaders
            if bool(loader.reduces_into) == reducing
            for key in loader.seeks
            for reduction in ((True,) if reducing else (True, False))
            for nearest in (self._owners.above, self._owners.below)
            if top < (host := next(nearest((key, reduction), place), top)) < bottom
            if host not in luggage
        ]
        if options:
            *_, host, path, key, reduction = min(options, key=lambda option: option[:3])
            carried = sorted(each for each in luggage if each > host)
            self._join(Guest(nest, path, self._paths[key, reduction, host]), place, carried, host)

    def _reach_up(self, place: int, reduced: set[Tensor]) -> tuple[int, set[int]]:
        """The nearest place above that a nest cannot pass, and the places that would go along."""
        top, luggage, pending = -1, set(), [place]
        while pending:
            at = pending.pop()
            for use in _hazards(self.groups[at].host):
                for other in self._users.above(use, at):
                    if other <= top or not _only_prepares(self.groups[other], reduced):
                        top = max(top, other)
                        break
                    if other not in luggage:
                        luggage.add(other)
                        pending.append(other)
                    if use[1]:
                        break  # That writer looks further up itself.
        return top, luggage

    def _join(self, guest: Guest, place: int, carried: Sequence[int], host: int) -> None:
        group = self.groups[host]
        group.guests.append(guest)
        group.prelude += [self.groups[each].host for each in carried]
        for each in (*carried, place):
            statement = self.groups.pop(each).host
            for use in _uses(statement):
                self._users.discard(use, each)
                self._users.add(use, host)
            for loader in _loaders(statement):
                for key in loader.offers:
                    self._owners.discard((key, bool(loader.reduces_into)), each)
        for loader in _loaders(guest.nest):
            if loader.path == guest.path:
                self._offer(loader, host, guest.host_path)

    def _offer(self, loader: _Loader, place: int, path: Path) -> None:
        for key in loader.offers:
            self._owners.add((key, bool(loader.reduces_into)), place)
            self._paths.setdefault((key, bool(loader.reduces_into), place), path)


def _only_prepares(group: Group, reduced: set[Tensor]) -> bool:
    """Whether a statement is an Alloc, or the initial store of one of some reductions."""
    if isinstance(group.host, Alloc):
        return True
    written = {tensor for tensor, is_written in _uses(group.host) if is_written}
    initial = bool(written) and written <= reduced and written.isdisjoint(reads(group.host))
    return initial and not group.guests
