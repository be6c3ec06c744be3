"""One source of decisions for the generators, be it Hypothesis or a seeded `random.Random`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Choices:
    """Decisions made from `below(n)`, a number under n. Zero always means the simplest."""

    below: Callable[[int], int]

    def among(self, options: Sequence[T]) -> T:
        """One of the options, which are listed simplest first."""
        return options[self.below(len(options))] if len(options) > 1 else options[0]

    def one_in(self, n: int) -> bool:
        """True about once in n times."""
        return self.below(n) == n - 1

    def shuffled(self, items: Sequence[T]) -> list[T]:
        """The items in some order."""
        left = list(items)
        return [left.pop(self.among(range(len(left)))) for _ in items]
