"""A short cut for a single lane, as in a recurrence: the expression as a flat list of calls."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, assert_never

import numpy as np

from loopfold.adt import OPERATORS, Const, Expr, Load, OpCall, Tensor, Var, postorder
from loopfold.adt.memo import memoized
from loopfold.adt.scalar_functions import as_for_scalars
from loopfold.backends.evaluator.lanes import Lanes, Value
from loopfold.translators.lowering.roundings import is_by_libm


def _choose(holds: Any, a: Any, b: Any) -> Any:
    return a if holds else b


# On NumPy's scalars, these give the same bits as the ufuncs in a tenth of the time.
_QUICKER: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "select": _choose,
    "where": _choose,
}


def _load(array: Any, *indices: Any) -> Any:
    if indices and min(indices) < 0:
        raise IndexError
    return array[indices]


class _Tape(NamedTuple):
    constants: dict[Any, Any]
    variables: list[Var]
    tensors: list[Tensor]
    calls: list[tuple[Expr, Callable[..., Any], tuple[Any, ...]]]


@memoized
def _tape(roots: tuple[Expr, ...]) -> _Tape:
    tape = _Tape({}, [], [], [])
    node: Expr
    for node in postorder(*roots):
        match node:
            case Const(value, dtype):
                tape.constants[node] = dtype.numpy.type(value)
            case Var():
                tape.variables.append(node)
            case Load(tensor, indices):
                tape.tensors.append(tensor)
                tape.calls.append((node, _load, (tensor, *indices)))
            case OpCall(op, args) if is_by_libm(node):
                tape.calls.append((node, partial(as_for_scalars, OPERATORS[op].function), args))
            case OpCall(op, args):
                is_alike = args[0].dtype.kind != "c" or op == "multiply"  # They compare otherwise.
                quicker = _QUICKER.get(op) if is_alike else None
                tape.calls.append((node, quicker or OPERATORS[op].function, args))
            case _:
                assert_never(node)
    return tape._replace(tensors=list(dict.fromkeys(tape.tensors)))


def evaluate_one(roots: tuple[Expr, ...], lane: Lanes) -> list[Value] | None:
    """The values in a box with no axes, or None if any part fails, even one under a guard."""
    constants, variables, tensors, calls = _tape(roots)
    values = constants.copy()
    for var in variables:
        values[var] = np.int64(lane.variables[var])
    for tensor in tensors:
        values[tensor] = lane.machine.tensors[tensor].array
    try:
        for node, function, operands in calls:
            values[node] = function(*map(values.__getitem__, operands))
    except (IndexError, OverflowError, ValueError):
        return None
    return [int(values[root]) if root.dtype == "i64" else values[root] for root in roots]
