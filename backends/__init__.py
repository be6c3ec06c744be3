"""All that touches memory, threads, LLVM or a device."""

from loopfold.backends.kernel import Kernel
from loopfold.backends.running import build, run

__all__ = ["Kernel", "build", "run"]
