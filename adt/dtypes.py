"""The element types."""

from enum import StrEnum
from typing import Any

import numpy as np


class DType(StrEnum):
    """An element type. It equals its name, so `case Const(_, "f32")` matches."""

    BOOL = "bool"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    U8 = "u8"
    U16 = "u16"
    U32 = "u32"
    U64 = "u64"
    F32 = "f32"
    F64 = "f64"

    @property
    def kind(self) -> str:
        """NumPy's letter for the family: b, i, u or f."""
        return self[0]

    @property
    def itemsize(self) -> int:
        """Bytes an element."""
        return 1 if self is DType.BOOL else int(self[1:]) // 8

    @property
    def numpy(self) -> np.dtype[Any]:
        """The same type as NumPy spells it."""
        return _TO_NUMPY[self]

    def __repr__(self) -> str:
        return repr(self.value)


_TO_NUMPY = {dtype: np.dtype(f"{dtype.kind}{dtype.itemsize}") for dtype in DType}
_FROM_NUMPY = {numpy: dtype for dtype, numpy in _TO_NUMPY.items()}


def from_numpy(dtype: np.dtype[Any]) -> DType | None:
    """The DType of a NumPy type, or None where loopfold has none."""
    return _FROM_NUMPY.get(dtype)
