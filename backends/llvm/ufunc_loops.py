"""The addresses of NumPy's own compiled loops, which give NumPy's bits on this processor."""

import ctypes
import re

import numpy as np

from loopfold.adt import DType


class _UfuncObject(ctypes.Structure):
    """The start of `PyUFuncObject`, which is part of NumPy's public C interface."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
    )


def slot_name(op: str, dtype: DType, table: str) -> str:
    """What generated code calls the place of a loop in "functions", or of its "data"."""
    return f"numpy.{op}.{dtype}.{table}"


def slots_named_in(source: str) -> dict[str, int]:
    """The address of each such place that some code names."""
    addresses = {}
    for op, dtype, table in set(re.findall(r"@numpy\.(\w+)\.(\w+)\.(\w+)", source)):
        ufunc = getattr(np, op)
        letter = DType(dtype).numpy.char
        loop = ufunc.types.index(f"{letter * ufunc.nin}->{letter}")
        start = getattr(_UfuncObject.from_address(id(ufunc)), table)
        addresses[slot_name(op, dtype, table)] = start + loop * ctypes.sizeof(ctypes.c_void_p)
    return addresses
