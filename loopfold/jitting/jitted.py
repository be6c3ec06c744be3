"""The decorator, its cache, and the way back to plain NumPy."""

from __future__ import annotations

import copy
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any, overload

import numpy as np

from loopfold.adt import Program, Refusal, Refused
from loopfold.adt.index import TRUE
from loopfold.adt.refusal import accepted
from loopfold.backends.devices import WrongDevice, is_on_device
from loopfold.backends.running import BACKENDS
from loopfold.jitting.cached_calls import (
    CHANGED,
    MISS,
    OVERLAP,
    Entry,
    make_entry,
    make_refusing_entry,
)
from loopfold.jitting.call_history import History
from loopfold.jitting.compiling import (
    WillNotRun,
    backend_for,
    may_stop_midway,
    scheduled,
)
from loopfold.jitting.dask_arrays import ChunkedCall, holds_dask_arrays
from loopfold.jitting.explanation import explain
from loopfold.jitting.kernel_cache import cached_kernel, cached_schedule
from loopfold.jitting.numpy_shortcut import Shortcut, shortcut_for
from loopfold.jitting.size_hints import size_class, size_hints, size_limits
from loopfold.tracing.containers import leaves, map_leaves
from loopfold.tracing.error_state import watched_errors
from loopfold.tracing.interruptions import interruptible
from loopfold.tracing.object_stand_in import Transparent
from loopfold.tracing.outside_values import users_code
from loopfold.tracing.trace_call import Arguments, Traced, Untraceable, trace_call
from loopfold.translators.analyses.verify import verify
from loopfold.translators.rewrites import Rewrite

_MOST_ENTRIES = 32
_ALARM = "it checks its numbers, and runs again in NumPy if one might cause an error"
_OVERLAPPING = Refusal(reason="an argument that it writes to shares memory with another array")

_compiling = threading.RLock()
# A child must not inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)


class FallbackWarning(RuntimeWarning):
    """A jitted function ran as plain NumPy. The message names the line and the cause."""


