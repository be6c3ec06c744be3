"""The "cupy" backend: the evaluator over CuPy's namespace, mended where that is not NumPy's."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from loopfold.adt import OPERATORS, Program
from loopfold.backends import evaluator
from loopfold.backends.devices import require_cupy
from loopfold.backends.evaluator.lanes import Limits
from loopfold.backends.kernel import Kernel
from loopfold.backends.stored_arrays import as_stored
from loopfold.translators.lowering.machine_types import in_machine_types

# A launch costs microseconds and a GPU has no cache to stay inside, so the portions are large.
_FOR_A_GPU = Limits(lanes=2**24, private=2**26, worth_cutting=2**18)
_UFUNCS = {op.function.__name__ for op in OPERATORS.values() if isinstance(op.function, np.ufunc)}


def compile_program(program: Program) -> Kernel:
    """A kernel that evaluates a verified program on CuPy arrays. Only a call needs CuPy."""
    lowered = in_machine_types(program, has_half=True)  # CuPy's complex numbers round otherwise.
    built = cache(lambda: evaluator.compile_program(lowered, _Namespace(), _FOR_A_GPU).unchecked)

    def unchecked(arrays: Sequence[Any], sizes: Sequence[int]) -> None:
        cupy, dtypes = require_cupy(), (param.tensor.dtype for param in program.params)
        pairs = zip(arrays, dtypes, strict=True)
        built()([as_stored(cupy.asarray(x, dtype.numpy), dtype) for x, dtype in pairs], sizes)

    return Kernel(program, str(program), unchecked, on_device=True, backend="cupy")


class _Namespace:
    """CuPy, with NumPy's meaning for each operator."""

    def __init__(self) -> None:
        self._cupy = require_cupy()

    def __getattr__(self, name: str) -> Any:
        if name in _MENDED:
            return _Ufunc(self._cupy, partial(_mended, self._cupy, _MENDED[name]))
        found = getattr(self._cupy, name)
        return _Ufunc(self._cupy, found) if name in _UFUNCS else found


class _Ufunc:
    def __init__(self, cupy: Any, function: Callable[..., Any]) -> None:
        self._cupy, self._function = cupy, function

    def __call__(self, *operands: Any, **out: Any) -> Any:
        return self._function(*operands, **out)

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


def _mended(cupy: Any, function: Callable[..., Any], *operands: Any, out: Any = None) -> Any:
    result = function(cupy, *map(cupy.asarray, operands))
    if out is not None:
        out[...] = result
    return result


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
    left = cupy.fmod(a, b)
    near = (a - left) / b - ((left != 0) & ((left < 0) != (b < 0)))
    whole = cupy.floor(near) + (near - cupy.floor(near) > 0.5)
    return cupy.where(b == 0, a / b, cupy.where(near == 0, cupy.copysign(near, a / b), whole))


def _shift(name: str, cupy: Any, a: Any, count: Any) -> Any:
    """C++ leaves a shift by a negative or a large count undefined."""
    fits = (count >= 0) & (count < 8 * a.itemsize)
    emptied = -(a < 0).astype(a.dtype) if name == "right_shift" else a * False
    return cupy.where(fits, getattr(cupy, name)(a, count * fits), emptied)


def _from_cuda(name: str, cupy: Any, x: Any) -> Any:
    return cupy.ElementwiseKernel("T x", "T y", f"y = {name}(x)", f"loopfold_{name}")(x)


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
    "fma": lambda cupy, *abc: cupy.ElementwiseKernel(
        "T a, T b, T c", "T y", "y = fma(a, b, c)", "loopfold_fma"
    )(*abc),
}
