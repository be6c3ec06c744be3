"""Finds what a function's code could do that stand-ins would not notice."""

import dis
from itertools import pairwise
from types import CodeType

from loopfold.adt import Refusal


def untraceable(code: CodeType, outer_cells: frozenset[str] | None = None) -> Refusal | None:
    """Why the code, or a function defined in it, cannot be run on stand-ins."""
    cells = frozenset(code.co_freevars)
    cells = cells if outer_cells is None else cells & outer_cells
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    for before, instruction in pairwise(instructions):
        reason = _reason(before, instruction, cells)
        if reason is not None:
            line = instruction.positions and instruction.positions.lineno
            return Refusal(reason=reason, line=line or code.co_firstlineno)
    inner = (untraceable(c, cells) for c in code.co_consts if isinstance(c, CodeType))
    return next(filter(None, inner), None)


def _reason(before: dis.Instruction, now: dis.Instruction, cells: frozenset[str]) -> str | None:
    match now.opname:
        case "STORE_GLOBAL" | "DELETE_GLOBAL":
            return f"it assigns to the global {now.argval}"
        case "STORE_DEREF" | "DELETE_DEREF" if now.argval in cells:
            return f"it assigns to the nonlocal {now.argval}"
        case "IS_OP" if before.opname != "LOAD_CONST":
            return "`is` compares objects that tracing replaces"
        case "LOAD_ATTR" | "LOAD_METHOD" if now.argval.startswith("__"):
            return f"the attribute {now.argval} is not traced"
    if before.opname == "PUSH_EXC_INFO" and now.opname != "WITH_EXCEPT_START":
        return "a `try` statement could catch an error that depends on the values of an array"
    return None
