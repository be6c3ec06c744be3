"""What holds of `x // n` and `x % n` where `n` is no constant, as after `fuse`.

To isl each of them is an unknown. These facts tie the unknowns to each other and to `x`.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from loopfold.adt import Const, DType, Expr, OpCall, Var, postorder
from loopfold.adt.index import ONE, all_of, in_range, terms
from loopfold.adt.intervals import is_moderate
from loopfold.adt.memo import memoized
from loopfold.adt.notation import m
from loopfold.translators.analyses.variables import loads_in

_MOST_DIVISIONS = 8  # Each pair of them multiplies isl's work.
_ZERO = Const(0)


class Fact(NamedTuple):
    """Where the premise holds, so does the conclusion."""

    premise: Expr
    conclusion: Expr


def divides(condition: Expr) -> bool:
    """Whether a condition holds such a division."""
    return bool(_divisions(condition))


def is_constant_division(node: Expr) -> bool:
    """Whether this is `x // 8` or `x % 8`, for an `x` that is as plain itself."""
    match node:
        case OpCall("floor_divide" | "remainder", (x, Const(int(n), DType.I64))) if n > 0:
            return is_moderate(x) and all(
                isinstance(part, Var | Const) or is_constant_division(part) for part in terms(x)
            )
    return False


def facts_of_divisions(conditions: Sequence[Expr]) -> Iterator[Fact]:
    """Facts about the divisions in some conditions, each after those that its premise needs."""
    divisions = [*dict.fromkeys(each for c in conditions for each in _divisions(c))]
    divisions = divisions[:_MOST_DIVISIONS]
    products = dict.fromkeys(each for c in conditions for each in _operations(c, "multiply"))
    for x, n in divisions:
        positive = m.less(_ZERO, n)
        for rows, width in [(ONE, n), *products, *(pair[::-1] for pair in products)]:
            if isinstance(rows, Const):
                width = n
            # The product as it was written, since its mirror image would be another unknown.
            count = width * rows if (width, rows) in products else rows * width
            natural = (OpCall("less_equal", (_ZERO, side)) for side in (rows, width))
            counted = all_of([*natural, *in_range(x, 0, count)])
            yield Fact(counted, m.less(_ZERO, width))
            yield Fact(all_of([counted, m.equal(width, n)]), all_of(in_range(x // n, 0, rows)))
        yield Fact(positive, all_of(in_range(x % n, 0, n)))
    for (x, n), (y, other) in combinations(divisions, 2):
        if n is other:
            same = all_of([m.equal(x, y), m.equal(x // n, y // n), m.equal(x % n, y % n)])
            apart = OpCall("or", (_in_order(x, y, n), _in_order(y, x, n)))
            yield Fact(m.less(_ZERO, n), OpCall("or", (same, apart)))


def _in_order(x: Expr, y: Expr, n: Expr) -> Expr:
    """x < y, and so x lies in an earlier row or earlier in the same."""
    in_row = all_of([m.equal(x // n, y // n), m.less(x % n, y % n)])
    return all_of([m.less(x, y), OpCall("or", (m.less(x // n, y // n), in_row))])


@memoized
def _divisions(condition: Expr) -> tuple[tuple[Expr, ...], ...]:
    found = _operations(condition, "floor_divide", "remainder")
    return tuple(pair for pair in found if not isinstance(pair[1], Const))


def _operations(condition: Expr, *ops: str) -> list[tuple[Expr, ...]]:
    calls = (node for node in postorder(condition) if isinstance(node, OpCall))
    return [c.args for c in calls if c.op in ops and c.dtype is DType.I64 and not loads_in(c)]
