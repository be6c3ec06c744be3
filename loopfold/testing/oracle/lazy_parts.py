"""`lazy`, for chains of parts that are deeper than Python's stack."""

from collections.abc import Callable
from typing import Any

_DEEPEST_LAZY_PARTS = 50


class _TooDeep(Exception):
    """Carries a lazy part out to where the stack is short."""


class LazyParts:
    """The lazy parts of one run."""

    def __init__(self) -> None:
        self._depth = 0

    def lazy(self, compute: Callable[[], Any]) -> Callable[[], Any]:
        """A part that is computed when it is first asked for, and then remembered."""
        known: list[Any] = []

        def attempt() -> None:
            self._depth += 1
            try:
                known.append(compute())
            finally:
                self._depth -= 1

        def part() -> Any:
            if not known and self._depth == _DEEPEST_LAZY_PARTS:
                raise _TooDeep(attempt)
            if not known and self._depth:
                attempt()
            pending = [] if known else [attempt]
            while pending:  # Expressions have no effects, so one that was cut short can start over.
                try:
                    pending[-1]()
                    pending.pop()
                except _TooDeep as deeper:
                    pending.append(deeper.args[0])
            return known[0]

        return part
