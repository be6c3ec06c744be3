"""A rule: a function that looks at one node, and returns its replacement or None."""

import inspect
from collections.abc import Callable, Hashable, Iterable
from functools import cache, partial, update_wrapper
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np
from returns.result import Result, Success

from loopfold.adt import Program, Step, Tree
from loopfold.adt.interning import strict_key
from loopfold.adt.tree import is_tree
from loopfold.translators.strategies.families import Classes, Context
from loopfold.translators.strategies.fingerprints import fingerprint_of
from loopfold.translators.strategies.progress import is_same
from loopfold.translators.strategies.strategy import NO_MATCH, Local, Outcome, Strategy, checked
from loopfold.translators.strategies.traversals import Traversal, bottom_up


class Rule(Local):
    """A function on one node, with the arguments of its other parameters, as a rewrite."""

    __name__: str
    __qualname__: str
    args: tuple[Hashable, ...] = ()

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = self.__qualname__ = type(function).__name__
        update_wrapper(self, function, updated=())
        self.function, self._fingerprint = function, cache(partial(fingerprint_of, function))
        self.wanted, others = _parameters_of(function)
        self.wants_context = others.pop("context", None) is not None
        self.parameters = others
        self.needs_arguments = any(each.default is each.empty for each in others.values())

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        """Given a tree, apply the rule everywhere. Given its arguments, give the rule with them."""
        if self.needs_arguments and args and isinstance(args[0], Program):
            raise TypeError(f"{self} has parameters; call it first, as in {self}(...)")
        is_one_tree = len(args) == 1 and not keywords and is_tree(args[0])
        if not self.needs_arguments and (is_one_tree or self.args or not self.parameters):
            return checked(self.step, Traversal(bottom_up, (self,)).on_root, *args, **keywords)
        bound = inspect.Signature([*self.parameters.values()]).bind(*args, **keywords)
        bound.apply_defaults()
        return self.given(bound.arguments.values())

    def given(self, args: Iterable[Any]) -> "Rule":
        """The same function, with an argument for each of its parameters."""
        given = object.__new__(Rule)
        vars(given).update(vars(self), args=tuple(map(frozen, args)))
        given.needs_arguments &= not given.args
        return given

    def at(self, context: Context) -> Strategy:
        keywords: dict[str, Any] = {"context": context} if self.wants_context else {}
        keywords.update(zip(self.parameters, self.args, strict=False))
        function = partial(self.function, **keywords) if keywords else self.function
        kinds = context.kinds_for(self.wanted)

        def apply(node: Any) -> Outcome:
            found = function(context.shown(node, self.wanted)) if isinstance(node, kinds) else None
            return NO_MATCH if found is None else self._outcome(node, found, context)

        return apply

    def _outcome(self, node: Any, found: Any, context: Context) -> Outcome:
        if isinstance(found, Result) and (found := found.value_or(None)) is None:
            return NO_MATCH
        new = context.fitted(node, found, self)
        return NO_MATCH if is_same(new, node) else Success(new)

    @property
    def fingerprint(self) -> str:
        """What tells it from another rule of its name. It is taken before the rule first runs."""
        return self._fingerprint()

    @property
    def step(self) -> Step:
        return Step(self.__name__, self.args, proved=False, fingerprints=(self.fingerprint,))

    def __repr__(self) -> str:
        return str(Step(self.__name__, self.args)) if self.args else self.__name__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rule):
            return False
        return other.function == self.function and strict_key(other.args) == strict_key(self.args)

    def __hash__(self) -> int:
        return hash(self.function)

    def __reduce__(self) -> Any:
        # Used as a decorator, it has taken the name under which pickle would look for the function.
        named = getattr(inspect.getmodule(self.function), self.__qualname__, None)
        if named is self:
            return self.__qualname__
        if isinstance(named, Rule) and named.function is self.function:
            return named.given, (self.args,)
        return (Rule(self.function).given, (self.args,)) if self.args else (Rule, (self.function,))


def frozen(argument: Any) -> Any:
    """An argument as it will come back from a schedule file."""
    if type(argument) in (list, tuple):
        return tuple(map(frozen, argument))
    return argument.item() if isinstance(argument, np.integer | np.float64 | np.str_) else argument


def _parameters_of(function: Callable[..., Any]) -> tuple[Classes, dict[str, inspect.Parameter]]:
    """The classes that the first parameter asks for, and the other parameters."""
    try:
        parameters = inspect.signature(function, eval_str=True).parameters
    except NameError:
        parameters = inspect.signature(function).parameters
    if not parameters:
        raise TypeError("a rule takes one node or statement list")
    node, *others = parameters.values()
    hint = node.annotation
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    classes = tuple(get_origin(option) or option for option in options)
    known = all(isinstance(c, type) and c not in (node.empty, Any, Tree) for c in classes)
    named = {p.name: p for p in others if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    return classes if known else (object,), named


def rule(function: Callable[..., Any]) -> Rule:
    """Make a rewrite of a function that returns a node's replacement, or None to leave it.

    The function sees each node, or only the kind that its first parameter is annotated with. In a
    program it sees statement lists too, and a statement may become a list of statements. A
    parameter named `context` gets what is known where the node stands. Any others are the rule's
    own: call the rule with their arguments first.

    Called on a tree, the rule is applied everywhere, from the leaves up. A program is then verified
    as well-formed, and its history marks the step as not proved: test it with
    `loopfold.testing.assert_equivalent`.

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
