"""The decorator, its cache, and the way back to plain NumPy."""

from __future__ import annotations

import copy
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Hashable
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any, overload

import numpy as np

from loopfold.adt import Refusal, Refused
from loopfold.adt.refusal import accepted
from loopfold.backends import build
from loopfold.backends.devices import WrongDevice, is_on_device
from loopfold.backends.running import BACKENDS
from loopfold.jitting.compiling import WillNotRun, scheduled, size_class, size_hints
from loopfold.jitting.dask_arrays import ChunkedCall, holds_dask_arrays, is_dask_array
from loopfold.jitting.entry import MISS, OVERLAP, Entry, make_entry
from loopfold.jitting.explanation import explain
from loopfold.jitting.placement import backend_for
from loopfold.jitting.shortcut import Shortcut, shortcut_for
from loopfold.tracing.outside import Transparent
from loopfold.tracing.trace_call import Raised, Traced, trace_call
from loopfold.translators.rewrites import Rewrite

_MOST_ENTRIES = 32
_MOST_VARIANTS = 32
"""Kernels for arrays of the same shapes, after which a function is not compiled again."""
_FLOAT_VARIANT_COST = 4
"""A kernel for one value of a float counts as several, since floats seldom come round again."""
_VARIANTS_UNTIL_GENERAL = 3
_MOST_REMEMBERED = 256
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
        self,
        function: Callable[..., Any],
        backend: str | None,
        schedule: Rewrite | None,
        strict: bool,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        name = getattr(function, "__qualname__", type(function).__name__)
        self._name: str = name.removesuffix("._nameable")
        self._backend, self._schedule, self._strict = backend, schedule, strict
        self._entries: tuple[Entry, ...] = ()
        """The most recently used first. It is replaced whole, so a call takes no lock."""
        self._compiled: dict[Hashable, int] = {}
        self._refused: dict[Hashable, Refusal] = {}
        self._warned = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        entries = self._entries
        for entry in entries:
            result = entry(args, kwargs)
            if result is MISS:
                continue
            if result is OVERLAP:
                return self._fall_back(_OVERLAPPING, args, kwargs)
            if entry is not entries[0] and self._entries is entries:
                self._entries = (entry, *[other for other in entries if other is not entry])
            return result
        return self._miss(entries, args, kwargs)

    def _miss(self, tried: tuple[Entry, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kind = _outline((args, kwargs), shapes=False)
        refusal = self._refused.get(kind)
        if refusal is not None:
            return self._fall_back(refusal, args, kwargs)
        try:
            if holds_dask_arrays((args, kwargs)):
                return self._chunked(args, kwargs).results()
            with _compiling:
                # What another thread compiled meanwhile may well serve this call.
                newer = [entry for entry in self._entries if entry not in tried]
                entry = None if newer else self._compile(kind, args, kwargs)
        except (WillNotRun, WrongDevice):
            raise
        except Refused as refused:
            refusal, raised = refused.refusal, isinstance(refused, Raised)
        else:
            result = self(*args, **kwargs) if entry is None else entry(args, kwargs)
            if result is not MISS and result is not OVERLAP:
                return result
            changed = Refusal(reason="what it reads from outside changed while it was traced")
            return self._fall_back(changed if result is MISS else _OVERLAPPING, args, kwargs)
        if raised:
            # If NumPy raises too, its error is the answer and there is nothing to warn of.
            trial = _copied((args, kwargs)) if self._strict else (args, kwargs)
            result = self.__wrapped__(*trial[0], **trial[1])
        _remember(self._refused, kind, refusal)
        self._report(refusal, depth=4)
        return result if raised else self.__wrapped__(*args, **kwargs)

    def _compile(self, kind: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Entry:
        shapes = (kind, _outline((args, kwargs), shapes=True))
        if self._compiled.get(shapes, 0) >= _MOST_VARIANTS:
            raise Refused("a value that tracing depends on keeps changing")
        general = self._compiled.get(kind, 0) >= _VARIANTS_UNTIL_GENERAL
        traced = trace_call(self.__wrapped__, args, kwargs, general=general)
        backend = backend_for(traced, self._backend)
        shortcut = self._shortcut(traced, backend)
        program, tables, _ = scheduled(traced.program, backend, self._schedule, size_hints(traced))
        traced = replace(traced, program=program, sources=(*traced.sources, *tables))
        kernel = accepted(build(program, backend))
        tuned = self._schedule is None and backend not in ("numpy", "cupy")
        conditions = size_class(traced) if tuned else []
        entry = make_entry(self.__wrapped__, traced, kernel, conditions, shortcut and shortcut.when)
        for key, cost in ((kind, 1), (shapes, _FLOAT_VARIANT_COST if traced.needs_floats else 1)):
            _remember(self._compiled, key, self._compiled.get(key, 0) + cost)
        self._entries = (entry, *self._entries[: _MOST_ENTRIES - 1])
        return entry

    def _shortcut(self, traced: Traced, backend: str) -> Shortcut | None:
        return shortcut_for(traced.program) if backend == "llvm" and not self._schedule else None

    def _chunked(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ChunkedCall:
        backend = self._backend or "llvm"
        return ChunkedCall(self.__wrapped__, (args, kwargs), backend, self._schedule)

    def _fall_back(self, refusal: Refusal, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._report(refusal, depth=4)
        return self.__wrapped__(*args, **kwargs)

    def _report(self, refusal: Refusal, depth: int) -> None:
        if self._warned:
            return
        code = getattr(self.__wrapped__, "__code__", None)
        if refusal.line is None and code is not None:
            refusal = replace(refusal, line=code.co_firstlineno)
        if self._strict:
            raise Refused(replace(refusal, step=f"jit of {self._name}"))
        self._warned = True
        message = f"{self._name} runs as plain NumPy: {replace(refusal, step='')}"
        warnings.warn(message, FallbackWarning, stacklevel=depth)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """How a call with these arguments runs, or why it falls back. Nothing is computed."""
        refusal = self._refused.get(_outline((args, kwargs), shapes=False))
        try:
            if refusal is None and holds_dask_arrays((args, kwargs)):
                return self._chunked(args, kwargs).explain()
            if refusal is None:
                with _compiling:
                    traced = trace_call(self.__wrapped__, args, kwargs)
                    backend = backend_for(traced, self._backend)
                    plan = scheduled(traced.program, backend, self._schedule, size_hints(traced))
                report = explain(traced.program, plan, backend, traced.sizes)
                shortcut = self._shortcut(traced, backend)
                return f"{shortcut}\n{report}" if shortcut else report
        except (WillNotRun, WrongDevice):
            raise
        except Refused as refused:
            refusal = refused.refusal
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


def _remember(table: dict[Hashable, Any], key: Hashable, value: Any) -> None:
    with _compiling:
        if key not in table and len(table) >= _MOST_REMEMBERED:
            del table[next(iter(table))]
        table[key] = value


def _outline(value: Any, *, shapes: bool, depth: int = 4) -> Any:
    """What calls have in common that are likely to trace alike. No result depends on it."""
    kind = type(value)
    if kind is np.ndarray or is_on_device(value):
        if shapes:
            return value.shape, value.strides
        return kind, value.dtype, value.ndim, getattr(value.flags, "aligned", True)
    if is_dask_array(value):
        return kind, value.dtype, value.ndim, np.isnan(value.shape).any(), type(value._meta)
    if kind in (tuple, list, dict) and depth:
        items = list(value.items())[:16] if kind is dict else value[:16]
        return tuple([_outline(item, shapes=shapes, depth=depth - 1) for item in items])
    if kind is FunctionType:
        return value.__code__
    return value if kind in (bool, str) else kind


def _copied(value: Any) -> Any:
    """The arguments with a copy of each array, for a run whose writes must not be seen."""
    if type(value) in (tuple, list):
        return type(value)(map(_copied, value))
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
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
