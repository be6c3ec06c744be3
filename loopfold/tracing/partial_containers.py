"""Stand-ins for containers that a plain copy would not suit: a list that grows, and a set."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from loopfold.tracing.changes import Extension
from loopfold.tracing.recording import Recording
from loopfold.tracing.sizes import Uncapturable
from loopfold.tracing.symbolic_numbers import pinned
from loopfold.tracing.tracer import refuse

_FARTHEST = 256


class Log:
    """A list of any length. It can be added to, measured, and read near either end."""

    __slots__ = ("_item", "_length", "_misuse", "_recording", "added", "tail")
    __array_ufunc__ = None
    is_tracer = True

    def __init__(
        self,
        recording: Recording,
        length: Callable[[], Any],
        item: Callable[[int], Any],
        misuse: Callable[[], NoReturn],
    ) -> None:
        self._length, self._item, self._misuse = length, item, misuse
        self._recording, self.added = recording, list[Any]()
        self.tail: Any = None
        """What takes the items that a captured loop appends, while it runs."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self._misuse()

    __class__ = property(lambda _: list)
    __getattr__ = __iter__ = __reversed__ = __len__ = __contains__ = __array__ = _refuse
    __setitem__ = __delitem__ = __add__ = __radd__ = __mul__ = __rmul__ = __imul__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __repr__ = __format__ = _refuse

    def append(self, item: Any, /) -> None:
        """As a list's."""
        if self.tail is None and (loop := self._recording.flow.outermost):
            loop.adopt(self)
        (self.added if self.tail is None else self.tail).append(item)

    def _require_items(self) -> None:
        if self.tail is not None or Extension in map(type, self.added):
            raise Uncapturable("Python needs the items of a list that a loop appends to")

    def extend(self, items: Any, /) -> None:
        """As a list's."""
        self.added.extend(items)

    def __iadd__(self, items: Any) -> "Log":  # type: ignore[misc]
        self.extend(items if type(items) in (list, tuple) else self._refuse())
        return self

    def length(self) -> Any:
        """`len`, which may be symbolic."""
        self._require_items()
        return self._length() + len(self.added)

    def __bool__(self) -> bool:
        self._require_items()
        return bool(self.added or self._length() > 0)

    def __getitem__(self, place: Any) -> Any:
        if type(place) is int and place == -1 and self.tail is not None:
            return self.tail[-1]
        self._require_items()
        is_end = type(place) is slice and place.stop is None and place.step is None
        if is_end and -_FARTHEST <= (start := pinned(place.start or 0)) < 0:
            count = -start if self.length() >= -start else pinned(self.length())
            return [self[each] for each in range(-count, 0)]
        if type(place) is not int:
            self._refuse()
        if -len(self.added) <= place < 0:
            return self.added[place]
        return self._item(place if place >= 0 else place + len(self.added))


class FixedSet(set[Any]):
    """A set that gives its items in the real one's order, which a copy might not."""

    __slots__ = ("_label", "_order", "_recording")

    def __init__(self, recording: Recording, real: set[Any], label: str) -> None:
        super().__init__(real)
        self._recording, self._order, self._label = recording, tuple(real), label

    __class__ = property(lambda _: set)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._order)

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}" if self else "set()"

    def _refuse(self, *_: Any) -> NoReturn:
        refuse(self._recording, f"it changes the set {self._label}")

    add = clear = discard = pop = remove = update = _refuse
    difference_update = intersection_update = symmetric_difference_update = _refuse
    __iand__ = __ior__ = __isub__ = __ixor__ = _refuse
