"""Sizes while tracing: symbols with known values, and what the trace took for granted of them."""

from typing import Any

import numpy as np

from loopfold.adt import OPERATORS, Const, Expr, Load, OpCall, Var, fold, index, postorder

Shape = tuple[Expr, ...]
ZERO, ONE = Const(0), Const(1)


class Symbols:
    """The symbolic sizes and run-time floats of one trace.

    Each has the value of the call being traced, so every question about one has an answer. An
    answer that other values would change is either kept as an assumption, or *pins* the symbol:
    the function is then traced again with a constant in its place.
    """

    def __init__(self) -> None:
        self.values: dict[Expr, Any] = {}
        self.pinned: set[Expr] = set()
        self.hidden: set[Expr] = set()
        """Floats that became NumPy scalars. If the trace fails, their values may save it."""
        self.divisors: dict[Expr, None] = {}
        """Floats that Python divided by, and so must not be zero."""
        self._lowest: dict[Var, int] = {}
        self._highest: dict[Var, int] = {}
        self._other_facts: dict[Expr, None] = {}

    def value(self, size: Expr) -> Any:
        """What the size is in this call, for choices that do not change the result."""
        if isinstance(size, Const):
            return size.value
        if size not in self.values:
            self.values[size] = fold(size, self._evaluate)
        return self.values[size]

    def _evaluate(self, node: Expr, operands: list[Any]) -> Any:
        if isinstance(node, OpCall):
            with np.errstate(all="ignore"):
                return OPERATORS[node.op].function(*operands).item()
        return self.value(node)

    def concrete(self, shape: Shape) -> tuple[int, ...]:
        """`value` of each."""
        return tuple(map(self.value, shape))

    def pin(self, size: Expr) -> Any:
        """The value, which the result is about to depend on."""
        self.pinned.update(part for part in postorder(size) if isinstance(part, Var | Load))
        return self.value(size)

    def at_least(self, a: Expr | int, b: Expr | int) -> bool:
        """Whether a >= b. The program will assume the same."""
        gap = index.subtract(a, b)
        holds: bool = self.value(gap) >= 0
        self._assume_not_negative(gap if holds else index.subtract(-1, gap))
        return holds

    def equal(self, a: Expr, b: Expr) -> bool:
        """Whether a == b. Sizes that are equal by chance are pinned."""
        if a is b:
            return True
        if self.value(a) != self.value(b):
            return self.at_least(a, b) and self.at_least(b, a)
        self.pin(index.subtract(a, b))
        return True

    def _assume_not_negative(self, size: Expr) -> None:
        parts = dict(index.terms(size))
        offset = parts.pop(ONE, 0)
        match list(parts.items()):
            case []:
                pass
            case [(Var() as symbol, factor)] if factor > 0:
                self._lowest[symbol] = max(self._lowest.get(symbol, 0), -(offset // factor))
            case [(Var() as symbol, factor)]:
                bound = offset // -factor
                self._highest[symbol] = min(self._highest.get(symbol, bound), bound)
            case _:
                self._other_facts[OpCall("greater_equal", (size, ZERO))] = None

    def assumptions(self) -> tuple[Expr, ...]:
        """The facts about sizes that the trace relied on."""
        return (
            *(OpCall("greater_equal", (n, Const(low))) for n, low in self._lowest.items() if low),
            *(OpCall("less_equal", (n, Const(high))) for n, high in self._highest.items()),
            *self._other_facts,
        )
