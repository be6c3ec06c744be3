"""What NVRTC's assembler makes of a program's kernels."""

from collections.abc import Mapping

from loopfold.adt import Program
from loopfold.adt.refusal import accepted, refusing
from loopfold.backends import build
from loopfold.backends.cuda.nvrtc import Resources, compile_source


@refusing
def gpu_registers(program: Program, architecture: str = "sm_90") -> Mapping[str, Resources]:
    """For each CUDA kernel by name, a thread's `registers` and its `spilled_bytes`.

    It needs NVRTC, and no device.
    """
    return compile_source(accepted(build(program, "cuda")).source, architecture).resources