class Jitted(Transparent):
    """A function under `jit`."""

    __wrapped__: Callable[..., Any]

    def __init__(
        self, fn: Callable[..., Any], backend: str | None, schedule: Rewrite | None, strict: bool
    ) -> None:
        functools.update_wrapper(self, fn, updated=())
        name = getattr(fn, "__qualname__", type(fn).__name__)
        self._name: str = name.removesuffix("._nameable")
        self._backend, self._schedule, self._strict = backend, schedule, strict
        self._histories: dict[frozenset[str], History] = {}
        """By the floating-point errors that the caller watches for."""
        self._warned = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        history = self._histories.get(watched_errors()) or self._history()
        entries = history.entries
        for entry in entries:
            result = entry(args, kwargs)
            if result is MISS:
                continue
            if result is OVERLAP:
                return self._fall_back(_OVERLAPPING, args, kwargs)
            if entry is not entries[0] and history.entries is entries:
                history.entries = (entry, *[other for other in entries if other is not entry])
            return result
        call = args, kwargs
        if (refusal := history.known_refusal(call) or history.likely_refusal(call)) is not None:
            return self._fall_back(refusal, args, kwargs)
        return self._miss(history, entries, call)

    def _history(self) -> History:
        watched = watched_errors()
        return self._histories.setdefault(watched, History(watched))

    def _miss(self, history: History, tried: tuple[Entry, ...], call: Arguments) -> Any:
        outcome, (args, kwargs) = self._attempt(history, tried, call), call
        if not isinstance(outcome, Refused):
            result = outcome(args, kwargs)
            if result is not MISS and result is not OVERLAP:
                return result
            return self._fall_back(CHANGED if result is MISS else _OVERLAPPING, args, kwargs)
        raised = isinstance(outcome, Untraceable) and outcome.raised
        if raised:
            # If NumPy raises too, its error is the answer and there is nothing to warn of.
            result = (
                _on_trial(self.__wrapped__, call)
                if self._strict
                else self.__wrapped__(*args, **kwargs)
            )
        if isinstance(outcome, Untraceable):
            guard = make_refusing_entry(self.__wrapped__, outcome)
            history.refusals = (guard, *history.refusals)[:_MOST_ENTRIES]
        self._report(outcome.refusal)
        history.note_refusal(call, outcome.refusal)
        return result if raised else self.__wrapped__(*args, **kwargs)

    @interruptible
    def _attempt(
        self, history: History, tried: tuple[Entry, ...], call: Arguments
    ) -> Entry | Refused:
        """What will serve a call that none of the `tried` did, or why nothing can."""
        try:
            if holds_dask_arrays(call):
                results = self._chunked(call).results()
                history.note_success(call)
                return lambda *_: results
            with _compiling:
                if any(entry not in tried for entry in history.entries):
                    # What another thread compiled meanwhile may well serve this call.
                    return lambda args, kwargs: self(*args, **kwargs)
                return self._new_entry(history, call)
        except (WillNotRun, WrongDevice):
            raise
        except Refused as refused:
            refused.__context__ = None  # Frames would keep the arguments alive.
            return refused.with_traceback(None)

    def _new_entry(self, history: History, call: Arguments) -> Entry:
        traced = self._trace(history, call)
        entry = self._compile(traced, history.watched)
        history.note_kernel(call, traced)
        history.entries = (entry, *history.entries)[:_MOST_ENTRIES]
        return entry

    def _trace(self, history: History, call: Arguments) -> Traced:
        general, earlier = history.should_be_general(call), history.seen(call)
        return trace_call(
            self.__wrapped__, *call, general=general, earlier=earlier, watched=history.watched
        )

    @np.errstate(all="ignore")
    def _compile(self, traced: Traced, watched: frozenset[str]) -> Entry:
        backend = backend_for(traced, self._backend)
        shortcut = self._shortcut(traced, backend)
        if shortcut and shortcut.when is TRUE:  # Its kernel would never run.
            traced = replace(traced, program=traced.program.with_body([]))
        try:
            if self._schedule is None:
                program = cached_schedule(
                    traced.program, backend, size_hints(traced), size_limits(traced)
                )
            else:
                program = self._plan(traced, backend, watched)
            kernel = cached_kernel(program, backend)
        except (WillNotRun, WrongDevice):
            raise
        except Refused as refused:
            facts, raised = traced.program.assumes, traced.alarm is not None
            raise Untraceable(refused.refusal, traced.readings, facts, raised) from None
        reordered = not kernel.on_device and may_stop_midway(traced, self._schedule is None)
        tuned = self._schedule is None and backend not in ("numpy", "cupy")
        conditions = size_class(traced) if tuned else []
        plain_if = shortcut and shortcut.when
        traced = replace(traced, program=program)
        return make_entry(self.__wrapped__, traced, kernel, conditions, plain_if, reordered)

    def _plan(self, traced: Traced, backend: str, watched: frozenset[str]) -> Program:
        accepted(verify(traced.program))  # A loop may be sure to run past the end of an array.
        try:
            hints, limits = size_hints(traced), size_limits(traced)
            return scheduled(traced.program, backend, self._schedule, hints, limits)
        except WillNotRun:
            if not watched:
                raise
            raise Refused("its schedule does not suit the checks for np.errstate") from None

    def _shortcut(self, traced: Traced, backend: str) -> Shortcut | None:
        return shortcut_for(traced) if backend == "llvm" and not self._schedule else None

    def _chunked(self, call: Arguments) -> ChunkedCall:
        return ChunkedCall(self.__wrapped__, call, self._backend or "llvm", self._schedule)

    def _fall_back(self, refusal: Refusal, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._report(refusal)
        return self.__wrapped__(*args, **kwargs)

    def _report(self, refusal: Refusal) -> None:
        if self._warned:
            return
        code = users_code(self.__wrapped__)
        if refusal.line is None and code is not None:
            refusal = replace(refusal, line=code.co_firstlineno, file=code.co_filename)
        if self._strict:
            raise Refused(replace(refusal, step=f"jit of {self._name}"))
        self._warned = True
        warnings.warn(self._as_plain_numpy(refusal), FallbackWarning, stacklevel=4)

    @interruptible
    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """How a call with these arguments runs, or why it falls back. Nothing is computed."""
        call, history = (args, kwargs), self._history()
        try:
            if (known := history.known_refusal(call)) is not None:
                raise Refused(known)
            if holds_dask_arrays(call):
                return self._chunked(call).explain()
            with _compiling, np.errstate(all="ignore"):
                traced = self._trace(history, call)
                backend = backend_for(traced, self._backend)
                report = explain(
                    traced.program,
                    self._plan(traced, backend, history.watched),
                    backend,
                    traced.sizes,
                    traced.loops,
                )
            notes: tuple[Any, ...] = (
                self._shortcut(traced, backend),
                traced.alarm is not None and _ALARM,
            )
            notes += tuple(
                f"a loop is unrolled: {replace(why, step='')}" for why in traced.unrolled
            )
            return "".join(f"{note}\n" for note in notes if note) + report
        except (WillNotRun, WrongDevice):
            raise
        except Refused as refused:
            return self._as_plain_numpy(refused.refusal)

    def _as_plain_numpy(self, refusal: Refusal) -> str:
        return f"{self._name} runs as plain NumPy: {replace(refusal, step='')}"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function has given up its name to this object, so only the name can be sent.
        module = sys.modules.get(self.__module__)
        named = functools.reduce(
            lambda x, name: getattr(x, name, None), self._name.split("."), module
        )
        options = self._backend, self._schedule, self._strict
        if named is not self:  # type: ignore[comparison-overlap]
            return Jitted, (self.__wrapped__, *options)
        if self.__module__ == "__main__" and type(self.__wrapped__) is FunctionType:
            return Jitted, (self._nameable, *options)
        return self._name

    @functools.cached_property
    def _nameable(self) -> Callable[..., Any]:
        """A twin of the function that pickle can find by name, and cloudpickle can send whole.

        A worker on another machine has no such name in its `__main__`.
        """
        f = self.__wrapped__
        twin = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        twin.__kwdefaults__, twin.__qualname__ = f.__kwdefaults__, f"{self._name}._nameable"
        twin.__module__ = self.__module__
        return twin

    def __repr__(self) -> str:
        return f"<jitted {self._name}>"


def _on_trial(function: Callable[..., Any], call: Arguments) -> Any:
    """Run a function on copies, whose writes are kept only if it raises."""
    args, kwargs = trial = map_leaves(_copied, call)
    try:
        return function(*args, **kwargs)
    except Exception:
        for given, written in zip(leaves(call), leaves(trial), strict=True):
            if written is not given:
                given[...] = written
        raise


def _copied(value: Any) -> Any:
    """For a run whose writes must not be seen."""
    if is_on_device(value):
        return value.copy()
    return copy.copy(value) if isinstance(value, np.ndarray) and value.flags.writeable else value


@overload
def jit(
    fn: Callable[..., Any],
    *,
    backend: str | None = None,
    schedule: Rewrite | None = None,
    strict: bool = False,
) -> Jitted: ...
@overload
def jit(
    *, backend: str | None = None, schedule: Rewrite | None = None, strict: bool = False
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    fn: Callable[..., Any] | None = None,
    *,
    backend: str | None = None,
    schedule: Rewrite | None = None,
    strict: bool = False,
) -> Any:
    """Run a NumPy function as fused kernels, with NumPy's results.

    `backend` is "llvm" for NumPy arrays and "cuda" for CuPy arrays, unless given. `schedule` takes
    the place of `auto_schedule`. What cannot be traced runs as plain NumPy with one
    FallbackWarning, or raises Refused if `strict`.

    >>> import numpy as np
    >>> @lf.jit
    ... def normalise(x):
    ...     return x / np.sum(x, axis=-1, keepdims=True)
    >>> normalise(np.array([[1.0, 3.0], [2.0, 2.0]]))
    array([[0.25, 0.75],
           [0.5 , 0.5 ]])
    """
    if backend not in [None, *BACKENDS]:
        raise ValueError(f"there is no backend {backend!r}; choose from {', '.join(BACKENDS)}")
    if not (schedule is None or callable(schedule)):
        raise TypeError(f"schedule must be a rewrite, not {type(schedule).__name__}")
    if fn is None:
        return functools.partial(jit, backend=backend, schedule=schedule, strict=strict)
    if not callable(fn):
        raise TypeError(f"jit takes a function, not {type(fn).__name__}")
    return Jitted(fn, backend, schedule, strict)
