"""How large an index can get, for what has to be sized before a kernel starts."""

from collections.abc import Callable, Container, Sequence
from functools import reduce

from loopfold.adt import Const, Expr, OpCall, Var, fold, index
from loopfold.translators.analyses.sites import Loop
from loopfold.translators.analyses.variables import free_variables, loads_in

Ends = tuple[Expr | None, Expr | None]
"""The least and the greatest value, where they are known."""
_FOLLOWED = ("add", "subtract", "negative", "multiply", "floor_divide", "minimum", "maximum")


def ends_of(value: Expr, loops: Sequence[Loop], known: Container[Var] = ()) -> Ends:
    """Bounds on a value throughout some loops, in terms of the `known` variables alone."""
    ranges: dict[Expr, Ends] = {}

    def combine(node: Expr, parts: list[Ends]) -> Ends:
        if not loads_in(node) and all(var in known for var in free_variables(node)):
            return node, node
        match node, parts:
            case OpCall("add"), [a, b]:
                return _both(index.add, a[0], b[0]), _both(index.add, a[1], b[1])
            case OpCall("subtract"), [a, b]:
                return _both(index.subtract, a[0], b[1]), _both(index.subtract, a[1], b[0])
            case OpCall("negative"), [a]:
                return _product((Const(-1), Const(-1)), a)
            case OpCall("multiply"), [a, b]:
                return _product(a, b)
            case OpCall("floor_divide", (_, Const(int(n)))), [(low, high), _] if n > 0:
                return low and index.floor_divide(low, n), high and index.floor_divide(high, n)
            case OpCall("remainder", (_, Const(int(n)))), _ if n > 0:
                return Const(0), Const(n - 1)
            case OpCall("minimum"), [a, b]:
                high = _both(index.minimum, a[1], b[1]) or a[1] or b[1]
                return _both(index.minimum, a[0], b[0]), high
            case OpCall("maximum"), [a, b]:
                low = _both(index.maximum, a[0], b[0]) or a[0] or b[0]
                return low, _both(index.maximum, a[1], b[1])
        return ranges.get(node, (None, None))

    def ends(expression: Expr) -> Ends:
        return fold(index.add(expression), combine, below=_operands)

    for var, start, stop in loops:
        ranges[var] = ends(start)[0], ends(index.subtract(stop, 1))[1]
    return ends(value)


def constant_limit(value: Expr, loops: Sequence[Loop] = ()) -> int | None:
    """A number that a value never exceeds."""
    _, high = ends_of(value, loops)
    return None if high is None else index.constant(high)


def _operands(node: Expr) -> tuple[Expr, ...]:
    return node.args if isinstance(node, OpCall) and node.op in _FOLLOWED else ()


def _both(operator: Callable[[Expr, Expr], Expr], a: Expr | None, b: Expr | None) -> Expr | None:
    return a and b and operator(a, b)


def _product(a: Ends, b: Ends) -> Ends:
    for (low, high), other in ((a, b), (b, a)):
        if isinstance(low, Const) and low is high:
            scaled = _both(index.multiply, low, other[0]), _both(index.multiply, low, other[1])
            return scaled if low.value >= 0 else (scaled[1], scaled[0])
    corners = [index.multiply(x, y) for x in a for y in b if x and y]
    if len(corners) < 4:
        return None, None
    return reduce(index.minimum, corners), reduce(index.maximum, corners)
