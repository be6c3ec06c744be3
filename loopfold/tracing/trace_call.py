"""Tracing a call: run the function on stand-ins, and put the Program together."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from loopfold.adt import DType, Expr, Param, Program, Refusal, Refused, Stmt, Tensor, Var
from loopfold.adt.printer import is_usable_name
from loopfold.adt.refusal import refusing
from loopfold.backends.binder import Layout
from loopfold.tracing.containers import leaves
from loopfold.tracing.control.flow import Flow
from loopfold.tracing.control.loops import Site
from loopfold.tracing.cupy_names import is_array
from loopfold.tracing.error_alarm import watch_for_errors
from loopfold.tracing.error_state import Notice
from loopfold.tracing.guards import Equals, Passes, Reading
from loopfold.tracing.inputs import CHANGING, Policy, Seen, path_of
from loopfold.tracing.interruptions import interruptible
from loopfold.tracing.layouts import is_ascending
from loopfold.tracing.loop_nests import Nests, drop_unneeded, largest_nest, read_before_written
from loopfold.tracing.messages import refusal_for
from loopfold.tracing.operations import may_fail_in_a_program
from loopfold.tracing.outside_values import Outside
from loopfold.tracing.recording import Recording, TooLong
from loopfold.tracing.results import Results, ResultStyle, Returned
from loopfold.tracing.sameness import is_numpy_number
from loopfold.tracing.sizes import Uncapturable
from loopfold.tracing.trial_runs import parameter_names
from loopfold.tracing.views import Buffer, dense_strides

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Traced:
    """A Program, and all that is needed to tell which calls it serves and to make them."""

    program: Program
    readings: tuple[Reading, ...]
    sources: tuple[Any, ...]
    """For each parameter: a Reading, an array of constants, or the axis order of an output."""
    returned: Returned
    sizes: Mapping[str, int]
    """The value of each symbol in the traced call."""
    work: Expr
    """The number of iterations of the largest nest."""
    needs_floats: bool
    """Whether it holds only for the values of some floats that could have been parameters."""
    copyable: frozenset[tuple[Tensor, Tensor]] = frozenset()
    """Pairs where a copy of the first parameter will do if it overlaps the written second."""
    notices: tuple[Notice, ...] = ()
    alarm: int | None = None
    """Which Out parameter, if any, says that the kernel had a doubt, so NumPy must run."""
    long_long: bool = False
    """Whether a result that it takes for an `int64` may be a `longlong` in NumPy."""
    loops: Mapping[Var, int] = field(default_factory=dict)
    """The line of each captured loop, by its variable."""
    unrolled: tuple[Refusal, ...] = ()
    """Why loops that could have been captured were not."""
    seen: Seen = field(default_factory=dict)
    effects: tuple[Returned, ...] = ()
    """What is done after the kernel, such as setting an attribute."""
    stops_midway: bool = False
    """Whether a Call may raise after some of those are due. Only Python can tell which."""
    scheduled: tuple[Stmt, ...] = ()
    """The statements of the Programs and Kernels that it calls, which keep their schedules."""


class Untraceable(Refused):
    """A refusal that holds for each call in which the same is read, and the same facts are true."""

    def __init__(
        self,
        refusal: Refusal,
        readings: Sequence[Reading],
        facts: Sequence[Expr],
        raised: bool,
        reached: int | None = None,
    ) -> None:
        super().__init__(refusal)
        self.readings, self.facts = readings, facts
        self.reached = reached
        """In a stretch of statements, the place of the last that was begun."""
        self.raised = raised
        """Whether the function raised an error on stand-ins, as it may well on real arrays."""


@interruptible
@refusing
def trace(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Program:
    """The Program that a NumPy function computes on arguments like these.

    >>> import numpy as np
    >>> def row_sums(x, scale):
    ...     return np.sum(x * scale, axis=1)
    >>> print(trace(row_sums, np.ones((5, 3), np.float32), 0.5).unwrap())
    def row_sums(x: f32[N, 3], scale: f64, out: Out[f32[N]]):
        t0 = empty(f32[N, 3])
        for i in range(N):
            for j in range(3):
                t0[i, j] = x[i, j] * f32(scale)
        for i in range(N):
            out[i] = 0.0
            for j in range(3):
                out[i] += t0[i, j]
    """
    return trace_call(function, args, kwargs, results="standalone").program


def trace_call(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    *,
    general: bool = False,
    earlier: Seen | None = None,
    may_break: Callable[[], bool] = bool,
    results: ResultStyle = "eager",
    watched: frozenset[str] = frozenset(),
) -> Traced:
    """Trace one call, or raise Untraceable.

    `general` keeps more values symbolic, and so do `earlier` calls that had others. The program has
    a doubt wherever NumPy might report one of the `watched` kinds of floating-point error.
    """
    arrays = (x for x in leaves((args, kwargs)) if (is_array(x) or type(x) is np.memmap) and x.ndim)
    largest = max(arrays, key=lambda x: x.size, default=None)
    policy = Policy(None if largest is None else len(largest), general, earlier or {}, may_break)
    attempt, unrolled = _settled(function, (args, kwargs), policy, results)
    with closing(attempt):
        return attempt.outcome(watched, unrolled)


def _settled(
    function: Callable[..., Any], call: Arguments, policy: Policy, style: ResultStyle
) -> tuple["_Attempt", tuple[Refusal, ...]]:
    """The attempt that stands, and why it unrolls the loops that it does."""
    unrolled: list[Refusal] = []
    while True:  # Each round pins or unrolls more, and there is only so much of either.
        attempt = _Attempt(function, call, policy, style)
        if (revised := attempt.revised_policy()) == policy:
            return attempt, tuple(unrolled)
        if any(type(x) is Site for x in revised.unrolled - policy.unrolled):
            unrolled.append(attempt.refusal())
        attempt.close()
        policy = revised


class _Attempt:
    """One run of the function under one Policy."""

    def __init__(
        self, function: Callable[..., Any], call: Arguments, policy: Policy, style: ResultStyle
    ) -> None:
        name, (args, kwargs) = getattr(function, "__name__", ""), call
        self._name = name if is_usable_name(name) else "traced"
        self._policy, names = policy, parameter_names(function)
        self._recording = recording = Recording(style == "lazy", policy.may_break)
        recording.reserved = {*names[: len(args)], *kwargs}
        recording.flow = self._flow = Flow(recording, policy, captures=style != "lazy")
        self._outside = outside = Outside(recording, policy, _rehearse)
        self._inputs, self._results = outside.inputs, Results(outside, style)
        if style == "eager":
            recording.symbols.on_each_call = partial(self._inputs.computed, outside.note)
        note, container = partial(outside.note, "input"), outside.container
        try:
            with recording.notices.of_arithmetic():
                stand_ins = container(note("args", label="args"), args, "argument", names)
                keywords = container(note("kwargs"), kwargs, "argument", list(kwargs))
                copy = outside.stand_in(note("function", label=self._name), function, "captured")
                returned = copy(*stand_ins, **keywords)
                outside.finish()
                self._flow.finish()
                effects = outside.changes.effects(may_undo="stores" in outside.habits)
                if effects and style != "eager":
                    raise Refused(f"it changes {outside.changes.first_change()}")
                self._returned = self._results.recipe(returned, effects)
        except Exception as error:
            recording.failure = recording.failure or error
        finally:
            outside.close()
        if isinstance(recording.failure, MemoryError):  # It says nothing about the function.
            raise recording.failure

    def close(self) -> None:
        """Let go of the real values. Cycles would keep a file open, or a large array in memory."""
        if self._recording.failure:
            self._recording.failure.__traceback__ = None
        outside = self._outside
        for part in (outside.changes, outside, self._inputs, self._flow, self._recording):
            vars(part).clear()

    def revised_policy(self) -> Policy:
        """The policy to try next, which is the same one if this attempt stands."""
        symbols, failure = self._recording.symbols, self._recording.failure
        old, inputs, outside = self._policy, self._inputs, self._outside
        for hidden in symbols.hidden if failure and not isinstance(failure, Uncapturable) else ():
            symbols.pin(hidden)
        written = inputs.written()
        twice = any(x.value is y.value and x is not y for x in written for y in inputs.found)
        # What this call changes will be different for the next, which the kernel should suit.
        changed = map(path_of, filter(_holds_a_number, outside.changes.replaced()))
        policy = replace(
            old,
            pinned=old.pinned | {inputs.keys[symbol] for symbol in symbols.pinned},
            merge_arrays=old.merge_arrays or twice,
            identities=old.identities or "compares identity" in outside.habits,
            unrolled=old.unrolled | self._flow.short,
            kept_rolled=old.kept_rolled | self._flow.deep,
            earlier={**old.earlier, **dict.fromkeys(changed, CHANGING)},
            logs=old.logs | outside.logs | outside.changes.grown().keys(),
            whole=old.whole | outside.whole,
        )
        return self._with_less_capture(failure) if failure and policy == old else policy

    def reads_state(self) -> bool:
        """Whether the function read anything that another could change, having changed nothing."""
        self.outcome(frozenset(), ())
        if self._inputs.written():
            raise Refused("a cached function writes to an array from outside")
        return self._outside.reads_state or any(x.view and x.view.shape for x in self._inputs.found)

    def _with_less_capture(self, failure: Exception) -> Policy:
        """The policy under which the loop that is likeliest to blame is treated more simply."""
        policy, flow, suspects = self._policy, self._flow, list[Any](self._flow.running[-1:])
        if isinstance(failure, NameError) and {*suspects} - policy.peeled:
            return replace(policy, peeled=policy.peeled | {*suspects})
        if isinstance(failure, Uncapturable):
            if failure.is_shared and failure.site and failure.site not in policy.in_place:
                return replace(policy, in_place=policy.in_place | {failure.site})
            suspects = [failure.site, *suspects, *flow.finished[-1:]]
        blamed = next((site for site in suspects if site and site not in policy.unrolled), None)
        if blamed is None or isinstance(failure, TooLong):
            return policy
        return replace(policy, unrolled=policy.unrolled | {blamed})

    def refusal(self) -> Refusal:
        """Why this attempt failed."""
        assert self._recording.failure is not None
        return refusal_for(self._recording.failure, self._outside.home)

    def outcome(self, watched: frozenset[str], unrolled: tuple[Refusal, ...]) -> Traced:
        """The trace, or else its failure with all that led to it."""
        recording = self._recording
        if recording.failure is None:
            try:
                with recording.notices.of_arithmetic():
                    return replace(self._traced(watched), unrolled=unrolled)
            except (Refused, FloatingPointError) as error:
                recording.failure = error
        refusal, raised = self.refusal(), not isinstance(recording.failure, Refused)
        if unrolled and isinstance(recording.failure, TooLong | Uncapturable):
            refusal = unrolled[0]  # The rest came of trying without that loop.
        # A loop that was cut short might have gone on to raise.
        raised |= isinstance(recording.failure, TooLong)
        facts = recording.symbols.assumptions()
        raise Untraceable(refusal, self._outside.readings, facts, raised, self._flow.reached)

    def _traced(self, watched: frozenset[str]) -> Traced:
        recording, inputs, outputs = self._recording, self._inputs, self._results.outputs
        is_wide = any(buffer.dtype in (DType.I64, DType.U64) for buffer in outputs)
        if is_wide and self._results.effects and self._outside.meets_long_long:
            raise Refused("it stores integers that may be a longlong or an int64")
        checks = [view.buffer for view in recording.checks.values()]
        if watched and recording.array_class is np.ndarray:  # CuPy reports no such errors.
            watch_for_errors(recording, watched, recording.root)
        alarm = len(outputs) + len(checks) if recording.alarm else None
        checks += [recording.alarm.buffer] if recording.alarm else []
        for found in (written := inputs.written()):
            if _overlaps_itself(found.value):
                found.reading.expected.append(Passes(_overlaps_itself))
                raise Refused(f"it writes to {found.reading.label}, which overlaps itself")
        lent = {loan.base for loan in recording.loans}
        copyable = [x for x in read_before_written(recording.root.operations) if x[0] not in lent]
        read = {*outputs, *checks, *(found.view.buffer for found in written if found.view)}
        drop_unneeded(recording.root, read)
        params, sources = [], list[Any]()
        for found in inputs.found:
            given = found.view and found.view.buffer
            if given in read or given not in inputs.uploaded:
                params.append(Param(found.tensor, "inout" if given and given.written else "in"))
                sources.append(found.reading)
        for buffer, values in recording.constants.items():
            if buffer in read:
                params.append(Param(_parameter(buffer, recording.name("table"))))
                sources.append(values)
        hints = [f"out{n}" for n in range(len(outputs))] if len(outputs) != 1 else ["out"]
        hints += ["checked"] * len(recording.checks) + ["doubt"] * bool(recording.alarm)
        for buffer, hint in zip([*outputs, *checks], hints, strict=True):
            params.append(Param(_parameter(buffer, recording.name(hint)), "out"))
            sources.append(buffer.order)
        nests = Nests(recording, (param.tensor for param in params))
        body: Any = nests.whole(recording.root)
        for notice in recording.notices.found:
            if notice.kind in watched:
                raise FloatingPointError(notice.message)
        symbols = recording.symbols
        program = Program(self._name, tuple(params), body, symbols.assumptions())
        shapes = (found.tensor.shape for found in inputs.found)
        integers = symbols.integers.keys() - {size for shape in shapes for size in shape}
        return Traced(
            replace(program, integers=tuple(n for n in symbols.integers if n in integers)),
            tuple(self._outside.readings),
            tuple(sources),
            self._returned,
            {symbol.name: symbols.value(symbol) for symbol in symbols.given()},
            largest_nest(recording.root, symbols),
            any(isinstance(key, str) for key in self._policy.pinned),
            frozenset((a.tensor, b.tensor) for a, b in copyable if a.tensor and b.tensor),
            tuple(recording.notices.found),
            alarm,
            self._outside.meets_long_long,
            nests.lines,
            seen=inputs.seen,
            effects=tuple(self._results.effects),
            stops_midway=self._outside.changes.may_precede_an_error()
            or may_fail_in_a_program(recording.root.operations),
            scheduled=tuple(nests.scheduled),
        )


def _holds_a_number(reading: Reading) -> bool:
    constants = (x.value for x in reading.expected if isinstance(x, Equals))
    return any(type(x) in (int, float, complex) or is_numpy_number(x) for x in constants)


def _rehearse(function: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    """Refuse a call that has effects. Does it read anything that may change?"""
    policy = Policy(None, proves_purity=True)
    try:
        return _settled(function, (args, kwargs), policy, "standalone")[0].reads_state()
    except Untraceable as refused:
        raise Refused(refused.refusal) from None


def _parameter(buffer: Buffer, name: str) -> Tensor:
    row_major = is_ascending(buffer.shape, buffer.order)
    strides = None if row_major else dense_strides(buffer.shape, buffer.order)
    buffer.tensor = Tensor(name, buffer.dtype, buffer.shape, strides)
    buffer.axes = tuple(range(len(buffer.shape)))
    return buffer.tensor


def _overlaps_itself(array: Any) -> bool:
    return Layout.of(array).may_overlap_itself()
