"""A persistent vector that `match` can take apart, which pyrsistent's own is not."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from pyrsistent import PVector, pvector

T = TypeVar("T", covariant=True)


def _as_pvector_does(name: str) -> Callable[..., Any]:
    def method(self: "Vector[Any]", *args: Any) -> Any:
        result = getattr(pvector(self), name)(*args)
        return Vector(result) if isinstance(result, PVector) else result

    return method


class Vector(tuple[T, ...]):
    """A tuple with the methods of a `PVector`, each of which gives a new Vector."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    append, extend, set, mset = map(_as_pvector_does, ("append", "extend", "set", "mset"))
    delete, remove, transform = map(_as_pvector_does, ("delete", "remove", "transform"))
    tolist, evolver = map(_as_pvector_does, ("tolist", "evolver"))
    __add__, __mul__ = map(_as_pvector_does, ("extend", "__mul__"))

    if not TYPE_CHECKING:  # A type checker should go on reading a tuple's own signatures.

        def __getitem__(self, place):
            found = tuple.__getitem__(self, place)
            return Vector(found) if type(place) is slice else found

    def __eq__(self, other: object) -> bool:
        is_list = not isinstance(other, tuple) and isinstance(other, list | PVector)
        return tuple.__eq__(self, tuple(other) if is_list else other)  # type: ignore[arg-type]

    __ne__ = object.__ne__


PVector.register(Vector)
