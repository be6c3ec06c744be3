"""The automatic schedule: a short list of tactics for each backend."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral

from returns.result import Result

from loopfold.adt import Program, Refusal, Refused
from loopfold.adt.refusal import accepted, refusing
from loopfold.translators.analyses.variables import sizes_of
from loopfold.translators.analyses.verify import verify
from loopfold.translators.rewrites import fuse_ifs, hoist_ifs, remove_dead, shrink_buffers
from loopfold.translators.strategies import seq
from loopfold.translators.strategies.strategy import Rewrite, Strategy
from loopfold.translators.tactics.alignment import align_iteration_spaces, split_reshaped_loops
from loopfold.translators.tactics.edges import peel_edges
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import (
    choose_values,
    fuse_neighbours,
    inline_by_cost,
    share_reduction_passes,
)
from loopfold.translators.tactics.gpu.binding import bind_nests
from loopfold.translators.tactics.gpu.calls import (
    expand_each_scan,
    expand_thin_products,
    split_long_scans,
)
from loopfold.translators.tactics.gpu.scatters import spread_scatters
from loopfold.translators.tactics.gpu.shared_memory import (
    stage_rows,
    stage_stencils,
    stage_transposes,
)
from loopfold.translators.tactics.kinds import use_threads, use_vectors
from loopfold.translators.tactics.outer_loops import move_steps_inward, vectorize_outer_loops
from loopfold.translators.tactics.product_tiles import tile_products
from loopfold.translators.tactics.products import expand_products, read_rows_together, slide_filters
from loopfold.translators.tactics.scans import expand_scans, interleave_scans
from loopfold.translators.tactics.short_reductions import (
    reduce_down_short_rows,
    turn_short_sums,
    vectorize_across_reductions,
)
from loopfold.translators.tactics.sliding import slide_stencils
from loopfold.translators.tactics.solving import expand_solvers
from loopfold.translators.tactics.staging import stage_outputs
from loopfold.translators.tactics.steps import Tactic, step
from loopfold.translators.tactics.summation import block_long_sums, keep_sums_accurate
from loopfold.translators.tactics.tiling import (
    tile_column_passes,
    tile_stencils,
    tile_transposes,
    tile_wide_reductions,
)
from loopfold.translators.tactics.two_buffers import alternate_buffers


def drop_unused(_: Estimates) -> Strategy:
    """Remove what no output depends on."""
    return step(remove_dead)


def localise_buffers(_: Estimates) -> Strategy:
    """Make each temporary as small and short-lived as it can be."""
    return step(shrink_buffers)


def clear_guards(_: Estimates) -> Strategy:
    """Take the guards that splitting left out of the inner loops."""
    return seq(step(fuse_ifs), step(hoist_ifs))


_MERGING = (align_iteration_spaces, fuse_neighbours)
_INLINING = (choose_values, inline_by_cost, choose_values, share_reduction_passes)
_TACTICS: Mapping[str, tuple[Tactic, ...]] = {
    "llvm": (
        drop_unused,
        expand_products,
        *_MERGING,
        tile_column_passes,
        *_INLINING,
        expand_scans,
        alternate_buffers,
        slide_stencils,
        tile_stencils,
        localise_buffers,
        slide_filters,
        tile_products,
        move_steps_inward,
        split_reshaped_loops,
        stage_outputs,
        read_rows_together,
        interleave_scans,
        tile_transposes,
        tile_wide_reductions,
        vectorize_across_reductions,
        vectorize_outer_loops,
        block_long_sums,
        expand_solvers,
        clear_guards,
        use_threads,
        clear_guards,
        peel_edges,
        reduce_down_short_rows,
        use_vectors,
        turn_short_sums,
    ),
    # Each nest is already one whole-array operation, and NumPy sums pairwise by itself.
    "numpy": (drop_unused,),
    "cuda": (
        drop_unused,
        expand_thin_products,
        *_MERGING,
        *_INLINING,
        alternate_buffers,
        localise_buffers,
        stage_stencils,
        expand_each_scan,
        split_long_scans,
        spread_scatters,
        stage_transposes,
        bind_nests,
        stage_rows,
        keep_sums_accurate,
    ),
    "cupy": (drop_unused,),
}


def _signed(tactic: Tactic, estimates: Estimates) -> Strategy:
    """A tactic's strategy, with its name on each step that it takes."""

    def sign(before: Program, after: Program) -> Program:
        taken = (replace(s, tactic=tactic.__name__) for s in after.history[len(before.history) :])
        return replace(after, history=(*before.history, *taken))

    return lambda program: tactic(estimates)(program).map(partial(sign, program))


@dataclass(frozen=True, slots=True, repr=False)
class _Schedule(Rewrite):
    backend: str
    hints: tuple[tuple[str, int], ...]
    limits: tuple[tuple[str, int], ...] = ()

    def __call__(self, program: Program) -> Result[Program, Refusal]:
        result = verify(program).bind(self._scheduled)
        return result.alt(lambda refusal: replace(refusal, step=repr(self)))

    def __repr__(self) -> str:
        return f"auto_schedule({self.backend!r}{f', {dict(self.hints)}' if self.hints else ''})"

    @refusing
    def _scheduled(self, program: Program) -> Program:
        if self.backend not in _TACTICS:
            raise Refused(f"there is no such backend; choose from {', '.join(_TACTICS)}")
        sizes = [size.name for size in sizes_of(program)]
        for size, hint in self.hints:
            if size not in sizes:
                choices = f"choose from {', '.join(sizes)}" if sizes else "the program has none"
                raise Refused(f"there is no size {size!r}; {choices}")
            if not isinstance(hint, Integral) or hint < 0:
                raise Refused(f"the hint for {size} must be a whole number, not {hint!r}")
        estimates = Estimates(
            {size: int(hint) for size, hint in self.hints}, limits=dict(self.limits)
        )
        return accepted(seq(*(_signed(t, estimates) for t in _TACTICS[self.backend]))(program))


def auto_schedule(backend: str, sizes: Mapping[str, int] | None = None) -> Rewrite:
    """Schedule a program for a backend, using only the public rewrites.

    Each step is in the result's history, with the name of the tactic that chose it. `sizes` gives
    likely values of the symbolic sizes. They affect speed alone: the result is right for all sizes.
    A hint for a size that the program lacks is refused.
    """
    return _Schedule(backend, tuple((sizes or {}).items()))


def limited_schedule(backend: str, sizes: Mapping[str, int], limits: Mapping[str, int]) -> Rewrite:
    """`auto_schedule`, whose sums need be accurate only while some sizes stay below limits.

    As assumptions of the program, the limits would become the sizes of its temporaries.
    """
    return _Schedule(backend, tuple(sizes.items()), tuple(limits.items()))


accurate_sums = _signed(keep_sums_accurate, Estimates({}))
