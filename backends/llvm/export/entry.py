"""The way in from C: check the arguments, run the kernel's task, and say how it went."""

from collections.abc import Sequence
from enum import IntEnum

from loopfold.adt import DType, OpCall, Param, Program
from loopfold.backends.llvm.accesses import stored_type
from loopfold.backends.llvm.builder import Function, Module, type_name
from loopfold.backends.llvm.export.overlap import address, overlap_conditions
from loopfold.backends.llvm.expressions import Scope
from loopfold.backends.llvm.generator import ENTRY
from loopfold.backends.llvm.linear import Linear
from loopfold.backends.llvm.runtime import NO_MEMORY
from loopfold.backends.llvm.targets import Target
from loopfold.translators.analyses.variables import sizes_of
from loopfold.translators.lowering.arithmetic import expand_arithmetic
from loopfold.translators.lowering.checks import Fault
from loopfold.translators.lowering.size_checks import size_conditions

C_ENTRY = "loopfold_exported"


class Status(IntEnum):
    """What an exported function returns. C programs rely on the numbers."""

    OK = 0
    BAD_SIZES = 1
    OVERLAP = 2
    INDEX_OUT_OF_RANGE = 3
    BAD_INTEGER = 4
    NO_MEMORY = 5


def is_by_value(param: Param) -> bool:
    """Whether C passes a parameter as a number, and not as a pointer."""
    is_standard = param.tensor.dtype.kind != "c" and param.tensor.dtype is not DType.F16
    return is_standard and param.mode == "in" and not param.tensor.shape


def entry_source(program: Program, faults: Sequence[Fault], target: Target) -> str:
    """The IR of a function that takes each parameter and then each size, and gives a Status."""
    f = Function(Module(target))
    sizes = {size: f"%{f.name(size.name)}" for size in sizes_of(program)}
    numbers, pointers, signature = dict(sizes), [], []
    for param in program.params:
        given, dtype = f"%{f.name(param.tensor.name)}", param.tensor.dtype
        if is_by_value(param):
            signature.append(f"{type_name(stored_type(dtype))} {given}")
            pointers.append(f"ptr {f.local('i64')}")
            f.do(f"store {signature[-1]}, {pointers[-1]}")
        else:
            signature.append(f"ptr {given}")
            pointers.append(signature[-1])
            numbers[address(param)] = f.emit(f"ptrtoint ptr {given} to i64")
    scope = Scope(f, {var: Linear({code: 1}) for var, code in numbers.items()}, {})

    apart = overlap_conditions([param for param in program.params if not is_by_value(param)])
    checks = {Status.BAD_SIZES: size_conditions(program), Status.OVERLAP: apart}
    for status, conditions in checks.items():
        for condition in conditions:
            with f.when(scope.compute(expand_arithmetic(OpCall("logical_not", (condition,))))):
                f.end_with(f"ret i32 {status:d}")

    words, watch = [f"i64 {size}" for size in sizes.values()], f"ptr {f.local('[3 x i64]')}"
    f.call("void", "loopfold_begin", watch)
    cause = f.call("i64", ENTRY, f.words([*pointers, *words]), watch, "i64 0", "i64 0")
    outcomes = {NO_MEMORY: Status.NO_MEMORY} | {
        number: Status.INDEX_OUT_OF_RANGE if fault.error is IndexError else Status.BAD_INTEGER
        for number, fault in enumerate(faults, 1)
    }
    result = f"i32 {Status.OK:d}"
    for number, status in outcomes.items():
        is_this = f.emit(f"icmp eq i64 {cause}, {number}")
        result = "i32 " + f.emit(f"select i1 {is_this}, i32 {status:d}, {result}")
    f.do(f"ret {result}")
    f.define(C_ENTRY, f"i32 @{C_ENTRY}({', '.join([*signature, *words])})")
    return f.module.text()
