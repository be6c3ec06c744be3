"""The object that stands in for an array, and hands all that is done to it to a rule."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np

from loopfold.adt import Refused
from loopfold.adt.index import product
from loopfold.tracing import array_indexing, complex_arrays, dispatch, masks, rearranging
from loopfold.tracing.bytecode import unmasked
from loopfold.tracing.containers import map_leaves, rebuilt
from loopfold.tracing.differentiable_forms import or_its_form
from loopfold.tracing.error_state import report_overflowing_literals
from loopfold.tracing.python_arithmetic import ARITHMETIC, COMPARISONS
from loopfold.tracing.recording import Recording
from loopfold.tracing.reused_temporaries import OVERWRITING, over_a_temporary
from loopfold.tracing.rules import Rule
from loopfold.tracing.sizes import ONE
from loopfold.tracing.symbolic_numbers import is_python_number, number
from loopfold.tracing.views import UNKNOWN_LENGTH, Selection, View

METHODS = """sum prod mean var std max min any all argmax argmin round squeeze swapaxes ravel dot
    cumsum cumprod argsort argpartition take trace diagonal repeat searchsorted"""
_AS_FUNCTION = {name: getattr(np, name) for name in METHODS.split()}
PROPERTIES = {"real": np.real, "imag": np.imag, "mT": np.matrix_transpose}


def apply(recording: Recording, rule: Rule, /, *args: Any, **kwargs: Any) -> Any:
    """Run a rule on what the user's code passed, and give that code the result."""
    try:
        recording.spend()
        if recording.flow.has_choices(args, kwargs):
            return recording.flow.apply(rule, args, kwargs)
        operands, options = map_leaves(_lowered, (args, kwargs))
        if "dtype" not in options:
            report_overflowing_literals([*operands, *options.values()])
        return _raised(recording, rule(recording, *operands, **options))
    except Exception as error:
        recording.failure = recording.failure or error
        raise


def refuse(recording: Recording, reason: str) -> NoReturn:
    """End the trace, whatever the user's code does about the exception."""
    error = Refused(reason)
    recording.failure = recording.failure or error
    raise error


def _lowered(value: Any) -> Any:
    return value._view if type(value) in (Tracer, Picked) else value


def _raised(recording: Recording, value: Any) -> Any:
    if type(value) in (View, Selection):
        return tracer_for(recording, value)
    if isinstance(value, tuple | list):
        return rebuilt(value, [_raised(recording, item) for item in value])
    return value


def tracer_for(recording: Recording, view: View | Selection) -> Any:
    """The one stand-in for a view, so that `x += 1` gives back `x` itself."""
    if view not in recording.stand_ins:
        recording.stand_ins[view] = (Tracer if type(view) is View else Picked)(recording, view)
    return recording.stand_ins[view]


def view_of(tracer: Tracer) -> View:
    """What a Tracer stands for."""
    return tracer._view


def _part(function: Any) -> property:
    def get(array: Any) -> Any:
        return call(array._recording, function, array)

    def put(array: Any, value: Any) -> None:
        if array._view.scalar or not view_of(part := get(array)).writeable:
            refuse(array._recording, f"it assigns to a .{function.__name__} that is read-only")
        part[...] = value

    return property(get, put)


