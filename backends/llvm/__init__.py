"""The "llvm" backend: programs as vectorised, threaded machine code."""

from loopfold.backends.llvm.compiler import compile_program
from loopfold.backends.llvm.threads import get_num_threads, set_num_threads

__all__ = ["compile_program", "get_num_threads", "set_num_threads"]
