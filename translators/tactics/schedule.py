"""The automatic schedule: a short list of tactics for each backend."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral

from returns.result import Result

from loopfold.adt import Program, Refusal, Refused
from loopfold.adt.refusal import accepted, refusing
from loopfold.translators.analyses.verify import verify
from loopfold.translators.rewrites import fuse_ifs, hoist_ifs, remove_dead, shrink_buffers
from loopfold.translators.rewrites.rewrite import Rewrite
from loopfold.translators.tactics.alignment import align_iteration_spaces
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import (
    fuse_neighbours,
    inline_by_cost,
    share_reduction_passes,
)
from loopfold.translators.tactics.gpu import bind_nests, stage_stencils
from loopfold.translators.tactics.kinds import use_threads, use_vectors
from loopfold.translators.tactics.reshapes import split_reshaped_loops
from loopfold.translators.tactics.short_reductions import (
    reduce_down_short_rows,
    vectorize_across_reductions,
)
from loopfold.translators.tactics.staging import stage_outputs
from loopfold.translators.tactics.steps import apply
from loopfold.translators.tactics.summation import block_sums
from loopfold.translators.tactics.tiling import tile_stencils, tile_transposes, tile_wide_reductions

Tactic = Callable[[Program, Estimates], Program]


def drop_unused(program: Program, estimates: Estimates) -> Program:
    """Remove what no output depends on."""
    return apply(program, remove_dead())


def localise_buffers(program: Program, estimates: Estimates) -> Program:
    """Make each temporary as small and short-lived as it can be."""
    return apply(program, shrink_buffers())


def block_long_sums(program: Program, estimates: Estimates) -> Program:
    """Keep float sums accurate, counting on the lanes that innermost loops are about to get."""
    return block_sums(program, 256, will_vectorize=True)


def keep_sums_accurate(program: Program, estimates: Estimates) -> Program:
    """Keep float sums accurate in a program whose loops already have their kinds."""
    return block_sums(program, 32, will_vectorize=False)


def clear_guards(program: Program, estimates: Estimates) -> Program:
    """Take the guards that splitting left out of the inner loops."""
    return apply(program, fuse_ifs(), hoist_ifs())


_TACTICS: Mapping[str, tuple[Tactic, ...]] = {
    "llvm": (
        drop_unused,
        align_iteration_spaces,
        fuse_neighbours,
        inline_by_cost,
        share_reduction_passes,
        tile_stencils,
        localise_buffers,
        split_reshaped_loops,
        stage_outputs,
        tile_transposes,
        tile_wide_reductions,
        vectorize_across_reductions,
        block_long_sums,
        clear_guards,
        use_threads,
        clear_guards,
        reduce_down_short_rows,
        use_vectors,
    ),
    # Each nest is already one whole-array operation, and NumPy sums pairwise by itself.
    "numpy": (drop_unused,),
    "cuda": (
        drop_unused,
        align_iteration_spaces,
        fuse_neighbours,
        inline_by_cost,
        share_reduction_passes,
        localise_buffers,
        stage_stencils,
        bind_nests,
        keep_sums_accurate,
    ),
    "cupy": (drop_unused,),
}


@dataclass(frozen=True, slots=True, repr=False)
class _Schedule(Rewrite):
    spelled: str
    tactics: tuple[Tactic, ...] | None
    sizes: tuple[tuple[str, int], ...] = ()

    def __call__(self, program: Program) -> Result[Program, Refusal]:
        return self._run(program).alt(lambda refusal: replace(refusal, step=self.spelled))

    def __repr__(self) -> str:
        return self.spelled

    @refusing
    def _run(self, program: Program) -> Program:
        if self.tactics is None:
            raise Refused(f"there is no such backend; choose from {', '.join(_TACTICS)}")
        for size, hint in self.sizes:
            if not isinstance(hint, Integral) or hint < 0:
                raise Refused(f"the hint for {size} must be a whole number, not {hint!r}")
        program = accepted(verify(program))
        estimates = Estimates({size: int(hint) for size, hint in self.sizes})
        for tactic in self.tactics:
            earlier, program = program.history, tactic(program, estimates)
            taken = (replace(s, tactic=tactic.__name__) for s in program.history[len(earlier) :])
            program = replace(program, history=(*earlier, *taken))
        return program


def auto_schedule(backend: str, sizes: Mapping[str, int] | None = None) -> Rewrite:
    """Schedule a program for a backend, using only the public rewrites.

    Each step is in the result's history, with the name of the tactic that chose it. `sizes` gives
    likely values of the symbolic sizes. They affect speed alone: the result is right for all sizes.
    """
    spelled = f"auto_schedule({backend!r}{f', {dict(sizes)}' if sizes else ''})"
    return _Schedule(spelled, _TACTICS.get(backend), tuple((sizes or {}).items()))


accurate_sums: Rewrite = _Schedule("accurate_sums", (keep_sums_accurate,))
