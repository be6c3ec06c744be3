"""What a call's sizes must satisfy, as conditions, for code that runs where no binder does."""

from collections.abc import Iterator, Mapping

from loopfold.adt import Const, DType, Expr, OpCall, Program, Var, cast, fold
from loopfold.adt.index import in_range
from loopfold.adt.intervals import ANY_SIZE, LARGEST_SIZE, USUAL_SIZE, Known
from loopfold.translators.analyses.checked_integers import outgrown_within
from loopfold.translators.analyses.polyhedra import conditions_of
from loopfold.translators.analyses.positions import doubtful_positions
from loopfold.translators.analyses.sites import known_facts
from loopfold.translators.analyses.variables import sizes_of

_SAFE = Const(2.0**62, DType.F64)


def size_limit(program: Program) -> int:
    """The magnitude up to which the arithmetic that the text leaves unchecked cannot wrap."""
    every: Known = dict.fromkeys(sizes_of(program), ANY_SIZE)
    return USUAL_SIZE.high if outgrown_within(program, every) else LARGEST_SIZE


def size_conditions(program: Program) -> Iterator[Expr]:
    """Conditions that all hold of any sizes that the program can run with."""
    limit = size_limit(program)
    for size in sizes_of(program):
        yield from in_range(size, -limit, Const(limit + 1))
    yield from conditions_of(known_facts(program))
    for parts, loops in doubtful_positions(program):
        largest: dict[Var, Expr] = {}
        for var, start, stop in loops:
            largest[var] = OpCall("maximum", (_bound(start, largest), _bound(stop, largest)))
        yield from (OpCall("less", (_bound(part, largest), _SAFE)) for part in parts)


def _bound(position: Expr, largest: Mapping[Var, Expr]) -> Expr:
    """A float that a position's magnitude never exceeds, where a load counts as 0."""

    def combine(node: Expr, bounds: list[Expr]) -> Expr:
        match node, bounds:
            case Var() as var, _ if var in largest:
                return largest[var]
            case Var() | Const(), _:
                return OpCall("absolute", (cast(node, DType.F64),))
            case OpCall("multiply"), [a, b]:
                return a * b
            case OpCall("power"), [a, b]:
                return OpCall("power", (OpCall("maximum", (a, Const(1.0, DType.F64))), b))
            case OpCall("left_shift"), [a, count]:
                return a * OpCall("exp2", (count,))
            case OpCall("add" | "subtract" | "remainder" | "minimum" | "maximum"), [a, b]:
                return a + b
            case OpCall("negative" | "floor_divide"), [a, *_]:
                return a
        return Const(0.0, DType.F64)

    return fold(position, combine)
