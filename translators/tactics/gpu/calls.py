"""Which products and scans a GPU does better as loops than as calls of CuPy."""

from functools import partial
from itertools import takewhile

from loopfold.adt import Call, Map, Program, Refused, Store
from loopfold.adt.refusal import accepted, refusing
from loopfold.translators.analyses.lifetimes import lifetime
from loopfold.translators.analyses.sites import Site, enclosing_loops, find_store, name_of, sites_of
from loopfold.translators.rewrites import compute_inline, expand_call, fission, reorder, split_scan
from loopfold.translators.rewrites.loops.products import PRODUCTS
from loopfold.translators.rewrites.loops.subscripts import CONTRACTIONS, contraction_of
from loopfold.translators.strategies import attempt, seq
from loopfold.translators.strategies.strategy import NO_MATCH, Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import is_cheaper_inlined
from loopfold.translators.tactics.gpu.nests import ENOUGH_THREADS, Nest, chain_from
from loopfold.translators.tactics.products import SMALL_FACTOR, as_loops, extents_of
from loopfold.translators.tactics.scans import is_cheap, is_scan, running_values
from loopfold.translators.tactics.steps import at_each, is_free, loops_from, step

SMALL_PRODUCT = 2**12  # Multiplications that are quicker than a launch, or a tile of cuBLAS's.
LONG_SCAN, STRETCH = 1024, 15  # Stretches of odd length start in different banks.


@at_each(Call)
def expand_thin_products(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Write a product as loops where memory bounds it. cuBLAS has better tiles for the rest."""
    return as_loops(program, site, estimates) if _is_thin(site, estimates) else None


def _is_thin(site: Site, estimates: Estimates) -> bool:
    if (call := site.call).function not in CONTRACTIONS:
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
    operand, result = site.call.inputs[0], site.call.outputs[0]
    is_exact = site.call.function == "cumsum" and result.dtype.kind in "iu"
    if is_exact and len(operand.shape) > len(result.shape):
        return None  # CuPy's own, since stretches across rows of any length cannot be proved apart.

    def inlined(program: Program) -> Outcome:
        life = lifetime(program, operand, site.path)
        pays = is_cheaper_inlined(life, estimates) and is_cheap(life.writes[0].site)
        return step(compute_inline, life.alloc)(program) if pays else NO_MATCH

    return seq(step(expand_call, site), attempt(inlined))


@at_each(Map, outermost_first=True)
def split_long_scans(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Cut an exact scan into stretches, where its other axes would leave most threads idle."""
    if not running_values(site):
        return None
    chain = chain_from(site)
    across = list(takewhile(is_free, reversed(chain)))[::-1]
    along = chain[: len(chain) - len(across)]
    beside = [*filter(is_free, enclosing_loops(program, site)), *across]
    if estimates.extent(*along) < LONG_SCAN or estimates.extent(*beside) >= ENOUGH_THREADS:
        return None
    return partial(_in_stretches, site, len(along), len(across))


@refusing
def _in_stretches(site: Site, along: int, across: int, program: Program) -> Program:
    nest, count = Nest(program, site.path).fused(0, along)
    if count > 1:
        raise Refused("the loops of the scan do not fuse")
    nest = nest.ordered(*range(1, across + 1), 0)
    nest, _ = nest.cut(across, STRETCH)
    program, path, done = nest.program, nest.site(across).path, 0
    while not is_free(scan := loops_from(program, path)[done]):  # Once for each running value.
        program = accepted(step(split_scan, scan)(program))
        done += 2  # Of its three loops, only the last has the other running values.
    passes = loops_from(program, path)[: done + 1]
    ends = [name_of(program, sites_of(Store, each)[-1]) for each in passes]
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
    earlier = [name_of(program, s) for s in sites_of(Store, around[-1]) if s.path < first.path]
    for end in (*earlier[-1:], *ends):
        store = find_store(program, end)
        loop = enclosing_loops(program, store)[len(around[-1].loops)]
        if sites_of(Store, loop)[-1] != store:
            program = accepted(step(fission, loop, store)(program))
    return program
