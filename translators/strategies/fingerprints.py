"""Telling two functions of one name apart, alike in every process and version of Python."""

import ast
import linecache
from collections.abc import Iterator
from contextlib import suppress
from dis import Instruction, get_instructions
from hashlib import sha256
from types import CodeType, FunctionType, ModuleType
from typing import Any

from loopfold.adt import postorder
from loopfold.adt.interning import is_interned


def fingerprint_of(function: Any) -> str:
    """A digest of a function's syntax, the values that it holds, and its helpers and constants."""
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
        case ast.AST():  # Each Python adds fields, which are empty in code that an older one reads.
            filled = [field for field in ast.iter_fields(value) if field[1] not in (None, [])]
            return type(value).__name__, filled
        case CodeType():
            return "code", _syntax_of(value) or [value.co_code, value.co_consts, value.co_names]
        case FunctionType() if value.__module__ == home or "<" in value.__qualname__:
            classes = [hint for hint in value.__annotations__.values() if isinstance(hint, type)]
            given = [value.__defaults__, value.__kwdefaults__, classes]
            return "function", [value.__code__, *given, *_referred_to(value)]
        case FunctionType() | type() | ModuleType():
            return value.__name__, []
        case _ if is_interned(value):
            return type(value).__name__, [getattr(value, name) for name in value._field_names]
    try:
        wrapped = [value.__wrapped__] if "__wrapped__" in dir(value) else []
        pickled = value.__reduce_ex__(4)
    except Exception:
        return repr(value), []  # At worst it holds an address, and so matches nothing elsewhere.
    parts = [pickled] if isinstance(pickled, str) else pickled
    return "object", [*wrapped, *(list(x) if isinstance(x, Iterator) else x for x in parts)]


def _syntax_of(code: CodeType) -> list[Any] | None:
    """The parameters and body of a definition, unless there is no source that singles it out."""
    linecache.checkcache(code.co_filename)
    with suppress(SyntaxError):
        found = [
            [node.args, node.body]
            for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
            if isinstance(node, ast.FunctionDef | ast.Lambda)
            and getattr(node, "name", "<lambda>") == code.co_name
            and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
        ]
        return found[0] if len(found) == 1 else None
    return None


def _referred_to(function: FunctionType) -> Iterator[Any]:
    """What it has captured, and the globals that are neither mutable nor assigned by it."""
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents
    uses = {(each.argval, each.opname) for each in _on_globals(function.__code__)}
    for name in sorted(name for name, _ in uses if (name, "STORE_GLOBAL") not in uses):
        value = function.__globals__.get(name)
        if isinstance(value, FunctionType | str | int | float | tuple) or is_interned(value):
            yield value


def _on_globals(code: CodeType) -> Iterator[Instruction]:
    yield from (each for each in get_instructions(code) if each.opname.endswith("_GLOBAL"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _on_globals(constant)
