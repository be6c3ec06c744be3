"""The two slow steps of a first call, which a later process reads from disk.

They are kept apart, so that sizes that get the same schedule share one piece of machine code.
What is read was verified when it was made.
"""

from dataclasses import replace

from loopfold.adt import Program
from loopfold.adt.refusal import accepted
from loopfold.backends import Kernel, build
from loopfold.backends.calls import check_calls
from loopfold.backends.disk_cache import remembered
from loopfold.backends.llvm.compiler import MachineCode, linked, machine_code
from loopfold.backends.llvm.targets import Target, host
from loopfold.jitting.compiling import Tuning, scheduled
from loopfold.translators.analyses.verify import verify


def cached_schedule(program: Program, backend: str, tuning: Tuning) -> Program:
    """A trace under the automatic schedule, without its history."""
    return remembered(_verified_and_scheduled, program, backend, tuning)


def cached_kernel(program: Program, backend: str) -> Kernel:
    """What `build` gives."""
    if backend != "llvm":
        return accepted(build(program, backend))
    bare, target = replace(program, history=()), host()
    return linked(program, remembered(_verified_code, bare, target, depends_on=target.machine))


def _verified_and_scheduled(program: Program, backend: str, tuning: Tuning) -> Program:
    return replace(scheduled(accepted(verify(program)), backend, None, tuning), history=())


def _verified_code(program: Program, target: Target) -> MachineCode:
    check_calls(accepted(verify(program)))
    return machine_code(program, target)
