"""Whether two values are the same, so that a trace made for one holds for the other.

`==` is too lax for that. It takes 2 for 2.0, 0.0 for -0.0, a minute for sixty seconds, and one
empty range for another. It is also too strict, since a NaN does not equal itself.
"""

import struct
from collections.abc import Hashable
from typing import Any

import numpy as np

_TOLD_BY_EQUALITY = frozenset([bool, int, str, bytes])


def is_same(a: Any, b: Any) -> bool:
    """Whether nothing but `is` can tell two values apart.

    >>> is_same(2, 2.0), is_same(range(0, 9, 4), range(0, 12, 4)), is_same(np.nan, float("nan"))
    (False, False, True)
    """
    if type(a) is not type(b):
        return False
    return bool(a == b if type(a) in _TOLD_BY_EQUALITY else fingerprint(a) == fingerprint(b))


def fingerprint(value: Any) -> Hashable:
    """A key that holds the type and every field. Other objects count by `id`, while they live."""
    kind: Any = type(value)
    if kind in _TOLD_BY_EQUALITY:
        return kind, value
    if kind is float or kind is complex:
        return kind, struct.pack("dd", value.real, value.imag)
    if kind is tuple:
        return kind, *map(fingerprint, value)
    if kind is range or kind is slice:
        return kind, fingerprint((value.start, value.stop, value.step))
    if issubclass(kind, np.dtype):
        return kind, value.str, *map(fingerprint, _parts_of(value))
    if is_numpy_number(value):
        return kind, value.dtype, value.tobytes()
    return kind, id(value)


def is_numpy_number(value: Any) -> bool:
    """Whether a value is a number of one of NumPy's own classes, which have no attributes."""
    return issubclass(type(value), (np.number, np.bool_)) and type(value) is value.dtype.type


def _parts_of(dtype: Any) -> tuple[Any, ...]:
    """All that a dtype holds besides its class, byte order, size and unit."""
    if dtype.metadata is None and dtype.kind not in "VT":
        return ()
    tables = (None if x is None else tuple(x.items()) for x in (dtype.metadata, dtype.fields))
    of_strings = tuple(getattr(dtype, x) for x in ("coerce", "na_object") if hasattr(dtype, x))
    return *tables, dtype.names, dtype.subdtype, dtype.isalignedstruct, of_strings, dtype.type
