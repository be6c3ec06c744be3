"""The kernels of one function: finding the one that serves a call, or making it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from loopfold.adt import Program, Refusal, Refused
from loopfold.adt.index import TRUE
from loopfold.adt.refusal import accepted
from loopfold.backends.devices import WrongDevice
from loopfold.jitting.cached_calls import (
    CHANGED,
    MISS,
    OVERLAP,
    Entry,
    make_entry,
    make_refusing_entry,
)
from loopfold.jitting.call_history import RESTLESS, History
from loopfold.jitting.compiling import (
    Tuning,
    WillNotRun,
    backend_for,
    faults_as_refusals,
    may_stop_midway,
    scheduled,
)
from loopfold.jitting.dask_arrays import ChunkedCall, holds_dask_arrays
from loopfold.jitting.kernel_cache import cached_kernel, cached_schedule
from loopfold.jitting.numpy_shortcut import Shortcut, shortcut_for
from loopfold.jitting.size_hints import size_class, size_hints, size_limits
from loopfold.tracing.error_state import watched_errors
from loopfold.tracing.interruptions import interruptible
from loopfold.tracing.trace_call import Arguments, Traced, Untraceable, trace_call
from loopfold.translators.analyses.verify import verify
from loopfold.translators.rewrites import Rewrite

_MOST_ENTRIES = 32
_OVERLAPPING = Refusal(reason="an argument that it writes to shares memory with another array")
PASSING = (_OVERLAPPING, CHANGED, RESTLESS)
"""The refusals that blame no statement."""

compiling = threading.RLock()
# A child must not inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=compiling.acquire, after_in_parent=compiling.release, after_in_child=compiling.release
)


class Kernels:
    """Calls a function by way of its kernels. A subclass says what becomes of other calls."""

    _most_variants, _most_refusals, _takes_dask_arrays = 32, 8, True

    def __init__(
        self, fn: Callable[..., Any], backend: str | None, schedule: Rewrite | None, may_guess: bool
    ) -> None:
        self.__wrapped__, self._backend, self._schedule = fn, backend, schedule
        self._may_guess = may_guess
        """Whether a call may go untraced because others like it were refused."""
        self._keeps_order = schedule is None
        """Whether an error from a kernel can be left to reach the caller."""
        self._histories: dict[frozenset[str], History] = {}
        """By the floating-point errors that the caller watches for."""

    def _decline(self, refusal: Refusal, call: Arguments, cause: Refused | None = None) -> Any:
        """Make a call that no kernel serves. A `cause` is given when it has just been traced."""
        raise NotImplementedError

    def _may_break(self) -> bool:
        """Whether parts of a call that is declined can still be compiled."""
        raise NotImplementedError

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        history = self._histories.get(watched_errors()) or self._history()
        entries = history.entries
        for entry in entries:
            result = entry(args, kwargs)
            if result is MISS:
                continue
            if result is OVERLAP:
                return self._decline(_OVERLAPPING, (args, kwargs))
            if entry is not entries[0] and history.entries is entries:
                history.entries = (entry, *[other for other in entries if other is not entry])
            return result
        call = args, kwargs
        refusal = history.known_refusal(call)
        if refusal or (self._may_guess and (refusal := history.likely_refusal(call))):
            return self._decline(refusal, call)
        return self._miss(history, entries, call)

    def _history(self) -> History:
        watched = watched_errors()
        return self._histories.setdefault(
            watched, History(watched, self._most_variants, self._most_refusals)
        )

    def _miss(self, history: History, tried: tuple[Entry, ...], call: Arguments) -> Any:
        outcome = self._attempt(history, tried, call)
        if not isinstance(outcome, Refused):
            result = outcome(*call)
            if result is not MISS and result is not OVERLAP:
                return result
            return self._decline(CHANGED if result is MISS else _OVERLAPPING, call)
        # If NumPy raises too, its error is the answer, and there is nothing to remember.
        raised = isinstance(outcome, Untraceable) and outcome.raised
        result = self._decline(outcome.refusal, call, outcome) if raised else None
        if isinstance(outcome, Untraceable):
            guard = make_refusing_entry(self.__wrapped__, outcome)
            history.refusals = (guard, *history.refusals)[:_MOST_ENTRIES]
        history.note_refusal(call, outcome.refusal)
        return result if raised else self._decline(outcome.refusal, call, outcome)

    @interruptible
    def _attempt(
        self, history: History, tried: tuple[Entry, ...], call: Arguments
    ) -> Entry | Refused:
        """What will serve a call that none of the `tried` did, or why nothing can."""
        try:
            if self._takes_dask_arrays and holds_dask_arrays(call):
                results = self._chunked(call).results()
                history.note_success(call)
                return lambda *_: results
            with compiling:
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
            self.__wrapped__,
            *call,
            general=general,
            earlier=earlier,
            may_break=self._may_break,
            watched=history.watched,
        )

    @np.errstate(all="ignore")
    def _compile(self, traced: Traced, watched: frozenset[str]) -> Entry:
        backend = backend_for(traced, self._backend)
        shortcut = self._shortcut(traced, backend)
        if shortcut and shortcut.when is TRUE:  # Its kernel would never run.
            traced = replace(traced, program=traced.program.with_body([]))
        try:
            if self._schedule is None:
                program = cached_schedule(traced.program, backend, _tuning(traced))
            else:
                program = self._plan(traced, backend, watched)
            with faults_as_refusals("compilation"):
                kernel = cached_kernel(program, backend)
        except (WillNotRun, WrongDevice):
            raise
        except Refused as refused:
            facts, raised = traced.program.assumes, traced.alarm is not None
            raise Untraceable(refused.refusal, traced.readings, facts, raised) from None
        reordered = not kernel.on_device and may_stop_midway(traced, self._keeps_order)
        tuned = self._schedule is None and backend not in ("numpy", "cupy")
        conditions = size_class(traced) if tuned else []
        plain_if = shortcut and shortcut.when
        traced = replace(traced, program=program)
        return make_entry(self.__wrapped__, traced, kernel, conditions, plain_if, reordered)

    def _plan(self, traced: Traced, backend: str, watched: frozenset[str]) -> Program:
        accepted(verify(traced.program))  # A loop may be sure to run past the end of an array.
        try:
            return scheduled(traced.program, backend, self._schedule, _tuning(traced))
        except WillNotRun:
            if not watched:
                raise
            raise Refused("its schedule does not suit the checks for np.errstate") from None

    def _shortcut(self, traced: Traced, backend: str) -> Shortcut | None:
        return shortcut_for(traced) if backend == "llvm" and not self._schedule else None

    def _chunked(self, call: Arguments) -> ChunkedCall:
        return ChunkedCall(self.__wrapped__, call, self._backend or "llvm", self._schedule)


def _tuning(traced: Traced) -> Tuning:
    return Tuning(size_hints(traced), size_limits(traced), traced.scheduled)
