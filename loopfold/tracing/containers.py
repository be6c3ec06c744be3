"""Nested tuples, named tuples, lists and dictionaries, as arguments and results come in."""

from collections.abc import Callable, Iterable
from typing import Any

from loopfold.tracing.plain_data import is_named_tuple


def rebuilt(model: Any, items: Iterable[Any]) -> Any:
    """A container like the model, with other items."""
    if type(model) is dict:
        return dict(zip(model, items, strict=True))
    return getattr(type(model), "_make", type(model))(items)


def items_of(value: Any) -> list[Any] | None:
    """What a container holds, or None for anything else."""
    kind = type(value)
    if kind in (tuple, list) or is_named_tuple(kind):
        return list(value)
    return list(value.values()) if kind is dict else None


def leaves(value: Any) -> list[Any]:
    """All that is not a container, in order. A container that is met twice counts once."""
    found, waiting, seen = [], [value], set()
    while waiting:
        value = waiting.pop()
        if (items := items_of(value)) is None:
            found.append(value)
        elif id(value) not in seen:
            seen.add(id(value))
            waiting += reversed(items)
    return found


def map_leaves(change: Callable[[Any], Any], root: Any) -> Any:
    """New containers, with each leaf changed. One that is met twice is made once."""
    return _mapped(change, root, {})


def _mapped(change: Callable[[Any], Any], value: Any, done: dict[int, Any]) -> Any:
    if (items := items_of(value)) is None:
        return change(value)
    if id(value) not in done:
        done[id(value)] = value  # A list may hold itself.
        done[id(value)] = rebuilt(value, [_mapped(change, item, done) for item in items])
    return done[id(value)]
