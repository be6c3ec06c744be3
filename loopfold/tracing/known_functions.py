"""The functions that traced code may call as they are, and NumPy's, which go to the rules."""

import builtins
import cmath
import functools
import itertools
import math
import operator
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from loopfold.adt import Refused
from loopfold.adt.library import UFUNC_METHODS, is_pure_ufunc, named_function
from loopfold.tracing import constructors
from loopfold.tracing.changes import on_class
from loopfold.tracing.containers import leaves
from loopfold.tracing.control.syntax import FLOW
from loopfold.tracing.gradients import Derivative, differentiated, inner_gradient, trace_gradient
from loopfold.tracing.guards import ABSENT
from loopfold.tracing.ranges import INDEXED
from loopfold.tracing.recording import Recording
from loopfold.tracing.rules import RULES
from loopfold.tracing.symbolic_numbers import Number, expression, pinned, varies
from loopfold.tracing.tracer import Flags, Picked, Tracer, apply, call, call_ufunc, refuse

_BUILTINS = """abs all any bool complex dict divmod enumerate filter float frozenset
    int iter list map max min next pow range reversed round set slice sorted str
    tuple zip"""
_OPERATORS = "add sub mul truediv floordiv mod pow neg matmul and_ or_ xor index itemgetter"
_ITERATORS = "accumulate chain combinations islice pairwise permutations product repeat"
_PURE = (
    *(getattr(builtins, name) for name in _BUILTINS.split()),
    *(x for x in vars(builtins).values() if isinstance(x, type) and issubclass(x, Exception)),
    *(x for m in (math, cmath) for name, x in vars(m).items() if callable(x) and name[0] != "_"),
    *(getattr(operator, name) for name in _OPERATORS.split()),
    *(getattr(itertools, name) for name in _ITERATORS.split()),
    *(functools.reduce, functools.partial),
)
_PURE_IDS = frozenset(map(id, _PURE))
_ON_LITERALS = """arange eye identity tri indices dtype finfo iinfo issubdtype promote_types
    broadcast_shapes ndindex isscalar isdtype can_cast hanning hamming blackman bartlett kaiser
    triu_indices tril_indices diag_indices fft.fftfreq fft.rfftfreq"""
_PURE_NUMPY = frozenset(map(named_function, _ON_LITERALS.split()))
_DATES = ("now", "today", b"now", b"today")
_WRITES_FILES = (np.save, np.savez, np.savez_compressed, np.savetxt)


def is_known(value: Any) -> bool:
    """Whether `stand_in` has something for a value."""
    nowhere: Any = SimpleNamespace(stand_ins={})  # Each call of a function with a break may ask.
    return stand_in(nowhere, value) is not None


def stand_in(recording: Recording, value: Any) -> Any:
    """What traced code gets for a function or class known to have no effects, and else None."""
    if id(value) in _PURE_IDS or type(value) is getattr(np, "_CopyMode", None):
        return value
    if value is np.iterable:
        return _is_iterable
    if value is isinstance:
        return _is_instance
    if value is len:
        return _length
    if value is sum:
        return summed
    if value is np.errstate:
        return functools.partial(_error_state, recording)
    if value is differentiated:
        return functools.partial(trace_gradient, recording)
    if type(value) is type and issubclass(value, Derivative):
        return functools.partial(inner_gradient, recording)
    if value is setattr:
        return _set_by_name
    if value is hasattr or value is getattr:
        return functools.partial(_by_name, recording, value)
    if id(value) in INDEXED:
        return recording.stand_ins.setdefault(id(value), _Indexed(recording, value))
    if not _is_numpy(value):
        return None
    return recording.stand_ins.setdefault(id(value), NumPyName(recording, value))


def is_builtin(stand_in: Any) -> bool:
    """Whether a stand-in is one of Python's own functions."""
    return id(stand_in) in _PURE_IDS or any(stand_in is f for f in (summed, _length, _is_instance))


def _hides_its_class(value: Any) -> bool:
    """Whether a value may be the stand-in for a builtin or a method, which only acts like it."""
    is_users = type(value) is FunctionType and FLOW in value.__globals__
    kinds = FunctionType, MethodType, functools.partial, _Indexed, Flags
    return type(value) in kinds and not is_users


def _is_instance(value: Any, kinds: Any, /) -> bool:
    if _hides_its_class(value):
        raise Refused("the class of this value is not traced")
    return isinstance(value, kinds)


def _length(x: Any, /) -> Any:
    if getattr(type(x), "is_tracer", False) and hasattr(type(x), "length"):
        return x.length()
    return x.shape[0] if type(x) is Tracer and x.ndim else len(x)


def _is_iterable(x: Any, /) -> bool:
    if type(x) in (Tracer, Number, type(None), bool, int, float, complex):
        return bool(getattr(x, "ndim", 0))
    return iter(x) is not None


def summed(items: Any, /, start: Any = 0) -> Any:
    """Python sums real floats more carefully than it adds them."""
    return sum(map(pinned, items), pinned(start))


