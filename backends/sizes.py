"""Finding the values of a program's symbolic sizes from what is known of its arguments."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, assert_never

import numpy as np

from loopfold.adt import OPERATORS, Const, Expr, Load, OpCall, Refused, Var, fold, transform
from loopfold.adt.index import ONE, terms
from loopfold.translators.analyses.variables import free_variables


class Equation(NamedTuple):
    """A declared size or stride, and what an argument has there."""

    declared: Expr
    found: int
    source: str


def evaluate(expression: Expr, values: Mapping[Var, Any]) -> Any:
    """The value of an expression that reads no memory, at one point or at an array of them."""

    def combine(node: Expr, operands: list[Any]) -> Any:
        match node:
            case OpCall(op):
                return OPERATORS[op].function(*operands)
            case Const(value, dtype):
                return dtype.numpy.type(value)
            case Var():
                return np.int64(values[node])
            case Load(tensor):
                raise Refused(f"the iterations depend on the data in {tensor.name}")
        assert_never(node)

    with np.errstate(all="ignore"):
        return fold(expression, combine)


def value_of(expression: Expr, sizes: Mapping[Var, int]) -> Any:
    """The same at one point, as a Python number."""
    match expression:
        case Const(value):
            return value
        case Var():
            return sizes[expression]
    return evaluate(expression, sizes).item()


def values_of(expressions: Iterable[Expr], sizes: Mapping[Var, int]) -> tuple[int, ...]:
    """`value_of` each."""
    return tuple(value_of(expression, sizes) for expression in expressions)


def is_known(expression: Expr, sizes: Mapping[Var, int]) -> bool:
    """Whether every symbol of an expression has a value."""
    return all(var in sizes for var in free_variables(expression))


class Solution:
    """The sizes found so far, and where each came from."""

    def __init__(self, given: Iterable[tuple[Var, int]] = ()) -> None:
        self.sizes = dict(given)
        self.sources = dict.fromkeys(self.sizes, "as given")

    def solve(self, equations: Sequence[Equation]) -> None:
        """Take a size from each equation that is linear in the one symbol that it lacks.

        Bare symbols go first. Nothing is checked: the caller compares whole shapes afterwards.
        """
        pending = sorted(equations, key=lambda equation: not isinstance(equation.declared, Var))
        while (left := [e for e in pending if not self._settles(e)]) != pending:
            pending = left

    def _settles(self, equation: Equation) -> bool:
        if is_known(equation.declared, self.sizes):
            return True
        parts = dict(terms(transform(equation.declared, self._as_constant)))
        rest = equation.found - parts.pop(ONE, 0)
        match list(parts.items()):
            case [(Var() as var, factor)]:
                self.sizes[var] = rest // factor
                self.sources[var] = f"from {equation.source}"
                return True
        return False

    def _as_constant(self, node: Expr) -> Const | None:
        return Const(value_of(node, self.sizes), node.dtype) if is_known(node, self.sizes) else None

    def explain(self, expressions: Iterable[Expr]) -> str:
        """The symbols of some expressions with their values, such as ` (N=3 from A)`."""
        used = {var for expression in expressions for var in free_variables(expression)}
        known = [f"{v.name}={n} {self.sources[v]}" for v, n in self.sizes.items() if v in used]
        return f" ({', '.join(known)})" if known else ""
