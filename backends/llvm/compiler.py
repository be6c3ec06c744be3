"""A verified program as a Kernel: lower it, generate IR, compile, link."""

import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, NoReturn

from loopfold.adt import Call, Program
from loopfold.backends.calls import ready_call
from loopfold.backends.devices import array_at
from loopfold.backends.kernel import Kernel
from loopfold.backends.llvm.blas import share_cores_with
from loopfold.backends.llvm.export import export
from loopfold.backends.llvm.generator import ENTRY, generate
from loopfold.backends.llvm.library import ufuncs_named_in
from loopfold.backends.llvm.native import link, object_code
from loopfold.backends.llvm.runtime import NO_MEMORY, runtime
from loopfold.backends.llvm.runtime.entry import WRONG_COUNT, builtin_function
from loopfold.backends.llvm.targets import Target, host
from loopfold.translators.analyses.variables import sizes_of
from loopfold.translators.lowering.checks import Fault
from loopfold.translators.lowering.cpu import lower_for_cpu

_MOST_LAYOUTS = 256


class MachineCode(NamedTuple):
    """A compiled program. It holds no address, so any process can link it."""

    source: str
    object_file: bytes
    calls: Sequence[Call]
    faults: Sequence[Fault]


def compile_program(program: Program, target: Target | None = None) -> Kernel:
    """Machine code for a verified program. It is freed with the Kernel.

    `target` may name a lesser processor than this one, whose code also runs here.
    """
    return linked(program, machine_code(program, target or host()))


def machine_code(program: Program, target: Target) -> MachineCode:
    """Lower and compile a verified program."""
    lowered = lower_for_cpu(program, target.machine)
    source, calls = generate(lowered, target)
    return MachineCode(source, object_code(source, target), calls, lowered.faults)


def linked(program: Program, code: MachineCode) -> Kernel:
    """A program's code, joined to this process's runtime, ufuncs and Calls."""
    source, object_file, calls, faults = code
    if "@loopfold_parallel(" in source:
        share_cores_with(calls)
    symbols, run_calls = runtime(), _call_runner(calls)
    imports = {**symbols, **ufuncs_named_in(source), "host": id(run_calls)}
    library = link(object_file, imports, [ENTRY])
    unchecked = builtin_function(
        symbols["loopfold_entry"],
        library[ENTRY],
        program.params,
        len(sizes_of(program)),
        fail=partial(_fail, program.name, faults),
        owned=(library, run_calls),
    )
    return Kernel(program, source, unchecked, backend="llvm", export=partial(export, program))


def _fail(name: str, faults: Sequence[Fault], status: int) -> NoReturn:
    if status == NO_MEMORY:
        raise MemoryError(f"there is not enough memory for the temporaries of {name}")
    if status == WRONG_COUNT:
        raise TypeError("unchecked takes two arguments: the arrays and the sizes")
    error, message = faults[status - 1]
    raise error(message)


def _call_runner(calls: Sequence[Call]) -> Callable[[int, int], None]:
    """What native code calls, with a Call's number and the address of its operands' layouts."""
    lengths = [sum(8 + 16 * len(t.shape) for t in (*call.inputs, *call.outputs)) for call in calls]

    # From one step of a loop to the next, the operands mostly lie where they did.
    @lru_cache(maxsize=_MOST_LAYOUTS)
    def ready(number: int, layouts: bytes) -> Callable[[], object]:
        return _on_views(calls[number], memoryview(layouts).cast("q").tolist())

    def run(number: int, address: int) -> None:
        ready(number, ctypes.string_at(address, lengths[number]))()

    return run


def _on_views(call: Call, words: Sequence[int]) -> Callable[[], object]:
    arrays, at = list[Any](), 0
    for place, tensor in enumerate((*call.inputs, *call.outputs)):
        rank, dtype = len(tensor.shape), tensor.dtype.numpy
        data, *numbers = words[at : at + 1 + 2 * rank]
        at += 1 + 2 * rank
        shape = [max(size, 0) for size in numbers[:rank]]
        strides = [stride * dtype.itemsize for stride in numbers[rank:]]
        arrays.append(array_at(data, dtype, shape, strides, read_only=place < len(call.inputs)))
    return ready_call(call, arrays[: len(call.inputs)], arrays[len(call.inputs) :])
