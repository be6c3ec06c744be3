"""Sparing each step of a loop the copy that it makes of its state."""

from loopfold.adt import Alloc, Map, Param, Program, Store
from loopfold.translators.analyses.accesses import accesses, reads
from loopfold.translators.analyses.lifetimes import declared_at
from loopfold.translators.analyses.sites import Site, name_of, site_at
from loopfold.translators.analyses.trip_counts import most_trips
from loopfold.translators.rewrites import compute_inline, double_buffer, hoist_ifs, split
from loopfold.translators.rewrites.storage.double_buffering import copied_from
from loopfold.translators.strategies import seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import is_cheaper_inlined
from loopfold.translators.tactics.steps import at_each, step

# Two buffers cost a copy in and a copy out, and save one in each step.
MANY_STEPS, LARGE_STATE = 8, 64 * 1024
UNSAVED_STEPS = 64  # An argument is brought up to date this often, so that Ctrl-C loses little.


@at_each(Alloc)
def alternate_buffers(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Use two buffers in turn, where a temporary is only there as its operand gets overwritten."""
    if len(site.path) == 1 or not (tensor := site.alloc.tensor).shape:
        return None
    steps = site_at(program, site.path[:-1])
    if estimates.runs(site) < MANY_STEPS * estimates.runs(steps):
        return None
    life = declared_at(program, site)
    store = _spoiler(steps, site, life.writes[0].site, estimates) if life.writes else None
    if store is None:
        return None
    taking_turns: Strategy = double_buffer(name_of(program, store))
    if copied_from(store.statement) is not tensor or store.store.tensor.shape != tensor.shape:
        if not is_cheaper_inlined(life, estimates):
            return None
        taking_turns = seq(taking_turns, compute_inline(tensor.name))
    if Param(store.store.tensor, "inout") not in program.params:
        return taking_turns
    if not isinstance(steps.statement, Map):
        return None
    if (most_trips(steps.loop) or UNSAVED_STEPS + 1) <= UNSAVED_STEPS:
        return taking_turns
    return seq(step(split, steps, UNSAVED_STEPS), step(hoist_ifs), taking_turns)


def _spoiler(steps: Site, alloc: Site, producer: Site, estimates: Estimates) -> Site | None:
    """The later store by which a step overwrites most of a large operand of a temporary."""
    for use in accesses(steps):
        state, is_later = use.tensor, use.site.path > producer.path
        if use.writes and is_later and state in reads(producer.statement):
            size = estimates.nbytes(state, alloc.frames)
            written = estimates.runs(use.site) // estimates.runs(alloc) * state.dtype.itemsize
            is_plain = state.strides is None and isinstance(use.site.statement, Store)
            if is_plain and LARGE_STATE <= size < 2 * written:
                return use.site
    return None
