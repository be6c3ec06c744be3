"""Keeping a copy of what is written and read again, so that large outputs are only ever written."""

from functools import partial

from loopfold.adt import Program, Tensor
from loopfold.translators.analyses.accesses import reads
from loopfold.translators.analyses.lifetimes import lifetime
from loopfold.translators.analyses.sites import enclosing_loops
from loopfold.translators.rewrites import cache_write, merge_loops
from loopfold.translators.strategies import attempt, seq
from loopfold.translators.strategies.strategy import NO_MATCH, Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import CACHE_BYTES
from loopfold.translators.tactics.steps import is_free, step

LARGE_OUTPUT = 8 * CACHE_BYTES


def stage_outputs(estimates: Estimates) -> Strategy:
    """Work on a private row or element of each large output that is read back.

    The output can then go straight to memory, without first being fetched into the cache.
    """

    def stage(tensor: Tensor, program: Program) -> Outcome:
        if estimates.nbytes(tensor) < LARGE_OUTPUT or tensor not in reads(program):
            return NO_MATCH
        uses = lifetime(program, tensor).uses
        around = [enclosing_loops(program, use.site) for use in uses]
        shared = [loop for loop in around[0] if all(loop in loops for loops in around)]
        piece = estimates.nbytes(tensor) // estimates.extent(*shared)
        if piece > CACHE_BYTES // 8 or any(use.reduces_by for use in uses):
            return NO_MATCH
        if not all(map(is_free, shared)):
            return NO_MATCH
        return seq(step(cache_write, tensor.name, shared[-1]), step(merge_loops))(program)

    def stage_each(program: Program) -> Outcome:
        outputs = (param.tensor for param in program.params if param.mode == "out")
        return seq(*(attempt(partial(stage, tensor)) for tensor in outputs))(program)

    return stage_each
