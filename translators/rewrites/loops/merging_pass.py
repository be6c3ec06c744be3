"""Merging every loop that can be, in one pass over each statement list.

The list is rebuilt as a row of slots. A statement takes a new slot at the end. A loop then joins
the earlier slots of its own bounds with which it shares a tensor, if all that it needs from the
slots between can move before them.
"""

from collections.abc import Hashable, Sequence, Set
from functools import cached_property

from loopfold.adt import Alloc, Map, OpCall, Refused, Stmt, Tensor
from loopfold.adt.nesting import bodies_of, over_bodies
from loopfold.translators.analyses.accesses import Access, outside_accesses, reads, writes
from loopfold.translators.analyses.dependences import carried_reductions, may_conflict, primed
from loopfold.translators.analyses.sites import Frames, Site, framed_bodies
from loopfold.translators.rewrites.editing.reevaluation import header_reads
from loopfold.translators.rewrites.editing.scopes import Names

# How far back a loop looks, which keeps the pass linear.
_FARTHEST_SLOT, _MOST_FAILURES = 128, 4


class _Slot:
    """One statement, or the loops that will be one."""

    def __init__(self, statement: Stmt, frames: Frames) -> None:
        self.members, self.frames = [statement], frames
        self.read = set(reads(statement))
        self.written = {statement.tensor} if isinstance(statement, Alloc) else {*writes(statement)}
        self.header = (
            (statement.start, statement.stop, statement.kind) if isinstance(statement, Map) else ()
        )
        self.incompatible: set[_Slot] = set()

    def touches_any(self, tensors: Set[Tensor]) -> bool:
        return not (self.read.isdisjoint(tensors) and self.written.isdisjoint(tensors))

    def is_tied_to(self, other: "_Slot") -> bool:
        """Whether one writes a tensor that the other touches."""
        return self.touches_any(other.written) or not self.written.isdisjoint(other.read)

    @property
    def loop(self) -> Map:
        assert isinstance(self.members[0], Map)
        return self.members[0]

    @cached_property
    def uses(self) -> dict[tuple[Tensor, bool], dict[Hashable, Access]]:
        """One of each different access, by tensor and by whether it writes."""
        uses: dict[tuple[Tensor, bool], dict[Hashable, Access]] = {}
        for access in outside_accesses(Site(self.loop, (), self.frames)):
            alike = uses.setdefault((access.tensor, access.writes), {})
            alike.setdefault((access.indices, access.frames), access)
        return uses

    @cached_property
    def reduced(self) -> set[Tensor] | None:
        """The tensors that the loop reduces into, or None if it has to run in order anyway."""
        if not self.crossing(self):
            return set()
        try:
            return set(carried_reductions(Site(self.loop, (), self.frames)))
        except Refused:
            return None

    def crossing(self, other: "_Slot") -> list[tuple[Access, Access]]:
        """Accesses here and in a loop over the same variable that might meet across iterations."""
        var = self.loop.var
        return [
            (a, b)
            for (tensor, is_write), alike in other.uses.items()
            for written in ((True, False) if is_write else (True,))
            for a in self.uses.get((tensor, written), {}).values()
            for b in alike.values()
            if (var, var) not in zip(a.indices or (), b.indices or (), strict=False)
        ]


def _merged(first: _Slot, second: _Slot, names: Names) -> _Slot | None:
    """Two slots of the same bounds as one, unless that would carry a new dependence."""
    if first in second.incompatible or first.written & header_reads(second.loop):
        return None
    # Only the smaller is respelled and looked through, so a chain costs no more than its links.
    large, small = sorted((first, second), key=lambda slot: -len(slot.members))
    own, var = large.loop, large.loop.var
    guest = small
    if len(small.members) > 1 or small.loop.var is not var:
        bodies = (names.body_over(m, var, var) for m in small.members if isinstance(m, Map))
        guest = _Slot(Map(var, own.start, own.stop, own.kind, names.apart(bodies)), large.frames)
    if not _compatible(large, guest):
        first.incompatible.add(second)
        second.incompatible.add(first)
        return None
    for key, alike in guest.uses.items():
        large.uses.setdefault(key, {}).update(alike)
    if large.reduced is not None and guest.reduced:
        large.reduced |= guest.reduced
    large.read |= guest.read
    large.written |= guest.written
    large.members.insert(len(large.members) if large is first else 0, guest.loop)
    return large


def _compatible(a: _Slot, b: _Slot) -> bool:
    if (a.reduced is None) != (b.reduced is None):
        return False
    if a.touches_any(b.reduced or set()) or b.touches_any(a.reduced or set()):
        return False
    pairs, var = a.crossing(b), a.loop.var
    return not any(
        may_conflict([x], [y], a.frames, OpCall("not_equal", (var, primed(var)))) for x, y in pairs
    )


def merge_all(statements: Sequence[Stmt], frames: Frames, names: Names) -> list[Stmt]:
    """The statements with their loops merged, and then the loops inside those."""
    groups = [[statement] for statement in statements]
    if sum(isinstance(statement, Map) for statement in statements) > 1:
        slots: list[_Slot] = []
        for statement in names.apart([statements]):
            _place(_Slot(statement, frames), slots, names)
        if len(slots) < len(groups):
            groups = [slot.members for slot in slots]
    return [_joined(group, frames, names) for group in groups]


def _place(new: _Slot, slots: list[_Slot], names: Names) -> None:
    """Add a slot, and merge it with each earlier one that shares a tensor and can take it."""
    slots.append(new)
    if not new.header:
        return
    shared, at, failures = new.read | new.written, len(slots) - 1, 0
    for place in reversed(range(max(at - _FARTHEST_SLOT, 0), at)):
        target = slots[place]
        if target.header != new.header or not target.touches_any(shared):
            continue
        between, needed = slots[place + 1 : at], [slots[at]]
        for slot in reversed(between):
            if any(slot.is_tied_to(other) for other in needed):
                needed.append(slot)
        moved = needed[:0:-1]
        if not any(map(target.is_tied_to, moved)) and (both := _merged(target, slots[at], names)):
            slots[place : at + 1] = [*moved, both, *(s for s in between if s not in moved)]
            at = place + len(moved)
        elif (failures := failures + 1) == _MOST_FAILURES:
            return


def _joined(group: Sequence[Stmt], frames: Frames, names: Names) -> Stmt:
    first, *others = group
    if others:
        first = over_bodies(first, [names.apart(body for s in group for body in bodies_of(s))])
    inner = (merge_all(body, (*frames, frame), names) for body, frame in framed_bodies(first))
    return over_bodies(first, inner)
