"""`jit`: trace a call, schedule and build the Program, and reuse the kernel while it is right."""

from loopfold.jitting.jitted import FallbackWarning, Jitted, jit

__all__ = ["FallbackWarning", "Jitted", "jit"]
