"""The processors that code is generated for."""

import os
from dataclasses import dataclass, replace
from functools import cache

import llvmlite.binding as llvm

from loopfold.translators.lowering.cpu import Machine
from loopfold.translators.lowering.vectors import Registers


@dataclass(frozen=True, slots=True)
class Target:
    """A processor, as LLVM names it."""

    triple: str
    cpu: str
    features: str
    """Such as "+avx2,+fma"."""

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
        return Machine(registers, self.is_arm or "fma" in has, chunks)


@cache
def host() -> Target:
    """The processor that this process runs on."""
    arm = Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), "+neon")
    return arm if arm.is_arm else replace(arm, features=llvm.get_host_cpu_features().flatten())
