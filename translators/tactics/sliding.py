"""Running the stages of a stencil a row at a time, each in a ring of the rows still needed."""

from functools import partial

from loopfold.adt import Map, Program, Store, Tensor
from loopfold.translators.analyses.accesses import accesses
from loopfold.translators.analyses.sites import Site, walk
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.rewrites import slide, split
from loopfold.translators.strategies import seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import CACHE_BYTES
from loopfold.translators.tactics.kinds import ENOUGH_TASKS, is_short
from loopfold.translators.tactics.steps import (
    at_each,
    from_the_end,
    is_outermost_free,
    is_product,
    loop_below,
    reduced,
    step,
)
from loopfold.translators.tactics.tiling import FEWEST_ROWS, private_producers

TALLEST_STRIP = 128  # Each strip fills its rings anew, which by now costs little.
SHORTEST_ROW_BYTES = 1024  # A shorter row is done before it has paid for its tests and remainders.
TYPICAL_WINDOW = 3


@at_each(Map)
def slide_stencils(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Cut a nest into strips, and slide down each the large temporaries that only it reads.

    Tiles do better where rows are short, too few to make strips for the threads, or so long that
    the rings would leave the cache.
    """
    chain = private_producers(program, site, estimates)
    if not chain or not _is_stencil(site, chain) or not is_outermost_free(program, site):
        return None
    row_bytes = sum(estimates.nbytes(t, site.frames) for t in chain) // estimates.extent(site)
    if not SHORTEST_ROW_BYTES * len(chain) <= row_bytes <= CACHE_BYTES // TYPICAL_WINDOW:
        return None
    if (rows := min(estimates.extent(site) // ENOUGH_TASKS, TALLEST_STRIP)) < FEWEST_ROWS:
        return None
    strip = partial(loop_below, from_the_end(program, site), 1)
    return seq(step(split, site, rows), *(step(slide, tensor.name, strip) for tensor in chain))


def _is_stencil(nest: Site, chain: list[Tensor]) -> bool:
    """Whether each iteration makes a row of its own, in long runs, from several of the chain's."""
    for site in walk(nest):
        match site.statement:
            case Map() if is_short(site):
                return False
            case Store() as store if is_product(store):
                return False
    rows = {(a.tensor, a.indices[0]) for a in accesses(nest) if a.indices and a.tensor in chain}
    in_turn = any(len(free_variables(row)) > 1 for _, row in rows)
    return (in_turn or len(rows) > len({tensor for tensor, _ in rows})) and not reduced(nest)
