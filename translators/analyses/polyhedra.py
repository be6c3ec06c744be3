"""Conditions as isl sets. Every exact analysis is a question put here.

What is not affine becomes an unknown that may take any value. A set is then too large and never too
small: an empty one is a proof, and a point in an inexact one is only a possibility.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import islpy as isl

from loopfold.adt import Const, DType, Expr, OpCall, Var, fold
from loopfold.adt.index import TRUE
from loopfold.adt.intervals import POLYNOMIAL, moderate_counts
from loopfold.adt.memo import memoized
from loopfold.translators.analyses.sites import Frames, Loop, negation
from loopfold.translators.analyses.variables import free_variables, loads_in

_RELATIONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "=",
    "not_equal": "!=",
}
_CONNECTIVES = {
    **dict.fromkeys(["and", "logical_and", "bitwise_and"], "and"),
    **dict.fromkeys(["or", "logical_or", "bitwise_or"], "or"),
}
_ARITHMETIC = (*POLYNOMIAL, "floor_divide", "remainder", "minimum", "maximum")
# In nodes and not in characters, so that every Problem gives up on the same terms.
_LONGEST_TERM = 1000


class _Term(NamedTuple):
    code: str
    constant: int | None = None
    length: int = 1


class Problem:
    """The names shared by sets that are to be combined."""

    limits_remainders = False
    """Whether a set also says that `x % n` lies in `range(n)`, for any positive `n`."""

    def __init__(self) -> None:
        self.meanings: dict[str, Expr] = {}
        """What each of isl's names stands for."""
        self.exact = True
        """False once some set had to be made larger than the truth."""
        self._names: dict[Expr, str] = {}

    def set(
        self, dimensions: Sequence[Var], conditions: Iterable[Expr], hidden: Iterable[Var] = ()
    ) -> Any:
        """The values of `dimensions` for which some values of `hidden` meet all the conditions.

        Every other variable is a parameter of the set, and so is a product or the like of them.
        Equal loads in one condition have one value, so never join what was tested at two times.
        """
        bound = frozenset([*dimensions, *hidden])
        listed = [self._name(var) for var in dimensions]
        parameters: dict[str, None] = {}
        unknowns: dict[str, None] = {}
        constraints: list[str] = []
        facts: list[str] = []
        for number, condition in enumerate(conditions):
            # Memory may change between two conditions, so each has its own unknown for a load.
            prefix, moderate = f"c{number}_", moderate_counts(condition)
            translation = _Translation(self, bound, prefix, parameters, unknowns, facts, moderate)
            constraints.append(fold(condition, translation.term, below=_affine_operands).code)
        body = " and ".join(constraints + (facts if self.limits_remainders else [])) or "true"
        if existential := [name for name in unknowns if name not in listed]:
            body = f"exists ({', '.join(existential)} : {body})"
        return isl.Set(f"[{', '.join(parameters)}] -> {{ [{', '.join(listed)}] : {body} }}")

    def _name(self, meaning: Expr) -> str:
        name = self._names.setdefault(meaning, f"v{len(self._names)}")
        self.meanings[name] = meaning
        return name


class _Translation(NamedTuple):
    problem: Problem
    bound: frozenset[Var]
    prefix: str
    parameters: dict[str, None]
    unknowns: dict[str, None]
    facts: list[str]
    moderate: Container[Expr]

    def term(self, node: Expr, parts: list[_Term]) -> _Term:
        term = _affine(node, parts)
        # isl's integers never wrap and i64 does, so a sum that could is an unknown.
        adds_up = isinstance(node, OpCall) and node.op in POLYNOMIAL
        could_wrap = adds_up and node not in self.moderate
        length = 1 + sum(part.length for part in parts)
        if term and not could_wrap and length <= _LONGEST_TERM:
            return _Term(term.code, term.constant, length)
        name, from_memory = self.problem._name(node), bool(loads_in(node))
        is_parameter = not from_memory and not free_variables(node) & self.bound
        name = self.prefix + name if from_memory else name
        (self.parameters if is_parameter else self.unknowns)[name] = None
        self.problem.exact &= is_parameter or isinstance(node, Var)
        if node.dtype is DType.BOOL:
            return _Term(f"({name} > 0)")
        if isinstance(node, OpCall) and node.op == "remainder":
            divisor = parts[1]
            self.facts.append(f"({divisor.code} <= 0 or 0 <= {name} < {divisor.code})")
        return _Term(name)


def _affine_operands(node: Expr) -> tuple[Expr, ...]:
    if not isinstance(node, OpCall):
        return ()
    match node.args[0].dtype:
        case DType.I64 if node.op in (*_ARITHMETIC, *_RELATIONS):
            return node.args
        case DType.BOOL if node.op in (*_CONNECTIVES, "logical_not", "invert"):
            return node.args
    return ()


