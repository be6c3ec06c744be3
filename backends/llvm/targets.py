"""The processors that code is generated for."""

import os
from dataclasses import dataclass, replace
from functools import cache

import llvmlite.binding as llvm

from loopfold.adt import Refused
from loopfold.translators.lowering.cpu import Machine
from loopfold.translators.lowering.vectors import Registers

_X86_LEVELS = {
    "x86-64-v2": "+sse4.2,+popcnt",
    "x86-64-v3": "+avx2,+fma,+bmi2,+f16c",
    "x86-64-v4": "+avx2,+fma,+bmi2,+f16c,+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl",
}


@dataclass(frozen=True, slots=True)
class Target:
    """A processor, as LLVM names it."""

    triple: str
    cpu: str
    features: str
    """Such as "+avx2,+fma"."""
    has_numpy: bool = True
    """Whether the code may call NumPy's loops. Otherwise it calls the C library."""

    @property
    def is_arm(self) -> bool:
        """Whether this is 64-bit Arm, which always has NEON."""
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def machine(self) -> Machine:
        """What lowering needs to know."""
        has = {feature[1:] for feature in self.features.split(",") if feature.startswith("+")}
        if {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= has:
            registers = Registers(64, 32)
        else:
            registers = Registers(32 if "avx2" in has else 16, 32 if self.is_arm else 16)
        chunks = max(8, 2 * (os.cpu_count() or 1))
        return Machine(registers, self.is_arm or "fma" in has, self.is_arm or "f16c" in has, chunks)


@cache
def host() -> Target:
    """The processor that this process runs on."""
    arm = Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), "+neon")
    return arm if arm.is_arm else replace(arm, features=llvm.get_host_cpu_features().flatten())


def without_python(cpu: str | None) -> Target:
    """This processor, or a level of its architecture, for code that runs in a C program."""
    levels = {"generic": "+neon"} if host().is_arm else _X86_LEVELS
    if cpu is None:
        return replace(host(), has_numpy=False)
    if cpu not in list(levels):
        raise Refused(f"there is no cpu {cpu!r}; choose from {', '.join(levels)}")
    return Target(host().triple, cpu, levels[cpu], has_numpy=False)
