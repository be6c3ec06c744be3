"""Sizes while tracing: symbols with known values, and what the trace took for granted of them."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from loopfold.adt import OPERATORS, Const, Expr, OpCall, Refused, Var, fold, index
from loopfold.adt.intervals import (
    ANY_SIZE,
    LARGEST_SIZE,
    USUAL_SIZE,
    Interval,
    exact_intervals,
    loop_intervals,
)
from loopfold.tracing.formulas import conjunction
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.regions import where, within
from loopfold.translators.analyses.sites import Frames, Loop, loops_of, negation, variables_of
from loopfold.translators.analyses.variables import free_variables, loads_in

Shape = tuple[Expr, ...]
ZERO, ONE = Const(0), Const(1)
_TYPICAL = 3
"""What a size that varies is taken to be. It only ranks strides."""


class Uncapturable(Refused):
    """A refusal that unrolling a loop might avoid: the one at `site`, if that is known."""

    def __init__(self, reason: str, site: Hashable = None, is_shared: bool = False) -> None:
        super().__init__(reason)
        self.site, self.is_shared = site, is_shared
        """Whether the cause is a copy that the loop made of an array."""


class Varying(NamedTuple):
    """A number that only the kernel knows: a loop's variable, or the contents of a cell."""

    birth: int
    site: Hashable = None
    """The loop that makes it vary."""


class Symbols:
    """The symbolic sizes, integers and floats of one trace.

    Each has the value of the call being traced, so every question about one has an answer. An
    answer that other values would change is either kept as an assumption, or *pins* the symbol:
    the function is then traced again with a constant in its place.

    A number that *varies* has no such value. A claim about one is proved, or hoisted into an
    assumption about the symbols, or else left to the kernel as a *doubt*.
    """

    def __init__(self, doubt: Callable[[Expr], None], to_array: Callable[[Any], Any]) -> None:
        self.values: dict[Expr, Any] = {}
        self.pinned: set[Expr] = set()
        self.hidden: set[Expr] = set()
        """Those whose values may save a trace that fails."""
        self.integers: dict[Var, None] = {}
        """The symbols that were Python integers, and so may be negative."""
        self.sources: dict[Expr, tuple[Expr, ...]] = {}
        """For a symbol that each call computes from others, those others."""
        self.on_each_call: Callable[..., Any] | None = None
        """Gives `function(*numbers)` as a new symbol, where calls can compute one."""
        self.varying: dict[Expr, Varying] = {}
        self.ranges: dict[Expr, Interval] = {}
        """What the cells that hold Python integers may hold."""
        self.frames: Frames = ()
        """What is so at this point of the trace."""
        self._doubt, self.to_array = doubt, to_array
        self._premises: tuple[Expr, ...] = ()
        self._lowest: dict[Var, int] = {}
        self._highest: dict[Var, int] = {}
        self._other_facts: dict[Expr, None] = {}

    def varying_in(self, expr: Expr) -> list[Varying]:
        """The parts of a number that only the kernel knows."""
        parts = _symbols_in(expr) if self.varying else ()
        return [self.varying[part] for part in parts if part in self.varying]

    def varies(self, *exprs: Expr) -> bool:
        """Whether only the kernel knows any of these."""
        return any(map(self.varying_in, exprs))

    def value(self, size: Expr) -> Any:
        """What the size is in this call, for choices that do not change the result."""
        if isinstance(size, Const):
            return size.value
        if size not in self.values:
            self.values[size] = _TYPICAL if self.varies(size) else fold(size, self._evaluate)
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
        if parts := self.varying_in(size):
            site = next((part.site for part in sorted(parts, reverse=True) if part.site), None)
            raise Uncapturable("Python needs a number that only the kernel would know", site)
        for part in _symbols_in(size):
            for source in self.sources.get(part, ()):
                self.pin(source)
            self.pinned.update(() if part in self.sources else [part])
        return self.value(size)

    def at_least(self, a: Expr | int, b: Expr | int) -> bool:
        """Whether a >= b. The program will assume the same."""
        gap = index.subtract(a, b)
        if self.varies(gap):
            answer = self.decides(OpCall("greater_equal", (gap, ZERO)))
            return bool(self.pin(gap)) if answer is None else answer
        holds: bool = self.value(gap) >= 0
        self._assume_not_negative(gap if holds else index.subtract(-1, gap))
        return holds

    def is_lengthy(self, size: Expr) -> bool:
        """Whether an axis has a say in a layout, as one of a single element has not."""
        return self.varies(size) or self.at_least(size, 2)

    def equal(self, a: Expr, b: Expr) -> bool:
        """Whether a == b. A symbol that equals a constant by chance is pinned."""
        if a is b:
            return True
        gap = index.subtract(a, b)
        if self.varies(gap) or self.value(gap) or len(free_variables(gap)) > 1:
            return self.at_least(a, b) and self.at_least(b, a)
        self.pin(gap)
        return True

    def expect_equal(self, a: Expr, b: Expr) -> bool:
        """`equal`, where NumPy raises an error if they are not."""
        if not self.varies(index.subtract(a, b)):
            return self.equal(a, b)
        self.require(OpCall("equal", (a, b)))
        return True

    def expect_at_least(self, a: Expr | int, b: Expr | int) -> bool:
        """`at_least`, where NumPy raises an error if it is not."""
        if not self.varies(index.subtract(a, b)):
            return self.at_least(a, b)
        self.require(OpCall("greater_equal", (index.add(a), index.add(b))))
        return True

    def expect_within(self, number: Expr, limits: Interval) -> bool:
        """`expect_at_least`, at both ends of a range."""
        if not self.varies(number):
            low, high = max(limits.low, -(2**62)), min(limits.high, 2**62)
            return self.at_least(number, low) and self.at_least(high, number)
        if not self.stays_within(number, limits):
            self.require(OpCall("greater_equal", (number, Const(max(limits.low, -(2**63))))))
            self.require(OpCall("less_equal", (number, Const(min(limits.high, 2**63 - 1)))))
        return True

    def larger(self, a: Expr, b: Expr) -> Expr:
        """The larger of two sizes, as simply as what is known allows."""
        if not self.varies(a, b):
            return a if self.at_least(a, b) else b
        if self.holds(OpCall("greater_equal", (a, b))):
            return a
        return b if self.holds(OpCall("greater_equal", (b, a))) else OpCall("maximum", (a, b))

    def smaller(self, a: Expr, b: Expr) -> Expr:
        """The smaller."""
        larger = self.larger(b, a)
        return a if larger is b else b if larger is a else OpCall("minimum", (a, b))

    def require(self, claim: Expr) -> None:
        """Go on as if a claim held. If it does not, NumPy will run the call."""
        if not self.holds(claim):
            self._doubt(conjunction(*self._premises, negation(claim)))
            self.frames += (claim,)

    @contextmanager
    def assuming(self, premise: Expr) -> Iterator[None]:
        """A context for work whose result is used only where a condition holds."""
        frames, premises = self.frames, self._premises
        self.frames, self._premises = (*frames, premise), (*premises, premise)
        yield
        lets = (frame for frame in self.frames[len(frames) :] if isinstance(frame, Loop))
        self.frames, self._premises = (*frames, *lets), premises

    def decides(self, claim: Expr) -> bool | None:
        """Whether a claim holds each time that this point is reached, or never, or else None."""
        return True if self.holds(claim) else False if self.holds(negation(claim)) else None

    def proves(self, claim: Expr) -> bool:
        """Whether a claim follows from what is known already."""
        match claim:
            case Const(value):
                return bool(value)
            case _ if claim in self.frames:
                return True
            case OpCall("greater_equal", (a, Const(int(low)))) if self.range_of(a).low >= low:
                return True
        return not loads_in(claim) and proves((*self._facts(), *self.frames), claim)

    def holds(self, claim: Expr) -> bool:
        """`proves`, where the program may assume more of the symbols if this call bears it out."""
        if (proved := self.proves(claim)) or loads_in(claim):
            return proved
        broken = within(self.frames) & where(negation(claim))
        possible = index.all_of(broken.without(variables_of(self.frames)).conditions())
        if self.varies(possible) or self.value(possible):
            return False
        self._rule_out(possible)
        return True

    def _rule_out(self, untrue: Expr) -> None:
        match untrue:
            case OpCall("or", parts):
                for part in parts:
                    self._rule_out(part)
            case OpCall("and", parts):
                # A relation between symbols will serve more calls than a bound on one.
                false = (part for part in parts if not self.value(part))
                self._rule_out(max(false, key=lambda part: len(free_variables(part))))
            case OpCall("less_equal", (a, b)):
                self.at_least(b, a)
            case OpCall(relation, (a, b)):
                if self.at_least(a, b) and relation == "equal":
                    self.at_least(b, a)

    def range_of(self, number: Expr, size: Interval = ANY_SIZE) -> Interval:
        """What an integer may be, if its last operation does not wrap."""
        known = loop_intervals(loops_of(self.frames), self.ranges, size)
        return exact_intervals([number], known, size)[number]

    def stays_within(self, number: Expr, limits: Interval) -> bool:
        """Whether an integer does. The program may assume that no symbol is unusually large."""
        for size in (ANY_SIZE, USUAL_SIZE):
            low, high = self.range_of(number, size)
            if limits.low <= low and high <= limits.high:
                return size is ANY_SIZE or all(self.expect_within(n, size) for n in self.given())
        return False

    def given(self) -> list[Var]:
        """The integer symbols, whose values each call gives."""
        return [n for n in self.values if isinstance(n, Var) and n not in self.varying]

    def _facts(self) -> Frames:
        sizes = (n for n in self.given() if n not in self.integers)
        return (*(OpCall("greater_equal", (n, ZERO)) for n in sizes), *self.assumptions())

    def _assume_not_negative(self, size: Expr) -> None:
        parts = dict(index.terms(size))
        offset = parts.pop(ONE, 0)
        match list(parts.items()):
            case []:
                pass
            case [(Var() as symbol, factor)] if factor > 0:
                least = -LARGEST_SIZE if symbol in self.integers else 0
                if (bound := -(offset // factor)) > self._lowest.get(symbol, least):
                    self._lowest[symbol] = bound
            case [(Var() as symbol, factor)]:
                if (bound := offset // -factor) < self._highest.get(symbol, LARGEST_SIZE):
                    self._highest[symbol] = bound
            case _:
                self._other_facts[OpCall("greater_equal", (size, ZERO))] = None

    def assumptions(self) -> tuple[Expr, ...]:
        """The facts about sizes that the trace relied on."""
        return (
            *(OpCall("greater_equal", (n, Const(low))) for n, low in self._lowest.items()),
            *(OpCall("less_equal", (n, Const(high))) for n, high in self._highest.items()),
            *self._other_facts,
        )


def _symbols_in(expr: Expr) -> tuple[Expr, ...]:
    return (*free_variables(expr), *loads_in(expr))
