"""Building index expressions that come out tidy: `(i + 1) - 1` is `i`."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce

from loopfold.adt.dtypes import DType
from loopfold.adt.expressions import Const, Expr, OpCall, Var, as_expr
from loopfold.adt.intervals import POLYNOMIAL, is_moderate
from loopfold.adt.memo import memoized
from loopfold.adt.tree import fold, postorder

Terms = Mapping[Expr, int]
ONE = Const(1)
TRUE, FALSE = Const(True, DType.BOOL), Const(False, DType.BOOL)


@memoized
def terms(index: Expr) -> Terms:
    """An i64 expression as a sum: each part with its factor, and the constant as that of `ONE`."""

    def combine(node: Expr, parts: list[Terms]) -> Terms:
        match node, parts:
            case Const(value), _:
                return _sum([({ONE: int(value)}, 1)])
            case OpCall("add"), [a, b]:
                return _sum([(a, 1), (b, 1)])
            case OpCall("subtract"), [a, b]:
                return _sum([(a, 1), (b, -1)])
            case OpCall("negative"), [a]:
                return _sum([(a, -1)])
            case OpCall("multiply"), [a, b] if a.keys() <= {ONE}:
                return _sum([(b, a.get(ONE, 0))])
            case OpCall("multiply"), [a, b] if b.keys() <= {ONE}:
                return _sum([(a, b.get(ONE, 0))])
        return {node: 1}

    return fold(index, combine, below=polynomial_operands)


def operands_of(*ops: str) -> Callable[[Expr], tuple[Expr, ...]]:
    """The `below` of a walk that enters these operators, and to which any other node is a leaf."""
    return lambda node: node.args if isinstance(node, OpCall) and node.op in ops else ()


polynomial_operands = operands_of(*POLYNOMIAL)


def chained(op: str, links: Iterable[Expr]) -> Expr:
    """One or more expressions joined by an operator, from the left."""
    return reduce(lambda a, b: OpCall(op, (a, b)), links)


def links_of(chain: Expr, *ops: str) -> list[Expr]:
    """The distinct expressions that these operators join, from the left."""
    below = operands_of(*ops)
    return [node for node in postorder(chain, below=below) if not below(node)]


def _sum(scaled: Iterable[tuple[Terms, int]]) -> Terms:
    total: dict[Expr, int] = {}
    for parts, scale in scaled:
        for part, factor in parts.items():
            total[part] = total.get(part, 0) + factor * scale
    wrapped = {part: (factor + 2**63) % 2**64 - 2**63 for part, factor in total.items()}
    return {part: factor for part, factor in wrapped.items() if factor}


def from_terms(parts: Terms) -> Expr:
    """The expression for a sum: what is added, then what is subtracted, the constant last."""
    ordered = sorted(parts.items(), key=lambda term: (term[0] is ONE, term[1] < 0))
    if ordered and ordered[0][1] < 0 < parts.get(ONE, 0):
        ordered.insert(0, ordered.pop())  # `7 - k` reads better than `-k + 7`.
    total: Expr | None = None
    for part, factor in ordered:
        if total is None:
            negated = factor == -1 and part is not ONE
            total = OpCall("negative", (part,)) if negated else _scaled(part, factor)
        elif -(2**63) < factor < 0:
            total = OpCall("subtract", (total, _scaled(part, -factor)))
        elif factor:
            total = OpCall("add", (total, _scaled(part, factor)))
    return Const(0) if total is None else total


@memoized
def _scaled(part: Expr, factor: int) -> Expr:
    if part is ONE:
        return Const(factor)
    return part if factor == 1 else OpCall("multiply", (Const(factor), part))


def add(*operands: Expr | int) -> Expr:
    """The sum."""
    return from_terms(_sum((terms(as_expr(operand)), 1) for operand in operands))


def subtract(a: Expr | int, b: Expr | int) -> Expr:
    """a - b."""
    return from_terms(_sum([(terms(as_expr(a)), 1), (terms(as_expr(b)), -1)]))


def multiply(a: Expr | int, b: Expr | int) -> Expr:
    """a * b."""
    return from_terms(terms(OpCall("multiply", (as_expr(a), as_expr(b)))))


def product(sizes: Iterable[Expr]) -> Expr:
    """The number of elements of a shape."""
    return reduce(multiply, sizes, as_expr(1))


def flat(indices: Iterable[Expr], shape: Iterable[Expr]) -> Expr:
    """An element's place in row-major order."""
    place: Expr = Const(0)
    for position, size in zip(indices, shape, strict=True):
        place = add(multiply(place, size), position)
    return place


