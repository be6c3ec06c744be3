"""Keeping a copy of what is written and read again, so that large outputs are only ever written."""

from contextlib import suppress
from math import prod

from loopfold.adt import Program, Refused
from loopfold.translators.analyses.accesses import accesses, reads
from loopfold.translators.analyses.sites import name_of, top_level
from loopfold.translators.rewrites import cache_write, merge_loops
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import CACHE_BYTES
from loopfold.translators.tactics.steps import apply, enclosing_loops

LARGE_OUTPUT = 8 * CACHE_BYTES


def stage_outputs(program: Program, estimates: Estimates) -> Program:
    """Work on a private row or element of each large output that is read back.

    The output can then go straight to memory, without first being fetched into the cache.
    """
    for param in program.params:
        tensor = param.tensor
        if param.mode != "out" or tensor not in reads(program):
            continue
        uses = [a for a in accesses(*top_level(program)) if a.tensor is tensor]
        if estimates.nbytes(tensor) < LARGE_OUTPUT or any(use.reduces_by for use in uses):
            continue
        around = [enclosing_loops(program, use.site) for use in uses]
        shared = [loop for loop in around[0] if all(loop in loops for loops in around)]
        pieces = prod(map(estimates.extent, shared))
        if estimates.nbytes(tensor) // pieces <= CACHE_BYTES // 8:
            with suppress(Refused):
                program = apply(
                    program, cache_write(tensor.name, name_of(program, shared[-1])), merge_loops()
                )
    return program
