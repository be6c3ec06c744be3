"""CuPy and its arrays. Nothing imports CuPy until something has to run on a GPU."""

import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from loopfold.adt import Refused

ON_DEVICE = ("cuda", "cupy")
"""The backends that take CuPy arrays."""
FOR_CUDA_12 = 'pip install "cupy-cuda12x[ctk]>=14" "cuda-bindings>=12.8,<13"'
FOR_CUDA_13 = 'pip install "cupy-cuda13x[ctk]>=14" "cuda-bindings>=13,<14"'
INSTALL = f"{FOR_CUDA_13}, or for a CUDA 12 driver {FOR_CUDA_12}"


class WrongDevice(Refused):
    """There is no GPU to run on, or an array is not where the backend needs it."""


def require_cupy() -> Any:
    """The `cupy` module, where it has a device to run on."""
    try:
        cupy = import_module("cupy")
    except ImportError:
        raise WrongDevice(f"running on a GPU needs CuPy: {INSTALL}") from None
    if not cupy.cuda.is_available():
        raise WrongDevice(
            "running on a GPU needs an NVIDIA device and its driver, and CuPy finds none; "
            f"if there is one, install the CuPy that matches it: {INSTALL}"
        )
    return cupy


def is_on_device(value: Any) -> bool:
    """Whether a value is a CuPy array."""
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def misplaced(name: str, *, needs_device: bool, why: str = "") -> WrongDevice:
    """The error for a NumPy array where a CuPy array is needed, or the other way round."""
    given, needed, move = (
        ("NumPy", "CuPy", "asarray") if needs_device else ("CuPy", "NumPy", "asnumpy")
    )
    why = why or f"this backend takes {needed} arrays"
    return WrongDevice(f"{name} is a {given} array, but {why}; pass cupy.{move}({name})")


def to_device(value: Any, dtype: Any = None, *, blocking: bool = False) -> Any:
    """`cupy.asarray`, which by itself turns a lone -0.0 into 0.0 and does not block for it."""
    cupy = import_module("cupy")
    if is_on_device(value) or np.ndim(value):
        return cupy.asarray(value, dtype, blocking=blocking)
    return cupy.asarray(np.asarray(value, dtype)[None], blocking=blocking).reshape(())


def uploader(array: Any) -> Callable[[], Any]:
    """A function that gives a constant array on the current device, copying it there once."""
    cupy = require_cupy()
    # The copy blocks, since a later call may come on another stream.
    on = cache(lambda _: to_device(array, blocking=True))
    return lambda: on(cupy.cuda.Device().id)


def is_aligned(array: Any) -> bool:
    """Whether an array of either kind is aligned, and its strides are whole elements."""
    if isinstance(array, np.ndarray):
        # To NumPy a complex array is aligned if its parts are, as in a field of some records.
        steps = zip(array.strides, array.shape, strict=True) if array.dtype.kind == "c" else ()
        return array.flags.aligned and not any(s % array.itemsize for s, n in steps if n > 1)
    return not any(place % array.itemsize for place in (array.data.ptr, *array.strides))


def may_overlap(a: Any, b: Any, effort: int = 100_000) -> bool:
    """Whether two arrays share an element. It is exact where that is quick."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.may_share_memory(a, b, effort))  # type: ignore[arg-type]
    if not (is_on_device(a) and is_on_device(b) and a.size and b.size):
        return False
    # NumPy only reasons about these addresses, and never reads them.
    a, b = (array_at(x.data.ptr, x.dtype, x.shape, x.strides, read_only=True) for x in (a, b))
    return may_overlap(a, b, effort)


def array_at(
    address: int, dtype: Any, shape: Iterable[int], strides: Iterable[int], *, read_only: bool
) -> Any:
    """A NumPy array over memory that it does not own. `strides` are in bytes."""
    layout = {"shape": tuple(shape), "strides": tuple(strides), "typestr": dtype.str}
    interface = {"version": 3, "data": (address, read_only), **layout}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
