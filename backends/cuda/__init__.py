"""The "cuda" backend: CUDA C++, compiled by NVRTC and launched through CuPy."""

from loopfold.adt import Program
from loopfold.backends.cuda.generator import generate
from loopfold.backends.cuda.launcher import Launcher
from loopfold.backends.kernel import Kernel
from loopfold.translators.lowering.gpu import lower_for_gpu


def compile_program(program: Program) -> Kernel:
    """The kernels of a verified program. They are compiled for a device when first called."""
    plan = lower_for_gpu(program)
    source, signatures = generate(plan)
    launcher = Launcher(program, plan, source, signatures)
    return Kernel(program, source, launcher, on_device=True, backend="cuda")
