"""Sets of iterations and of elements, as values: conditions go in, isl works, expressions come out.

A Region constrains named variables: sizes, loop variables, and `element(rank)` for the coordinates
of a tensor's element. What a statement requires or provides is a Region too: see `footprints`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import islpy as isl

from loopfold.adt import Const, DType, Expr, OpCall, Refused, Var, cast, index
from loopfold.adt.intervals import MODERATE
from loopfold.adt.memo import memoized
from loopfold.translators.analyses.divisions import facts_of_divisions, is_constant_division
from loopfold.translators.analyses.polyhedra import as_set, conditions_of, isl_name
from loopfold.translators.analyses.sites import Frames
from loopfold.translators.analyses.variables import Table, free_variables, replaced

_PARAM, _SET, _DIV = isl.dim_type.param, isl.dim_type.set, isl.dim_type.div


class Limits(NamedTuple):
    """A variable is at least each of `starts` and less than each of `stops`."""

    starts: Sequence[Expr]
    stops: Sequence[Expr]

    def conditions(self, var: Var) -> list[Expr]:
        """Under which a variable keeps to them."""
        lower = (OpCall("less_equal", (start, var)) for start in self.starts)
        return [*lower, *(OpCall("less", (var, stop)) for stop in self.stops)]


@dataclass(frozen=True, slots=True, eq=False)
class Region:
    """The values of some variables that meet a condition. Unless `exact`, it may hold more.

    >>> i, j = Var("i"), Var("j")
    >>> below = where(OpCall("less", (i, j)), OpCall("less", (j, Const(8))))
    >>> print(*below.without([j]).conditions())
    i < 7
    """

    points: Any
    """An isl set with no dimensions, whose parameters stand for the `meanings`."""
    meanings: Mapping[str, Expr]
    exact: bool = True

    def __and__(self, other: Region) -> Region:
        return self._joined(other, self.points.intersect(other.points))

    def __or__(self, other: Region) -> Region:
        return self._joined(other, self.points.union(other.points).coalesce())

    def __sub__(self, other: Region) -> Region:
        """What is left once all that is sure to be in `other` is taken away."""
        if not other.exact:
            return Region(self.points, self.meanings, exact=False)
        return self._joined(other, self.points.subtract(other.points).coalesce())

    def __le__(self, other: Region) -> bool:
        """Whether every point is sure to be in `other`."""
        return bool(self.points.is_subset(other.points)) if other.exact else not self

    def __bool__(self) -> bool:
        return not self.points.is_empty()

    def without(self, variables: Iterable[Var]) -> Region:
        """The values of the other variables for which some values of these are in the region."""
        return self._projected(frozenset(variables), keep_variables=False)

    def renamed(self, names: Table) -> Region:
        """The same region over new variables or unknowns, which it must not have yet."""
        points, meanings = self.points, dict(self.meanings)
        for place, meaning in enumerate(self._parameters()):
            if (new := replaced(meaning, names)) is not meaning:
                points = points.set_dim_name(_PARAM, place, isl_name(new))
                meanings[isl_name(new)] = new
        return Region(points, meanings, self.exact)

    def hidden_divisions(self) -> list[Expr]:
        """The unknowns that isl could see through, but that `footprints` kept from it."""
        return [each for each in self._parameters() if is_constant_division(each)]

    def knowing(self, other: Region) -> Region:
        """This context, with what it implies of another region's divisions by sizes."""
        known = self
        for premise, conclusion in facts_of_divisions((self & other)._parameters()):
            if known <= where(premise):
                known &= where(conclusion)
        return known

    def hull(self, variables: Sequence[Var]) -> Region:
        """A region around this one, convex in some variables, with its own kinds of constraint."""
        points = self._affine_in(variables)._over(variables).remove_unknown_divs()
        points = points.remove_divs_involving_dims(_SET, 0, len(variables)).simple_hull().to_set()
        return self._from_set(points, variables)

    def as_chosen(self) -> Region:
        """These very points, taken as a choice and no longer as an estimate of something else."""
        return Region(self.points, self.meanings)

    def given(self, context: Region) -> Region:
        """A simpler region that agrees with this one inside `context`."""
        points = self.points.gist(context.points).coalesce()
        return Region(points, {**self.meanings, **context.meanings}, self.exact)

    def for_any_size(self, variables: Iterable[Var]) -> Region:
        """A region around this one, without its conditions that involve none of `variables`."""
        return self.given(self.without(variables)) if self else self

    def greatest(self, variables: Sequence[Var]) -> Region:
        """For each value of the others, the last values of `variables` in lexicographic order."""
        try:
            points = self._affine_in(variables)._over(variables).lexmax()
        except isl.Error:
            raise Refused("isl could not find the last of the iterations") from None
        return self._from_set(points, variables)

    def window(self, var: Var, context: Region) -> tuple[Expr, int] | None:
        """A start and a constant length that hold every value of `var`, if there are such."""
        offset, windows = Var("+"), []
        starts, stops = self.bounds(var, context)
        for start in starts:
            lengths = (index.constant(index.subtract(stop, start)) for stop in stops)
            windows += [(start, length) for length in lengths if length is not None]
        for start in () if windows else starts:
            shifted = self & context & where(OpCall("equal", (offset, index.subtract(var, start))))
            if (last := shifted._over([offset]).dim_max_val(0)).is_int():
                windows.append((start, last.to_python() + 1))
        return min(windows, key=lambda window: window[1], default=None)

    def bounds(self, var: Var, context: Region) -> Limits:
        """Starts and stops that `var` keeps to, inside a context that does not constrain it."""
        both, known = self._joined(context, None), context.points.params()
        points = self._affine_in([var])._over([var]).intersect_params(known)
        if any(part.dim(_DIV) for part in points.get_basic_sets()) and points.is_singleton():
            with suppress(isl.Error):  # isl's lexmin has been seen to fail, and to lose points.
                least = points.lexmin_pw_multi_aff()
                match least.get_at(0).gist_params(known).coalesce().get_pieces():
                    case [(_, value)] if points.params().is_subset(least.domain()):
                        return Limits([only := both._expression(value)], [index.add(only, 1)])
        hull = points.remove_unknown_divs().remove_divs_involving_dims(_SET, 0, 1).simple_hull()
        plain = hull.to_set().gist_params(known).remove_divs_involving_dims(_SET, 0, 1)
        starts, stops = [], []
        for constraint in (c for part in plain.get_basic_sets() for c in part.get_constraints()):
            factor = constraint.get_coefficient_val(_SET, 0).to_python()
            if not factor:
                continue
            # factor * var + rest >= 0
            rest, size = both._terms(constraint.get_aff()), abs(factor)
            limit = rest if factor < 0 else {part: -scale for part, scale in rest.items()}
            if constraint.is_equality():
                return Limits([only := _quotient(limit, size)], [index.add(only, 1)])
            if factor > 0:
                starts.append(_quotient(_plus(limit, size - 1), size))
            else:
                stops.append(_quotient(_plus(limit, size), size))
        return Limits(starts, stops)

    def smallest(self, variables: Sequence[Var]) -> tuple[Mapping[Var, int], bool]:
        """A point, the earlier variables as near zero as can be, and whether it is a sure one."""
        region = self._affine_in(v for each in self._parameters() for v in free_variables(each))
        points = region._over(variables)
        points = points.project_out(_PARAM, 0, points.dim(_PARAM))
        natural = points.intersect(isl.Set.nat_universe(points.get_space()))
        point = (points if natural.is_empty() else _least(natural)).sample_point()
        values = (point.get_coordinate_val(_SET, d).to_python() for d in range(len(variables)))
        return dict(zip(variables, values, strict=True)), region.exact

    def conditions(self) -> tuple[Expr, ...]:
        """Conditions that all hold at these points and nowhere else."""
        parts = self.points.compute_divs().coalesce().get_basic_sets()
        each = [tuple(map(self._comparison, part.get_constraints())) for part in parts]
        if len(each) == 1:
            return each[0]
        either = [index.all_of(conditions) for conditions in each]
        return (index.chained("or", either) if either else index.FALSE,)

    def _joined(self, other: Region, points: Any) -> Region:
        return Region(points, {**self.meanings, **other.meanings}, self.exact and other.exact)

    def _parameters(self) -> list[Expr]:
        places = range(self.points.dim(_PARAM))
        return [self.meanings[self.points.get_dim_name(_PARAM, place)] for place in places]

    def _affine_in(self, variables: Iterable[Var]) -> Region:
        """Without the products and the like in which these variables take part."""
        return self._projected(frozenset(variables), keep_variables=True)

    def _projected(self, chosen: frozenset[Var], *, keep_variables: bool) -> Region:
        if hidden := [each for each in self.hidden_divisions() if free_variables(each) & chosen]:
            names = stand_ins(hidden)
            plain = self.renamed(names) & defining(names)
            return plain.without(names.values())._projected(chosen, keep_variables=keep_variables)
        points, exact = self.points, self.exact
        for place, meaning in reversed(list(enumerate(self._parameters()))):
            if free_variables(meaning) & chosen and not (keep_variables and meaning in chosen):
                exact &= meaning in chosen or not points.involves_dims(_PARAM, place, 1)
                points = points.project_out(_PARAM, place, 1)
        return Region(points, self.meanings, exact)

    def _over(self, variables: Sequence[Var]) -> Any:
        """The points as a set whose dimensions are these variables."""
        points = self.points
        for axis, var in enumerate(variables):
            place = points.find_dim_by_name(_PARAM, isl_name(var))
            if place < 0:
                points = points.add_dims(_SET, 1).set_dim_name(_SET, axis, isl_name(var))
            else:
                points = points.move_dims(_SET, axis, _PARAM, place, 1)
        return points

    def _from_set(self, points: Any, variables: Sequence[Var]) -> Region:
        """The inverse of `_over`."""
        for axis, var in enumerate(variables):
            points = points.set_dim_name(_SET, axis, isl_name(var))
        points = points.move_dims(_PARAM, points.dim(_PARAM), _SET, 0, len(variables))
        return Region(points.coalesce(), {**self.meanings, **{isl_name(v): v for v in variables}})

    def _expression(self, affine: Any) -> Expr:
        """An affine function of the parameters, rounded down."""
        denominator = affine.get_denominator_val()
        return _quotient(self._terms(affine.scale_val(denominator)), denominator.to_python())

    def _terms(self, affine: Any) -> dict[Expr, int]:
        """The part of a whole-numbered affine function that is not in the dimensions."""
        parts: dict[Expr, int] = {}
        for place in range(affine.dim(_PARAM)):
            if factor := affine.get_coefficient_val(_PARAM, place).to_python():
                parts[cast(self.meanings[affine.get_dim_name(_PARAM, place)], DType.I64)] = factor
        for place in range(affine.dim(_DIV)):
            if factor := affine.get_coefficient_val(_DIV, place).to_python():
                for part, scale in index.terms(self._expression(affine.get_div(place))).items():
                    parts[part] = parts.get(part, 0) + factor * scale
        return _plus(parts, affine.get_constant_val().to_python())

    def _comparison(self, constraint: Any) -> Expr:
        parts = self._terms(constraint.get_aff())
        constant = parts.get(index.ONE, 0)
        above = index.from_terms({p: f for p, f in parts.items() if f > 0 and p is not index.ONE})
        below = index.from_terms({p: -f for p, f in parts.items() if f < 0 and p is not index.ONE})
        if isinstance(below, Const):
            op = "equal" if constraint.is_equality() else "greater_equal"
            return OpCall(op, (above, Const(-constant)))
        if constraint.is_equality():
            return OpCall("equal", (below, index.add(above, constant)))
        if constant == 0 and not isinstance(above, Const):
            return OpCall("less_equal", (below, above))
        return OpCall("less", (below, index.add(above, constant + 1)))


