"""The decorator, and the way back to plain NumPy."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any, overload

import numpy as np

from loopfold.adt import Program, Refusal, Refused
from loopfold.backends.devices import WrongDevice, is_on_device
from loopfold.backends.kernel import with_copies
from loopfold.backends.running import BACKENDS
from loopfold.jitting.breaks.plans import Breaks
from loopfold.jitting.breaks.report import report_on
from loopfold.jitting.compiling import WillNotRun, backend_for
from loopfold.jitting.dask_arrays import holds_dask_arrays
from loopfold.jitting.explanation import explain
from loopfold.jitting.kernels import Kernels, compiling
from loopfold.tracing.containers import items_of
from loopfold.tracing.error_state import callers_level
from loopfold.tracing.function_copies import users_code
from loopfold.tracing.interruptions import interruptible
from loopfold.tracing.object_stand_in import Transparent
from loopfold.tracing.trace_call import Arguments, Untraceable
from loopfold.translators.rewrites import Rewrite

_ALARM = "it checks its numbers, and runs again in NumPy if one might cause an error"


class FallbackWarning(RuntimeWarning):
    """A jitted function ran as plain NumPy. The message names the line and the cause."""


class Jitted(Kernels, Transparent):
    """A function under `jit`."""

    def __init__(
        self, fn: Callable[..., Any], backend: str | None, schedule: Rewrite | None, strict: bool
    ) -> None:
        functools.update_wrapper(self, fn, updated=())
        name = getattr(fn, "__qualname__", type(fn).__name__)
        self._name: str = name.removesuffix("._nameable")
        super().__init__(fn, backend, schedule, may_guess=not strict)
        self._strict, self._warned, self._breaks = strict, False, Breaks(fn, backend)

    def _decline(self, refusal: Refusal, call: Arguments, cause: Refused | None = None) -> Any:
        (args, kwargs), function = call, functools.partial(with_copies, self.__wrapped__)
        if stepwise := self._stepwise(refusal):
            result = with_copies(stepwise, *args, **kwargs)
            if self._breaks.has_work:
                return result
        elif isinstance(cause, Untraceable) and cause.raised:
            result = _on_trial(function, call) if self._strict else function(*args, **kwargs)
        else:
            self._report(refusal)
            return function(*args, **kwargs)
        self._report(refusal)
        return result

    def _stepwise(self, refusal: Refusal) -> Callable[..., Any] | None:
        """Breaks are for what cannot be traced. A schedule is for the whole function."""
        whole_or_nothing = self._strict or self._schedule or refusal.step != "trace"
        return None if whole_or_nothing else self._breaks.stepwise(self.__wrapped__)

    def _may_break(self) -> bool:
        return self._stepwise(Refusal(reason="", step="trace")) is not None

    def _report(self, refusal: Refusal) -> None:
        if self._warned:
            return
        refusal = self._placed(refusal)
        if self._strict:
            raise Refused(replace(refusal, step=f"jit of {self._name}"))
        self._warned = True
        warnings.warn(self._as_plain_numpy(refusal), FallbackWarning, stacklevel=callers_level())

    def _placed(self, refusal: Refusal) -> Refusal:
        """With the function's first line, if it has none."""
        if refusal.line is None and (code := users_code(self.__wrapped__)):
            return replace(refusal, line=code.co_firstlineno, file=code.co_filename)
        return refusal

    @interruptible
    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """How a call with these arguments runs, or why it falls back. Nothing is computed."""
        call, history = (args, kwargs), self._history()
        try:
            if (known := history.known_refusal(call)) is not None:
                raise Refused(known)
            if holds_dask_arrays(call):
                return self._chunked(call).explain()
            with compiling, np.errstate(all="ignore"):
                traced = self._trace(history, call)
                backend = backend_for(traced, self._backend)
                plan = self._plan(traced, backend, history.watched)
                report = explain(traced.program, plan, backend, traced.sizes, traced.loops)
            notes = [self._shortcut(traced, backend), traced.alarm is not None and _ALARM]
            notes += (f"a loop is unrolled: {replace(why, step='')}" for why in traced.unrolled)
            return "".join(f"{note}\n" for note in notes if note) + report
        except (WillNotRun, WrongDevice):
            raise
        except Refused as refused:
            if self._stepwise(refused.refusal) is None:
                return self._as_plain_numpy(refused.refusal)
            with compiling:
                return report_on(self._name, self._breaks, self.__wrapped__, call, refused.refusal)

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
    """Run a function, and keep its writes to its arguments only if it raises."""
    saved = [(given, given.copy()) for given in _writeable(call, set())]
    function(*call[0], **call[1])
    for given, before in saved:
        if type(given) is dict:
            given.clear()
            given.update(before)
        else:
            given[slice(None) if type(given) is list else ...] = before


def _writeable(value: Any, seen: set[int]) -> Iterator[Any]:
    """The arrays, lists and dictionaries in a value."""
    if id(value) not in seen:
        seen.add(id(value))
        is_array = is_on_device(value) or (isinstance(value, np.ndarray) and value.flags.writeable)
        yield from [value] if is_array or type(value) in (list, dict) else ()
        for item in items_of(value) or ():
            yield from _writeable(item, seen)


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
    if isinstance(schedule, Program) or not (schedule is None or callable(schedule)):
        raise TypeError(f"schedule must be a rewrite, not {type(schedule).__name__}")
    if fn is None:
        return functools.partial(jit, backend=backend, schedule=schedule, strict=strict)
    if not callable(fn):
        raise TypeError(f"jit takes a function, not {type(fn).__name__}")
    return Jitted(fn, backend, schedule, strict)
