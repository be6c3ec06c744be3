"""What `jitted.explain` says: the kernels, the steps, the bytes moved, and what is not fused."""

import math
from collections.abc import Container, Iterable, Mapping
from itertools import groupby

from loopfold.adt import Alloc, Call, Map, Program, Stmt, Tensor, Var
from loopfold.backends.sizes import values_of
from loopfold.jitting.compiling import Scheduled
from loopfold.translators.analyses.accesses import reads, touches, writes
from loopfold.translators.analyses.trip_counts import trip_count


def explain(traced: Program, plan: Scheduled, backend: str, sizes: Mapping[str, int]) -> str:
    """A report on one compiled call."""
    values = {Var(name): size for name, size in sizes.items()}
    scheduled, loops = plan.program, list[Map]()
    runs = list(_runs(scheduled.body, plan.steps, loops))
    values |= {loop.var: _trips(loop) // 2 for loop in loops}
    flat = scheduled.with_body(statement for statement, _ in runs)
    operations, kernels = _nests(traced), _nests(flat)
    calls = [statement for statement in flat.body if isinstance(statement, Call)]
    moved = _bytes_moved(flat, [times for _, times in runs], values)
    settings = "".join(f", {name} = {size}" for name, size in sizes.items())
    lines = [
        f"{traced.name} on {backend}{settings}",
        f"operations: {len(operations)}, kernels: {len(kernels)}, library calls: {len(calls)}",
        f"bytes moved: {moved:,}"
        f" (one operation at a time: {_bytes_moved(traced, [1] * len(traced.body), values):,})",
        *(f"loop {loop.var}: compiled once, run {_trips(loop):,} times" for loop in loops),
        "steps:" if scheduled.history else "steps: none",
    ]
    for tactic, steps in groupby(scheduled.history, key=lambda step: step.tactic):
        lines.append(f"    {tactic or 'schedule'}: {', '.join(map(str, steps))}")
    unfused = [f"    {tensor.name}: {reason}" for tensor, reason in _unfused(flat)]
    lines += ["not fused:" if unfused else "not fused: nothing", *unfused]
    return "\n".join([*lines, "", str(scheduled)])


def _trips(loop: Map) -> int:
    return trip_count(loop) or 0


def _runs(
    statements: Iterable[Stmt], steps: Container[Var], loops: list[Map], times: int = 1
) -> Iterable[tuple[Stmt, int]]:
    """The statements in and around the loops of steps, and how often each runs. Fills `loops`."""
    for statement in statements:
        if isinstance(statement, Map) and statement.var in steps:
            loops.append(statement)
            yield from _runs(statement.body, steps, loops, times * _trips(statement))
        else:
            yield statement, times


def _nests(program: Program) -> list[Stmt]:
    return [statement for statement in program.body if not isinstance(statement, Alloc | Call)]


def _temporaries(program: Program) -> list[Tensor]:
    return [statement.tensor for statement in program.body if isinstance(statement, Alloc)]


def _bytes_moved(program: Program, times: Iterable[int], sizes: Mapping[Var, int]) -> int:
    """Each statement of the top level passes once over each whole tensor that it touches."""
    return sum(
        runs * math.prod(values_of(tensor.shape, sizes)) * tensor.dtype.itemsize
        for statement, runs in zip(program.body, times, strict=True)
        for tensor in touches(statement)
    )


def _unfused(program: Program) -> Iterable[tuple[Tensor, str]]:
    """Each array that goes through memory between kernels, and why."""
    users: dict[Tensor, list[Stmt]] = {}
    for statement in program.body:
        for tensor in touches(statement):
            users.setdefault(tensor, []).append(statement)
    for tensor in _temporaries(program):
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
