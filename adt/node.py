"""What every node shares: one object for each value, and a flat pickle.

Building a node that already exists returns the existing one. Structural equality is then identity,
so comparing or hashing a DAG of any size takes one step, and equal parts are always shared.
"""

import os
import threading
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

from pyrsistent import PVector

from loopfold.adt.tree import postorder

_living: WeakValueDictionary[Hashable, "Node"] = WeakValueDictionary()
_lock = threading.RLock()


def _renew_lock() -> None:
    """A forked child must not wait for a thread that it does not have."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


class _Interned(type):
    if not TYPE_CHECKING:  # A type checker should go on reading each dataclass's own signature.

        def __call__(cls, *args, **kwargs):
            try:
                # Arguments that are already in normal form are the key itself.
                node = None if kwargs else _living.get((cls, *args))
            except TypeError:
                node = None
            if node is not None:
                return node
            node = super().__call__(*args, **kwargs)
            key = (cls, *node._identity())
            with _lock:
                return _living.setdefault(key, node)


class Node(metaclass=_Interned):
    """An immutable tree node that compares by structure."""

    __slots__ = ("__weakref__",)

    def children(self) -> tuple[Any, ...]:
        """The nodes directly below this one."""
        return ()

    def rebuild(self, children: Sequence[Any]) -> Self:
        """This node over other children."""
        return self

    def _fields(self) -> tuple[Any, ...]:
        names: tuple[str, ...] = getattr(self, "__match_args__", ())
        return tuple([getattr(self, name) for name in names])

    def _identity(self) -> tuple[Hashable, ...]:
        """What tells this node from the others of its class."""
        return self._fields()

    def _set(self, field: str, value: object) -> None:
        """Give a field its normal form, before anyone else can see the node."""
        object.__setattr__(self, field, value)

    def __str__(self) -> str:
        from loopfold.adt.printer import show  # The printer imports the nodes.

        return show(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A table whose rows point at earlier rows, since pickle itself recurses a level.
        row_of: dict[Node, _Row] = {}

        def encode(field: Any) -> Any:
            if isinstance(field, tuple | PVector):
                return tuple(encode(item) for item in field)
            return row_of[field] if isinstance(field, Node) else field

        table = []
        for node in postorder(self, below=_nodes_in_fields):
            table.append((type(node), encode(node._fields())))
            row_of[node] = _Row(len(row_of))
        return _from_table, (table,)


class _Row(int):
    """The place of a node in a pickled table."""


def _nodes_in_fields(node: Node) -> list[Node]:
    groups = (f if isinstance(f, tuple | PVector) else (f,) for f in node._fields())
    return [item for group in groups for item in group if isinstance(item, Node)]


def _from_table(table: list[tuple[type[Node], tuple[Any, ...]]]) -> Node:
    nodes: list[Node] = []

    def decode(field: Any) -> Any:
        if isinstance(field, tuple):
            return tuple(decode(item) for item in field)
        return nodes[field] if isinstance(field, _Row) else field

    for node_class, fields in table:
        nodes.append(node_class(*decode(fields)))
    return nodes[-1]
