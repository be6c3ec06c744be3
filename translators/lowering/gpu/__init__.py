"""The passes that a GPU's code generator needs: kernels, threads, memory and barriers."""

from loopfold.translators.lowering.gpu.kernels import lower_for_gpu

__all__ = ["lower_for_gpu"]
