"""Computing values where they are used, so that they never travel to memory."""

from loopfold.adt import Alloc, Program, Store
from loopfold.translators.analyses.accesses import accesses, reads
from loopfold.translators.analyses.lifetimes import declared_at
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Site, site_at
from loopfold.translators.lowering.work import cost
from loopfold.translators.rewrites import (
    compute_at_reduction,
    compute_inline,
    convert_ifs,
    double_buffer,
    inline_translate,
    merge_loops,
)
from loopfold.translators.rewrites.storage.double_buffering import copied_from
from loopfold.translators.strategies import choice, repeat, seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import and_if_changed, at_each, step

# What a store and a load of a temporary cost, in additions. A store to memory fetches its line,
# writes it back and pushes the operands out of the cache.
IN_CACHE, IN_MEMORY = (1, 1), (20, 4)
CACHE_BYTES = 512 * 1024
# Each link of a chain of shifts is cheap to inline, and multiplies the loads of the one before.
MOST_LOADS = 16
# Two buffers cost a copy in and a copy out, and save one in each step.
MANY_STEPS, LARGE_STATE = 8, 64 * 1024


def fuse_neighbours(_: Estimates) -> Strategy:
    """Merge loops over the same range, and inline what is then made and used in one iteration."""
    return seq(step(merge_loops), step(inline_translate))


def choose_values(_: Estimates) -> Strategy:
    """Let a branch choose a value and not a store, which needs no mask and can be inlined."""
    return repeat(and_if_changed(step(convert_ifs), step(inline_translate)))


def inline_by_cost(estimates: Estimates) -> Strategy:
    """Inline a temporary where computing it again costs less than storing and loading it.

    Where a time step overwrites what the temporary is made of, the steps get two buffers for that.
    """
    return and_if_changed(_inline_if_cheaper(estimates), fuse_neighbours(estimates))


@at_each(Alloc)
def _inline_if_cheaper(program: Program, alloc: Site, estimates: Estimates) -> Strategy | None:
    assert isinstance(alloc.statement, Alloc)
    if not (tensor := alloc.statement.tensor).shape and tensor.dtype.kind == "f":
        return None  # It is in a register. Only the copy of a count can hide a reduction.
    life = declared_at(program, alloc)
    if len(life.writes) > 1 and life.reads and copied_from((last := life.reads[-1].site).statement):
        spoiler = _spoiler(program, alloc, life.writes[0].site, estimates)
        return (
            step(double_buffer, last)
            if spoiler == last and last.store.tensor.shape == tensor.shape
            else None
        )
    if len(life.writes) != 1 or not 0 < len(loads := life.reads) <= MOST_LOADS:
        return None
    producer = life.writes[0].site
    if not isinstance(store := producer.statement, Store) or as_reduction(store):
        return None
    if any(load.indices is None for load in loads):
        return None
    made, used = estimates.runs(producer), sum(estimates.runs(load.site) for load in loads)
    # With all its readers in one nest, a later tactic can keep it in the cache.
    nearby = len({load.site.path[len(alloc.path) - 1] for load in loads}) == 1
    cached = nearby or estimates.nbytes(tensor, alloc.frames) <= CACHE_BYTES
    storing, loading = IN_CACHE if cached else IN_MEMORY
    if cost(store.value) * (used - made) > storing * made + loading * used:
        return None
    inline = step(compute_inline, alloc)
    if (spoiler := _spoiler(program, alloc, producer, estimates)) is None:
        return inline
    return choice(inline, seq(step(double_buffer, spoiler), compute_inline(tensor.name)))


def _spoiler(program: Program, alloc: Site, producer: Site, estimates: Estimates) -> Site | None:
    """The store by which each of many steps overwrites most of a large operand of a temporary."""
    if len(alloc.path) == 1:
        return None
    steps = site_at(program, alloc.path[:-1])
    runs = estimates.runs(alloc)
    if runs < MANY_STEPS * estimates.runs(steps):
        return None
    for write in accesses(steps):
        if (
            write.writes
            and write.tensor in reads(producer.statement)
            and write.site.path > producer.path
        ):
            size = estimates.nbytes(write.tensor, alloc.frames)
            written = estimates.runs(write.site) // runs * write.tensor.dtype.itemsize
            is_contiguous = write.tensor.strides is None and isinstance(write.site.statement, Store)
            if is_contiguous and size >= LARGE_STATE and 2 * written > size:
                return write.site
    return None


def share_reduction_passes(_: Estimates) -> Strategy:
    """Let reductions that read the same elements do so in one pass."""
    return step(compute_at_reduction)
