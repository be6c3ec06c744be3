"""The "cupy" backend: the evaluator over CuPy's namespace, mended where that is not NumPy's.

CuPy compiles every kernel to flush f32 subnormals, so f32 is computed in f64 and rounded once more.
That gives the same bits for sums, products, quotients and roots. The conversions are in PTX, which
the flag does not reach.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from loopfold.adt import OPERATORS, Program
from loopfold.backends import evaluator
from loopfold.backends.devices import is_on_device, require_cupy, to_device
from loopfold.backends.evaluator.lanes import Limits
from loopfold.backends.kernel import Kernel
from loopfold.backends.stored_arrays import as_stored
from loopfold.translators.lowering.machine_types import in_machine_types

# A launch costs microseconds and a GPU has no cache to stay inside, so the portions are large.
_FOR_A_GPU = Limits(lanes=2**24, private=2**26, worth_cutting=2**18)
_UFUNCS = {op.function.__name__ for op in OPERATORS.values() if isinstance(op.function, np.ufunc)}
_REDUCTIONS = ("sum", "prod", "max", "min")
_FLUSH_NOTHING = ("signbit", "copysign", "to_bits", "from_bits", "fma", "floor_divide")

WIDEN = "float32 x", "float64 y", 'asm("cvt.f64.f32 %0, %1;" : "=d"(y) : "f"(x))'
NARROW = "float64 x", "float32 y", 'asm("cvt.rn.f32.f64 %0, %1;" : "=f"(y) : "d"(x))'
FMA = (
    "float32 a, float32 b, float32 c",
    "float32 y",
    'asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(y) : "f"(a), "f"(b), "f"(c))',
)


def compile_program(program: Program) -> Kernel:
    """A kernel that evaluates a verified program on CuPy arrays. Only a call needs CuPy."""
    lowered = in_machine_types(program, has_half=True)  # CuPy's complex numbers round otherwise.
    built = cache(lambda: evaluator.compile_program(lowered, _Namespace(), _FOR_A_GPU).unchecked)

    def unchecked(arrays: Sequence[Any], sizes: Sequence[int]) -> None:
        pairs = zip(arrays, (param.tensor.dtype for param in program.params), strict=True)
        built()([as_stored(to_device(x, dtype.numpy), dtype) for x, dtype in pairs], sizes)

    return Kernel(program, str(program), unchecked, on_device=True, backend="cupy")


class _Namespace:
    """CuPy, with NumPy's meaning for each operator."""

    def __init__(self) -> None:
        self._cupy = require_cupy()
        self.asarray, self.astype = to_device, partial(_astype, self._cupy)

    def __getattr__(self, name: str) -> Any:
        if name in _MENDED or name in _UFUNCS:
            return _Ufunc(self._cupy, name)
        found = getattr(self._cupy, name)
        return partial(_reduced, self._cupy, found) if name in _REDUCTIONS else found


class _Ufunc:
    def __init__(self, cupy: Any, name: str) -> None:
        self._cupy, self._name = cupy, name

    def __call__(self, *operands: Any, out: Any = None) -> Any:
        cupy, name = self._cupy, self._name
        widens = name not in _FLUSH_NOTHING and any(map(_is_single, operands))
        if widens:
            operands = tuple(_widened(cupy, x) for x in operands)
        if name in _MENDED:
            result = _MENDED[name](cupy, *map(to_device, operands))
        else:
            result = getattr(cupy, name)(*operands, out=None if widens else out)
        if widens and result.dtype == np.float64:
            result = _astype(cupy, result, np.float32)
        if out is not None and result is not out:
            out[...] = result
        return result

    def at(self, array: Any, indices: tuple[Any, ...], terms: Any) -> None:
        """CuPy's own is atomic, and so takes few types and sums in no fixed order."""
        cupy, key = self._cupy, 0
        for index, size in zip(indices, array.shape, strict=True):
            key = key * size + index.ravel()
        order = cupy.argsort(key)
        keys, terms, step = cupy.asarray(key)[order], terms.ravel()[order], 1
        while step < len(terms):  # A scan leaves each run's total in its last place.
            joined = self(terms[:-step], terms[step:])
            terms[step:] = cupy.where(keys[step:] == keys[:-step], joined, terms[step:])
            step *= 2
        is_last = cupy.ones(len(terms), bool)
        is_last[:-1] = keys[1:] != keys[:-1]
        places = tuple(index.ravel()[order[is_last]] for index in indices)
        array[places] = self(array[places], terms[is_last])


