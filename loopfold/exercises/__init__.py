"""The checkers of the notebooks' exercises."""

from loopfold.exercises.checking import Verdict, check

__all__ = ["Verdict", "check"]
