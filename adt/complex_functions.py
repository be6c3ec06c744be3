"""The meaning, on NumPy arrays, of the operators on complex numbers that NumPy leaves open.

NumPy has two complex products. That of two scalars rounds each of its four real products. That of
arrays fuses two of them with the sums, where the processor can.
"""

from typing import Any

import numpy as np

from loopfold.adt.scalar_functions import fma

_PROBE = np.full(4, complex(1 + 2**-30, 1 + 2**-30))
NUMPY_FUSES = bool((_PROBE * _PROBE).real.all())
"""Whether NumPy's product of complex arrays is `fused_multiply` on this machine."""


def from_parts(real: Any, imag: Any) -> Any:
    """The complex number with these parts, whose infinities and signed zeros it keeps."""
    number = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, 1j))
    number.real, number.imag = real, imag
    return number[()]


def unfused_multiply(a: Any, b: Any) -> Any:
    """What `a * b` is for two complex scalars."""
    return from_parts(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def fused_multiply(a: Any, b: Any) -> Any:
    """The product of complex numbers, in which the products with `real(a)` are not rounded."""
    a, b = np.asarray(a, order="C"), np.asarray(b, order="C")  # Some strides get NumPy's other one.
    if NUMPY_FUSES:
        return np.multiply(a, b)
    return from_parts(fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real))
