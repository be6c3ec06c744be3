"""Products of sizes, such as the `t * K` at which a tile starts. To isl each is just an unknown."""

from collections import Counter
from collections.abc import Mapping
from itertools import product

from loopfold.adt import Const, Expr, OpCall, index
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Frames
from loopfold.translators.analyses.variables import loads_in

_Polynomial = Mapping[tuple[Expr, ...], int]
"""The coefficient of each product of factors."""


def multiplied_out(size: Expr) -> Expr:
    """A form in which `N * M` is `M * N`, and `(t + 1) * K - t * K` is `K`."""
    return _expression(_polynomial(size))


def is_never_negative(size: Expr, frames: Frames) -> bool:
    """Also shown term by term, or factor by factor as in `N * K - (t + 1) * K`."""
    if proves(frames, OpCall("greater_equal", (size, Const(0)))):
        return True
    terms = _polynomial(size)
    if loads_in(size) or all(len(factors) < 2 for factors in terms):
        return False
    signs = {x: is_never_negative(x, frames) for factors in terms for x in factors}
    common = (x for x in signs if signs[x] and all(x in factors for factors in terms))
    if (shared := next(common, None)) is None:
        return all(signs.values()) and min(terms.values()) > 0
    rest = {_without(shared, factors): times for factors, times in terms.items()}
    return is_never_negative(_expression(rest), frames)


def _polynomial(size: Expr) -> _Polynomial:
    total = Counter[tuple[Expr, ...]]()
    for part, times in index.terms(size).items():
        match part:
            case OpCall("multiply", operands):
                for (a, x), (b, y) in product(*(_polynomial(n).items() for n in operands)):
                    total[tuple(sorted((*a, *b), key=str))] += times * x * y
            case _:
                total[() if part is index.ONE else (part,)] += times
    return {factors: total[factors] for factors in sorted(total, key=_names) if total[factors]}


def _expression(terms: _Polynomial) -> Expr:
    return index.add(*(index.multiply(index.product(x), times) for x, times in terms.items()))


def _names(factors: tuple[Expr, ...]) -> list[str]:
    return list(map(str, factors))


def _without(factor: Expr, factors: tuple[Expr, ...]) -> tuple[Expr, ...]:
    place = factors.index(factor)
    return factors[:place] + factors[place + 1 :]
