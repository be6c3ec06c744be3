"""`@data`: classes of immutable trees, with one object for each value.

Building a node that already exists returns the existing one. Structural equality is then identity,
so comparing or hashing a DAG of any size takes one step, and equal parts are always shared.
"""

import math
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import wraps
from numbers import Number
from typing import Any, TypeVar, dataclass_transform
from weakref import WeakValueDictionary

from pyrsistent import PMap, PSet, pvector

from loopfold.adt.tree import fold, is_tree, postorder
from loopfold.adt.vector import Vector

C = TypeVar("C")
_PVector: Any = type(pvector())
_SEQUENCES = tuple, _PVector
_LONGEST_REPR = 2000
_OWN_KEYS: set[type] = {str, int, type(None)}
"""The classes whose `==` is strict already. Those made by `@data` join them."""
_living: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_lock = threading.RLock()
# A forked child must not wait for a thread that it does not have.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def data(cls: type[C]) -> type[C]:
    """Make a class a frozen, interned, picklable Tree that works in `match`.

    Its fields are declared as a dataclass's are. Its children are the trees in its fields, those in
    tuples included. Two nodes are equal when their fields have the same types and bits.

    >>> from loopfold.adt import data
    >>> @data
    ... class Pair:
    ...     left: object
    ...     right: object = None
    >>> Pair(Pair(1), 2).children(), Pair(1) is Pair(left=1), Pair(1) == Pair(1.0)
    ((Pair(1, None),), True, False)
    """
    made: Any = dataclass(frozen=True, eq=False, repr=False)(cls)
    made._field_names = tuple(each.name for each in fields(made) if each.init)
    if clashes := {"children", "rebuild"}.intersection(made._field_names):
        raise TypeError(f"{cls.__name__}.{min(clashes)} is a method of a tree; rename the field")
    made.__new__, made.__init__ = staticmethod(_constructor(made)), object.__init__
    for name, method in _METHODS.items():
        if getattr(cls, name, None) is getattr(object, name, None):
            setattr(cls, name, method)
    if made.__eq__ is object.__eq__:
        _OWN_KEYS.add(cls)
    return cls


def _constructor(declared: Any) -> Callable[..., Any]:
    initialise = declared.__init__
    defaults = [strict_key(each.default) for each in fields(declared) if each.init]

    @wraps(initialise)
    def construct(cls: Any, /, *args: Any, **keywords: Any) -> Any:
        key = (cls, *strict_key(args), *defaults[len(args) :])
        try:  # Arguments that are already in normal form find their node without building one.
            if not keywords and (node := _living.get(key)) is not None:
                return node
        except TypeError:
            pass
        node = object.__new__(cls)
        initialise(node, *args, **keywords)
        key = (cls, *[_field_key(node, name) for name in cls._field_names])
        with _lock:
            return _living.setdefault(key, node)

    return construct


def _field_key(node: Any, name: str) -> Any:
    value = getattr(node, name)
    if type(value) in _OWN_KEYS:
        return value
    if type(value) is list and all(map(is_tree, value)):
        object.__setattr__(node, name, value := tuple(value))
    try:
        hash(key := strict_key(value))
    except TypeError as error:
        place = f"{type(node).__name__}.{name}"
        raise TypeError(f"{place} must be immutable, as a tuple is ({error})") from None
    return key


def strict_key(value: Any) -> Any:
    """What tells a value from all others, even where `==` does not: 1 from 1.0, 0.0 from -0.0."""
    kind: Any = type(value)
    if kind is tuple:
        if _OWN_KEYS.issuperset(map(type, value)):
            return value
        return tuple([item if type(item) in _OWN_KEYS else strict_key(item) for item in value])
    if isinstance(value, str) and kind is not str:
        return kind, value
    if kind is Vector:
        return kind, strict_key(tuple(value))
    if kind in _OWN_KEYS or kind is list or kind.__eq__ is object.__eq__:
        return value
    if isinstance(value, float):
        return kind, value.hex(), math.copysign(1.0, value)
    if is_tree(value):
        return kind, id(value)  # Written by hand: its own hash may recurse, or be missing.
    if isinstance(value, _SEQUENCES):
        return kind, strict_key(tuple(value))
    if isinstance(value, frozenset | PSet | PMap):
        return kind, frozenset(map(strict_key, value.items() if isinstance(value, PMap) else value))
    if is_dataclass(kind) and kind.__hash__ is not None:
        return kind, strict_key(tuple(getattr(value, each.name) for each in fields(kind)))
    return kind, repr(value) if isinstance(value, Number) else value


