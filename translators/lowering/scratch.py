"""Choosing the memory that holds each temporary."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from loopfold.adt import Alloc, Call, Const, Expr, Load, Map, Program, Stmt, Store, Tensor
from loopfold.adt.intervals import ANY_SIZE, interval_of, loop_intervals
from loopfold.adt.nesting import with_bodies
from loopfold.translators.analyses.accesses import touches
from loopfold.translators.analyses.sites import Loop, top_level, walk
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.lowering.loop_kinds import constant_bytes
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.strategies import bottom_up, rule

LINE_BYTES = 64
_FEW_SETS = 8
_SMALL_BYTES, _MOST_FIXED_BYTES, _STACK_BYTES = 64, 8192, 64 * 1024


def widen_temporaries(program: Program) -> Program:
    """Give temporaries roomier shapes where that is quicker. One that a Call uses keeps its own."""
    sites = list(walk(*top_level(program)))
    calls = [site.statement for site in sites if isinstance(site.statement, Call)]
    whole = {tensor for call in calls for tensor in (*call.inputs, *call.outputs)}
    shapes: dict[Tensor, set[tuple[Expr, ...]]] = {}
    for site in sites:
        if isinstance(site.statement, Alloc) and (tensor := site.statement.tensor) not in whole:
            shapes.setdefault(tensor, set()).add(_aligned(_fixed(tensor, site.loops)).shape)
    wider = {
        tensor: replace(tensor, shape=shape)
        for tensor, (shape, *others) in shapes.items()
        if shape != tensor.shape and not others
    }

    @rule
    def widen(node: Load | Store | Alloc) -> Load | Store | Alloc | None:
        return replace(node, tensor=wider[node.tensor]) if node.tensor in wider else None

    return rewritten(bottom_up(widen), program) if wider else program


def _fixed(tensor: Tensor, loops: Sequence[Loop]) -> Tensor:
    """A small shape that varies with the loops becomes its largest, to go on the stack."""
    if constant_bytes(tensor) is not None:
        return tensor
    known = loop_intervals(loops, {}, ANY_SIZE)
    most = (Const(max(interval_of(size, known, ANY_SIZE).high, 0)) for size in tensor.shape)
    largest = replace(tensor, shape=tuple(most))
    return largest if 0 < (constant_bytes(largest) or 0) <= _MOST_FIXED_BYTES else tensor


def _aligned(tensor: Tensor) -> Tensor:
    """Long rows start on a cache line, since a vector that straddles two takes two accesses.

    At a pitch of many times two lines, a column would fall into few of the cache's sets.
    """
    per_line = LINE_BYTES // tensor.dtype.itemsize
    match tensor.shape:
        case (_, *_, Const(int(length))) if length > 4 * per_line:
            lines = -(-length // per_line)
            lines += lines % _FEW_SETS == 0
            return replace(tensor, shape=(*tensor.shape[:-1], Const(lines * per_line)))
    return tensor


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


def place_scratch(program: Program) -> Program:
    """Put temporaries of constant size on the stack while there is room, others on the heap.

    A temporary inside a vector loop counts once for each lane. A request for the stack that does
    not fit is not honoured.
    """
    left = _STACK_BYTES

    def place(statement: Stmt, copies: int) -> Stmt:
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
        return with_bodies(statement, lambda body: [place(each, copies) for each in body])

    return program.with_body([place(statement, 1) for statement in program.body])
