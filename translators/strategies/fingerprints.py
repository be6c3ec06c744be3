"""Telling two functions of one name apart, in a way that holds from one process to the next."""

from collections.abc import Iterator
from contextlib import suppress
from dis import get_instructions
from hashlib import sha256
from types import CodeType, FunctionType, ModuleType
from typing import Any

from loopfold.adt import postorder


def fingerprint_of(function: Any) -> str:
    """A digest of a function's code, and of the values and helpers that the code refers to."""
    home = getattr(function, "__module__", None)
    described: dict[int, tuple[str, list[Any]]] = {}
    digests: dict[int, str] = {}

    def below(value: Any) -> list[Any]:
        described[id(value)] = _described(value, home)
        return described[id(value)][1]

    for value in postorder(function, below=below):
        label, parts = described[id(value)]
        inner = [digests.get(id(part), "itself") for part in parts]
        text = repr((label, sorted(inner) if isinstance(value, set | frozenset) else inner))
        digests[id(value)] = sha256(text.encode()).hexdigest()
    return digests[id(function)][:16]


def _described(value: Any, home: str | None) -> tuple[str, list[Any]]:
    """A value as a label and parts. What another module defines goes by its name."""
    match value:
        case None | str() | bytes() | int() | float():
            return repr(value), []
        case tuple() | list() | set() | frozenset():
            return type(value).__name__, list(value)
        case dict():
            return "dict", list(value.items())
        case CodeType():
            return value.co_code.hex(), [value.co_consts, value.co_names]
        case FunctionType() if value.__module__ == home or "<" in value.__qualname__:
            used = [value.__globals__.get(name) for name in _global_names(value.__code__)]
            given = [value.__defaults__, value.__kwdefaults__, value.__annotations__]
            return "function", [value.__code__, *given, *used, *_captured(value)]
        case FunctionType():
            return f"{value.__module__}.{value.__qualname__}", []
        case type() | ModuleType():
            return value.__name__, []
    try:
        wrapped = [value.__wrapped__] if "__wrapped__" in dir(value) else []
        pickled = value.__reduce_ex__(4)
    except Exception:
        return repr(value), []  # At worst it holds an address, and so matches nothing elsewhere.
    parts = [pickled] if isinstance(pickled, str) else pickled
    return "object", [*wrapped, *(list(x) if isinstance(x, Iterator) else x for x in parts)]


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _captured(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents
