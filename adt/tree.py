"""The generic tree and its folds.

Anything with `children` and `rebuild` is a tree. Every function here visits a shared node once and
keeps its own stack, so neither sharing nor depth is a limit. None asks a node for `==` or a hash.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import is_, itemgetter, methodcaller
from typing import Any, Protocol, TypeVar, cast


class Tree(Protocol):
    """An immutable value made of smaller ones."""

    def children(self) -> tuple[Any, ...]:
        """The trees directly below this one."""

    def rebuild(self, children: Sequence[Any]) -> Any:
        """This node over other children."""


T = TypeVar("T", bound=Tree)
R = TypeVar("R")
Below = Callable[[Any], Sequence[Any]]
_children: Below = methodcaller("children")


def is_tree(value: object) -> bool:
    """Whether a value has the two methods of a Tree."""
    return hasattr(value, "rebuild") and hasattr(value, "children") and not isinstance(value, type)


def postorder(*roots: Tree, below: Below = _children) -> Iterator[Any]:
    """Each distinct node once, children first and left to right.

    `below` chooses the children to enter, which lets a caller prune the walk.
    """
    return map(itemgetter(0), _visit(roots, below))


def _visit(roots: Sequence[Tree], below: Below) -> Iterator[tuple[Any, Sequence[Any]]]:
    seen: dict[int, Tree] = {}  # Holding a node keeps its id from being used again.
    stack: list[tuple[Any, Sequence[Tree], Iterator[Tree]]] = []
    waiting = iter(roots)
    while True:
        for node in waiting:
            if (key := id(node)) not in seen:
                seen[key] = node
                if children := below(node):
                    stack.append((node, children, waiting))
                    waiting = iter(children)
                    break
                yield node, children
        else:
            if not stack:
                return
            node, children, waiting = stack.pop()
            yield node, children


def fold(root: Tree, combine: Callable[[Any, list[R]], R], *, below: Below = _children) -> R:
    """Compute a value for each node from its children's values, and return the root's.

    >>> from loopfold.adt import OpCall, Var
    >>> x = Var("i")
    >>> for _ in range(60):
    ...     x = OpCall("add", (x, x))
    >>> fold(x, lambda node, leaves: sum(leaves) or 1) == 2**60
    True
    """
    values: dict[int, R] = {}
    for node, children in _visit((root,), below):
        parts = [values[id(child)] for child in children] if children else []
        values[id(node)] = combine(node, parts)
    return values[id(root)]


def with_children(node: T, children: Sequence[Any]) -> T:
    """`node.rebuild(children)`, or the node itself where the children are its own."""
    own = node.children()
    if len(own) == len(children) and all(map(is_, own, children)):
        return node
    return cast(T, node.rebuild(children))


def transform(root: T, replace: Callable[[Any], Any]) -> T:
    """Rebuild from the leaves up, passing each node through `replace`, where None keeps it."""

    def step(node: Tree, children: list[Any]) -> Any:
        rebuilt = with_children(node, children)
        replacement = replace(rebuilt)
        return rebuilt if replacement is None else replacement

    return cast(T, fold(root, step))