def _is_single(x: Any) -> bool:
    return getattr(x, "dtype", None) == np.float32


def _widened(cupy: Any, x: Any) -> Any:
    """An f32 as an f64, and any other value as it is."""
    if not _is_single(x):
        return x
    return cupy.ElementwiseKernel(*WIDEN, "loopfold_widen")(x) if is_on_device(x) else np.float64(x)


def _astype(cupy: Any, x: Any, dtype: Any) -> Any:
    x = _widened(cupy, x)
    if x.dtype == np.float64 and dtype == np.float32:
        return cupy.ElementwiseKernel(*NARROW, "loopfold_narrow")(x)
    return x.astype(dtype, copy=False)


def _reduced(cupy: Any, function: Callable[..., Any], terms: Any, **options: Any) -> Any:
    if not _is_single(terms):
        return function(terms, **options)
    options.pop("dtype", None)
    return _astype(cupy, function(_widened(cupy, terms), **options), np.float32)


def _fmod(cupy: Any, a: Any, b: Any) -> Any:
    """CuPy takes integers through a double."""
    if a.dtype.kind == "f":
        return cupy.fmod(a, b)
    left = _remainder(cupy, a, b)
    return cupy.where((left != 0) & ((a < 0) != (b < 0)), left - b, left)


def _remainder(cupy: Any, a: Any, b: Any) -> Any:
    """On floats, CuPy's rests on the floor of a rounded quotient."""
    if a.dtype.kind != "f":
        return (a - cupy.floor_divide(a, b) * b) * (b != 0)
    left = cupy.fmod(a, b)
    left = cupy.where((left != 0) & ((left < 0) != (b < 0)), left + b, left)
    return cupy.where(left == 0, cupy.copysign(left, b), left)


def _floor_divide(cupy: Any, a: Any, b: Any) -> Any:
    if a.dtype.kind != "f":
        return cupy.floor_divide(a, b)
    dtype, a, b = a.dtype, _widened(cupy, a), _widened(cupy, b)

    def rounded(x: Any) -> Any:
        return _widened(cupy, _astype(cupy, x, dtype))

    left = cupy.fmod(a, b)
    near = rounded(rounded(rounded(a - left) / b) - ((left != 0) & ((left < 0) != (b < 0))))
    whole = cupy.floor(near) + (near - cupy.floor(near) > 0.5)
    signed = cupy.where(near == 0, cupy.copysign(near, a / b), whole)
    return _astype(cupy, cupy.where(b == 0, a / b, signed), dtype)


def _shift(name: str, cupy: Any, a: Any, count: Any) -> Any:
    """C++ leaves a shift by a negative or a large count undefined."""
    fits = (count >= 0) & (count < 8 * a.itemsize)
    emptied = -(a < 0).astype(a.dtype) if name == "right_shift" else a * False
    return cupy.where(fits, getattr(cupy, name)(a, count * fits), emptied)


def _from_cuda(name: str, cupy: Any, x: Any) -> Any:
    return cupy.ElementwiseKernel("T x", "T y", f"y = {name}(x)", f"loopfold_{name}")(x)


def _fma(cupy: Any, a: Any, b: Any, c: Any) -> Any:
    kernel = FMA if _is_single(a) else ("T a, T b, T c", "T y", "y = fma(a, b, c)")
    return cupy.ElementwiseKernel(*kernel, "loopfold_fma")(a, b, c)


_MENDED: dict[str, Callable[..., Any]] = {
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "left_shift": partial(_shift, "left_shift"),
    "right_shift": partial(_shift, "right_shift"),
    "to_bits": lambda cupy, x: x.view(f"i{x.itemsize}"),
    "from_bits": lambda cupy, x: x.view(f"f{x.itemsize}"),
    "erf": partial(_from_cuda, "erf"),
    "erfc": partial(_from_cuda, "erfc"),
    "fma": _fma,
}
