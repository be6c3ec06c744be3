"""What code costs, counted in additions. Costs steer speed and never results."""

from collections.abc import Iterable
from sys import maxsize
from typing import assert_never

from loopfold.adt import Const, DType, Expr, Load, Map, OpCall, Stmt, Tensor, Var, While, postorder
from loopfold.adt.index import add, multiply
from loopfold.adt.memo import memoized
from loopfold.adt.nesting import bodies_of, own_expressions, statements_in
from loopfold.translators.analyses.trip_counts import most_trips, trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in
from loopfold.translators.lowering.elementary import EXPANDED, expand_elementary
from loopfold.translators.lowering.machine_types import is_emulated, parts_of

LIBRARY_FUNCTIONS = EXPANDED | {"fmod"}
_DIVISIONS = ("divide", "sqrt", "floor_divide", "remainder")
_LOOPING_COST = 32  # A remainder of floats or a power of integers may take a step for each bit.
# However long a function is, it keeps few values alive, and gains from running beside copies.
_FUNCTION_SIZE = 24
_GUESSED_TRIPS, _GUESSED_LANES = 256, 8


def cost_of(node: Expr) -> int:
    """How many additions take as long as one node, its operands apart."""
    match node:
        case Const() | Var():
            return 0
        case OpCall(_, operands) if is_emulated(node.dtype) or is_emulated(operands[-1].dtype):
            return _emulated_cost(_over_leaves(node))
        case OpCall(op) if op in EXPANDED and node.dtype.kind == "f":
            return _defined_cost(_over_leaves(node))
        case OpCall(op) if op in LIBRARY_FUNCTIONS:
            return _LOOPING_COST
        case OpCall("floor_divide" | "remainder") if node.dtype.kind == "f":
            return _LOOPING_COST
        case OpCall():
            return _instruction_cost(node)
        case Load():
            return 1
    assert_never(node)


def _over_leaves(call: OpCall) -> OpCall:
    """A constant stays, since it may shorten the definition, as in `x ** 2`."""
    leaves = (
        x if isinstance(x, Const) else Load(Tensor(f"x{place}", x.dtype))
        for place, x in enumerate(call.args)
    )
    return OpCall(call.op, tuple(leaves))


@memoized
def _emulated_cost(call: OpCall) -> int:
    """The cost of the real arithmetic that an operator on complex numbers or f16 becomes."""

    def stored(leaf: Load) -> tuple[Expr, ...]:
        parts = Tensor(leaf.tensor.name, leaf.dtype.stored, (Const(2),))
        return (parts[0], parts[1]) if leaf.dtype.kind == "c" else (parts[0],)

    nodes = postorder(*parts_of(call, stored, has_half=True))
    calls = (node for node in nodes if isinstance(node, OpCall))
    return sum(1 if DType.F16 in (c.dtype, c.args[0].dtype) else cost_of(c) for c in calls)


@memoized
def _defined_cost(call: OpCall) -> int:
    """The cost of the arithmetic that an elementary function becomes."""
    nodes = postorder(expand_elementary(call))
    return sum(_instruction_cost(node) for node in nodes if isinstance(node, OpCall))


def _instruction_cost(call: OpCall) -> int:
    # A division takes longer the more digits it has to find.
    return max(4, call.dtype.itemsize) if call.op in _DIVISIONS else 1


@memoized
def cost(*roots: Expr, most_each: int = maxsize) -> int:
    """The work of evaluating expressions once. The indices of their loads are free."""
    nodes = postorder(*roots, below=lambda node: () if isinstance(node, Load) else node.children())
    return sum(min(cost_of(node), most_each) for node in nodes)


def code_size(statements: Iterable[Stmt]) -> int:
    """How much code the statements turn into. Their addresses are nearly free."""
    size = 0
    for statement in statements:
        inner = sum(map(code_size, bodies_of(statement)))
        if isinstance(statement, Map) and statement.kind == "unrolled":
            inner *= trip_count(statement) or 1
        size += own_size(statement) + inner
    return size


def own_size(statement: Stmt) -> int:
    """`code_size`, apart from the statements inside."""
    return 1 + cost(*own_expressions(statement)[-1:], most_each=_FUNCTION_SIZE)


def work_per_iteration(loop: Map, *, guess_sizes: bool = False) -> Expr:
    """About how many instructions one iteration runs, in terms of what is known before the loop.

    With `guess_sizes` the answer is a constant.
    """
    inner = frozenset(s.var for s in statements_in([loop]) if isinstance(s, Map))

    def work(statements: Iterable[Stmt]) -> Expr:
        return add(*map(work_of, statements))

    def work_of(statement: Stmt) -> Expr:
        match statement:
            case Map(kind=kind, body=body):
                trips = _trips(statement, None if guess_sizes else inner)
                if kind == "vector" and isinstance(trips, Const):
                    trips = Const(-(-int(trips.value) // _GUESSED_LANES))
                return multiply(trips, work(body))
            case While(_, body):
                return multiply(Const(_GUESSED_TRIPS), work(body))
        if bodies := bodies_of(statement):
            return add(*map(work, bodies))
        return Const(1 + cost(*own_expressions(statement)[-1:]))

    return work(loop.body)


def _trips(loop: Map, unknown: frozenset[Var] | None) -> Expr:
    if (count := trip_count(loop)) is not None:
        return Const(count)
    extent = OpCall("subtract", (loop.stop, loop.start))
    if unknown is not None and not free_variables(extent) & unknown and not loads_in(extent):
        return OpCall("maximum", (extent, Const(0)))
    return Const(most_trips(loop) or _GUESSED_TRIPS)
