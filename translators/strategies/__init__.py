"""Rules and strategies, for any family of trees."""

from loopfold.translators.strategies.combinators import attempt, choice, repeat, seq
from loopfold.translators.strategies.rules import rule
from loopfold.translators.strategies.traversals import bottom_up, innermost, once, top_down

__all__ = [
    "attempt",
    "bottom_up",
    "choice",
    "innermost",
    "once",
    "repeat",
    "rule",
    "seq",
    "top_down",
]
