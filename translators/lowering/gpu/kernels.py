"""Splitting a program into kernels, and taking each through the passes.

A nest of block loops is a kernel. A loop or a guard around one, or around a Call, is run by the
host. Neighbouring statements with neither share a kernel of one block.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from loopfold.adt import Alloc, Barrier, Body, Call, Const, If, Map, Program, Stmt, Tensor, While
from loopfold.adt.index import subtract
from loopfold.adt.nesting import statements_in
from loopfold.translators.analyses.nests import nested
from loopfold.translators.analyses.sites import Frames, Loop, framed_bodies, known_facts
from loopfold.translators.analyses.variables import defined_in, loads_in
from loopfold.translators.lowering.arithmetic import expand_arithmetic
from loopfold.translators.lowering.checks import insert_checks
from loopfold.translators.lowering.elementary import expand_constant_powers
from loopfold.translators.lowering.gpu.barriers import place_barriers
from loopfold.translators.lowering.gpu.grids import grid_loops, in_two_stages
from loopfold.translators.lowering.gpu.plan import Launch, OnHost, Plan, Step, as_statements
from loopfold.translators.lowering.gpu.storage import place_temporaries
from loopfold.translators.lowering.gpu.thread_groups import (
    BLOCK_AXES,
    THREAD_AXES,
    Unsuited,
    has_loop_on,
)
from loopfold.translators.lowering.gpu.threads import block_for, fit_threads, settle_threads
from loopfold.translators.lowering.gpu.vector_accesses import widen_accesses
from loopfold.translators.lowering.loop_kinds import settle_unrolling
from loopfold.translators.lowering.machine_types import in_machine_types
from loopfold.translators.lowering.nests import with_steady_bounds
from loopfold.translators.lowering.roundings import later_rounded
from loopfold.translators.rewrites.editing.scopes import Names


def lower_for_gpu(program: Program) -> Plan:
    """A verified program as kernels that a generator can translate node by node."""
    program, faults = insert_checks(program)
    program = in_machine_types(program, has_half=False)
    program = expand_constant_powers(program, later_rounded(program))
    report = program.params[-1].tensor if faults else None
    steps = tuple(_Splitter(program, report).steps(program.body, known_facts(program)))
    return Plan(program.with_body(as_statements(steps)), steps, faults)


class _Splitter:
    def __init__(self, program: Program, report: Tensor | None) -> None:
        self._report, self._names = report, Names(program)

    def steps(self, statements: Iterable[Stmt], frames: Frames) -> Iterator[Step]:
        waiting: list[Stmt] = []
        for statement in statements:
            kind = statement.kind if isinstance(statement, Map) else None
            calls = any(isinstance(s, Call) for s in statements_in([statement]))
            if isinstance(statement, Alloc):
                # It goes ahead of the waiting statements, unless they use its name for their own.
                if any(n.name == statement.tensor.name for s in waiting for n in defined_in(s)):
                    yield from self._one_block(waiting, frames)
                    waiting = []
                yield statement
            elif calls or (kind not in THREAD_AXES and has_loop_on(BLOCK_AXES, [statement])):
                yield from self._one_block(waiting, frames)
                waiting = []
                if isinstance(statement, Map) and kind in BLOCK_AXES and not calls:
                    yield from self._grid(statement, frames)
                else:
                    yield self._on_host(statement, frames)
            elif not isinstance(statement, Barrier):
                waiting.append(statement)
        yield from self._one_block(waiting, frames)

    def _on_host(self, statement: Stmt, frames: Frames) -> Step:
        if isinstance(statement, Call):
            return statement
        assert isinstance(statement, Map | While | If), f"{statement} needs no host"
        header = statement.with_body((), "serial") if isinstance(statement, Map) else statement
        bodies = (self.steps(body, (*frames, frame)) for body, frame in framed_bodies(statement))
        return OnHost(header, tuple(map(tuple, bodies)))

    def _one_block(self, statements: Sequence[Stmt], frames: Frames) -> Iterator[Step]:
        if launch := self._launch([], statements, frames) if statements else None:
            yield launch
            return
        for statement in statements:
            yield self._launch([], [statement], frames) or self._on_host(statement, frames)

    def _grid(self, loop: Map, frames: Frames) -> Iterator[Step]:
        if loads_in(loop.start) or loads_in(loop.stop):
            yield from self.steps(with_steady_bounds(loop, self._names, lambda s: [s]), frames)
        elif stages := in_two_stages(loop, frames, self._names, self._report):
            yield from self.steps(stages, frames)
        else:
            launch = self._launch(*grid_loops(loop, self._report), frames)
            yield launch or self._on_host(loop, frames)

    def _launch(self, loops: Sequence[Map], body: Sequence[Stmt], frames: Frames) -> Launch | None:
        """A kernel with as many of its thread loops as can be kept.

        There is none if the size of a temporary depends on what the kernel reads.
        """
        for depth in reversed(range(len(THREAD_AXES) + 1)):
            with suppress(Unsuited):
                return self._lowered(loops, settle_threads(body, depth, self._report), frames)
        return None

    def _lowered(self, loops: Sequence[Map], body: Sequence[Stmt], frames: Frames) -> Launch:
        names, report = self._names, self._report
        grid, block = [Loop.of(loop) for loop in loops], block_for(body)
        body, totals = fit_threads(body, block, names, report)
        body, registers = place_temporaries(body, grid, block, totals, names)
        body = place_barriers(body, frames, grid, block, registers, report)
        body = settle_unrolling(widen_accesses(body, names))
        final = expand_arithmetic(Body(nested(loops, body)))
        extents = {loop.kind: subtract(loop.stop, loop.start) for loop in loops}
        x, y, z = (extents.get(axis, Const(1)) for axis in BLOCK_AXES)
        return Launch(tuple(final.statements), (x, y, z), block, registers)
