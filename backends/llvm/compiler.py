"""A verified program as a Kernel: lower it, generate IR, compile, link."""

import ctypes
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from loopfold.adt import Call, Program
from loopfold.backends.calls import run_call
from loopfold.backends.devices import array_at
from loopfold.backends.kernel import Kernel
from loopfold.backends.llvm.generator import ENTRY, generate
from loopfold.backends.llvm.library import ufuncs_named_in
from loopfold.backends.llvm.native import link, object_code
from loopfold.backends.llvm.runtime import NO_MEMORY, runtime
from loopfold.backends.llvm.runtime.entry import WRONG_COUNT, builtin_function
from loopfold.backends.llvm.targets import Target, host
from loopfold.translators.analyses.variables import sizes_of
from loopfold.translators.lowering.checks import Fault
from loopfold.translators.lowering.cpu import lower_for_cpu


def compile_program(program: Program, target: Target | None = None) -> Kernel:
    """Machine code for a verified program. It is freed with the Kernel.

    `target` may name a lesser processor than this one, whose code also runs here.
    """
    target = target or host()
    lowered = lower_for_cpu(program, target.machine)
    source, calls = generate(lowered, target)
    symbols, run_calls = runtime(), partial(_run_call, calls)
    imports = {**symbols, **ufuncs_named_in(source), "host": id(run_calls)}
    library = link(object_code(source, target), imports, [ENTRY])
    unchecked = builtin_function(
        symbols["loopfold_entry"],
        library[ENTRY],
        program.params,
        len(sizes_of(program)),
        fail=partial(_fail, program.name, lowered.faults),
        owned=(library, run_calls),
    )
    return Kernel(program, source, unchecked)


def _fail(name: str, faults: Sequence[Fault], status: int) -> NoReturn:
    if status == NO_MEMORY:
        raise MemoryError(f"there is not enough memory for the temporaries of {name}")
    if status == WRONG_COUNT:
        raise TypeError("unchecked takes two arguments: the arrays and the sizes")
    error, message = faults[status - 1]
    raise error(message)


def _run_call(calls: Sequence[Call], number: int, address: int) -> None:
    """Run a Call on views of the memory that native code describes at `address`."""
    call, words, at = calls[number], ctypes.cast(address, ctypes.POINTER(ctypes.c_int64)), 0
    arrays: list[Any] = []
    for tensor in (*call.inputs, *call.outputs):
        rank, dtype = len(tensor.shape), tensor.dtype
        data, *numbers = words[at : at + 1 + 2 * rank]
        at += 1 + 2 * rank
        shape = (max(size, 0) for size in numbers[:rank])
        strides = (stride * dtype.itemsize for stride in numbers[rank:])
        read_only = tensor not in call.outputs
        arrays.append(array_at(data, dtype.numpy, shape, strides, read_only=read_only))
    run_call(call, arrays[: len(call.inputs)], arrays[len(call.inputs) :])
