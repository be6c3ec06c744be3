"""Recognising CuPy's arrays and functions, without importing it."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np


def is_array(value: Any) -> bool:
    """Whether a value is a plain array of NumPy's or of CuPy's."""
    kind = type(value)
    return kind is np.ndarray or kind is getattr(sys.modules.get("cupy"), "ndarray", None)


def as_numpy(value: Any, given: Iterable[Any]) -> Any:
    """NumPy's namesake for one of CuPy's functions, and any other value as it is.

    Unless the call was `given` a CuPy array, its results are NumPy's and there are no namesakes.
    """
    cupy = sys.modules.get("cupy")
    if cupy is None or not callable(value) or value is cupy.ndarray:
        return value
    if not any(type(x) is cupy.ndarray for x in given):
        return value
    for theirs, ours in ((cupy, np), (cupy.linalg, np.linalg), (cupy.fft, np.fft)):
        for name, function in vars(theirs).items():
            if function is value and name in vars(ours) and not name.startswith("_"):
                return vars(ours)[name]
    return value
