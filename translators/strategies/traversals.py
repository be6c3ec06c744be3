"""Strategies that choose where in a tree another acts.

Each is the recursion that its law states. It is written as a generator, which yields where it would
call itself, so that depth is no limit and a shared node is rewritten once.
"""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

from returns.result import Success

from loopfold.adt import Program, Refused
from loopfold.adt.refusal import accepted
from loopfold.adt.tree import with_children
from loopfold.translators.strategies.combinators import Combination, at, leaves, seq
from loopfold.translators.strategies.families import Classes, Context, context_of, size_of
from loopfold.translators.strategies.progress import is_same, require_progress
from loopfold.translators.strategies.strategy import (
    NO_MATCH,
    Local,
    Outcome,
    Rewrite,
    Strategy,
    checked,
)

Descent = Generator[tuple["Visitor", Any], Any, Any]
"""Yields a node to rewrite in the same way, is sent what that became, and returns its own."""

_UNFINISHED = object()
_VISITS_A_CHECK = 512


class Visitor:
    """A strategy at work in one context, and what has become of the nodes there."""

    def __init__(self, traversal: "Traversal", context: Context, barren: Classes) -> None:
        self._traversal, self.context, self._barren = traversal, context, barren
        self.apply = at(traversal.parts[0], context)
        self.results: dict[int, tuple[Any, Any]] = {}

    def attempt(self, node: Any) -> Any:
        """What the strategy makes of a node, or the node itself."""
        return self.apply(node).value_or(node)

    def remember(self, node: Any, result: Any) -> None:
        """Settle what becomes of a node. Holding it keeps its id from being used again."""
        self.results[id(node)] = node, result

    def all(self, node: Any) -> Descent:
        """The node with each of its children rewritten."""
        done: list[Any] = []
        for child in node.children():
            is_barren = isinstance(child, self._barren)
            done.append(child if is_barren else (yield self._inside(node, done), child))
        return with_children(node, done) if done else node

    def one(self, node: Any) -> Descent:
        """The node with the first child rewritten that can be, or None."""
        children, passed = node.children(), list[Any]()
        for child in children:
            if (new := (yield self._inside(node, passed), child)) is not None:
                return with_children(node, [*passed, new, *children[len(passed) + 1 :]])
            passed.append(child)
        return None

    def _inside(self, node: Any, earlier: list[Any]) -> "Visitor":
        follows = self._traversal.wants_context
        context = self.context.inside(node, earlier) if follows else self.context
        return self if context is self.context else Visitor(self._traversal, context, self._barren)


class Traversal(Combination):
    """A strategy applied throughout a tree, in one step of its history."""

    def __call__(self, tree: Any) -> Outcome:
        (part,) = self.parts
        if all(_acts_on_nodes(leaf, tree) for leaf in leaves(self)):
            return checked(self.step, self.on_root, tree)
        if type(part) is Combination:
            return replace(part, parts=tuple(map(self.combinator, part.parts)))(tree)
        return seq(part)(tree)

    @cached_property
    def wants_context(self) -> bool:
        """Whether any of its rules asks where it stands."""
        return any(getattr(leaf, "wants_context", False) for leaf in leaves(self))

    def on_root(self, root: Any) -> Any:
        """The rewritten tree, unchecked. Raises Refused."""
        return accepted(self._descend(context_of(root), root))

    def at(self, context: Context) -> Strategy:
        return partial(self._descend, context)

    def _descend(self, context: Context, root: Any) -> Outcome:
        wanted = tuple(k for leaf in leaves(self) for k in getattr(leaf, "wanted", [object]))
        visitor = Visitor(self, context, context.barren_for(wanted))
        definition, size = self.combinator.definition, cache(partial(size_of, root))
        stack, result, visits = [(root, visitor, definition(root, visitor))], None, 0
        while stack:
            try:
                visitor, node = stack[-1][2].send(result)
            except StopIteration as finished:
                node, visitor, _ = stack.pop()
                visitor.remember(node, result := finished.value)
                if not isinstance(node, visitor.context.shared):
                    del visitor.results[id(node)]
                continue
            if (visits := visits + 1) % _VISITS_A_CHECK == 0:
                require_progress(size, len(stack), visits)
            if id(node) not in visitor.results:
                visitor.remember(node, _UNFINISHED)
                stack.append((node, visitor, definition(node, visitor)))
                result = None
            elif (result := visitor.results[id(node)][1]) is _UNFINISHED:
                raise Refused("a cycle: rewriting a node comes back to that node")
        return NO_MATCH if result is None else Success(result)


def _acts_on_nodes(leaf: Strategy, tree: Any) -> bool:
    """A built-in rewrite has one place to act, the whole tree. So has a function on programs."""
    return isinstance(leaf, Local) if isinstance(leaf, Rewrite) else not isinstance(tree, Program)


traversal: Callable[[Callable[[Any, Visitor], Descent]], Callable[[Strategy], Rewrite]]
traversal = Traversal.defined_by  # type: ignore[assignment]


@traversal
def bottom_up(node: Any, rules: Visitor) -> Descent:
    """Apply rules inside each node, and then at the node. Otherwise like `top_down`.

    Law: `bottom_up(s) = seq(all(bottom_up(s)), attempt(s))`
    """
    return rules.attempt((yield from rules.all(node)))


@traversal
def top_down(node: Any, rules: Visitor) -> Descent:
    """Apply rules at each node, and then inside whatever took its place.

    Law: `top_down(s) = seq(attempt(s), all(top_down(s)))`

    Within it, other strategies act on one node at a time, where a rule that does not match counts
    as refusing. A built-in rewrite has one place to act, the whole program.
    """
    rules.remember(node, node)  # Should it turn up in its own replacement, it stays as it is there.
    return (yield from rules.all(rules.attempt(node)))


@traversal
def once(node: Any, rules: Visitor) -> Descent:
    """Apply rules at the first node that they match, from the top and the left, or else refuse.

    Law: `once(s) = choice(s, one(once(s)))`
    """
    new = rules.apply(node).value_or(None)
    return (yield from rules.one(node)) if new is None else new


@traversal
def innermost(node: Any, rules: Visitor) -> Descent:
    """Apply rules from the leaves up until they match nowhere, or refuse if they never stop.

    Law: `innermost(s) = seq(all(innermost(s)), attempt(seq(s, innermost(s))))`
    """
    node = yield from rules.all(node)
    new = rules.attempt(node)
    if not is_same(new, node):
        return (yield rules, new)
    if isinstance(node, rules.context.shared):
        rules.remember(node, node)  # It is likely to be part of what takes its parent's place.
    return node