def is_interned(value: object) -> bool:
    """Whether a value's class was made by `@data`."""
    return hasattr(type(value), "_field_names")


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A field with `change` applied to each item, through any sequences."""
    if not isinstance(value, _SEQUENCES) or is_tree(value):
        return change(value)
    return _like(value, [_mapped(item, change) for item in value])


def _like(sequence: Any, items: list[Any]) -> Any:
    kind = type(sequence)
    return (pvector if kind is _PVector else getattr(kind, "_make", kind))(items)


def _fields(node: Any, change: Callable[[Any], Any]) -> dict[str, Any]:
    return {name: _mapped(getattr(node, name), change) for name in node._field_names}


def _held(node: Any, is_wanted: Callable[[Any], bool] = is_interned) -> list[Any]:
    items: list[Any] = []
    _fields(node, items.append)
    return list(filter(is_wanted, items))


def _children(node: Any) -> tuple[Any, ...]:
    return tuple(_held(node, is_tree))


def _rebuild(node: Any, children: Sequence[Any]) -> Any:
    values = {name: getattr(node, name) for name in node._field_names}
    if surplus := len(children) - len(_children(node)):
        lists = [name for name, value in values.items() if _is_list_of_trees(value)]
        lists = [name for name in lists if values[name]] or lists
        if len(lists) != 1 or (length := len(values[lists[0]]) + surplus) < 0:
            raise ValueError(f"a {type(node).__name__} cannot take {len(children)} children")
        values[lists[0]] = _like(values[lists[0]], [node] * length)  # Places, to be filled below.
    new = iter(children)

    def replaced(item: Any) -> Any:
        return next(new) if is_tree(item) else item

    return type(node)(**{name: _mapped(value, replaced) for name, value in values.items()})


def _is_list_of_trees(value: Any) -> bool:
    return isinstance(value, _SEQUENCES) and all(map(is_tree, value))


class _Verbatim(str):
    __repr__ = str.__str__


def _repr(root: Any) -> str:
    def is_plain(item: Any) -> bool:
        return type(item).__repr__ is _METHODS["__repr__"]

    def combine(node: Any, parts: list[str]) -> str:
        texts, name = map(_Verbatim, parts), type(node).__name__
        shown = _fields(node, lambda item: next(texts) if is_plain(item) else item)
        labels = ("" if each in node.__match_args__ else f"{each}=" for each in shown)
        text = ", ".join(map("{}{!r}".format, labels, shown.values()))
        return f"{name}({'...' if parts and len(text) > _LONGEST_REPR else text})"

    return fold(root, combine, below=lambda node: _held(node, is_plain))


class _Row(int):
    """The place of a node in a pickled table."""


def _reduce(root: Any) -> tuple[Any, ...]:
    """A table whose rows point at earlier rows, since pickle itself recurses a level."""
    nodes = list(postorder(root, below=_held))
    rows = {id(node): _Row(place) for place, node in enumerate(nodes)}
    table = [(type(node), _fields(node, lambda item: rows.get(id(item), item))) for node in nodes]
    return _from_table, (table,)


def _from_table(table: list[tuple[type, dict[str, Any]]]) -> Any:
    nodes: list[Any] = []

    def decoded(item: Any) -> Any:
        return nodes[item] if isinstance(item, _Row) else item

    for kind, row in table:
        nodes.append(kind(**{name: _mapped(value, decoded) for name, value in row.items()}))
    return nodes[-1]


_METHODS: dict[str, Any] = {
    "children": _children,
    "rebuild": _rebuild,
    "__repr__": _repr,
    "__reduce__": _reduce,
    "__copy__": lambda node: node,
    "__deepcopy__": lambda node, memo: node,
}
