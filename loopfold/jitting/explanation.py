"""What `jitted.explain` says: the kernels, the loops, the steps, and what is not fused."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import chain, groupby

from loopfold.adt import Alloc, Call, If, Map, Program, Stmt, Tensor, Var, While
from loopfold.adt.nesting import allocated, bodies_of
from loopfold.backends.sizes import values_of
from loopfold.jitting.loop_report import loop_report
from loopfold.translators.analyses.accesses import reads, touches, writes


def explain(
    traced: Program,
    scheduled: Program,
    backend: str,
    sizes: Mapping[str, int],
    loops: Mapping[Var, int],
) -> str:
    """A report on one compiled call. `loops` has the line of each captured `for`."""
    given, flat = (p.with_body(_opened(p.body, loops)) for p in (traced, scheduled))
    calls = [statement for statement in flat.body if isinstance(statement, Call)]
    settings = "".join(f", {name} = {size}" for name, size in sizes.items())
    lines = [
        f"{traced.name} on {backend}{settings}",
        f"operations: {len(_nests(given))}, kernels: {len(_nests(flat))}, "
        f"library calls: {len(calls)}",
    ]
    if given == traced:
        moved, unfused_moved = (_bytes_moved(program, sizes) for program in (scheduled, traced))
        lines.append(f"bytes moved: {moved:,} (one operation at a time: {unfused_moved:,})")
    lines += loop_report(traced, scheduled, loops)
    lines.append("steps:" if scheduled.history else "steps: none")
    for tactic, steps in groupby(scheduled.history, key=lambda step: step.tactic):
        lines.append(f"    {tactic or 'schedule'}: {', '.join(map(str, steps))}")
    unfused = [f"    {tensor.name}: {reason}" for tensor, reason in _unfused(flat)]
    lines += ["not fused:" if unfused else "not fused: nothing", *unfused]
    return "\n".join([*lines, "", str(scheduled)])


def _opened(statements: Iterable[Stmt], loops: Container[Var]) -> Iterator[Stmt]:
    """The statements, with those inside each branch and each serial captured loop in its place."""
    for statement in statements:
        is_steps = (
            isinstance(statement, Map) and statement.kind == "serial" and statement.var in loops
        )
        if is_steps or isinstance(statement, If | While):
            yield from _opened(chain(*bodies_of(statement)), loops)
        else:
            yield statement


def _nests(program: Program) -> list[Stmt]:
    return [statement for statement in program.body if not isinstance(statement, Alloc | Call)]


def _bytes_moved(program: Program, sizes: Mapping[str, int]) -> int:
    """Each statement of the top level passes once over each whole tensor that it touches."""
    values = {Var(name): size for name, size in sizes.items()}
    return sum(
        math.prod(values_of(tensor.shape, values)) * tensor.dtype.itemsize
        for statement in program.body
        for tensor in touches(statement)
    )


def _unfused(program: Program) -> Iterable[tuple[Tensor, str]]:
    """Each array that goes through memory between kernels, and why."""
    users: dict[Tensor, list[Stmt]] = {}
    for statement in program.body:
        for tensor in touches(statement):
            users.setdefault(tensor, []).append(statement)
    for tensor in allocated(program.body):
        made = [statement for statement in users.get(tensor, []) if tensor in writes(statement)]
        used = [statement for statement in users.get(tensor, []) if statement not in made]
        called = [s.function for s in (*made, *used) if isinstance(s, Call)]
        if not (tensor.shape and used):
            continue
        if called:
            yield tensor, f"numpy.{called[0]} works on whole arrays"
        elif len(made) > 1:
            yield tensor, f"{len(made)} kernels write it"
        elif any(isinstance(s, Map) and tensor in reads(s) for s in made):
            yield tensor, "it is a reduction, which must finish before it is read"
        elif len(used) > 1:
            yield tensor, f"{len(used)} kernels read it"
        else:
            yield tensor, "the schedule left it in a kernel of its own"
