"""The "numpy" backend: a program evaluated with an array library's whole-array operations.

Each loop whose iterations are independent, or share only reductions, becomes an axis of a box of
lanes, and each statement runs once for the whole box. The other loops run one iteration at a time.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopfold.adt import Program
from loopfold.backends.evaluator.lanes import Lanes, Limits, Machine, Storage
from loopfold.backends.evaluator.plan import plan
from loopfold.backends.evaluator.statements import run_block
from loopfold.backends.kernel import Kernel
from loopfold.translators.analyses.sites import top_level
from loopfold.translators.analyses.variables import sizes_of

_FOR_A_CPU = Limits()


def compile_program(program: Program, xp: Any = np, limits: Limits = _FOR_A_CPU) -> Kernel:
    """A kernel that evaluates a verified program on the arrays of the namespace `xp`."""
    block, symbols = plan(top_level(program)), sizes_of(program)

    def unchecked(arrays: Sequence[Any], sizes: Sequence[int]) -> None:
        variables: dict[Any, int] = dict(zip(symbols, map(int, sizes), strict=True))
        with np.errstate(all="ignore"):
            tensors = {
                param.tensor: Storage(xp.asarray(array, param.tensor.dtype.numpy))
                for param, array in zip(program.params, arrays, strict=True)
            }
            run_block(block, Lanes(Machine(xp, limits, tensors), variables))

    return Kernel(program, str(program), unchecked, backend="numpy")
