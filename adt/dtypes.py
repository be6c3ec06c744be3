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
    F16 = "f16"
    C64 = "c64"
    C128 = "c128"

    @property
    def kind(self) -> str:
        """NumPy's letter for the family: b, i, u, f or c."""
        return self[0]

    @property
    def itemsize(self) -> int:
        """Bytes an element."""
        return 1 if self is DType.BOOL else int(self[1:]) // 8

    @property
    def numpy(self) -> np.dtype[Any]:
        """The same type as NumPy spells it."""
        return _TO_NUMPY[self]

    @property
    def real(self) -> "DType":
        """The type of a number's real part."""
        return DType(f"f{4 * self.itemsize}") if self.kind == "c" else self

    @property
    def stored(self) -> "DType":
        """What lowering keeps a number in: the parts of a complex one, and the bits of an f16."""
        return DType.I16 if self is DType.F16 else self.real

    def __repr__(self) -> str:
        return repr(self.value)


_TO_NUMPY = {dtype: np.dtype(f"{dtype.kind}{dtype.itemsize}") for dtype in DType}
_FROM_NUMPY = {numpy: dtype for dtype, numpy in _TO_NUMPY.items()}


def from_numpy(dtype: np.dtype[Any]) -> DType | None:
    """The DType of a NumPy type, or None where loopfold has none."""
    return _FROM_NUMPY.get(dtype)
