"""Which values from outside are one object, for a function that can tell by using `is`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from loopfold.tracing.bytecode import is_unique
from loopfold.tracing.guards import Distinct, Is, Reading
from loopfold.tracing.symbolic_numbers import pinned


class Identities:
    """Gives each real object one stand-in, and has later calls share objects in just that way."""

    def __init__(self) -> None:
        self._objects: dict[int, tuple[Reading, Any, Any]] = {}
        """By the `id` of a real value: where it was first read, its stand-in, and itself."""

    def stand_in(self, reading: Reading, value: Any, make: Callable[[], Any]) -> Any:
        """The stand-in that a value has already, or else a new one."""
        if id(value) in self._objects:
            reading.expected.append(Is(self._objects[id(value)][0]))
        else:
            self._objects[id(value)] = reading, make(), value
        return self._objects[id(value)][1]

    def last_readings(self, literals: Iterable[Any]) -> Iterator[Reading]:
        """What keeps the objects apart, from each other and from the constants in the code."""
        kinds = {type(value) for _, _, value in self._objects.values()}
        for literal in literals:
            if type(literal) in kinds and not is_unique(literal):
                yield (reading := Reading("fixed", literal))
                first, found, _ = self._objects.setdefault(id(literal), (reading, literal, literal))
                reading.expected.append(Is(first))
                pinned(found)  # A symbol for a float would not be the literal.
        apart = Distinct(tuple(reading for reading, _, _ in self._objects.values()))
        yield Reading("fixed", None, expected=[apart])
