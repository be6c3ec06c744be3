"""Tools for testing programs and rewrites. Only `programs` and `arguments_for` need Hypothesis."""

from loopfold.testing.argument_generator import random_arguments
from loopfold.testing.emulator import GpuRun, run_in_emulator
from loopfold.testing.equivalence import assert_equivalent
from loopfold.testing.oracle import UninitialisedRead, run_as_python
from loopfold.testing.program_generator import random_program
from loopfold.testing.registers import gpu_registers
from loopfold.testing.strategies import arguments_for, programs

__all__ = [
    "GpuRun",
    "UninitialisedRead",
    "arguments_for",
    "assert_equivalent",
    "gpu_registers",
    "programs",
    "random_arguments",
    "random_program",
    "run_as_python",
    "run_in_emulator",
]
