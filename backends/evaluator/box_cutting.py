"""Cutting a box where its affine conditions change, so that most lanes need no mask.

A tail guard or the edge of a stencil then costs a few slices, and no gather.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from loopfold.adt import Const, DType, Expr, OpCall, Var, postorder
from loopfold.adt.index import FALSE, TRUE
from loopfold.adt.memo import memoized
from loopfold.backends.evaluator import affine
from loopfold.backends.evaluator.affine import COMPARISONS, Affine
from loopfold.backends.evaluator.lanes import Lanes
from loopfold.translators.analyses.variables import replaced

Roots = tuple[Expr, ...]
_MOST_CUTS = 64  # Each piece evaluates the whole statement again.


def affine_values(roots: Roots, lanes: Lanes) -> dict[Expr, Any]:
    """The parts of some expressions that are affine or settled throughout the box."""
    values: dict[Expr, Any] = {}
    for node in _index_arithmetic(roots):
        match node:
            case Const(value):
                values[node] = value
            case Var() if affine.is_index(lanes.variables[node]):
                values[node] = lanes.variables[node]
            case OpCall(op, args) if all(arg in values for arg in args):
                result = affine.apply(op, [values[arg] for arg in args], lanes.box)
                if result is not None:
                    values[node] = result
    return values


@memoized
def _index_arithmetic(roots: Roots) -> tuple[Expr, ...]:
    """The nodes that are computed from i64 constants and variables alone."""
    found: dict[Expr, None] = {}
    for node in postorder(*roots):
        match node:
            case Var() | Const(_, DType.I64):
                found[node] = None
            case OpCall(_, args) if all(a in found and a.dtype is DType.I64 for a in args):
                found[node] = None
    return tuple(found)


@memoized
def _boundaries(roots: Roots) -> tuple[OpCall, ...]:
    calls = (node for node in _index_arithmetic(roots) if isinstance(node, OpCall))
    return tuple(call for call in calls if call.op in (*COMPARISONS, "minimum", "maximum"))


def pieces(roots: Roots, lanes: Lanes, breadth: int = 1) -> Iterator[tuple[Roots, Lanes]]:
    """Parts of the lanes, each with the expressions less the conditions that it settles.

    Each lane stands for `breadth` of them, where the expressions govern inner loops.
    """
    pending, cuts = [(roots, lanes)], 0
    while pending:
        roots, lanes = pending.pop()
        small = lanes.volume * breadth < lanes.machine.limits.worth_cutting
        if small or not lanes.box or not _boundaries(roots):
            yield roots, lanes
            continue
        values = affine_values(roots, lanes)
        tests = (node for node in _boundaries(roots) if node.op in COMPARISONS)
        roots = _pruned(roots, tuple((t, bool(values[t])) for t in tests if t in values))
        if cuts < _MOST_CUTS and (cut := _find_cut(roots, values, lanes)):
            pending += [(roots, part) for part in reversed(lanes.cut(*cut))]
            cuts += 1
        else:
            yield roots, lanes


def _find_cut(roots: Roots, values: Mapping[Expr, Any], lanes: Lanes) -> tuple[int, int] | None:
    for node in _boundaries(roots):
        if node in values or not all(arg in values for arg in node.args):
            continue
        gap = affine.plus(values[node.args[0]], values[node.args[1]], -1)
        holds = COMPARISONS.get(node.op, {-1})
        for edge in (0, 1):
            if isinstance(gap, Affine) and (edge - 1 in holds) != (edge in holds):
                shifted = Affine(gap.base - edge, gap.steps)
                if cut := affine.decided_slab(shifted, lanes.box):
                    return cut
    return None


@memoized
def _pruned(roots: Roots, settled: tuple[tuple[Expr, bool], ...]) -> Roots:
    """The expressions without the arms that the settled conditions leave unevaluated."""
    known = {test: TRUE if holds else FALSE for test, holds in settled}
    return tuple(replaced(root, known, lambda _, new: _folded(new)) for root in roots)


def _folded(node: Expr) -> Expr:
    match node:
        case OpCall("select", (Const(holds), a, b)):
            return a if holds else b
        case OpCall("and", (Const(holds), other)):
            return other if holds else FALSE
        case OpCall("or", (Const(holds), other)):
            return TRUE if holds else other
        case OpCall("logical_not", (Const(holds),)):
            return FALSE if holds else TRUE
    return node
