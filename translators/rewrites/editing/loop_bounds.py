"""Loop bounds from conditions."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import islpy as isl

from loopfold.adt import Const, Expr, Map, OpCall, Var, index
from loopfold.adt.intervals import is_moderate
from loopfold.adt.memo import memoized
from loopfold.translators.analyses.polyhedra import Problem, proves
from loopfold.translators.analyses.sites import Frames

_LARGEST_FACTOR = 2**62


class Limits(NamedTuple):
    """A variable is at least each of `starts` and less than each of `stops`."""

    starts: tuple[Expr, ...]
    stops: tuple[Expr, ...]


@memoized
def limits_of(var: Var, conditions: tuple[Expr, ...], hidden: tuple[Var, ...] = ()) -> Limits:
    """Limits on `var` where some values of `hidden` meet the conditions.

    They may be loose, and take no account of overflow: a caller proves what it relies on.
    """
    problem = Problem()
    hull = problem.set([var], conditions, hidden).coalesce().remove_divs().simple_hull()
    starts, stops = [], []
    for constraint in hull.get_constraints():
        factor = constraint.get_coefficient_val(isl.dim_type.set, 0).to_python()
        parts: dict[Expr, int] = {
            problem.meanings[hull.get_dim_name(isl.dim_type.param, place)]: (
                constraint.get_coefficient_val(isl.dim_type.param, place).to_python()
            )
            for place in range(hull.dim(isl.dim_type.param))
        }
        offset = constraint.get_constant_val().to_python()
        if not factor or max(map(abs, [factor, offset, *parts.values()])) > _LARGEST_FACTOR:
            continue
        if any(scale and part.dtype != var.dtype for part, scale in parts.items()):
            continue
        for sign in (1, -1) if constraint.is_equality() else (1,):
            # sign * factor * var + rest >= 0
            scaled = (index.multiply(sign * scale, part) for part, scale in parts.items() if scale)
            rest = index.add(sign * offset, *scaled)
            if sign * factor > 0:
                starts.append(index.ceil_divide(index.subtract(0, rest), abs(factor)))
            else:
                stops.append(index.ceil_divide(index.add(rest, 1), abs(factor)))
    return Limits(tuple(starts), tuple(stops))


def at_most(a: Expr, b: Expr, frames: Frames) -> bool:
    """Whether a <= b wherever the frames hold."""
    return a is b or proves(frames, OpCall("less_equal", (a, b)))


def length_of(loop: Map) -> Expr:
    """A loop's number of iterations, or for an empty loop something not far below zero."""
    start, stop = loop.start, loop.stop
    if isinstance(start, Const) and isinstance(stop, Const):
        return index.subtract(stop, start) if start.value < stop.value else Const(0)
    length = index.subtract(stop, start)
    if isinstance(length, Const) or (is_moderate(start) and is_moderate(stop)):
        return length
    return index.subtract(OpCall("maximum", (stop, start)), start)


def smallest(candidates: Iterable[Expr], frames: Frames) -> Expr:
    """The minimum, without the candidates that can never be it."""
    return _extreme("minimum", list(candidates), frames)


def largest(candidates: Iterable[Expr], frames: Frames) -> Expr:
    """The maximum, without the candidates that can never be it."""
    return _extreme("maximum", list(candidates), frames)


def _extreme(op: str, candidates: Sequence[Expr], frames: Frames) -> Expr:
    def beats(a: Expr, b: Expr) -> bool:
        return at_most(a, b, frames) if op == "minimum" else at_most(b, a, frames)

    kept: list[Expr] = []
    for candidate in candidates:
        if not any(beats(other, candidate) for other in kept):
            kept = [*(other for other in kept if not beats(candidate, other)), candidate]
    return reduce(lambda a, b: OpCall(op, (a, b)), kept)
