"""Rewrites made of other rewrites, a user's own rules, and schedules as JSON."""

from loopfold.translators.strategies.combinators import attempt, choice, repeat, seq
from loopfold.translators.strategies.rules import bottom_up, rule, top_down
from loopfold.translators.strategies.schedule_files import dump_schedule, load_schedule

__all__ = [
    "attempt",
    "bottom_up",
    "choice",
    "dump_schedule",
    "load_schedule",
    "repeat",
    "rule",
    "seq",
    "top_down",
]
