"""A user's own rules, and the two orders in which they can visit a program."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import update_wrapper
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pyrsistent import PVector
from returns.result import Result

from loopfold.adt import Body, Expr, Program, Refusal, Refused, Step, Stmt, postorder, transform
from loopfold.adt.tree import with_children
from loopfold.translators.rewrites.rewrite import Rewrite, checked
from loopfold.translators.strategies.combinators import (
    Combinator,
    Local,
    Strategy,
    is_local,
    most_growth,
    require_strategy,
    seq,
    size_of,
)


class Rule(Local):
    """A function on one node or statement list, as a rewrite."""

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.__name__ = self.__qualname__ = type(function).__name__
        update_wrapper(self, function)
        self.function = function
        self._wanted = _annotated_types(function)

    def __call__(self, program: Program) -> Result[Program, Refusal]:
        step = Step(self.__name__, proved=False)
        return checked(step, lambda verified: _visit(verified, self, "bottom_up"), program)

    def __repr__(self) -> str:
        return self.__name__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rule) and other.function == self.function

    def __hash__(self) -> int:
        return hash(self.function)

    def __reduce__(self) -> Any:
        # Used as a decorator, it has taken the name under which pickle would look for the function.
        module = inspect.getmodule(self.function)
        is_decorator = getattr(module, self.__qualname__, None) is self
        return self.__qualname__ if is_decorator else (Rule, (self.function,))

    def at(self, node: Any) -> Any:
        views = [node]
        if isinstance(node, Body):
            views = [list(node.statements), tuple(node.statements), node.statements, node]
        for view in views:
            if isinstance(view, self._wanted):
                found = self.function(view)
                new = node if found is None else self._in_place_of(node, found)
                return None if new is node else new
        return None

    def _in_place_of(self, old: Any, new: Any) -> Any:
        if isinstance(old, Expr):
            if isinstance(new, Expr) and new.dtype is old.dtype:
                return new
            gave = f"the {new.dtype} `{new}`" if isinstance(new, Expr) else repr(new)
            raise Refused(f"rule {self} gave {gave} in place of the {old.dtype} `{old}`")
        if isinstance(new, Stmt) and isinstance(old, Stmt):
            return new
        listed = new if isinstance(new, Sequence | PVector) else [new]
        if all(isinstance(statement, Stmt | Body) for statement in listed):
            return Body(listed)
        raise Refused(f"rule {self} gave {new!r} in place of statements")


def _annotated_types(function: Callable[[Any], Any]) -> tuple[type, ...]:
    """The classes that a function's parameter is declared to have: any, if that cannot be told."""
    try:
        declared = next(iter(inspect.signature(function, eval_str=True).parameters.values()))
    except NameError:
        return (object,)
    except StopIteration:
        raise TypeError("a rule takes one node or statement list") from None
    hint = declared.annotation
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    classes = tuple(get_origin(option) or option for option in options)
    known = all(isinstance(c, type) and c not in (declared.empty, Any) for c in classes)
    return classes if known else (object,)


def rule(function: Callable[[Any], Any]) -> Rule:
    """Make a rewrite of a function that returns a node's replacement, or None to leave it.

    The function sees each expression, statement and statement list, or only the kind that its
    parameter is annotated with. A statement may become a list of statements. Called on a program,
    the rule is applied everywhere, from the leaves up. Its result is verified as well-formed, and
    the history marks it as not proved: test it with `loopfold.testing.assert_equivalent`.

    >>> from loopfold.adt import Expr, OpCall
    >>> @lf.rule
    ... def drop_double_negation(node: Expr) -> Expr | None:
    ...     match node:
    ...         case OpCall("negative", (OpCall("negative", (x,)),)):
    ...             return x
    ...     return None
    >>> p = lf.parse("def f(x: f32, y: Out[f32]): y[()] = -(-x)").unwrap()
    >>> print(drop_double_negation(p).unwrap())
    def f(x: f32, y: Out[f32]):
        y[()] = x
    """
    return Rule(function)


@dataclass(frozen=True, repr=False)
class Traversal(Rewrite):
    """Rules applied once at every node of a program, in one step of its history."""

    order: str
    rules: Local

    def __call__(self, program: Program) -> Result[Program, Refusal]:
        step = Step(self.order, (_spelled(self.rules),), proved=False)
        return checked(step, lambda verified: _visit(verified, self.rules, self.order), program)

    def __repr__(self) -> str:
        return f"{self.order}({self.rules!r})"


def top_down(rules: Strategy) -> Rewrite:
    """Apply rules at each node, and then inside whatever took its place.

    Within it, `seq`, `choice`, `attempt` and `repeat` act on one node at a time, where a rule that
    does not match counts as refusing. Any other rewrite has one place to act, the whole program.
    """
    return _traversal("top_down", rules)


def bottom_up(rules: Strategy) -> Rewrite:
    """Apply rules inside each node, and then at the node. Otherwise like `top_down`."""
    return _traversal("bottom_up", rules)


def _traversal(order: str, strategy: Strategy) -> Rewrite:
    require_strategy(strategy, order)
    if isinstance(strategy, Local) and is_local(strategy):
        return Traversal(order, strategy)
    if isinstance(strategy, Combinator):
        return replace(strategy, parts=tuple(_traversal(order, part) for part in strategy.parts))
    return strategy if isinstance(strategy, Rewrite) else seq(strategy)


def _spelled(rules: Local) -> Hashable:
    """A rule's name, or a combinator's name and parts."""
    if isinstance(rules, Combinator):
        return (rules.name, *map(_spelled, rules.parts))
    return repr(rules)


def _visit(program: Program, rules: Local, order: str) -> Program:
    body = Body(program.body)
    new = transform(body, rules.at) if order == "bottom_up" else _from_the_top(body, rules)
    return program.with_body(new.statements)


def _from_the_top(root: Body, rules: Local) -> Body:
    replaced: dict[Any, Any] = {}
    done: dict[Any, Any] = {}
    limit = most_growth(size_of(root))

    def below(node: Any) -> Sequence[Any]:
        if len(replaced) > limit:
            raise Refused("runaway growth: the rules keep matching inside what they have just made")
        replaced[node] = rules.at(node) or node
        children: Sequence[Any] = replaced[node].children()
        return children

    for node in postorder(root, below=below):
        # A node that turns up inside its own replacement is not done yet, and stays as it is there.
        children = [done.get(child, child) for child in replaced[node].children()]
        done[node] = with_children(replaced[node], children)
    return Body([done[root]])
