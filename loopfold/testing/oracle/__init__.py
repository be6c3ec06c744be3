"""A program's meaning: its text, run by Python on NumPy arrays.

This package reads the fields of a tree's nodes and uses nothing else of loopfold: not the printer,
the operator table, the binder or `loopfold.text`. So a fault in those cannot hide itself.
"""

from loopfold.testing.oracle.running import PythonProgram, run_as_python
from loopfold.testing.oracle.tensors import UninitialisedRead

__all__ = ["PythonProgram", "UninitialisedRead", "run_as_python"]
