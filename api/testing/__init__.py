"""Tools for testing programs and rewrites."""

from loopfold.testing.oracle import run_as_python

__all__ = ["run_as_python"]
