"""The chain rule inside one expression."""

from collections import defaultdict
from collections.abc import Collection
from functools import reduce
from typing import NamedTuple

from loopfold.adt import OPERATORS, Const, Expr, If, Load, OpCall, Stmt, Tensor, cast, fold
from loopfold.adt.index import TRUE, all_of, chained, operands_of
from loopfold.adt.notation import m
from loopfold.translators.analyses.accesses import operands_with_guards
from loopfold.translators.derivatives.activity import varying
from loopfold.translators.derivatives.nests import Indices, add_to


class Gain(NamedTuple):
    """What an adjoint gains. It may be evaluated only `when` the lazy operators around it allow."""

    when: Expr
    amount: Expr

    def or_zero(self, context: Expr = TRUE) -> Expr:
        """The amount, as an expression that is safe wherever a context holds."""
        zero = Const(0, self.amount.dtype)
        return self.amount if self.when is context else m.select(self.when, self.amount, zero)

    def added_to(self, adjoint: Tensor, at: Indices) -> Stmt:
        """The statement that adds it to an element of an adjoint."""
        addition = add_to(adjoint, at, self.amount)
        return addition if self.when is TRUE else If(self.when, [addition])


def pulled_back(
    root: Expr, y: Expr, adjoint: Expr, active: Collection[Tensor], may_be_idle: bool
) -> dict[Load, Gain]:
    """What each active Load gains from the root's adjoint. `y` is a way to get the root's value."""
    nodes = varying(root, active)
    gains: dict[Expr, list[Gain]] = defaultdict(list, {root: [Gain(TRUE, adjoint)]})
    found, wanted = {}, set(nodes)
    for node in (node for node in reversed(nodes) if node in gains):
        when, g = total = _sum(gains[node])
        if isinstance(node, Load):
            found[node] = total
        elif isinstance(node, OpCall) and (pullback := OPERATORS[node.op].pullback):
            amounts = pullback(m, g, y if node is root else node, *node.args)
            for (operand, guards), amount in zip(operands_with_guards(node), amounts, strict=True):
                if amount is not None and operand in wanted:
                    amount = nothing_from_zero(g, amount) if may_be_idle else amount
                    amount = cast(amount, operand.dtype)
                    gains[operand].append(Gain(all_of([when, *guards]), amount))
    return dict(reversed(found.items()))


def _sum(gains: list[Gain]) -> Gain:
    conditions = dict.fromkeys(gain.when for gain in gains)
    when = TRUE if TRUE in conditions else chained("or", conditions)
    return Gain(when, reduce(m.add, (gain.or_zero(when) for gain in gains)))


def nothing_from_zero(g: Expr, amount: Expr) -> Expr:
    """An amount that is in proportion to `g`, but 0 in place of the NaN that 0 * inf gives."""
    scaling = operands_of("where", "negative", "multiply", "divide")

    def is_safe(node: Expr, operands: list[bool]) -> bool:
        if operands and isinstance(node, OpCall):
            return all(operands[1:] if node.op == "where" else operands)
        return node is g or (isinstance(node, Const) and abs(node.value) < float("inf"))

    if fold(amount, is_safe, below=lambda node: () if node is g else scaling(node)):
        return amount
    # To test `g == 0` alone would lose the second derivative there.
    return m.where(m.isnan(amount), m.where(m.equal(g, 0), 0, amount), amount)
