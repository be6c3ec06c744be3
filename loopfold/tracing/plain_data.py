"""Values and classes that traced code may have as they are, since they hide no state."""

from enum import Enum
from types import (
    FunctionType,
)
from typing import Any

import numpy as np

_ATOMS = (type(None), type(...), bool, int, float, complex, str, bytes, range)


def is_immutable(value: Any) -> bool:
    """Whether a value is plain data that cannot change."""
    if type(value) is slice:
        return all(type(x) in (int, type(None)) for x in (value.start, value.stop, value.step))
    return type(value) in _ATOMS or issubclass(type(value), np.dtype | np.number | np.bool_)


def is_named_tuple(kind: type) -> bool:
    """Whether a class is a named tuple with no methods or state of its own."""
    if kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
        return False
    if not all(map(is_immutable, getattr(kind, "_field_defaults", {}).values())):
        return False
    own = set(vars(kind)) - {"_fields", "_field_defaults", "_make", "_replace", "_asdict"}
    special = {"__new__", "__repr__", "__getnewargs__", "__replace__", "__annotate_func__"}
    return all(
        name in kind._fields
        or name in special
        or (name[:2] == "__" and not callable(vars(kind)[name]))
        for name in own
    )


def is_plain_enum(kind: type) -> bool:
    """Whether a class is an enumeration of plain data, with no methods or state of its own."""
    if not issubclass(kind, Enum) or any(
        b.__module__ not in ("enum", "builtins") for b in kind.__bases__
    ):
        return False
    own = [value for name, value in vars(kind).items() if name not in kind.__members__]
    functions = [getattr(value, "__func__", value) for value in own]
    return (
        all(name.startswith("_") or name in kind.__members__ for name in vars(kind))
        and all(f.__module__ == "enum" for f in functions if type(f) is FunctionType)
        and all(is_immutable(member.value) for member in kind.__members__.values())
    )
