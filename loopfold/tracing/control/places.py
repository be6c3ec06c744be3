"""Where traced code keeps its values: variables, and the items of lists and dictionaries.

A captured body runs once for all its steps, so whatever it changes must be noticed.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType, MethodWrapperType
from typing import Any

from loopfold.tracing.control.syntax import FLOW
from loopfold.tracing.plain_data import is_named_tuple
from loopfold.tracing.sameness import fingerprint
from loopfold.tracing.sizes import Uncapturable

UNBOUND, NOTHING = object(), object()
"""What a variable holds before it is assigned, and a result that will never be looked at."""
_VIEWS: Any = (type({}.keys()), type({}.values()), type({}.items()))


class Holder:
    """A stand-in through which places can be reached."""

    __slots__ = ()

    def held(self) -> Iterable[Any]:
        """What it refers to."""
        raise NotImplementedError


class Shared(Holder):
    """The places that stand for things outside. One may be met first in a captured body."""

    __slots__ = ("first",)

    def __init__(self) -> None:
        self.first: list[tuple[Any, dict[Any, Any]]] = []
        """Each holder, and what it held until the function could change it."""

    def append(self, holder: Any) -> None:
        """Add a cell, a list or a dictionary."""
        self.first.append((holder, items_by_key(holder)))

    def held(self) -> Iterator[Any]:
        return (holder for holder, _ in self.first)

    __iter__ = held


@dataclass(frozen=True, slots=True)
class Place:
    """A cell, or an item of a list or a dictionary."""

    address: int
    key: Hashable
    holder: Any = field(compare=False)
    name: str = field(compare=False, default="s")

    def get(self) -> Any:
        """What is there now."""
        return items_by_key(self.holder)[self.key]

    def set(self, value: Any) -> None:
        """Put a value there."""
        if type(self.holder) is not CellType:
            self.holder[self.key] = value
        elif value is not UNBOUND:
            self.holder.cell_contents = value
        elif self.get() is not UNBOUND:
            del self.holder.cell_contents


def variables(function: Any) -> list[Place]:
    """Those that a lambda mentions."""
    names = (name.strip("<>").partition(" ")[0] for name in function.__code__.co_freevars)
    cells = function.__closure__ or ()
    return [Place(id(cell), None, cell, name) for cell, name in zip(cells, names, strict=True)]


def contents_of(cell: CellType) -> Any:
    """What a cell holds, or UNBOUND."""
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def items_by_key(holder: Any) -> dict[Any, Any]:
    """The items of a list or a dictionary, or the contents of a cell under None."""
    if type(holder) is CellType:
        return {None: contents_of(holder)}
    return dict(holder if type(holder) is dict else enumerate(holder))


def inner_values(value: Any) -> Iterable[Any] | None:
    """What can be reached through a value. None for one that hides nothing of the trace's."""
    kind = type(value)
    if kind in (CellType, list, dict, set, frozenset, tuple) or is_named_tuple(kind):
        return items_by_key(value).values()
    if kind is FunctionType and FLOW in value.__globals__:
        return *(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__, vars(value)
    if kind is slice:
        return value.start, value.stop, value.step
    if issubclass(kind, BaseException):
        return value.args, vars(value)
    if kind is MethodType and hasattr(type(value.__self__), "is_tracer"):
        return [value.__self__]
    if kind is partial:
        return value.func, value.args, value.keywords, vars(value)
    if kind in (BuiltinMethodType, MethodWrapperType) and inner_values(value.__self__) is not None:
        return [value.__self__]
    if issubclass(kind, Holder):
        return kind.held(value)
    if kind in _VIEWS or (issubclass(kind, Iterator) and kind.__name__ != "ObjectStandIn"):
        raise Uncapturable("an iterator is used in a loop or a branch that the kernel runs")
    return None


class Snapshot:
    """All that can be reached from some values, as it is now."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.objects: dict[int, Any] = {}
        self._before: list[tuple[Any, dict[Any, Any]]] = []
        self._shared, waiting = Shared(), list(roots)
        while waiting:
            if id(value := waiting.pop()) in self.objects or (inner := inner_values(value)) is None:
                continue
            self.objects[id(value)] = value
            waiting += inner
            self._shared = value if type(value) is Shared else self._shared
            if type(value) in (CellType, list, dict, set):
                self._before.append((value, items_by_key(value)))
        self._count = len(self._shared.first)

    def undo(self, names: Iterable[Place] = ()) -> dict[Place, Any]:
        """Put all back as it was, and give what had been put in its place."""
        changes, named = {}, {place: place for place in names}
        for holder, before in (*self._before, *self._shared.first[self._count :]):
            now = items_by_key(holder)
            changed = [key for key in before if now.get(key, self) is not before[key]]
            if fingerprint(tuple(now)) != fingerprint(tuple(before)) or (
                changed and type(holder) is set
            ):
                raise Uncapturable(
                    f"a {type(holder).__name__} gains or loses items "
                    "in a loop or a branch that the kernel runs"
                )
            for key in changed:
                place = Place(id(holder), key, holder)
                changes[named.get(place, place)] = now[key]
                place.set(before[key])
        return changes
