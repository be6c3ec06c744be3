"""Which products and scans a GPU does better as loops than as calls of CuPy."""

from functools import partial
from itertools import takewhile
from math import prod

from loopfold.adt import Call, Map, Program, Refused
from loopfold.adt.refusal import accepted, refusing
from loopfold.translators.analyses.lifetimes import lifetime
from loopfold.translators.analyses.sites import Site, enclosing_loops, find_store, name_of, site_at
from loopfold.translators.rewrites import compute_inline, expand_call, fission, reorder, split_scan
from loopfold.translators.rewrites.loops.products import PRODUCTS
from loopfold.translators.rewrites.loops.subscripts import CONTRACTIONS, contraction_of
from loopfold.translators.strategies import attempt, seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import is_cheaper_inlined
from loopfold.translators.tactics.gpu.nests import ENOUGH_THREADS, Nest, chain_from, stores_in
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
    call = site.statement
    assert isinstance(call, Call)
    operand, result = call.inputs[0], call.outputs[0]
    is_exact = call.function == "cumsum" and result.dtype.kind in "iu"
    if is_exact and len(operand.shape) > len(result.shape):
        return None  # CuPy's own, since stretches across rows of any length cannot be proved apart.

    def inlined(program: Program) -> Strategy:
        life = lifetime(program, operand, site.path)
        pays = is_cheaper_inlined(life, estimates) and is_cheap(life.writes[0].site)
        return attempt(step(compute_inline, life.alloc)) if pays else seq()

    return seq(step(expand_call, site), lambda program: inlined(program)(program))


@at_each(Map, outermost_first=True)
def split_long_scans(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Cut an exact scan into stretches, where its other axes would leave most threads idle."""
    if not running_values(site):
        return None
    chain = chain_from(site)
    across = list(takewhile(is_free, reversed(chain)))[::-1]
    along = chain[: len(chain) - len(across)]
    beside = [*filter(is_free, enclosing_loops(program, site)), *across]
    length, places = (prod(map(estimates.extent, loops)) for loops in (along, beside))
    if length < LONG_SCAN or places >= ENOUGH_THREADS:
        return None
    return partial(_in_stretches, site, len(along), len(across))


@refusing
def _in_stretches(site: Site, along: int, across: int, program: Program) -> Program:
    nest, count = Nest(program, site.path).fused(0, along)
    if count > 1:
        raise Refused("the loops of the scan do not fuse")
    nest = nest.arranged(*((depth, "serial") for depth in (*range(1, across + 1), 0)))
    nest, _ = nest.cut(across, STRETCH)
    program, (*parent, place) = nest.program, nest.site(across).path
    places: list[int] = []
    while not is_free(scan := site_at(program, (*parent, place))):  # Once for each running value.
        program = accepted(step(split_scan, scan)(program))
        places, place = [*places, place + 2, place + 3], place + 4  # It starts with two Allocs.
    passes = [site_at(program, (*parent, each)) for each in (*places, place)]
    ends = [name_of(program, stores_in(each)[-1]) for each in passes]
    program = _in_own_nests(program, passes[0], ends)
    for end in ends[::2] if across else ():  # Neighbouring threads take neighbouring places.
        loops = enclosing_loops(program, find_store(program, end))[len(site.loops) :]
        program = accepted(attempt(step(reorder, loops[across], *loops[:across]))(program))
    return program


def _in_own_nests(program: Program, first: Site, ends: list[str]) -> Program:
    """Cut the free loops around a scan's passes, or the one thread of a place would make them all.

    Each pass is known by the name of its last store.
    """
    around = list(takewhile(is_free, reversed(enclosing_loops(program, first))))
    if not around:
        return program
    earlier = [name_of(program, s) for s in stores_in(around[-1]) if s.path < first.path]
    for end in (*earlier[-1:], *ends):
        store = find_store(program, end)
        loop = enclosing_loops(program, store)[len(around[-1].loops)]
        if stores_in(loop)[-1] != store:
            program = accepted(step(fission, loop, store)(program))
    return program
