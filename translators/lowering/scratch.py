"""Choosing the memory that holds each temporary."""

from collections.abc import Iterable

from loopfold.adt import Alloc, Map, Program, Stmt
from loopfold.translators.lowering.loop_kinds import constant_bytes
from loopfold.translators.lowering.nests import trip_count, with_bodies

_SMALL_BYTES = 64


def place_scratch(program: Program, stack_bytes: int) -> Program:
    """Put temporaries of constant size on the stack while `stack_bytes` last, others on the heap.

    A temporary inside a vector loop counts once for each lane. A request for the stack that does
    not fit is not honoured.
    """
    left = stack_bytes

    def place(statements: Iterable[Stmt], copies: int) -> list[Stmt]:
        return [place_in(statement, copies) for statement in statements]

    def place_in(statement: Stmt, copies: int) -> Stmt:
        nonlocal left
        match statement:
            case Alloc(tensor, scope):
                size = constant_bytes(tensor)
                if size is None or scope == "heap":
                    return Alloc(tensor, "heap")
                if size <= _SMALL_BYTES and len(tensor.shape) <= 1:
                    return Alloc(tensor, "stack")  # These end up in registers.
                if size * copies > left:
                    return Alloc(tensor, "heap")
                left -= size * copies
                return Alloc(tensor, "stack")
            case Map(kind="vector" | "unrolled"):
                copies *= trip_count(statement) or 1
        return with_bodies(statement, lambda body: place(body, copies))

    return program.with_body(place(program.body, 1))
