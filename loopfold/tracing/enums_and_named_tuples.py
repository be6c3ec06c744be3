"""Enums and named tuple classes, which traced code gets as they are, though they can be changed.

No stand-in sees what is read from one, so a trace depends on all that it holds.
"""

from collections.abc import Iterator
from enum import Enum
from itertools import chain
from operator import is_
from typing import Any

from loopfold.tracing.guards import ABSENT, Is, Passes, Reading
from loopfold.tracing.plain_data import is_named_tuple, is_plain_enum, is_plain_member


class LentClasses:
    """The classes and members that one trace has been given, and what they held at first."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._constructors: list[Any] = []
        """Those of the named tuples, whose defaults can be replaced."""

    def lend(self, value: Any) -> bool:
        """Take note of a plain enum, a member of one or a named tuple class. Is it one of those?"""
        if id(value) in self._held:
            return True
        kind, owners = type(value), [value]
        if issubclass(kind, Enum):
            if not (is_plain_member(value) and self.lend(kind)):
                return False
        elif issubclass(kind, type) and is_plain_enum(value):
            owners += value.__members__.values()
        elif issubclass(kind, type) and is_named_tuple(value):
            self._constructors.append(value.__new__)
        else:
            return False
        self._held |= {id(owner): (owner, dict(vars(owner))) for owner in owners}
        return True

    def undo_changes(self) -> list[str]:
        """Put back each attribute that the function assigned to, and give their names."""
        changed = []
        for owner, before in self._held.values():
            for name in {*before, *vars(owner)} - {"_inverted_"}:  # A Flag's own cache.
                if vars(owner).get(name, ABSENT) is not before.get(name, ABSENT):
                    changed.append(name)
                    if name in before:
                        setattr(owner, name, before[name])
                    else:
                        delattr(owner, name)
        return changed

    def readings(self) -> Iterator[Reading]:
        """The checks that they all hold just what they do now."""
        live = [vars(owner).values() for owner, _ in self._held.values()]
        live.append({None: ABSENT}.values())  # This moves if anything is added or taken away.
        now = tuple(chain(*live))
        if self._held:
            yield Reading(
                "fixed", None, expected=[Passes(lambda _: all(map(is_, chain(*live), now)))]
            )
        for new in self._constructors:
            yield (holder := Reading("fixed", new))
            yield Reading("attribute", "__defaults__", holder, expected=[Is(new.__defaults__)])
