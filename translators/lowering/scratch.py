"""Choosing the memory that holds each temporary."""

from collections.abc import Iterable, Mapping

from loopfold.adt import Alloc, Call, Const, Map, Program, Stmt, Tensor
from loopfold.adt.nesting import statements_in, with_bodies
from loopfold.translators.analyses.accesses import touches
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import replace_tensor
from loopfold.translators.lowering.loop_kinds import constant_bytes

LINE_BYTES = 64
_SMALL_BYTES = 64


def align_rows(program: Program) -> Program:
    """Lengthen the long rows of temporaries so that each starts on a cache line.

    A vector that straddles two lines takes two accesses.
    """
    statements = list(statements_in(program.body))
    whole = {t for s in statements if isinstance(s, Call) for t in (*s.inputs, *s.outputs)}
    for tensor in dict.fromkeys(s.tensor for s in statements if isinstance(s, Alloc)):
        match tensor.shape:
            case (_, *_, Const(int(length))) if tensor not in whole:
                per_line = LINE_BYTES // tensor.dtype.itemsize
                if length % per_line and length > 4 * per_line:
                    shape = (*tensor.shape[:-1], Const(length + -length % per_line))
                    program = replace_tensor(
                        program, tensor, Tensor(tensor.name, tensor.dtype, shape)
                    )
    return program


def sink_allocs(program: Program) -> Program:
    """Allocate each of the program's own temporaries just before it is first used, if ever."""
    waiting: dict[Tensor, Alloc] = {}
    body: list[Stmt] = []
    for statement in program.body:
        if isinstance(statement, Alloc):
            waiting[statement.tensor] = statement
        else:
            due = sorted(touches(statement) & waiting.keys(), key=lambda tensor: tensor.name)
            body += [*map(waiting.pop, due), statement]
    return program.with_body(body)


def last_uses(program: Program) -> Mapping[Tensor, int]:
    """For each tensor, the position of the last top-level statement that needs its memory."""
    return {
        tensor: position
        for position, statement in enumerate(program.body)
        for tensor in ([statement.tensor] if isinstance(statement, Alloc) else touches(statement))
    }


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
