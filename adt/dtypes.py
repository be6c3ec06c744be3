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
    def computable(self) -> bool:
        """Whether expressions can have this type. Only a Call can use a tensor of any other."""
        return self not in ("f16", "c64", "c128")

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

    def __repr__(self) -> str:
        return repr(self.value)


COMPUTABLE = tuple(dtype for dtype in DType if dtype.computable)
_TO_NUMPY = {dtype: np.dtype(f"{dtype.kind}{dtype.itemsize}") for dtype in DType}
_FROM_NUMPY = {numpy: dtype for dtype, numpy in _TO_NUMPY.items()}


def from_numpy(dtype: np.dtype[Any]) -> DType | None:
    """The computable DType of a NumPy type, or None where loopfold has none."""
    found = tensor_type_of(dtype)
    return found if found and found.computable else None


def tensor_type_of(dtype: np.dtype[Any]) -> DType | None:
    """The DType of a NumPy type, computable or not, or None where loopfold has none."""
    return _FROM_NUMPY.get(dtype)
