"""A traced function's call of a Program or a Kernel."""

from typing import Any

import numpy as np

from loopfold.adt import Call, Expr, If, Load, Param, Program, Refused, Stmt, Tensor, index
from loopfold.adt.intervals import LARGEST_SIZE, USUAL_SIZE, whole_range
from loopfold.adt.library import may_raise
from loopfold.adt.nesting import statements_in
from loopfold.backends import Kernel
from loopfold.tracing.operations import ProgramCall
from loopfold.tracing.recording import Recording
from loopfold.tracing.rules import as_python_integer, as_view
from loopfold.tracing.symbolic_numbers import expression, is_python_number
from loopfold.tracing.views import View
from loopfold.translators import composition
from loopfold.translators.composition import Operand, Window, axes, takes_weakly
from loopfold.translators.lowering.checks import insert_checks
from loopfold.translators.lowering.size_checks import size_limit
from loopfold.translators.promotion import Weak, convert


def call_program(
    target: Program | Kernel, recording: Recording, /, *args: Any, **kwargs: Any
) -> None:
    """Record the callee's statements. Arguments that it would refuse are left for it to refuse."""
    callee, symbols = target.program if isinstance(target, Kernel) else target, recording.symbols
    if recording.is_lazy:
        raise Refused(f"{callee.name} works in place, which dask arrays do not")
    if isinstance(target, Kernel) and target.on_device == (recording.array_class is np.ndarray):
        raise ValueError(f"{callee.name} is built for the arrays of another device")
    try:
        arguments, named = composition.in_order(callee, args, kwargs)
        values = [_value(recording, *pair) for pair in zip(callee.params, arguments, strict=True)]
        given = {name: _integer(recording, name, value) for name, value in named.items()}
        sizes, fits, assumes = composition.bind(callee, _operands(callee, values), given)
    except Refused as refused:
        raise ValueError(refused.refusal.reason) from None

    doubted = []
    for claim, complaint in (*fits, *assumes):
        if not symbols.holds(claim):
            if not recording.is_capturing and not symbols.varies(claim):
                raise ValueError(complaint)
            symbols.require(claim)
            doubted.append(claim)
    may_wrap = size_limit(callee) < LARGEST_SIZE  # No binder will look at the sizes of each call.
    if may_wrap and not all(symbols.expect_within(size, USUAL_SIZE) for size in sizes.values()):
        raise Refused(f"the sizes of {callee.name} are too large to inline it")

    def statements() -> list[Stmt]:
        body = composition.inlined(callee, _operands(callee, values), sizes, recording.name)
        return [If(index.all_of(doubted), body)] if doubted else body

    views = {p: x for p, x in zip(callee.params, values, strict=True) if isinstance(x, View)}
    written = tuple(view for param, view in views.items() if param.mode != "in")
    if may_fail := _may_fail(callee):
        recording.before_error()
    for view in written:
        recording.before_write(view)
    is_scheduled = (
        target is not callee or bool(callee.history) or composition.has_loop_kinds(callee)
    )
    recording.record(
        ProgramCall(written, tuple(views.values()), statements, is_scheduled, may_fail)
    )


def _value(recording: Recording, param: Param, argument: Any) -> View | Expr:
    name, dtype = param.tensor.name, param.tensor.dtype
    if isinstance(argument, View | np.generic):
        view = as_view(recording, argument)
        if param.mode != "in" and (view.scalar or view is not argument):
            raise Refused(f"{name} is written, so it must be an array and not a scalar")
        if view.part and param.mode != "in":
            raise Refused(f"{name} is written, which is not traced for part of a complex array")
        return recording.copy(view) if view.part else view
    if not is_python_number(argument):
        raise Refused(f"{name} must be an array or a number")
    number = expression(argument)
    if not takes_weakly(dtype, number.dtype):
        return number
    is_narrowed = dtype.kind in "iu" and number.dtype.kind == "i"
    if is_narrowed and not recording.symbols.expect_within(number, whole_range(dtype)):
        raise Refused(f"the value of {name} does not fit in {dtype}")
    return convert(
        argument if type(argument) in (bool, int, float, complex) else Weak(number), dtype
    )


def _integer(recording: Recording, name: str, value: Any) -> Expr:
    value = int(value) if isinstance(value, np.integer) else as_python_integer(recording, value)
    if not is_python_number(value) or expression(value).dtype.kind != "i":
        raise Refused(f"the size {name} must be an integer")
    return recording.moderate(expression(value))


def _operands(callee: Program, values: list[View | Expr]) -> list[Operand]:
    """Until the trace is over, a buffer may have only a made-up Tensor."""

    def operand(param: Param, value: View | Expr) -> Operand:
        if not isinstance(value, View):
            return value
        at, buffer = axes(value.ndim), value.buffer
        made_up = Tensor(f"array {buffer.birth}", buffer.dtype, buffer.shape)
        place = value.place(at)
        element = buffer.element(place) if buffer.tensor else Load(made_up, place)
        return Window(element, value.shape) if at or param.mode != "in" else element

    return list(map(operand, callee.params, values))


def _may_fail(callee: Program) -> bool:
    calls = (s for s in statements_in(callee.body) if isinstance(s, Call))
    return bool(insert_checks(callee).faults) or any(may_raise(call.function) for call in calls)
