"""What the function does to objects, lists and dictionaries from outside.

It does so to copies. Each call makes the same changes to the real things, once its kernel has run.
"""

import sys
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from types import CellType, MemberDescriptorType, ModuleType
from typing import Any

from loopfold.adt import Refused
from loopfold.tracing.control.places import UNBOUND, contents_of, items_by_key
from loopfold.tracing.guards import ABSENT, Distinct, Is, Passes, Reading
from loopfold.tracing.inputs import path_of
from loopfold.tracing.recording import Recording
from loopfold.tracing.sameness import fingerprint

Effect = tuple[Any, ...]
"""A function and its arguments, each a Reading or what the traced code had."""


@dataclass(frozen=True, slots=True)
class Copy:
    """A list or a dictionary of the trace's, for a real one."""

    reading: Reading
    real: Any
    duplicate: Any
    before: dict[Any, Any]
    parts: dict[Any, Reading]
    """Where each of the first items was read."""
    is_tail: bool = False
    """Whether it holds only what is added to the real one."""


@dataclass(frozen=True, slots=True)
class Extension:
    """Stands among the items added to a list for all those that a captured loop appended."""

    items: Any


@dataclass(frozen=True, slots=True)
class _Store:
    owner: Reading
    cell: CellType
    before: Any


def on_class(kind: type, name: str) -> Any:
    """What a class or its bases define, or ABSENT."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), ABSENT)


def store(target: Any, name: str, value: Any) -> None:
    """Set an attribute, unless the path that the kernel took left it alone."""
    if value is not UNBOUND:
        object.__setattr__(target, name, value)


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.update if type(container) is dict else container.extend)(contents)


def _storage(target: Any) -> Any:
    """Objects may share their attributes, with each other and with a dictionary."""
    return getattr(target, "__dict__", target)


class Changes:
    """Those of one trace."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.copies: dict[int, Copy] = {}
        """By the `id` of the real one."""
        self.tables: set[int] = set()
        """The identities of the functions' globals."""
        self._owners: dict[str, dict[Reading, Any]] = {}
        """For each name, the objects of which it was read or set."""
        self._read: dict[tuple[int, str], tuple[Reading, Any]] = {}
        self._stores: dict[tuple[int, str], _Store] = {}
        self._raises_midway = self._raises_in_a_loop = False
        recording.before_error = self._before_error

    def _before_error(self) -> None:
        self._raises_in_a_loop |= self._recording.is_capturing
        self._raises_midway = self._raises_midway or self.first_change() is not None

    def may_precede_an_error(self) -> bool:
        """Whether Python may have made some of them by the time that a Call raises."""
        return self._raises_midway or (self._raises_in_a_loop and self.first_change() is not None)

    def watch(self, copy: Copy) -> None:
        """Take note of a copy before the function gets it."""
        self.copies[id(copy.real)] = copy
        self._recording.flow.shared.append(copy.duplicate)

    def _key(self, owner: Reading, target: Any, name: str) -> tuple[int, str]:
        self._owners.setdefault(name, {})[owner] = target
        is_slot = type(on_class(type(target), name)) is MemberDescriptorType
        return id(target if is_slot else _storage(target)), name

    def stored(self, owner: Reading, target: Any, name: str) -> Any:
        """What the function has put in an attribute. It is UNBOUND on paths where it has not."""
        found = self._stores.get(self._key(owner, target, name))
        return UNBOUND if found is None else contents_of(found.cell)

    def note_read(
        self, owner: Reading, target: Any, name: str, reading: Reading, found: Any
    ) -> None:
        """Remember what an attribute held at first."""
        self._read.setdefault(self._key(owner, target, name), (reading, found))

    def set(self, owner: Reading, target: Any, name: str, value: Any) -> None:
        """`target.name = value`."""
        if (key := self._key(owner, target, name)) not in self._stores:
            before = self._read.get(key, (None, ABSENT))[1]
            default = on_class(type(target), name)
            # What was read may have been the class's, and to store that is a change.
            is_own = default is ABSENT or type(default) is MemberDescriptorType
            before = before if is_own and before is not ABSENT else UNBOUND
            cell = CellType() if before is UNBOUND else CellType(before)
            self._stores[key] = _Store(owner, cell, before)
            self._recording.flow.shared.append(cell)
        self._stores[key].cell.cell_contents = value

    def _changed_copies(self) -> list[Copy]:
        def is_changed(copy: Copy) -> bool:
            pairs = zip_longest(items_by_key(copy.duplicate).items(), copy.before.items())
            return any(
                not (now and old and now[1] is old[1]) or fingerprint(now[0]) != fingerprint(old[0])
                for now, old in pairs
            )

        return list(filter(is_changed, self.copies.values()))

    def _changed_stores(self) -> dict[tuple[int, str], _Store]:
        return {k: s for k, s in self._stores.items() if contents_of(s.cell) is not s.before}

    def first_change(self) -> str | None:
        """What the user's code calls something that it has changed."""
        stores = (f"{s.owner.label}.{name}" for (_, name), s in self._changed_stores().items())
        copies = (f"the {type(c.real).__name__} {c.reading.label}" for c in self._changed_copies())
        return next(stores, None) or next(copies, None)

    def replaced(self) -> Iterator[Reading]:
        """The values that the next call will find to be others."""
        yield from (self._read[key][0] for key in self._changed_stores() if key in self._read)
        for copy in self._changed_copies():
            now = items_by_key(copy.duplicate)
            yield from (
                part
                for key, part in copy.parts.items()
                if copy.is_tail or now.get(key, ABSENT) is not copy.before[key]
            )

    def grown(self) -> dict[Hashable, Copy]:
        """The whole lists that are longer now, by how they are reached."""
        lists = (c for c in self.copies.values() if type(c.real) is list and not c.is_tail)
        return {path_of(c.reading): c for c in lists if len(c.duplicate) > len(c.before)}

    def effects(self, may_undo: bool) -> list[Effect]:
        """What a call must do. A change that was undone may have been seen under another name."""
        for (address, name), each in self._stores.items():
            if address in self.copies or address in self.tables:
                raise Refused(f"it sets {each.owner.label}.{name}, and has it in a dictionary too")
        storages = [_storage(x) for each in self._owners.values() for x in each.values()]
        variables, changed = {*self.tables, *map(id, storages)}, self._changed_copies()
        # Libraries look in `sys.modules` to learn which kinds of array there may be.
        read = (copy for copy in self.copies.values() if may_undo and copy.real is not sys.modules)
        for copy in (*changed, *read):
            if id(copy.real) in variables:
                raise Refused(f"it may change {copy.reading.label}, which holds variables")
        stores = self._changed_stores().items()
        found: list[Effect] = [
            (store, s.owner, name, contents_of(s.cell)) for (_, name), s in stores
        ]
        return found + [effect for copy in changed for effect in self._updates(copy)]

    def _updates(self, copy: Copy) -> Iterator[Effect]:
        now, kind = items_by_key(copy.duplicate), type(copy.real)
        if fingerprint(tuple(now)[: len(copy.before)]) != fingerprint(tuple(copy.before)):
            yield _refill, copy.reading, copy.duplicate.copy()
            return
        for key, value in now.items():
            if type(value) is Extension:
                yield list.extend, copy.reading, value.items
            elif kind is list and key not in copy.before:
                yield list.append, copy.reading, value
            elif copy.before.get(key, ABSENT) is not value:
                yield kind.__setitem__, copy.reading, key, value

    def readings(self, may_undo: bool) -> Iterator[Reading]:
        """The checks that what was changed is shared by just the same names as in this call."""
        dictionaries = {c.reading: c.real for c in self.copies.values() if type(c.real) is dict}
        for name in dict.fromkeys(name for _, name in self._stores):
            if len(owners := self._owners[name]) + len(dictionaries) > 1:
                yield from _shared_alike(owners, dictionaries, _storage)
                if len({*map(id, owners.values())}) > 1:
                    yield from _shared_alike(owners, {}, lambda target: target)
        kinds = (list, dict) if may_undo else {type(c.real) for c in self._changed_copies()}
        if dictionaries and dict in kinds:
            yield from self._apart_from_variables(dictionaries)
        for kind in kinds:
            copies = [c.reading for c in self.copies.values() if type(c.real) is kind]
            if len(copies) > 1:
                yield Reading("fixed", None, expected=[Distinct(tuple(copies))])

    def _apart_from_variables(self, dictionaries: dict[Reading, Any]) -> Iterator[Reading]:
        """A later call may pass `vars(obj)`, or `globals()`."""
        owners = {r: x for each in self._owners.values() for r, x in each.items()}
        fixed = self.tables | {id(vars(x)) for x in owners.values() if isinstance(x, ModuleType)}
        for reading, real in dictionaries.items():
            if id(real) not in fixed:
                reading.expected.append(Passes(lambda other: id(other) not in fixed))
        if others := {r: x for r, x in owners.items() if not isinstance(x, type | ModuleType)}:
            yield from _shared_alike(others, dictionaries, _storage)


def _shared_alike(
    owners: dict[Reading, Any], others: dict[Reading, Any], part: Callable[[Any], Any]
) -> Iterator[Reading]:
    first = {id(real): reading for reading, real in others.items()}
    for owner, target in owners.items():
        reading = Reading("applied", part, owner)
        if first.setdefault(id(part(target)), reading) is not reading:
            reading.expected.append(Is(first[id(part(target))]))
        yield reading
    if len(first) > 1:
        yield Reading("fixed", None, expected=[Distinct(tuple(first.values()))])
