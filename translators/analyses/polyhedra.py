"""Conditions as isl sets. Every exact analysis is a question put here.

What is not affine becomes an unknown that may take any value. A set is then too large and never too
small: an empty one is a proof, and a point in an inexact one is only a possibility.
"""

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

import islpy as isl

from loopfold.adt import Const, DType, Expr, OpCall, fold, transform
from loopfold.adt.index import TRUE, all_of, in_range, links_of
from loopfold.adt.intervals import (
    POLYNOMIAL,
    interval_of,
    is_moderate,
    moderate_counts,
    whole_range,
)
from loopfold.adt.memo import memoized
from loopfold.adt.operators import COMPARISONS, OPERATORS
from loopfold.translators.analyses.divisions import divides, facts_of_divisions
from loopfold.translators.analyses.sites import Frames, Loop, negation
from loopfold.translators.analyses.variables import loads_in

_RELATIONS = {op: OPERATORS[op].symbol for op in COMPARISONS} | {"equal": "="}
_CONNECTIVES = {
    **dict.fromkeys(["and", "logical_and", "bitwise_and"], "and"),
    **dict.fromkeys(["or", "logical_or", "bitwise_or"], "or"),
}
_ARITHMETIC = (*POLYNOMIAL, "floor_divide", "remainder", "minimum", "maximum")
_LONGEST_TERM = 1000  # In nodes.
_NARROW = 2**32
_WIDEST_SHIFT = 62


class _Term(NamedTuple):
    code: str
    constant: int | None = None
    length: int = 1


def isl_name(node: Expr) -> str:
    """Nodes are interned, so an address names one for as long as a set's owner keeps it alive."""
    return f"v{id(node)}"


def as_set(
    conditions: Iterable[Expr], *, limits_unknowns: bool = False
) -> tuple[Any, dict[str, Expr], bool]:
    """Where all the conditions hold: a set, what its parameters stand for, and whether it is exact.

    Each variable is a parameter, and so is a product or the like of them. Equal loads in one
    condition have one value, so never join what was tested at two times. With `limits_unknowns`
    the set also says that `x % n` lies in `range(n)`, for any positive `n`, and that an
    index made from a narrow type, or by `x & 255`, keeps to its range.
    """
    parameters: dict[Expr, str] = {}
    unknowns: dict[tuple[int, Expr], str] = {}
    facts: list[str] = []

    def translate(number: int, whole: Expr, node: Expr, parts: list[_Term]) -> _Term:
        term, length = _affine(node, parts), 1 + sum(part.length for part in parts)
        # isl's integers never wrap and i64 does, so a sum that could is an unknown.
        adds_up = isinstance(node, OpCall) and node.op in POLYNOMIAL
        if term and length <= _LONGEST_TERM and (not adds_up or node in moderate_counts(whole)):
            return _Term(term.code, term.constant, length)
        if loads_in(node):  # Memory may change between two conditions, so each has its own unknown.
            name = unknowns.setdefault((number, node), f"u{len(unknowns)}")
        else:
            name = parameters.setdefault(node, f"p{len(parameters)}")
        if limits_unknowns and isinstance(node, OpCall) and node.op == "remainder":
            facts.append(f"({parts[1].code} <= 0 or 0 <= {name} < {parts[1].code})")
        if limits_unknowns and isinstance(node, OpCall) and node.dtype is DType.I64:
            low, high = interval_of(node, {}, whole_range(DType.I64))
            facts.extend([f"{low} <= {name} <= {high}"] if high - low < _NARROW else [])
        return _Term(f"({name} > 0)" if node.dtype is DType.BOOL else name)

    constraints = [
        fold(each, partial(translate, number, each), below=_affine_operands).code
        for number, each in enumerate(map(_without_bit_operations, conditions))
    ]
    body = " and ".join(constraints + facts) or "true"
    if unknowns:
        body = f"exists ({', '.join(unknowns.values())} : {body})"
    points = _parsed(f"[{', '.join(parameters.values())}] -> {{ [] : {body} }}")
    for place, node in enumerate(parameters):
        points = points.set_dim_name(isl.dim_type.param, place, isl_name(node))
    return points, {isl_name(node): node for node in parameters}, not unknowns