class _ArrayStandIn:
    """What hands NumPy's functions and ufuncs to the rules."""

    __slots__ = ("_recording", "_view")
    is_tracer = True

    def __init__(self, recording: Recording, view: Any) -> None:
        self._recording, self._view = recording, view

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return call(self._recording, np.clip, self, min, max, out=out)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call_ufunc(self._recording, ufunc, method, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(self._recording, function, *args, **kwargs)


class Tracer(_ArrayStandIn):
    """An array or a NumPy scalar with a shape and a type, and no values."""

    __slots__ = ()
    _view: View

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        view, kind = self._view, self._recording.array_class
        # Where NumPy computes a scalar, CuPy computes an array of rank 0.
        was_given = view.buffer.origin != "local" and not view.buffer.shape
        return view.dtype.numpy.type if view.scalar and (kind is np.ndarray or was_given) else kind

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._view.dtype.numpy

    @property
    def ndim(self) -> int:
        return self._view.ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(number(self._recording.symbols, size) for size in self._view.shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        recording, old = self._recording, self._view
        new = view_of(self.reshape(shape))
        if new.buffer is not old.buffer:
            raise AttributeError("Incompatible shape for in-place modification")
        is_given = old.index_map is None and old.buffer.origin in ("argument", "captured")
        is_lent = any(old.buffer in loan[:2] for loan in recording.loans)
        if is_given or recording.is_capturing or is_lent:
            refuse(recording, "it assigns to .shape of an array from outside; use reshape")
        del recording.stand_ins[old]
        self._view, recording.stand_ins[new] = new, self

    @property
    def device(self) -> str:
        if self._recording.array_class is not np.ndarray:
            refuse(self._recording, "the device of a CuPy array is not traced")
        return "cpu"

    def item(self) -> Any:
        if not self._recording.symbols.expect_equal(product(self._view.shape), ONE):
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        if self._recording.is_lazy:
            refuse(self._recording, ".item() needs the values of an array")
        kind = {"b": bool, "f": float, "c": complex}.get(self.dtype.kind, int)
        return self._recording.flow.callee(kind)(self.reshape(()) if self.ndim else self)

    @property
    def size(self) -> Any:
        return number(self._recording.symbols, product(self._view.shape))

    @property
    def itemsize(self) -> int:
        return self._view.dtype.itemsize

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    real, imag = _part(np.real), _part(np.imag)

    def view(self, dtype: Any = None) -> Any:
        return apply(self._recording, complex_arrays.viewed_as, self, dtype)

    def conj(self) -> Any:
        return np.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def sort(self, axis: int = -1, **options: Any) -> None:
        self[...] = call(self._recording, np.sort, self, operator.index(axis), **options)

    def transpose(self, *axes: Any) -> Any:
        return apply(self._recording, rearranging.transpose, self, _packed(axes) if axes else None)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return call(self._recording, np.reshape, self, _packed(shape), **options)

    def flatten(self, order: str = "C") -> Any:
        return self.copy(order).ravel(order)

    def astype(self, *args: Any, **options: Any) -> Any:
        return call(self._recording, np.astype, self, *args, **options)

    def copy(self, order: str = "C") -> Any:
        return self.astype(self.dtype, order)

    def fill(self, value: Any) -> None:
        def check(each: Any) -> None:
            if getattr(each, "ndim", 0) or type(each) in (list, tuple):
                raise ValueError("setting an array element with a sequence")

        self._recording.flow.for_each_choice(check, value)
        self[...] = value

    def __getattr__(self, name: str) -> Any:
        if name in _AS_FUNCTION:
            return partial(call, self._recording, _AS_FUNCTION[name], self)
        if name in PROPERTIES:
            return call(self._recording, PROPERTIES[name], self)
        if name == "flags":
            return Flags(self._recording, self._view)
        if name != unmasked(name) == "__array_namespace__":
            return lambda api_version=None: self._recording.namespace()
        if hasattr(self.__class__, name := unmasked(name)):
            refuse(self._recording, f"the array attribute .{name} is not traced")
        raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return apply(self._recording, array_indexing.get_item, self, self._recording.flow.key(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        key = self._recording.flow.key(key)
        apply(self._recording, array_indexing.set_item, self, key, value)


class Flags:
    """Whether a new array is writeable, which libraries ask before they assign to it."""

    __slots__ = ("_recording", "_view")

    def __init__(self, recording: Recording, view: View) -> None:
        self._recording, self._view = recording, view

    def __getattr__(self, name: str) -> bool:
        view, recording = self._view, self._recording
        is_lent = any(view.buffer is loan.copy for loan in recording.loans)
        if name == "writeable" and view.buffer.origin == "local" and not (view.scalar or is_lent):
            return view.writeable
        refuse(recording, f"the array attribute .flags.{name} is not traced")


class Picked(_ArrayStandIn):
    """What a mask selects from an array. Only the kernel knows its length."""

    __slots__ = ()
    _view: Selection

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._recording.array_class

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._view.view.dtype.numpy

    @property
    def ndim(self) -> int:
        return self._view.view.ndim - self._view.mask.ndim + 1

    @property
    def shape(self) -> tuple[Any, ...]:
        others = self._view.view.shape[self._view.mask.ndim :]
        return self.length(), *(number(self._recording.symbols, size) for size in others)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def length(self) -> Any:
        if self._recording.is_lazy:
            refuse(self._recording, UNKNOWN_LENGTH)
        return apply(self._recording, masks.length, self)

    def __getattr__(self, name: str) -> Any:
        if name in ("real", "imag"):
            return call(self._recording, PROPERTIES[name], self)
        if name in ("astype", "copy", *_AS_FUNCTION):
            return partial(call, self._recording, getattr(np, name), self)
        refuse(self._recording, UNKNOWN_LENGTH)

    def __len__(self, *_: Any) -> NoReturn:
        refuse(self._recording, UNKNOWN_LENGTH)

    __getitem__ = __setitem__ = __iter__ = __len__


def _packed(args: tuple[Any, ...]) -> Any:
    """`f(2, 3)` and `f((2, 3))` alike."""
    return args[0] if len(args) == 1 else args


def call(recording: Recording, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Trace a call of a NumPy function."""
    usual = partial(apply, recording, dispatch.trace_function, function)
    return or_its_form(recording, function, usual, *args, **kwargs)


def call_ufunc(
    recording: Recording, ufunc: np.ufunc, method: str, /, *args: Any, **kwargs: Any
) -> Any:
    """Trace a call of a ufunc or of one of its methods."""
    usual = partial(apply, recording, dispatch.trace_ufunc, ufunc, method)
    return or_its_form(recording, ufunc if method == "__call__" else None, usual, *args, **kwargs)


def _is_sequence(value: Any) -> bool:
    return type(value) is tuple or hasattr(type(value), "append")


def _is_taken_as_a_float(right: Tracer, left: Any) -> bool:
    """A `numpy.float64` is a float, so a Python complex on its left never asks NumPy."""
    is_complex = is_python_number(left) and isinstance(left, complex)
    return is_complex and isinstance(right, float) and not right._recording.is_lazy


def _operator(ufunc: np.ufunc, form: str = "") -> Callable[..., Any]:
    def method(self: Tracer, *others: Any) -> Any:
        operands = (*others, self) if form == "r" else (self, *others)
        scalar = type(self) is Tracer and self._view.scalar
        if scalar and ufunc is np.multiply and _is_sequence(*others):
            refuse(self._recording, "a NumPy scalar meets a list")  # `*` may repeat the list.
        if form == "r" and _is_taken_as_a_float(self, *others) and ufunc in _OF_PYTHON_COMPLEX:
            return _OF_PYTHON_COMPLEX[ufunc](*others, self.item())
        if ufunc in (np.equal, np.not_equal) and _is_taken_as_a_float(self, *others):
            refuse(self._recording, "the type of this comparison depends on its operands' order")
        if scalar and ufunc is np.absolute and self._view.dtype.kind == "c":  # Unlike `numpy.abs`.
            return np.hypot(self.real, self.imag)
        options = {"out": self} if form == "i" and not scalar else {}
        if ufunc is np.power:
            return apply(self._recording, dispatch.power_operator, *operands, **options)
        return call_ufunc(self._recording, ufunc, "__call__", *operands, **options)

    def overwriting(self: Tracer, other: Any) -> Any:
        counts = sys.getrefcount(self), sys.getrefcount(other)
        result = method(self, other)
        if type(result) is not Tracer or type(other) is not Tracer:
            return result
        return apply(self._recording, over_a_temporary, ufunc, result, (self, other), counts)

    return overwriting if ufunc in OVERWRITING and not form else method


def _escape(use: str) -> Callable[..., Any]:
    return lambda self, *_, **__: refuse(self._recording, f"{use} needs the values of an array")


_ARITHMETIC = ARITHMETIC | {"matmul": "matmul", "divmod": "divmod"}
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_OF_PYTHON_COMPLEX: dict[np.ufunc, Any] = {
    getattr(np, ARITHMETIC[name]): getattr(operator, name)
    for name in ("add", "sub", "mul", "truediv", "pow")
}
_ESCAPES = {
    "bool": "a Python branch", "int": "int()", "float": "float()", "complex": "complex()",
    "index": "a Python integer", "round": "round()", "hash": "hash()", "contains": "`in`",
    "str": "str()", "repr": "repr()", "format": "formatting", "array": "NumPy itself",
}  # fmt: skip

for _name, _ufunc in _ARITHMETIC.items():
    for _form in ("", "r", "i"):
        setattr(_ArrayStandIn, f"__{_form}{_name}__", _operator(getattr(np, _ufunc), _form))
for _name, _ufunc in (COMPARISONS | _UNARY).items():
    setattr(_ArrayStandIn, f"__{_name}__", _operator(getattr(np, _ufunc)))
for _name, _use in _ESCAPES.items():
    setattr(_ArrayStandIn, f"__{_name}__", _escape(_use))
