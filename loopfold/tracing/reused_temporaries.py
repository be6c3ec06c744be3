"""NumPy writes `a * 2 + b` over the large temporary `a * 2`, so the sum has that one's layout."""

import sys
from collections.abc import Sequence
from functools import cache

import numpy as np

from loopfold.adt.index import product
from loopfold.tracing.layouts import moving_axes
from loopfold.tracing.recording import Recording
from loopfold.tracing.views import View

_LEAST_BYTES = 2**18
_EITHER_SIDE = (np.add, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_LEFT_SIDE = (np.subtract, np.divide, np.floor_divide, np.left_shift, np.right_shift)
OVERWRITING = (*_EITHER_SIDE, *_LEFT_SIDE)
"""The ufuncs whose operators do so."""


def over_a_temporary(
    recording: Recording, ufunc: np.ufunc, result: View, pair: Sequence[View], counts: Sequence[int]
) -> View:
    """An operator's result, given how many references its method saw to each operand."""
    symbols, moving = recording.symbols, moving_axes(result.shape, result.buffer.order)
    if len(moving) < 2 or pair[0].ndim != pair[1].ndim or recording.array_class is not np.ndarray:
        return result
    candidates = [
        pair[side]
        for side in ((0, 1) if ufunc in _EITHER_SIDE else (0,))
        if _can_hold(pair[side], pair[1 - side], result) and _is_temporary(counts[side])
    ]
    if not candidates or moving_axes(result.shape, candidates[0].buffer.order) == moving:
        return result
    if symbols.varies(*pair[0].shape, *pair[1].shape):
        return result
    alike = all(map(symbols.equal, pair[0].shape, pair[1].shape))
    if alike and symbols.at_least(product(result.shape), _LEAST_BYTES // result.dtype.itemsize):
        return recording.copy(result, candidates[0].buffer.order)
    return result


def _can_hold(view: View, other: View, result: View) -> bool:
    owns_memory = view.index_map is None and view.buffer.owned and view.buffer.tensor is None
    fits = view.dtype == result.dtype and np.can_cast(other.dtype.numpy, view.dtype.numpy)
    return owns_memory and view.writeable and fits


def _is_temporary(count: int) -> bool:
    """As NumPy judges. The recording has one more reference to each stand-in."""
    return count - 1 == _references_to_a_temporary()


class _Counter:
    def __add__(self, other: object) -> int:
        return sys.getrefcount(self)


@cache
def _references_to_a_temporary() -> int | None:
    """How many an operator's method sees, where that tells one and NumPy does write over it."""
    named, rows = _Counter(), np.zeros((2, _LEAST_BYTES), np.uint8)
    overwrites = (rows.copy("F") + rows).flags.f_contiguous
    return _Counter() + 0 if overwrites and _Counter() + 0 < named + 0 else None
