"""How far regrouping may move a float reduction: the interval that holds it in every order."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from loopfold.adt import Load, OpCall, Program, Store, postorder
from loopfold.testing.intervals import (
    Interval,
    around,
    at_the_ends,
    limits_of,
    radius_of,
    unknown,
    value_of,
)
from loopfold.testing.oracle.vocabulary import fma

_GRID = 256  # Multiples of 1/256 add up exactly, in any order, until their sum grows large.


class _Tally(NamedTuple):
    """What bounds the rounding of a sum or a product, whatever the order of its terms."""

    op: str
    terms: int
    largest: float
    """No partial result is larger."""
    inherited: float
    """The doubt in the terms themselves: absolute in a sum, relative in a product."""
    smallest: float = 1.0
    """No partial product is smaller, unless it is zero."""
    on_grid: bool = False


def reductions(program: Program, may_fuse: bool) -> dict[Store, Callable[..., Any]]:
    """Each store that folds a float into an element, with what to run in place of its operator."""
    ways: dict[str, Callable[..., Any]] = {
        "add": partial(_summed, fusable=may_fuse),
        "multiply": _multiplied,
        "maximum": partial(_extreme, np.maximum),
        "minimum": partial(_extreme, np.minimum),
    }
    found = {}
    for node in postorder(program):
        match node:
            case Store(_, _, OpCall("unordered", (OpCall("fma", (a, b, total)),))):
                operands, way = (total, a * b), _fused
            case Store(_, _, OpCall("subtract", (left, right))):
                operands, way = (left, -right), partial(_subtracted, fusable=may_fuse)
            case Store(_, _, OpCall(op, (left, right))) if op in ways:
                operands, way = (left, right), ways[op]
            case _:
                continue
        element, others = Load(node.tensor, node.indices), list(operands)
        is_complex_sum = element.dtype.kind == "c" and way is ways["add"]
        if (element.dtype.kind == "f" or is_complex_sum) and element in others:
            others.remove(element)
            loads = (part for part in postorder(*others, *node.indices) if type(part) is Load)
            if all(load.tensor != node.tensor for load in loads):
                found[node] = way
    return found


def _extreme(function: np.ufunc, left: Any, right: Any) -> Any:
    """The order shows only in which of two zeros is kept."""
    a, b = value_of(left), value_of(right)
    if a == 0 == b and np.signbit(a) != np.signbit(b) and not radius_of(left) + radius_of(right):
        return around(function(a, b), limits_of(a.dtype)[1])
    return at_the_ends(function, left, right)


def _summed(left: Any, right: Any, fusable: bool, value: Any = None) -> Interval:
    value = value_of(left) + value_of(right) if value is None else value
    a, b = _as_sum(left, fusable), _as_sum(right, fusable)
    terms, largest = max(a.terms, b.terms) + bool(a.terms and b.terms), a.largest + b.largest
    on_grid = a.on_grid and b.on_grid
    tally = _Tally("add", terms, largest, a.inherited + b.inherited, 1.0, on_grid)
    epsilon, tiny, most = limits_of(value.dtype)
    has_half_a_value = value.dtype.kind == "c" and not np.isfinite(value)
    if has_half_a_value or not largest + tally.inherited < most / 2:
        return unknown(value, tally)
    is_exact = terms <= 2 or (on_grid and largest * _GRID * epsilon < 1)
    # A term on the grid may still be a rounded product, which fusing would leave unrounded.
    roundings = min(terms, 2) * (fusable or tally.inherited > 0) if is_exact else terms
    radius = tally.inherited + roundings * epsilon * (largest + tally.inherited + tiny)
    return around(value, radius, tally)


def _subtracted(total: Any, term: Any, fusable: bool) -> Interval:
    return _summed(total, -term, fusable)


def _as_sum(number: Any, fusable: bool) -> _Tally:
    if isinstance(tally := getattr(number, "tally", None), _Tally) and tally.op == "add":
        return tally
    value, radius = complex(value_of(number)), radius_of(number)
    # An infinite term gives the same in any order, unless it is a product that overflowed.
    parts = [x for x in (value.real, value.imag) if math.isfinite(x) or (fusable and x == x)]
    size = sum(map(abs, parts))
    on_grid = not radius and all((part * _GRID).is_integer() for part in parts)
    return _Tally("add", int(size + radius > 0), size, radius, 1.0, on_grid)


def _fused(a: Any, b: Any, total: Any) -> Interval:
    return _summed(total, a * b, True, fma(value_of(a), value_of(b), value_of(total)))


def _multiplied(left: Any, right: Any) -> Interval:
    value, a, b = value_of(left) * value_of(right), _as_product(left), _as_product(right)
    terms, inherited = a.terms + b.terms, (1 + a.inherited) * (1 + b.inherited) - 1
    tally = _Tally("multiply", terms, a.largest * b.largest, inherited, a.smallest * b.smallest)
    epsilon, tiny, most = limits_of(value.dtype)
    if terms <= 2 and not (radius_of(left) or radius_of(right)):
        return around(value, 0.0, tally)
    if not (2 * tiny < tally.smallest and tally.largest < most / 2 and inherited < 0.5):
        return unknown(value, tally)
    radius = abs(float(value)) * (inherited + 2 * terms * epsilon)
    return around(value, radius, tally)


def _as_product(number: Any) -> _Tally:
    if isinstance(tally := getattr(number, "tally", None), _Tally) and tally.op == "multiply":
        return tally
    size, radius = abs(float(value_of(number))), radius_of(number)
    if not size > 0:
        return _Tally("multiply", 1, 1.0, math.inf if radius else 0.0)
    return _Tally("multiply", int(size != 1), max(size, 1.0), radius / size, min(size, 1.0))