def _affine(node: Expr, parts: list[_Term]) -> _Term | None:
    """A node in isl's notation, or None where it is not affine in its operands."""
    match node, parts:
        case Const(value, DType.BOOL), _:
            return _Term("(0 = 0)" if value else "(0 = 1)")
        case Const(value), _:
            return _number(int(value))
        case OpCall("logical_not" | "invert"), [a]:
            return _Term(f"(not {a.code})")
        case OpCall(op), [a, b] if op in _RELATIONS or op in _CONNECTIVES:
            return _Term(f"({a.code} {(_RELATIONS | _CONNECTIVES)[op]} {b.code})")
        case OpCall("negative"), [a]:
            return _scaled(-1, a)
        case OpCall("add" | "subtract" as op), [a, b]:
            sign = 1 if op == "add" else -1
            if a.constant is not None and b.constant is not None:
                return _number(a.constant + sign * b.constant)
            return _Term(f"({a.code} {'+-'[sign < 0]} {b.code})")
        case (OpCall("multiply"), [_Term(constant=int(factor)), a]) | (
            OpCall("multiply"),
            [a, _Term(constant=int(factor))],
        ):
            return _scaled(factor, a)
        case OpCall("floor_divide"), [a, _Term(constant=int(divisor))] if divisor > 0:
            return _Term(f"floor({a.code}/{divisor})")
        case OpCall("remainder"), [a, _Term(constant=int(divisor))] if divisor > 0:
            return _Term(f"({a.code} mod {divisor})")
        case OpCall("minimum" | "maximum" as op), [a, b]:
            return _Term(f"{op[:3]}({a.code}, {b.code})")
    return None


def _number(value: int) -> _Term:
    return _Term(f"({value})", value)


def _scaled(factor: int, term: _Term) -> _Term:
    if term.constant is not None:
        return _number(factor * term.constant)
    return _Term(f"({factor}*{term.code})")


def conditions_of(frames: Frames) -> Iterator[Expr]:
    """What the frames say, as conditions."""
    for frame in frames:
        if isinstance(frame, Loop):
            yield OpCall("less_equal", (frame.start, frame.var))
            yield OpCall("less", (frame.var, frame.stop))
        else:
            yield frame


@memoized
def is_possible(conditions: tuple[Expr, ...]) -> bool:
    """False only where no values of the variables meet all the conditions."""
    return not _intersection(conditions).is_empty()


def _intersection(conditions: Iterable[Expr]) -> Any:
    return reduce(isl.Set.intersect, map(_where_true, conditions), _where_true(TRUE))


class _OpenProblem(Problem):
    """One whose sets can be combined with those of any other, for as long as their nodes live."""

    limits_remainders = True  # Its sets are only tested for emptiness, and never become code.

    def _name(self, meaning: Expr) -> str:
        return f"v{id(meaning)}"


@memoized
def _where_true(condition: Expr) -> Any:
    # The same bounds come up in question after question, and reading them is most of isl's time.
    return _OpenProblem().set((), [condition])


@memoized
def proves(frames: Frames, claim: Expr) -> bool:
    """Whether a claim is sure to hold wherever the frames do.

    >>> i, n = Var("i"), Var("N")
    >>> proves((Loop(i, Const(0), n),), OpCall("greater", (n, Const(0))))
    True
    """
    return bool(_where_all_hold(frames).intersect(_where_true(negation(claim))).is_empty())


@memoized
def _where_all_hold(frames: Frames) -> Any:
    return _intersection(conditions_of(frames))


class Example(NamedTuple):
    """Values that meet some conditions. Unless `certain`, they meet only the affine parts."""

    values: Mapping[Var, int]
    certain: bool


def smallest_example(variables: Sequence[Var], conditions: Sequence[Expr]) -> Example:
    """Values for conditions that are possible, the earlier variables as near zero as can be."""
    others = {var for condition in conditions for var in free_variables(condition)} - {*variables}
    problem = Problem()
    points = problem.set(variables, conditions, hidden=others)
    points = points.project_out(isl.dim_type.param, 0, points.dim(isl.dim_type.param))
    natural = points.intersect(isl.Set.nat_universe(points.get_space()))
    point = (points if natural.is_empty() else _least(natural)).sample_point()
    coordinates = (point.get_coordinate_val(isl.dim_type.set, d) for d in range(len(variables)))
    values = {var: value.to_python() for var, value in zip(variables, coordinates, strict=True)}
    return Example(values, problem.exact)


def _least(points: Any) -> Any:
    """The first of some points, axis by axis: isl's own lexmin now and then fails or is empty."""
    for axis in range(points.dim(isl.dim_type.set)):
        # Of a union with an empty part, isl may give 0 as the minimum.
        parts = (part.to_set() for part in points.get_basic_sets() if not part.is_empty())
        least = min(part.dim_min_val(axis).to_python() for part in parts)
        points = points.fix_val(isl.dim_type.set, axis, isl.Val(str(least), points.get_ctx()))
    return points
