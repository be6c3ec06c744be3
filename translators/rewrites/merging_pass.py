"""Merging every loop that can be, in one pass over each statement list.

The list is rebuilt as a row of slots. A statement takes a new slot at the end. A loop joins an
earlier slot of its own bounds instead, if all that it needs from the slots between can move before.
"""

from collections.abc import Hashable, Iterable, Sequence

from loopfold.adt import Alloc, If, Map, OpCall, Refused, Stmt, Tensor
from loopfold.translators.analyses.accesses import Access, accesses, reads, writes
from loopfold.translators.analyses.dependences import carried_reductions, may_conflict, primed
from loopfold.translators.analyses.sites import Frames, Loop, Site, negation
from loopfold.translators.rewrites.headers import header_reads
from loopfold.translators.rewrites.scopes import Names

# How far back a loop looks, which keeps the pass linear.
_FARTHEST_SLOT, _MOST_CANDIDATES = 128, 4


class _Slot:
    """One statement, or the loops that will be one."""

    def __init__(self, statement: Stmt, frames: Frames) -> None:
        self.first, self.members, self.frames = statement, [statement], frames
        self.read = set(reads(statement))
        self.written = {statement.tensor} if isinstance(statement, Alloc) else {*writes(statement)}
        self.header = (
            (statement.start, statement.stop, statement.kind) if isinstance(statement, Map) else ()
        )
        self._uses: dict[tuple[Tensor, bool], dict[Hashable, Access]] = {}
        self._reduced: set[Tensor] | None = None

    def is_tied_to(self, other: "_Slot") -> bool:
        """Whether one writes a tensor that the other touches."""
        return not (
            self.written.isdisjoint(other.read)
            and self.written.isdisjoint(other.written)
            and self.read.isdisjoint(other.written)
        )

    def absorb(self, other: "_Slot", names: Names) -> bool:
        """Take in a later loop of the same bounds, unless that would carry a new dependence."""
        own, loop = self.first, other.first
        assert isinstance(own, Map) and isinstance(loop, Map)
        if not self.written.isdisjoint(header_reads(loop)):
            return False
        if len(self.members) == 1:
            self._reduced = self._reduced_by(own)
            self._note(self._accesses(own))
        loop = Map(own.var, own.start, own.stop, own.kind, names.body_over(loop, own.var, own.var))
        reduced = self._reduced_by(loop)
        if (reduced is None) != (self._reduced is None):
            return False
        for tensors, slot in ((reduced, self), (self._reduced, other)):
            if tensors and not (tensors.isdisjoint(slot.read) and tensors.isdisjoint(slot.written)):
                return False
        later, apart = self._accesses(loop), OpCall("not_equal", (own.var, primed(own.var)))
        earlier = [
            access
            for each in later
            for written in ((True, False) if each.writes else (True,))
            for access in self._uses.get((each.tensor, written), {}).values()
        ]
        if earlier and may_conflict(earlier, later, self.frames, apart):
            return False
        self.members.append(loop)
        self.read |= other.read
        self.written |= other.written
        if self._reduced is not None and reduced:
            self._reduced |= reduced
        self._note(later)
        return True

    def _reduced_by(self, loop: Map) -> set[Tensor] | None:
        """The tensors that a loop reduces into, or None if it has to run in order anyway."""
        try:
            return set(carried_reductions(Site(loop, (), self.frames)))
        except Refused:
            return None

    def _accesses(self, loop: Map) -> list[Access]:
        return [access for access in accesses(Site(loop, (), self.frames)) if access.home is None]

    def _note(self, new: Iterable[Access]) -> None:
        for access in new:
            alike = self._uses.setdefault((access.tensor, access.writes), {})
            alike.setdefault((access.indices, access.frames), access)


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
    recent = (
        range(len(slots) - 1, max(len(slots) - _FARTHEST_SLOT, 0) - 1, -1) if new.header else ()
    )
    tried = 0
    for place in recent:
        target = slots[place]
        if target.header != new.header:
            continue
        needed = [new]
        for slot in reversed(slots[place + 1 :]):
            if any(slot.is_tied_to(other) for other in needed):
                needed.append(slot)
        moved = needed[:0:-1]
        if not any(slot.is_tied_to(target) for slot in moved) and target.absorb(new, names):
            slots[place:] = [*moved, *(slot for slot in slots[place:] if slot not in moved)]
            return
        if (tried := tried + 1) == _MOST_CANDIDATES:
            break
    slots.append(new)


def _joined(group: Sequence[Stmt], frames: Frames, names: Names) -> Stmt:
    match group[0]:
        case Map(var, start, stop, kind, body):
            bodies = [loop.body for loop in group if isinstance(loop, Map)]
            inner = names.apart(bodies) if len(bodies) > 1 else list(body)
            frames = (*frames, Loop(var, start, stop))
            return Map(var, start, stop, kind, merge_all(inner, frames, names))
        case If(cond, then, otherwise):
            return If(
                cond,
                merge_all(list(then), (*frames, cond), names),
                merge_all(list(otherwise), (*frames, negation(cond)), names),
            )
    return group[0]
