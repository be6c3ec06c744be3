"""CUDA C++ to machine code. It needs NVRTC and no device.

CuPy's own compiler is no use here, since it always flushes subnormal numbers to zero.
"""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

from loopfold.backends.devices import FOR_CUDA_12, INSTALL, WrongDevice
from loopfold.backends.disk_cache import remembered

OPTIONS = ("--std=c++17", "--ftz=false", "--fmad=false", "--prec-div=true", "--prec-sqrt=true")


class Resources(NamedTuple):
    """What each thread of a kernel takes."""

    registers: int
    spilled_bytes: int
    """What is stored to memory for want of registers."""


class Compiled(NamedTuple):
    """A module for one architecture."""

    cubin: bytes
    ptx: str
    log: str

    @property
    def resources(self) -> dict[str, Resources]:
        """By kernel, as the assembler reported them."""
        report = r"entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
        found = re.findall(report, self.log, re.DOTALL)
        return {name: Resources(int(used), int(spilled)) for name, spilled, used in found}


def compile_source(source: str, architecture: str, macros: Sequence[str] = ()) -> Compiled:
    """Compile for an architecture such as "sm_90"."""
    try:
        nvrtc = import_module("cuda.bindings.nvrtc")
        known = [f"sm_{number}" for number in _result(nvrtc.nvrtcGetSupportedArchs())]
    except (ImportError, RuntimeError) as error:
        raise WrongDevice(f"running on a GPU needs NVRTC: {INSTALL}") from error
    if architecture not in known:
        raise WrongDevice(
            f"the GPU is {architecture}, but the installed NVRTC compiles for {', '.join(known)}; "
            f"a new GPU needs a newer NVRTC, and one before sm_75 needs CUDA 12's: {FOR_CUDA_12}"
        )
    compiler = nvrtc.nvrtcVersion()[1:], OPTIONS
    return remembered(_compiled, source, architecture, macros, depends_on=compiler)


def _compiled(source: str, architecture: str, macros: Sequence[str]) -> Compiled:
    nvrtc = import_module("cuda.bindings.nvrtc")
    program = _result(nvrtc.nvrtcCreateProgram(source.encode(), b"loopfold.cu", 0, [], []))

    def fetched(what: str) -> bytes:
        buffer = bytearray(_result(getattr(nvrtc, f"nvrtcGet{what}Size")(program)))
        _result(getattr(nvrtc, f"nvrtcGet{what}")(program, buffer))
        return bytes(buffer)

    options = [*OPTIONS, f"--gpu-architecture={architecture}", *(f"-D{name}" for name in macros)]
    options.append("--ptxas-options=--verbose")
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = fetched("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise RuntimeError(f"NVRTC could not compile for {architecture}: {status.name}\n{log}")
        return Compiled(fetched("CUBIN"), fetched("PTX").rstrip(b"\0").decode(), log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _result(returned: tuple[Any, ...]) -> Any:
    if returned[0]:
        raise RuntimeError(f"NVRTC failed: {returned[0].name}")
    return returned[-1]
