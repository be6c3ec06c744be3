"""A strategy is a function from a tree to a Result: a new tree, or the reason why there is none."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, overload

from returns.result import Result, Success

from loopfold.adt import Program, Refusal, Refused, Step
from loopfold.adt.refusal import Failure, refusing
from loopfold.adt.tree import is_tree
from loopfold.translators.strategies.families import Context, recorded, verified

Outcome = Result[Any, Refusal]
Strategy = Callable[[Any], Outcome]
Change = Callable[[Any], Any]

NO_MATCH: Outcome = Failure(Refusal(reason="no rule matches"))
"""Most rules fail at most nodes, so they all share one refusal."""


class Rewrite(ABC):
    """A strategy that is a value: it compares, prints and pickles."""

    @overload
    def __call__(self, tree: Program, /) -> Result[Program, Refusal]: ...
    @overload
    def __call__(self, tree: Any, /) -> Result[Any, Refusal]: ...
    @abstractmethod
    def __call__(self, tree: Any, /) -> Result[Any, Refusal]:
        """Apply the rewrite. The tree given is never changed."""


class Local(Rewrite):
    """A rewrite that a traversal can apply at one node, provided that its parts are such too."""

    @abstractmethod
    def at(self, context: Context) -> Strategy:
        """The rewrite as it acts on a node that stands there. Refused, if raised, ends all."""

    @property
    @abstractmethod
    def step(self) -> Step:
        """How a history records it."""


def checked(step: Step, change: Change, tree: Any, check: Change = verified) -> Outcome:
    """Make a change between two checks of the tree, and record it or sign its refusal."""
    try:
        return Success(recorded(tree, step, check(change(check(tree)))))
    except Refused as refused:
        return Failure(replace(refused.refusal, step=str(step)))


_verified = refusing(verified)


def guarded(strategy: Strategy) -> Strategy:
    """A strategy whose results can be trusted, as those of a plain function cannot."""

    def checking(tree: Any) -> Outcome:
        result = strategy(tree)
        if not isinstance(result, Result):
            name = getattr(strategy, "__name__", strategy)
            raise TypeError(f"{name} must return a Result, not {type(result).__name__}")
        return result.lash(_as_refusal).bind(_verified)

    return strategy if isinstance(strategy, Rewrite) else checking


def _as_refusal(cause: object) -> Outcome:
    return Failure(cause if isinstance(cause, Refusal) else Refusal(reason=str(cause)))


def require_strategy(given: Any, user: str) -> None:
    """Raise TypeError unless something can be applied to a tree."""
    if getattr(given, "needs_arguments", False):
        raise TypeError(f"{user} takes rewrites; call it first, as in {given.__name__}(...)")
    if not callable(given) or is_tree(given):
        raise TypeError(f"{user} takes rewrites, not {type(given).__name__}")