def _plus(parts: index.Terms, constant: int) -> dict[Expr, int]:
    total = {**parts, index.ONE: parts.get(index.ONE, 0) + constant}
    if any(abs(factor) >= MODERATE for factor in total.values()):
        raise Refused("the index arithmetic would not fit in 64 bits")
    return {part: factor for part, factor in total.items() if factor}


def _quotient(parts: index.Terms, divisor: int) -> Expr:
    total = index.from_terms(parts)
    if divisor > 1 and parts.get(index.ONE) == -1 and len(parts) > 1 and max(parts.values()) < 0:
        # isl's way to spell x // n: (-x - 1) // n = -(x // n) - 1
        return index.subtract(-1, index.floor_divide(index.subtract(-1, total), divisor))
    return total if divisor == 1 else index.floor_divide(total, divisor)


def _least(points: Any) -> Any:
    """The first of some points, axis by axis: isl's own lexmin now and then fails or is empty."""
    for axis in range(points.dim(_SET)):
        # Of a union with an empty part, isl may give 0 as the minimum.
        parts = (part.to_set() for part in points.get_basic_sets() if not part.is_empty())
        least = min(part.dim_min_val(axis).to_python() for part in parts)
        points = points.fix_val(_SET, axis, isl.Val(str(least), points.get_ctx()))
    return points


@memoized
def where(*conditions: Expr) -> Region:
    """The region in which all the conditions hold."""
    points, meanings, exact = as_set(conditions)
    return Region(points.coalesce(), meanings, exact)


@memoized
def within(frames: Frames) -> Region:
    """The iterations that some frames describe."""
    if len(frames) < 2:
        return where(*conditions_of(frames))
    return within(frames[:-1]) & within(frames[-1:])


def stand_ins(divisions: Iterable[Expr]) -> dict[Expr, Var]:
    """A variable for each of some expressions."""
    return {each: Var(f"({each})") for each in divisions}


def defining(names: Mapping[Expr, Var]) -> Region:
    """Where each stand-in has the value of its expression."""
    return where(*(OpCall("equal", pair) for pair in names.items()))


def ranges_of(names: Mapping[Expr, Var], context: Region) -> Region:
    """The values that some stand-ins take in a context, with no word of what they are made of."""
    operands = frozenset().union(*map(free_variables, names))
    return (context & defining(names)).without(operands).as_chosen()


def union(regions: Iterable[Region]) -> Region:
    """The points that are in any of the regions."""
    listed = list(dict.fromkeys(regions))
    return reduce(Region.__or__, listed) if listed else where(index.FALSE)
