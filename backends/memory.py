"""Memory for results.

A large `np.empty` comes fresh from the operating system, and the first write to each page then
costs more than most kernels do. So the memory of large results is used again once they are gone.
It is lent through NumPy's interface for allocators, so a result owns its memory like any array.
"""

import contextvars
import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from loopfold.backends import devices

_SMALLEST_KEPT = 2**17
_SET_HANDLER = 304
"""A place in the table of NumPy's C functions, which never moves."""

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def empty(shape: tuple[int, ...], dtype: Any, strides: Any = None) -> np.ndarray[Any, Any]:
    """Like `np.empty`. A large array is aligned to a cache line, and its pages are often warm.

    `strides` are in bytes, and leave no gaps.
    """
    # Untouched memory costs next to nothing.
    plain = np.ndarray(shape, dtype, None, 0, strides) if strides else np.empty(shape, dtype)
    if plain.nbytes < _SMALLEST_KEPT:
        return plain
    del plain
    # Only one thread at a time may be inside a context, so each call has a copy.
    return _reusing().copy().run(np.ndarray, shape, dtype, None, 0, strides)


def strided(
    allocate: Callable[..., Any], shape: Sequence[int], steps: Sequence[int], dtype: Any
) -> Any:
    """An array with any gaps and directions, in memory from NumPy's or CuPy's `allocate`."""
    reaches = [step * (size - 1) for step, size in zip(steps, shape, strict=True)]
    space = allocate(sum(map(abs, reaches)) + 1, dtype)
    first = -sum(reach for reach in reaches if reach < 0)
    xp = devices.require_cupy() if devices.is_on_device(space) else np
    strides = [step * space.itemsize for step in steps]
    return xp.lib.stride_tricks.as_strided(space[first:], shape, strides)


@cache
def _reusing() -> contextvars.Context:
    """A context in which NumPy allocates from the spare blocks."""
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    table = ctypes.cast(_pointer_in(capsule, None), ctypes.POINTER(ctypes.c_void_p))
    set_handler = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(table[_SET_HANDLER])
    context = contextvars.Context()
    symbols = import_module("loopfold.backends.llvm.runtime").runtime()
    handler, name = symbols["loopfold_handler"], symbols["loopfold_capsule_name"]
    context.run(set_handler, _new_capsule(handler, name, None))
    return context
