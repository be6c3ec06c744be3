"""Strategies made of others: `seq`, `choice`, `attempt` and `repeat`.

Each is defined once, over plain functions. Those functions act on a whole tree, or within a
traversal on one node, and the definition cannot tell which.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from inspect import signature
from typing import Any, Concatenate, ParamSpec

from returns.pipeline import is_successful
from returns.result import Success

from loopfold.adt import Refusal, Refused, Step
from loopfold.adt.refusal import Failure
from loopfold.translators.strategies.families import Context, verified
from loopfold.translators.strategies.progress import is_same, settled
from loopfold.translators.strategies.strategy import (
    NO_MATCH,
    Local,
    Outcome,
    Rewrite,
    Strategy,
    guarded,
    require_strategy,
)

P = ParamSpec("P")


@dataclass(frozen=True, repr=False)
class Combination(Local):
    """A combinator and its parts, as a value."""

    combinator: Any
    parts: tuple[Any, ...]

    def __call__(self, tree: Any) -> Outcome:
        try:
            result: Outcome = self.combinator.definition(verified(tree), *map(guarded, self.parts))
        except Refused as refused:
            result = Failure(refused.refusal)
        return result.alt(lambda refusal: replace(refusal, step=refusal.step or repr(self)))

    def __repr__(self) -> str:
        return f"{self.combinator.__name__}({', '.join(map(repr, self.parts))})"

    def at(self, context: Context) -> Strategy:
        definition, parts = self.combinator.definition, [at(p, context) for p in self.parts]
        return lambda node: definition(node, *parts)

    @property
    def step(self) -> Step:
        parts = [each.step if isinstance(each, Local) else Step(repr(each)) for each in self.parts]
        fingerprints = tuple(digest for part in parts for digest in part.fingerprints)
        return Step(self.combinator.__name__, tuple(parts), proved=False, fingerprints=fingerprints)

    @classmethod
    def defined_by(cls, definition: Callable[Concatenate[Any, P], Any]) -> Callable[P, Rewrite]:
        """Make a combinator of a function that takes a tree and then strategies."""
        _, *parameters = signature(definition).parameters.values()
        public = signature(definition).replace(parameters=parameters, return_annotation=Rewrite)

        @wraps(definition)
        def combine(*args: P.args, **keywords: P.kwargs) -> Rewrite:
            parts = public.bind(*args, **keywords).args
            for part in parts:
                require_strategy(part, definition.__name__)
            return cls(combine, parts)

        vars(combine).update(definition=definition, __signature__=public)
        return combine


def leaves(strategy: Strategy) -> list[Any]:
    """The rules and other strategies that one is made of."""
    if not isinstance(strategy, Combination):
        return [strategy]
    return [leaf for part in strategy.parts for leaf in leaves(part)]


def at(strategy: Strategy, context: Context) -> Strategy:
    """A strategy as it acts on one node."""
    return strategy.at(context) if isinstance(strategy, Local) else guarded(strategy)


combinator = Combination.defined_by


@combinator
def seq(tree: Any, *rewrites: Strategy) -> Outcome:
    """Each rewrite in turn. The first refusal is that of the whole.

    Law: `seq(a, b)(t) = a(t).bind(b)`

    >>> lf.seq(lf.split("i", 4), lf.attempt(lf.vectorize("i_i")))
    seq(split('i', 4), attempt(vectorize('i_i')))
    """
    result: Outcome = Success(tree)
    for rewrite in rewrites:
        result = result.bind(rewrite)
    return result


@combinator
def attempt(tree: Any, rewrite: Strategy) -> Outcome:
    """The rewrite if it succeeds, and no change if it refuses.

    Law: `attempt(a) = choice(a, seq())`
    """
    return Success(rewrite(tree).value_or(tree))


@combinator
def repeat(tree: Any, rewrite: Strategy) -> Outcome:
    """The rewrite again and again, until it refuses or changes nothing.

    Law: `repeat(a) = attempt(seq(a, repeat(a)))`

    Refuses if it comes back to an earlier tree, keeps growing the tree, or never settles.
    """
    return Success(settled(tree, lambda last: rewrite(last).value_or(last)))


@combinator
def choice(tree: Any, *rewrites: Strategy) -> Outcome:
    """The first rewrite that succeeds, passing over a rule that matches nowhere.

    Law: `choice(a, b)(t) = a(t).lash(lambda _: b(t))`
    """
    passed_over = []
    for rewrite in rewrites:
        if (result := rewrite(tree)) is not NO_MATCH:
            if is_successful(result) and not _matched_nowhere(rewrite, tree, result.unwrap()):
                return result
            passed_over.append(result)
    if any(map(is_successful, passed_over)):
        return Success(tree)
    reasons = "".join(f"\n  {result.failure()}" for result in passed_over)
    return Failure(Refusal(reason=f"every option was refused{reasons}")) if reasons else NO_MATCH


def _matched_nowhere(strategy: Strategy, before: Any, after: Any) -> bool:
    """On a whole tree rules always succeed, so there a lack of change stands for a refusal."""
    return all(isinstance(leaf, Local) for leaf in leaves(strategy)) and is_same(before, after)
