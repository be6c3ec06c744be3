"""Which parts of an expression a lazy operator can skip.

Once the checks are in, evaluating an arm that is not chosen does no harm, so laziness is only a
matter of speed. Each node is evaluated once: inside an arm if nothing else uses it, else before.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from loopfold.adt import OPERATORS, Const, Expr, Load, OpCall, postorder
from loopfold.adt.memo import memoized
from loopfold.translators.lowering.work import cost_of

_WORTH_A_BRANCH = 20  # The cost of the cheapest elementary function.
_DEEPEST = 8

Arm = tuple[OpCall, int]
"""A lazy operator, and the position of one of its operands."""


class Plan(NamedTuple):
    """Nodes in the order to evaluate them."""

    always: Sequence[Expr]
    arms: Mapping[Arm, Sequence[Expr]]
    """The nodes that only one costly arm needs."""


def as_guarded_load(node: Expr) -> tuple[Expr, Load, Const] | None:
    """The parts of `T[i] if condition else 0`: the one form in which a load must not run early."""
    match node:
        case OpCall("select", (condition, Load() as load, Const() as otherwise)):
            return condition, load, otherwise
    return None


def operands(node: Expr) -> tuple[Expr, ...]:
    """What is evaluated before a node."""
    guarded = as_guarded_load(node)
    return (guarded[0], *guarded[1].indices) if guarded else node.children()


@memoized
def plan_evaluation(roots: tuple[Expr, ...]) -> Plan:
    """The order in which to evaluate some expressions."""
    nodes = list(postorder(*roots, below=operands))
    lazy = {
        n
        for n in nodes
        if isinstance(n, OpCall) and OPERATORS[n.op].lazy and not as_guarded_load(n)
    }
    if not lazy:
        return Plan(nodes, {})

    within: dict[Expr, tuple[Arm, ...]] = dict.fromkeys(roots, ())
    costs: dict[Arm, int] = {}
    for node in reversed(nodes):
        for arm in within[node]:
            costs[arm] = costs.get(arm, 0) + cost_of(node)
        for position, child in enumerate(operands(node)):
            path = within[node]
            if position and isinstance(node, OpCall) and node in lazy and len(path) < _DEEPEST:
                path = (*path, (node, position))
            within[child] = _common_start(within.get(child, path), path)

    plan = Plan(always := list[Expr](), arms := dict[Arm, list[Expr]]())
    for node in nodes:
        costly = [arm for arm in within[node] if costs[arm] >= _WORTH_A_BRANCH]
        (arms.setdefault(costly[-1], []) if costly else always).append(node)
    return plan


def _common_start(a: tuple[Arm, ...], b: tuple[Arm, ...]) -> tuple[Arm, ...]:
    length = min(len(a), len(b))
    return a[: next((at for at in range(length) if a[at] != b[at]), length)]
