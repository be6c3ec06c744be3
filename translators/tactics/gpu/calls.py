"""Which products and scans a GPU does better as loops than as calls of CuPy."""

from math import prod

from loopfold.adt import Call, Map, Program
from loopfold.translators.analyses.lifetimes import lifetime
from loopfold.translators.analyses.sites import Site, enclosing_loops
from loopfold.translators.rewrites import compute_inline, expand_call, reorder, split, split_scan
from loopfold.translators.rewrites.loops.products import PRODUCTS
from loopfold.translators.rewrites.loops.subscripts import CONTRACTIONS, contraction_of
from loopfold.translators.strategies import attempt, seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import is_cheaper_inlined
from loopfold.translators.tactics.gpu.nests import ENOUGH_THREADS, chain_from
from loopfold.translators.tactics.products import SMALL_FACTOR, as_loops, extents_of
from loopfold.translators.tactics.scans import is_cheap, is_scan, running_values
from loopfold.translators.tactics.steps import at_each, is_free, step

SMALL_PRODUCT = 2**12  # Multiplications that are quicker than a launch, or a tile of cuBLAS's.
LONG_SCAN, STRETCH = 1024, 15  # Stretches of odd length start in different banks.


@at_each(Call)
def expand_thin_products(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Write a product as loops where memory bounds it. cuBLAS has better tiles for the rest."""
    return as_loops(program, site, estimates) if _is_thin(site, estimates) else None


def _is_thin(site: Site, estimates: Estimates) -> bool:
    call = site.statement
    assert isinstance(call, Call)
    if call.function not in CONTRACTIONS:
        return call.function in PRODUCTS  # A convolution.
    if len(contraction_of(call)[0]) != 2:
        return all(estimates.nbytes(each, site.frames) <= SMALL_PRODUCT for each in call.inputs)
    _, rows, depth, columns = extents_of(site, estimates)
    is_small = rows * depth * columns <= SMALL_PRODUCT or depth * columns <= SMALL_FACTOR
    return is_small or min(rows, depth, columns) == 1


@at_each(Call)
def expand_each_scan(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Write a scan as loops that compute a cheap operand too. Other work keeps its own threads."""
    if not is_scan(site):
        return None
    assert isinstance(site.statement, Call)
    operand = site.statement.inputs[0]

    def inlined(program: Program) -> Strategy:
        life = lifetime(program, operand, site.path)
        pays = is_cheaper_inlined(life, estimates) and is_cheap(life.writes[0].site)
        return attempt(step(compute_inline, life.alloc)) if pays else seq()

    return seq(step(expand_call, site), lambda program: inlined(program)(program))


@at_each(Map)
def split_long_scans(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Cut an exact scan into stretches, where its other axes would leave most threads idle."""
    if estimates.extent(site) < LONG_SCAN or not running_values(site):
        return None
    _, *across = chain_from(site)
    beside = [loop for loop in (*enclosing_loops(program, site), *across) if is_free(loop)]
    if prod(map(estimates.extent, beside)) >= ENOUGH_THREADS:
        return None
    scan = across[-1] if across else site
    inward = [step(reorder, *across, site)] if across else []
    return seq(*inward, step(split, scan, STRETCH), step(split_scan, scan))