def _by_name(recording: Recording, function: Any, target: Any, name: str, *default: Any) -> Any:
    """`hasattr` or `getattr`. A stand-in has attributes that the real thing lacks, as `__len__`."""
    if recording.flow.has_choices((target,), {}):
        again = functools.partial(_by_name, recording, function)
        return recording.flow.for_each_choice(again, target, name, *default)
    if getattr(type(target), "is_tracer", False) or type(target) is Number:
        if on_class(target.__class__, name) is ABSENT:
            return function(object(), name, *default)
        if function is hasattr and name.startswith("_"):
            return True
    is_private = name.startswith("_") and type(target) in (Tracer, Picked, Number, NumPyName)
    if is_private or _hides_its_class(target):
        refuse(recording, f"the attribute {name} is not traced")
    return function(target, name, *default)


def _set_by_name(target: Any, name: str, value: Any, /) -> None:
    if name.startswith("_") and type(target) in (Tracer, Picked, Number, NumPyName):
        raise AttributeError(name)
    setattr(target, name, value)


def _is_numpy(value: Any) -> bool:
    if type(value) is type(np.sum):
        return value not in _WRITES_FILES
    if isinstance(value, type) and value.__module__ == "numpy":
        return value is np.ndarray or issubclass(value, np.generic) or value in _PURE_NUMPY
    if type(value) is np.ufunc:
        return is_pure_ufunc(value)
    return type(value) in (type(len), type(stand_in)) and (value in RULES or value in _PURE_NUMPY)


def _error_state(recording: Recording, **modes: str) -> np.errstate:
    if not set(modes.values()) <= {"ignore", "warn"}:
        refuse(recording, "kernels do not report floating-point errors")
    for_notices: Any = {kind: mode.replace("warn", "log") for kind, mode in modes.items()}
    return np.errstate(**for_notices)


def unwrapped(value: Any) -> Any:
    """NumPy's own function or class, for its stand-in."""
    return value._target if type(value) is NumPyName else value


class _Indexed:
    """`numpy.r_`, `numpy.mgrid` or the like."""

    __slots__ = ("_recording", "_target")

    def __init__(self, recording: Recording, target: Any) -> None:
        self._recording, self._target = recording, target

    def __getitem__(self, key: Any) -> Any:
        rule = functools.partial(INDEXED[id(self._target)], self._target)
        return apply(self._recording, rule, key)


class NumPyName:
    """One of NumPy's functions or classes, which sees to it that the arrays it makes are traced."""

    __slots__ = ("_method", "_recording", "_target")

    def __init__(self, recording: Recording, target: Any, method: str = "__call__") -> None:
        self._recording, self._target, self._method = recording, target, method

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        recording, target = self._recording, self._target
        args, kwargs = (
            tuple(map(unwrapped, args)),
            {name: unwrapped(x) for name, x in kwargs.items()},
        )
        given = leaves((args, kwargs))
        if recording.flow.has_choices(args, kwargs) and type(target) is not np.ufunc:
            return recording.flow.for_each_choice(self, *args, **kwargs)
        traced = any(getattr(type(leaf), "is_tracer", False) or varies(leaf) for leaf in given)
        is_type = isinstance(target, type) and issubclass(target, np.generic)
        if not traced and (is_type or type(target) is np.ufunc):
            floats = [x for x in args if type(x) is Number and isinstance(x, float | complex)]
            recording.symbols.hidden.update(map(expression, floats))
            traced = bool(floats)
        traced |= target in constructors.OF_ANY_SIZE and Number in map(type, given)
        if traced and type(target) is np.ufunc:
            return call_ufunc(recording, target, self._method, *args, **kwargs)
        if traced and is_type:
            return apply(recording, constructors.as_scalar_type, target, *args, **kwargs)
        if target is not np.isscalar and (traced or target in constructors.MAKES_ARRAYS):
            return call(recording, target, *args, **kwargs)
        if target is np.isscalar:
            return isinstance(args[0], np.generic | int | float | complex | str | bytes)
        function = target if self._method == "__call__" else getattr(target, self._method)
        if any(type(leaf) in (str, bytes) and leaf.lower() in _DATES for leaf in given):
            refuse(recording, "it reads the clock")
        with recording.notices.of_warnings():
            return apply(recording, constructors.evaluate_now, function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if type(self._target) is np.ufunc and name in (*UFUNC_METHODS, "at"):
            return NumPyName(self._recording, self._target, name)
        if name == "dtype" and isinstance(self._target, type):
            return np.dtype(self._target)  # With this, NumPy takes the stand-in as a type.
        if hasattr(self._target, name) and not name.startswith("_"):
            refuse(self._recording, f"{self._target.__name__}.{name} is not traced")
        raise AttributeError(name)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self._target)

    def __eq__(self, other: object) -> bool:
        if type(other) is NumPyName and other._method != self._method:
            return False
        return bool(self._target == unwrapped(other))

    def __hash__(self) -> int:
        return hash(self._target)
