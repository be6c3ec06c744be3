"""Reducing an array along some of its axes."""

from collections.abc import Iterable
from typing import Any

from loopfold.adt.complex_functions import from_parts
from loopfold.backends.evaluator.expressions import function_of

_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}
_LONGEST_PLAIN_SUM = 64


def fold_axes(op: str, terms: Any, axes: Iterable[int], xp: Any) -> Any:
    """`terms` reduced by an operator, with a length of 1 left on each of the axes."""
    for axis in sorted(axes, key=lambda axis: -abs(terms.strides[axis])):
        if op not in _REDUCTIONS:
            terms = _halved(op, terms, axis, 1, xp)
        elif op == "add" and terms.dtype.kind == "c":
            terms = from_parts(*(_float_sum(part, axis, xp) for part in (terms.real, terms.imag)))
        elif op == "add" and terms.dtype.kind == "f":
            terms = _float_sum(terms, axis, xp)
        else:
            widens = {"dtype": terms.dtype} if op in ("add", "multiply") else {}
            terms = getattr(xp, _REDUCTIONS[op])(terms, axis=axis, keepdims=True, **widens)
    return terms


def _float_sum(terms: Any, axis: int, xp: Any) -> Any:
    if abs(terms.strides[axis]) != terms.itemsize:  # NumPy sums pairwise only along memory.
        terms = _halved("add", terms, axis, _LONGEST_PLAIN_SUM, xp)
    total = xp.sum(terms, axis=axis, keepdims=True)
    if total.all():
        return total
    # The library starts from 0.0, which loses the sign of a sum of nothing but -0.0.
    negative = xp.signbit(terms).all(axis=axis, keepdims=True)
    return xp.where(negative & xp.equal(total, 0), terms.dtype.type(-0.0), total)


def _halved(op: str, terms: Any, axis: int, length: int, xp: Any) -> Any:
    """Join neighbours until an axis is no longer than `length`. Others may not cancel in time."""
    function, terms = function_of(op, xp), terms.swapaxes(0, axis)
    while len(terms) > length:
        folded = function(terms[:-1:2], terms[1::2])
        if len(terms) % 2:
            folded[-1:] = function(folded[-1:], terms[-1:])
        terms = folded
    return terms.swapaxes(0, axis)
