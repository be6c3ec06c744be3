"""The value of an expression in every lane.

Both arms of a lazy operator are computed. What would fail in a lane is recorded as a fault that
travels with the value, and is raised only if the operator picks that arm in an active lane.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NoReturn, assert_never

import numpy as np

from loopfold.adt import OPERATORS, Const, DType, Expr, Load, OpCall, Refused, Var, postorder
from loopfold.adt.complex_functions import unfused_multiply
from loopfold.adt.memo import memoized
from loopfold.adt.operators import CASTS
from loopfold.adt.scalar_functions import as_for_scalars
from loopfold.backends.evaluator import affine
from loopfold.backends.evaluator.lanes import Lanes, Value, is_array
from loopfold.backends.evaluator.memory import largest, locate
from loopfold.backends.evaluator.single_lane import evaluate_one
from loopfold.translators.analyses.checked_integers import OUTGROWN, is_checked, value_and_failure
from loopfold.translators.lowering.roundings import is_by_libm


def evaluate(roots: tuple[Expr, ...], lanes: Lanes) -> list[Value]:
    """The value of each expression. It may be a view of a tensor."""
    if not lanes.box and lanes.machine.xp is np:
        quick = evaluate_one(roots, lanes)
        if quick is not None:
            return quick
    values: dict[Expr, Value] = {}
    faults = _Faults(lanes)
    for node, children, last_uses in _schedule(roots):
        operands = [values[child] for child in children]
        failing = None
        match node:
            case Var():
                value = lanes.variables[node]
            case Const():
                value = node.value if node.dtype is DType.I64 else node.dtype.numpy.type(node.value)
            case Load():
                place = locate(node.tensor, operands, lanes)
                value, failing = place.read(), place.outside
            case OpCall("power") if node.dtype.kind == "i":
                base, exponent = map(lanes.spelled_out, operands)
                failing = exponent < 0
                value = operate("power", [base, exponent * (exponent >= 0)], lanes)
            case OpCall("multiply") if node.dtype.kind == "c":
                value = unfused_multiply(*operands)
            case OpCall(op) if lanes.machine.xp is np and is_by_libm(node):
                value = as_for_scalars(OPERATORS[op].function, *operands)
            case OpCall() if is_checked(node):
                value, failing = _checked(node.op, operands, lanes)
            case OpCall():
                value = operate(node.op, operands, lanes)
            case _:
                assert_never(node)
        if failing is not None or faults.carried:
            faults.record(node, operands, failing, last_uses)
        values[node] = int(value) if node.dtype is DType.I64 and _is_shared(value) else value
        for child in last_uses:
            del values[child]
    if faults.carried:
        faults.check(roots)
    return [values[root] for root in roots]


def _checked(op: str, operands: Sequence[Value], lanes: Lanes) -> list[Value]:
    names = [Var(f"<operand {number}>") for number in range(len(operands))]
    for name, operand in zip(names, operands, strict=True):
        lanes = lanes.bind(name, operand)
    return evaluate(value_and_failure(OpCall(op, tuple(names))), lanes)


def _is_shared(value: Value) -> bool:
    return getattr(value, "ndim", None) == 0


@memoized
def _schedule(roots: tuple[Expr, ...]) -> list[tuple[Expr, tuple[Expr, ...], list[Expr]]]:
    """Each node with its operands, and those of them that nothing later needs."""
    needed, steps = set(roots), []
    for node in reversed(list(postorder(*roots))):
        children = node.children()
        steps.append((node, children, [c for c in dict.fromkeys(children) if c not in needed]))
        needed.update(children)
    return steps[::-1]


def operate(op: str, operands: Sequence[Value], lanes: Lanes) -> Value:
    """An operator's value in every lane."""
    if all(map(affine.is_index, operands)):
        result = affine.apply(op, operands, lanes.box)
        if result is not None:
            return result
    elif op in ("select", "where") and not is_array(operands[0]):
        return operands[1 if operands[0] else 2]
    if lanes.box:
        operands = [lanes.spelled_out(operand) for operand in operands]
    if all(isinstance(operand, int | np.generic) for operand in operands):
        return OPERATORS[op].function(*operands)
    return function_of(op, lanes.machine.xp)(*operands)


def function_of(op: str, xp: Any) -> Callable[..., Any]:
    """An operator in a namespace, which may also supply those that NumPy lacks, such as `erf`."""
    if op in CASTS:
        return lambda x: xp.astype(xp.asarray(x), DType(op).numpy)
    function = OPERATORS[op].function
    return getattr(xp, function.__name__, function)


class _Faults:
    """For each value, the number of the node that failed on the way to it, lane by lane, or 0."""

    def __init__(self, lanes: Lanes) -> None:
        self.lanes, self.xp = lanes, lanes.machine.xp
        self.carried: dict[Expr, Any] = {}
        self.culprits: list[Expr] = []

    def record(
        self, node: Expr, operands: Sequence[Value], failing: Any, last_uses: Sequence[Expr]
    ) -> None:
        xp = self.xp
        inherited = [self.carried.get(child) for child in node.children()]
        if isinstance(node, OpCall) and OPERATORS[node.op].lazy:
            needed_if = (False,) if node.op == "or" else (True, False)
            for arm, holds in zip(range(1, len(operands)), needed_if, strict=False):
                if inherited[arm] is not None:
                    inherited[arm] = inherited[arm] * (operands[0] == holds)
        if failing is not None:
            self.culprits.append(node)
            inherited.append(xp.asarray(failing) * np.int32(len(self.culprits)))
        if present := [fault for fault in inherited if fault is not None]:
            earliest = reduce(lambda a, b: xp.where(a != 0, a, b), present)
            if earliest.any():
                self.carried[node] = earliest
        for child in last_uses:
            self.carried.pop(child, None)

    def check(self, roots: Sequence[Expr]) -> None:
        for fault in (self.carried[root] for root in roots if root in self.carried):
            if self.lanes.where(fault != 0):
                number = largest(fault, self.lanes)
                fail(self.culprits[number - 1], fault == number, self.lanes)


def fail(node: Expr, failing: Any, lanes: Lanes) -> NoReturn:
    """Raise the error for an access or an operation that fails in some active lanes."""
    lane = lanes.where(failing)
    assert lane is not None
    while lane.volume > 1:
        lane = lane.halves()[0]

    def number(value: Value) -> int:
        value = lane.spelled_out(value)
        return int(value.item() if is_array(value) else value)

    named = [(v.name, x) for v, x in lane.variables.items() if isinstance(v, Var)]
    settings = ", ".join(f"{name}={number(x)}" for name, x in named if name.isidentifier())
    where = f" (with {settings})" if settings else ""
    if is_checked(node):
        raise Refused(f"{OUTGROWN}{where}")
    if not isinstance(node, Load):
        raise Refused(f"an integer is raised to a negative power{where}")
    element = ", ".join(str(number(index)) for index in evaluate(node.indices, lane))
    raise IndexError(f"{node.tensor.name}[{element}] lies outside {node.tensor}{where}")
