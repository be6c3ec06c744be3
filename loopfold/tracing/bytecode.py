"""Finds what a function's code could do that stand-ins would not notice."""

import dis
import inspect
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any, Literal

from loopfold.adt import Refusal

Habit = Literal[
    "compares identity", "catches", "reads .type", "inspects types", "formats", "stores"
]
_MASK = "<masked>"
_STORING = "STORE_SUBSCR DELETE_SUBSCR STORE_SLICE pop popitem remove clear reverse sort update"


def untraceable(code: CodeType, outer_cells: frozenset[str] | None = None) -> Refusal | None:
    """Why the code, or a function defined in it, cannot be run on stand-ins."""
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        return Refusal(
            reason="`async` is not traced", line=code.co_firstlineno, file=code.co_filename
        )
    cells = frozenset(code.co_freevars)
    cells = cells if outer_cells is None else cells & outer_cells
    for instruction in instructions(code):
        reason = _reason(instruction, cells)
        if reason is not None:
            line = instruction.positions and instruction.positions.lineno
            return Refusal(reason=reason, line=line or code.co_firstlineno, file=code.co_filename)
    inner = (untraceable(c, cells) for c in code.co_consts if isinstance(c, CodeType))
    return next(filter(None, inner), None)


def _reason(now: dis.Instruction, cells: frozenset[str]) -> str | None:
    match now.opname:
        case "STORE_GLOBAL" | "DELETE_GLOBAL":
            return f"it assigns to the global {now.argval}"
        case "STORE_DEREF" | "DELETE_DEREF" if now.argval in cells:
            return f"it assigns to the nonlocal {now.argval}"
        case "STORE_ATTR" | "DELETE_ATTR" if now.argval.startswith("__"):
            return f"it sets the attribute {now.argval}"
        case "LOAD_BUILD_CLASS":
            return "it defines a class"
        case "MATCH_SEQUENCE" | "MATCH_MAPPING":
            return "a pattern for a sequence or a mapping is not traced"
    return None


def habits(code: CodeType) -> set[Habit]:
    """What the code, or a function defined in it, does that the trace must allow for."""
    found: set[Habit] = set()
    for before, now in pairwise(instructions(code)):
        unique = before.opname == "LOAD_CONST" and is_unique(before.argval)
        if now.opname == "IS_OP" and (now.is_jump_target or not unique):
            found.add("compares identity")
        if before.opname == "PUSH_EXC_INFO" and now.opname != "WITH_EXCEPT_START":
            found.add("catches")
        if now.opname in ("LOAD_ATTR", "LOAD_METHOD") and now.argval == "type":
            found.add("reads .type")
        if now.argval in ("type", "char", "num", "isinstance"):
            found.add("inspects types")
        if now.opname.startswith("FORMAT_") or now.argval in ("str", "format"):
            found.add("formats")
        if now.opname in (storing := _STORING.split()) or now.argval in storing:
            found.add("stores")
    if any(type(c) is str and "%" in c for c in code.co_consts):
        found.add("formats")
    return found.union(*(habits(c) for c in code.co_consts if isinstance(c, CodeType)))


def is_unique(value: Any) -> bool:
    """Whether Python keeps just one object with this value, so that `is` adds nothing to `==`."""
    return type(value) in (bool, type(None), type(...)) or (
        type(value) is int and -5 <= value <= 256
    )


def literals(holder: CodeType | tuple[Any, ...]) -> Iterator[Any]:
    """The constants in the code, and in the functions and tuples among them."""
    for value in holder.co_consts if isinstance(holder, CodeType) else holder:
        yield from literals(value) if isinstance(value, CodeType | tuple) else [value]


def for_stand_ins(code: CodeType) -> CodeType:
    """The code with no `except` or `finally` ever entered by an error, and special names masked.

    An error on stand-ins may be one that the real values would not cause, so it must end the trace.
    An attribute such as `__class__` would give away the real thing, or the stand-in's own parts.
    """
    inner = (for_stand_ins(c) if isinstance(c, CodeType) else c for c in code.co_consts)
    names = (f"{_MASK}{name}" if name.startswith("__") else name for name in code.co_names)
    return code.replace(co_consts=tuple(inner), co_names=tuple(names), co_exceptiontable=b"")


def unmasked(text: str) -> str:
    """A name, or a message, as it would be for the user's own code."""
    return text.replace(_MASK, "")


@lru_cache(maxsize=256)
def instructions(code: CodeType) -> Sequence[dis.Instruction]:
    """Its own, without those of the functions that it defines."""
    return [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
