"""Computing values where they are used, so that they never travel to memory."""

from loopfold.adt import Alloc, Program, Store
from loopfold.translators.analyses.lifetimes import Lifetime, declared_at
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Site, enclosing_loops
from loopfold.translators.lowering.work import cost
from loopfold.translators.rewrites import (
    compute_at_reduction,
    compute_inline,
    convert_ifs,
    inline_translate,
    merge_loops,
)
from loopfold.translators.strategies import repeat, seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import and_if_changed, at_each, is_free, is_product, step

# What a store and a load of a temporary cost, in additions. A store to memory fetches its line,
# writes it back and pushes the operands out of the cache.
IN_CACHE, IN_MEMORY = (1, 1), (20, 4)
CACHE_BYTES = 512 * 1024
# Each link of a chain of shifts is cheap to inline, and multiplies the loads of the one before.
MOST_LOADS = 16
REUSED = 8
CHEAP_ALONE = 6  # In additions: computed one at a time, this is still no slower than being stored.


def fuse_neighbours(_: Estimates) -> Strategy:
    """Merge loops over the same range, and inline what is then made and used in one iteration."""
    return seq(step(merge_loops), step(inline_translate))


def choose_values(_: Estimates) -> Strategy:
    """Let a branch choose a value and not a store, which needs no mask and can be inlined."""
    return repeat(and_if_changed(step(convert_ifs), step(inline_translate)))


def inline_by_cost(estimates: Estimates) -> Strategy:
    """Inline a temporary where computing it again costs less than storing and loading it."""
    return and_if_changed(_inline_if_cheaper(estimates), fuse_neighbours(estimates))


@at_each(Alloc)
def _inline_if_cheaper(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    if not (tensor := site.alloc.tensor).shape and tensor.dtype.kind == "f":
        return None  # It is in a register. Only the copy of a count can hide a reduction.
    life = declared_at(program, site)
    if not is_cheaper_inlined(life, estimates) or _would_lose_vectors(program, life):
        return None
    return None if _would_slow_a_product(life, estimates) else step(compute_inline, site)


def _would_slow_a_product(life: Lifetime, estimates: Estimates) -> bool:
    """Whether arithmetic would be repeated in a product's tiles, which have no time to spare."""
    producer = life.writes[0].site
    terms = sum(estimates.runs(x.site) for x in life.reads if is_product(x.site.statement))
    return cost(producer.store.value) > 0 and terms >= REUSED * estimates.runs(producer)


def _would_lose_vectors(program: Program, life: Lifetime) -> bool:
    """Whether a costly value would move from a free loop into loops that all keep their order."""

    def is_in_order(site: Site) -> bool:
        loops = enclosing_loops(program, site)
        return bool(loops) and not any(map(is_free, reversed(loops)))

    producer = life.writes[0].site
    if cost(producer.store.value) <= CHEAP_ALONE or not life.tensor.shape or is_in_order(producer):
        return False
    return any(is_in_order(load.site) for load in life.reads)


def is_cheaper_inlined(life: Lifetime, estimates: Estimates) -> bool:
    """Whether one store makes a temporary, at less cost than storing and loading it has."""
    alloc, loads = life.alloc, life.reads
    if alloc is None or len(life.writes) != 1 or not 0 < len(loads) <= MOST_LOADS:
        return False
    producer = life.writes[0].site
    if not isinstance(store := producer.statement, Store) or as_reduction(store):
        return False
    if any(load.indices is None for load in loads):
        return False
    made, used = estimates.runs(producer), sum(estimates.runs(load.site) for load in loads)
    # With all its readers in one nest, a later tactic can keep it in the cache.
    nearby = len({load.site.path[len(alloc.path) - 1] for load in loads}) == 1
    cached = nearby or estimates.nbytes(life.tensor, alloc.frames) <= CACHE_BYTES
    storing, loading = IN_CACHE if cached else IN_MEMORY
    return cost(store.value) * (used - made) <= storing * made + loading * used


def share_reduction_passes(_: Estimates) -> Strategy:
    """Let reductions that read the same elements do so in one pass."""
    return step(compute_at_reduction)
