"""The passes that a CPU's code generator needs, in order."""

from dataclasses import dataclass

from loopfold.adt import OpCall, Program, postorder
from loopfold.translators.lowering.arithmetic import expand_arithmetic, expand_float_remainders
from loopfold.translators.lowering.checks import Checked, insert_checks
from loopfold.translators.lowering.chunks import chunk_parallel_reductions
from loopfold.translators.lowering.elementary import (
    EXPANDED,
    expand_constant_powers,
    expand_elementary,
)
from loopfold.translators.lowering.loop_kinds import settle_kinds, settle_unrolling
from loopfold.translators.lowering.machine_types import in_machine_types
from loopfold.translators.lowering.roundings import later_rounded
from loopfold.translators.lowering.scratch import place_scratch, sink_allocs, widen_temporaries
from loopfold.translators.lowering.vectors import Registers, fix_vector_widths

# Each expansion is some thirty instructions. Past this many, compiling them takes many seconds.
_MOST_EXPANSIONS = 500


@dataclass(frozen=True, slots=True)
class Machine:
    """What lowering needs to know about a CPU."""

    registers: Registers
    has_fma: bool
    has_half: bool
    """Whether it converts between f32 and f16."""
    chunks: int
    """The most parts that a parallel reduction is split into."""


def lower_for_cpu(program: Program, machine: Machine) -> Checked:
    """A verified program in the form that a generator can translate node by node."""
    program, faults = insert_checks(program)
    program = in_machine_types(program, has_half=machine.has_half)
    program = settle_kinds(expand_constant_powers(program, later_rounded(program)))
    program = chunk_parallel_reductions(program, machine.chunks)
    program = fix_vector_widths(program, machine.registers)
    program = program.with_body(settle_unrolling(list(program.body)))
    program = place_scratch(sink_allocs(widen_temporaries(program)))
    program = expand_arithmetic(program)
    # The polynomials rest on fma, and NumPy's functions are quicker than an emulated one.
    if machine.has_fma:
        program = expand_float_remainders(program)
        functions = sum(isinstance(n, OpCall) and n.op in EXPANDED for n in postorder(program))
        if 0 < functions <= _MOST_EXPANSIONS:
            program = expand_elementary(program, later_rounded(program))
    return Checked(program, faults)
