"""Values and classes that traced code may have as they are, since they hide no state."""

from collections import namedtuple
from collections.abc import Mapping
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from loopfold.tracing.sameness import is_numpy_number

_ATOMS = (type(None), type(...), bool, int, float, complex, str, bytes, range)
_Model = namedtuple("_Model", "field")


def is_immutable(value: Any) -> bool:
    """Whether a value is plain data that cannot change."""
    if type(value) is slice:
        return all(type(x) in (int, type(None)) for x in (value.start, value.stop, value.step))
    if issubclass(type(value), np.dtype):
        return value.base.names is None and is_plain_dtype(value)  # `names` can be assigned to.
    return type(value) in _ATOMS or is_numpy_number(value)


def is_constant(value: Any) -> bool:
    """Whether a value is immutable, or a tuple of constants."""
    return all(map(is_constant, value)) if type(value) is tuple else is_immutable(value)


def is_long_long(value: Any) -> bool:
    """Whether a value has, or may name, the twin of `int64` or `uint64` that NumPy keeps apart."""
    if type(value) is str:
        return value.lstrip("<=") in ("q", "Q", "longlong", "ulonglong")
    dtype = value.dtype if type(value) is np.ndarray or is_numpy_number(value) else value
    kind = dtype.type if issubclass(type(dtype), np.dtype) else dtype
    return kind is np.longlong or kind is np.ulonglong


def is_plain_dtype(value: Any) -> bool:
    """Whether a value is a dtype through which no other kind of object can be reached."""
    return (
        issubclass(type(value), np.dtype)
        and is_constant((*(value.metadata or {}).values(), getattr(value, "na_object", None)))
        and all(is_plain_dtype(field[0]) for field in (value.base.fields or {}).values())
    )


def is_named_tuple(kind: type) -> bool:
    """Whether a class is a named tuple that adds nothing but constants to what it was made with."""
    if kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
        return False
    new: Any = kind.__new__
    return (
        getattr(new, "__globals__", {}).get("__name__", "").startswith("namedtuple_")
        and is_constant(new.__defaults__)
        and all(_suits_a_named_tuple(name, value) for name, value in vars(kind).items())
    )


def _suits_a_named_tuple(name: str, value: Any) -> bool:
    function = getattr(value, "__func__", value)
    if callable(function):
        return name in ("__new__", "__annotate_func__") or _is_from("collections", function)
    is_field = type(value) is type(_Model.field)
    return is_field or is_constant(value) or name == "_field_defaults" or name.startswith("__")


def is_plain_enum(kind: type) -> bool:
    """Whether a class is an enumeration that, with its members, holds nothing but constants."""
    if not issubclass(kind, Enum) or any(
        base.__module__ not in ("enum", "builtins") for base in kind.__bases__
    ):
        return False
    own = {name: value for name, value in vars(kind).items() if name not in kind.__members__}
    return _holds_constants(own) and all(map(is_plain_member, kind.__members__.values()))


def is_plain_member(member: Enum) -> bool:
    """Whether the value and the attributes of an enum's member are constants."""
    return is_constant(member._value_) and _holds_constants(vars(member))


def _holds_constants(namespace: Mapping[str, Any]) -> bool:
    """Names such as `_member_map_` are reserved for the `enum` module's own records."""
    for name, value in namespace.items():
        function = getattr(value, "__func__", value)
        if type(function) is FunctionType and not _is_from("enum", function):
            return False
        if not (is_constant(value) or name[0] == name[-1] == "_"):
            return False
    return True


def _is_from(module: str, function: Any) -> bool:
    return type(function) is FunctionType and function.__globals__.get("__name__") == module
