"""What a family of trees may add to rewriting. Each default here suits any tree.

Loop programs register their own in `rewrites/context.py`.
"""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any, ClassVar, Self

from loopfold.adt import Refused, Step, postorder
from loopfold.adt.tree import is_tree

Classes = tuple[type, ...]


class Context:
    """Where a node stands. For a tree in general, nothing is known there."""

    shared: ClassVar[Any] = object
    """The nodes for which one rewriting stands for every use."""

    def inside(self, node: Any, earlier: Sequence[Any]) -> Self:
        """Where the child of a node stands that comes after the `earlier` ones."""
        return self

    def kinds_for(self, wanted: Classes) -> Classes:
        """The classes of node that are shown to a rule which asks for these classes."""
        return wanted

    def barren_for(self, wanted: Classes) -> Classes:
        """The classes of node in which such a rule finds nothing, at any depth."""
        return ()

    def shown(self, node: Any, wanted: Classes) -> Any:
        """A node in the form that the rule asks for."""
        return node

    def fitted(self, old: Any, new: Any, rule: object) -> Any:
        """What a rule gave for a node, as a node that can take its place. Raises Refused."""
        if not is_tree(new):
            raise Refused(f"rule {rule} gave {new!r}, which is not a tree")
        return new


@singledispatch
def context_of(tree: object) -> Context:
    """Where the root of a tree stands."""
    return Context()


@singledispatch
def verified(tree: Any) -> Any:
    """The tree, if it is well-formed. Raises Refused."""
    if not is_tree(tree):
        raise Refused(f"expected a Program or another tree, not {type(tree).__name__}")
    return tree


@singledispatch
def recorded(before: object, step: Step, after: Any) -> Any:
    """The tree that a step made, with the step in its history if it keeps one."""
    return after


@singledispatch
def size_of(tree: Any) -> int:
    """The root, and the children of each distinct node."""
    return 1 + sum(len(node.children()) for node in postorder(tree))