def floor_divide(a: Expr | int, divisor: int) -> Expr:
    """a // divisor, for a positive divisor."""
    whole, rest = _multiples(a, divisor)
    if isinstance(rest, Const):
        return add(whole, int(rest.value) // divisor)
    return add(whole, OpCall("floor_divide", (rest, Const(divisor))))


def ceil_divide(a: Expr | int, divisor: int) -> Expr:
    """a / divisor rounded up, for a positive divisor."""
    return floor_divide(add(a, divisor - 1), divisor)


def remainder(a: Expr | int, divisor: int) -> Expr:
    """a % divisor, for a positive divisor."""
    _, rest = _multiples(a, divisor)
    if isinstance(rest, Const):
        return Const(int(rest.value) % divisor)
    return OpCall("remainder", (rest, Const(divisor)))


def _multiples(a: Expr | int, divisor: int) -> tuple[Expr, Expr]:
    """`whole` and `rest` such that a = divisor * whole + rest."""
    parts = terms(as_expr(a)).items()
    whole = {part: factor // divisor for part, factor in parts if factor % divisor == 0}
    return from_terms(whole), from_terms({p: f for p, f in parts if f % divisor})


def minimum(a: Expr | int, b: Expr | int) -> Expr:
    """The smaller."""
    gap = constant(subtract(a, b))
    if gap is None:
        return OpCall("minimum", (as_expr(a), as_expr(b)))
    return as_expr(a if gap <= 0 else b)


def maximum(a: Expr | int, b: Expr | int) -> Expr:
    """The larger."""
    gap = constant(subtract(a, b))
    if gap is None:
        return OpCall("maximum", (as_expr(a), as_expr(b)))
    return as_expr(a if gap >= 0 else b)


def constant(index: Expr) -> int | None:
    """The value of an index that does not vary, or None."""
    parts = terms(index)
    return parts.get(ONE, 0) if parts.keys() <= {ONE} else None


@memoized
def in_range(index: Expr, start: Expr | int, stop: Expr) -> tuple[Expr, Expr]:
    """The conditions `start <= index` and `index < stop`."""
    return OpCall("less_equal", (as_expr(start), index)), OpCall("less", (index, stop))


def in_bounds(indices: Iterable[Expr], shape: Iterable[Expr]) -> list[Expr]:
    """The conditions under which indices name an element."""
    return [c for at, size in zip(indices, shape, strict=True) for c in in_range(at, 0, size)]


def all_of(conditions: Iterable[Expr]) -> Expr:
    """The conditions joined by a lazy `and`."""
    needed = [condition for condition in conditions if condition is not TRUE]
    return chained("and", needed) if needed else TRUE


def _is_small_sum(index: Expr) -> bool:
    """Whether an index is a sum of multiples of variables that no sizes bring near to wrapping."""
    return all(isinstance(part, Var | Const) for part in terms(index)) and is_moderate(index)


@memoized
def tidy(node: Expr) -> Expr:
    """An index expression with like terms collected, and whole multiples out of its divisions."""
    match node:
        case OpCall(op) if op in POLYNOMIAL and node.dtype is DType.I64:
            return _with_remainders(from_terms(terms(node)))
        case OpCall("floor_divide" | "remainder" as op, (x, Const(int(n), DType.I64))) if n > 0:
            if _is_small_sum(x):
                return floor_divide(x, n) if op == "floor_divide" else remainder(x, n)
    return node


def _with_remainders(total: Expr) -> Expr:
    """x = n * (x // n) + x % n, used wherever that makes a sum shorter."""
    for part, factor in terms(total).items():
        match part:
            case OpCall("floor_divide", (x, Const(int(n))) as operands) if n > 0 == factor % n:
                zero = subtract(x, add(multiply(n, part), OpCall("remainder", operands)))
                other = add(total, multiply(factor // n, zero))
                total = min(total, other, key=lambda each: len(list(postorder(each))))
    return total