@memoized
def _parsed(text: str) -> Any:
    """Reading is most of isl's time, and many conditions differ only in their variables."""
    return isl.Set(text)


@memoized
def _without_bit_operations(condition: Expr) -> Expr:
    """i << 2 = i * 4, i >> 2 = i // 4, i & 3 = i % 4, i & -4 = i // 4 * 4, i | 3 = (i & -4) + 3.

    On data they tell more as unknowns.
    """

    def arithmetic(node: Expr) -> Expr | None:
        match node:
            case OpCall("left_shift", (x, Const(int(n), DType.I64))) if 0 <= n < _WIDEST_SHIFT:
                same = x * 2**n
            case OpCall("right_shift", (x, Const(int(n), DType.I64))) if 0 <= n < _WIDEST_SHIFT:
                same = x // 2**n
            case OpCall(
                "bitwise_and" | "bitwise_or" as op,
                (x, Const(int(n), DType.I64)) | (Const(int(n), DType.I64), x),
            ) if (low := max(n, ~n)) < 2**_WIDEST_SHIFT and low & (low + 1) == 0:
                below, above = x % (low + 1), x // (low + 1) * (low + 1)
                kept = below if (op == "bitwise_and") == (n >= 0) else above
                same = kept + n if op == "bitwise_or" else kept
            case _:
                return None
        return same if is_moderate(x) and not loads_in(x) else None

    return transform(condition, arithmetic)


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
            yield from in_range(frame.var, frame.start, frame.stop)
        else:
            yield frame


@memoized
def is_possible(conditions: tuple[Expr, ...]) -> bool:
    """False only where no values of the variables meet all the conditions."""
    points = _intersection(conditions)
    if points.is_empty():
        return False
    return not any(map(divides, conditions)) or not _narrowed(points, conditions).is_empty()


def _narrowed(points: Any, conditions: tuple[Expr, ...]) -> Any:
    """The points that agree with what holds of the divisions by sizes in some conditions."""
    for premise, conclusion in facts_of_divisions(conditions):
        if _satisfy(points, premise):
            points = points.intersect(_where_true(conclusion))
    return points


def _satisfy(points: Any, claim: Expr) -> bool:
    return bool(points.intersect(_where_true(negation(claim))).is_empty())


def _intersection(conditions: Iterable[Expr]) -> Any:
    return reduce(isl.Set.intersect, map(_where_true, conditions), _where_true(TRUE))


@memoized
def _where_true(condition: Expr) -> Any:
    # These sets are only tested for emptiness and never become code, so they can say more.
    return as_set([_in_one_piece(condition)], limits_unknowns=True)[0]


def _in_one_piece(bound: Expr) -> Expr:
    """x < minimum(a, b) is x < a and x < b. isl would make two cases, and multiply each loop's."""
    match bound:
        case OpCall("less" | "less_equal" as op, (low, high)) if low.dtype is DType.I64:
            pairs = product(links_of(low, "maximum"), links_of(high, "minimum"))
            return all_of(OpCall(op, pair) for pair in pairs)
    return bound


@memoized
def proves(frames: Frames, claim: Expr) -> bool:
    """Whether a claim is sure to hold wherever the frames do.

    >>> from loopfold.adt import Var
    >>> i, n = Var("i"), Var("N")
    >>> proves((Loop(i, Const(0), n),), OpCall("greater", (n, Const(0))))
    True
    """
    if _satisfy(points := _where_all_hold(frames), claim):
        return True
    return divides(claim) and _satisfy(_narrowed(points, (*conditions_of(frames), claim)), claim)


@memoized
def _where_all_hold(frames: Frames) -> Any:
    return _intersection(conditions_of(frames))
