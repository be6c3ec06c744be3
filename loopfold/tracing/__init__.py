"""From a NumPy function to a Program, by running a copy of it on stand-ins for its arrays."""

from loopfold.tracing.trace_call import trace

__all__ = ["trace"]
