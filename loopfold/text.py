"""The names of the text form, as plain Python on NumPy.

With them, a function under `@lf.program` is valid Python that a linter accepts:

>>> from loopfold.text import Out, f32, sqrt, symbols
>>> N, M = symbols("N M")
>>> sqrt(f32(4))
np.float32(2.0)
"""

import builtins
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from math import inf, nan
from types import SimpleNamespace
from typing import Any

import numpy as np

# isort: off
from numpy import (
    absolute, add, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, bitwise_and,
    bitwise_or, bitwise_xor, cbrt, ceil, copysign, cos, cosh, divide, equal, exp, exp2, expm1,
    floor, floor_divide, fmax, fmin, fmod, greater, greater_equal, hypot, invert, isfinite, isinf,
    isnan, left_shift, less, less_equal, log, log10, log1p, log2, logical_and, logical_not,
    logical_or, logical_xor, maximum, minimum, multiply, negative, not_equal, power, remainder,
    right_shift, rint, sign, signbit, sin, sinh, sqrt, subtract, tan, tanh, trunc,
    conjugate, imag, real,
)  # fmt: skip

# isort: on
from loopfold.adt import OPERATORS
from loopfold.adt.complex_functions import from_parts, fused_multiply
from loopfold.adt.library import call_arguments, named_function
from loopfold.adt.scalar_functions import (
    checked_add,
    checked_left_shift,
    checked_multiply,
    checked_power,
    checked_range,
    checked_subtract,
    erf,
    erfc,
    fma,
    from_bits,
    libm,
    ordered,
    to_bits,
    unordered,
)

__all__ = [
    "InOut",
    "Out",
    "Strided",
    "absolute",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "barrier",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "blockIdx",
    "bool",
    "c64",
    "c128",
    "call",
    "cbrt",
    "ceil",
    "checked_add",
    "checked_left_shift",
    "checked_multiply",
    "checked_power",
    "checked_range",
    "checked_subtract",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "divide",
    "empty",
    "equal",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "f16",
    "f32",
    "f64",
    "floor",
    "floor_divide",
    "fma",
    "fmax",
    "fmin",
    "fmod",
    "from_bits",
    "from_parts",
    "fused_multiply",
    "greater",
    "greater_equal",
    "hypot",
    "i8",
    "i16",
    "i32",
    "i64",
    "imag",
    "inf",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "lazy",
    "left_shift",
    "less",
    "less_equal",
    "libm",
    "log",
    "log1p",
    "log2",
    "log10",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "multiply",
    "nan",
    "negative",
    "not_equal",
    "ops",
    "ordered",
    "parallel",
    "power",
    "real",
    "remainder",
    "right_shift",
    "rint",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "subtract",
    "symbols",
    "tan",
    "tanh",
    "threadIdx",
    "to_bits",
    "trunc",
    "u8",
    "u16",
    "u32",
    "u64",
    "unordered",
    "unrolled",
    "vector",
    "where",
]  # fmt: skip


class _Symbol:
    """A size that is not known yet. Arithmetic on it gives another."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name

    def __iter__(self) -> Iterator["_Symbol"]:
        yield self  # So that `(N,) = symbols("N")` works as well as `N = symbols("N")`.

    def _derived(self, *_: object, **__: object) -> "_Symbol":
        return _Symbol("<size>")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _derived
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __array_ufunc__ = _derived
    __lshift__ = __rshift__ = __lt__ = __gt__ = _derived


def symbols(names: str) -> Any:
    """Placeholders for sizes, named in a string such as "N M": a tuple, or one for one name."""
    made = tuple(map(_Symbol, names.replace(",", " ").split()))
    return made[0] if len(made) == 1 else made


@dataclass(frozen=True)
class _Type:
    """`f32` casts when it is called, and `f32[N, M]` describes a tensor."""

    dtype: np.dtype[Any]
    shape: tuple[Any, ...] = ()

    def __getitem__(self, shape: Any) -> "_Type":
        return _Type(self.dtype, shape if isinstance(shape, tuple) else (shape,))

    def __call__(self, value: Any, *imaginary: Any) -> Any:
        if isinstance(value, _Symbol):
            return value
        if imaginary:
            return from_parts(*map(_Type(np.finfo(self.dtype).dtype), (value, *imaginary)))
        if type(value) is int and self.dtype.kind in "fc":
            value = float(value)  # As NumPy converts a Python int.
        return np.asarray(value).astype(self.dtype)[()]


class _Marker:
    """`Out[T]`, `InOut[T]` and `Strided[T, ...]` are all `T` to Python."""

    def __getitem__(self, inner: Any) -> Any:
        return inner[0] if isinstance(inner, tuple) else inner


bool: Any = _Type(np.dtype(builtins.bool))
i8: Any = _Type(np.dtype(np.int8))
i16: Any = _Type(np.dtype(np.int16))
i32: Any = _Type(np.dtype(np.int32))
i64: Any = _Type(np.dtype(np.int64))
u8: Any = _Type(np.dtype(np.uint8))
u16: Any = _Type(np.dtype(np.uint16))
u32: Any = _Type(np.dtype(np.uint32))
u64: Any = _Type(np.dtype(np.uint64))
f16: Any = _Type(np.dtype(np.float16))
c64: Any = _Type(np.dtype(np.complex64))
c128: Any = _Type(np.dtype(np.complex128))
f32: Any = _Type(np.dtype(np.float32))
f64: Any = _Type(np.dtype(np.float64))
"""An element type. `f32(x)` casts, `c64(x, y)` is x + iy, and `f32[N, M]` describes a tensor."""

Out: Any = _Marker()
"""`Out[T]` is a parameter that the program writes, and that starts uninitialised."""
InOut: Any = _Marker()
"""`InOut[T]` is a parameter that the program may read and write."""
Strided: Any = _Marker()
"""`Strided[T, *strides]` is a tensor with these strides, counted in elements."""

parallel = vector = unrolled = range
"""A kind of loop. It is a claim about the loop, so read sequentially it is a `range`."""
blockIdx = SimpleNamespace(x=range, y=range, z=range)
threadIdx = SimpleNamespace(x=range, y=range, z=range)
"""`blockIdx.x(n)` and the like are loops bound to the axes of a GPU."""


def where(cond: Any, then: Any, otherwise: Any) -> Any:
    """`numpy.where` on single numbers. Both sides are evaluated."""
    return np.where(cond, then, otherwise)[()]


def empty(tensor_type: Any, scope: str = "auto") -> Any:
    """A new, uninitialised tensor. `scope` says which memory a compiler should put it in."""
    return np.empty(tensor_type.shape, tensor_type.dtype)


def call(function: str, inputs: Sequence[Any], outputs: Sequence[Any], /, **keywords: Any) -> None:
    """Run the NumPy function of that name on whole tensors."""
    operands, keywords = call_arguments(function, inputs, keywords)
    results = named_function(function)(*operands, **keywords)
    several = isinstance(results, tuple | list)
    for output, result in zip(outputs, results if several else [results], strict=True):
        output[...] = result


def barrier() -> None:
    """Where the threads of a GPU block wait for each other. Read sequentially, it does nothing."""


def lazy(part: Callable[[], Any]) -> Callable[[], Any]:
    """A part that is computed when it is first asked for, and then remembered."""
    return cache(part)


ops = SimpleNamespace(**{name: globals()[name] for name in OPERATORS if name in __all__})
"""Every function, for when a program's own name hides one."""
