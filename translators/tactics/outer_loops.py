"""Finding free iterations outside a loop whose own iterations have to wait for each other."""

from loopfold.adt import Alloc, Call, If, Map, Program, Store, While
from loopfold.adt.nesting import own_expressions, statements_in
from loopfold.translators.analyses.accesses import Access, accesses, outside_accesses
from loopfold.translators.analyses.dependences import shared_by_tensor
from loopfold.translators.analyses.sites import Site, enclosing_loops, inside, sites_of
from loopfold.translators.analyses.variables import free_variables, loads_in
from loopfold.translators.lowering.work import cost
from loopfold.translators.rewrites import merge_loops, reorder, shrink_buffers, split, vectorize
from loopfold.translators.strategies import choice, seq
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.kinds import WORTH_THREADS, is_short
from loopfold.translators.tactics.short_reductions import vectorize_with_tables
from loopfold.translators.tactics.steps import (
    and_if_changed,
    at_each,
    inner_loops,
    innermost_loops,
    is_free,
    is_near,
    power_of_two_within,
    reduced,
    step,
)

# The elements that go through all the steps together. Each of a strided strip has its own line.
STRIP, STRIDED_STRIP = 512, 16
LANES = 4
# In additions: waiting for the last iteration's result, and folding a vector down to one number.
WAIT, FOLD = 3, 12
CLEAR_GAIN = 0.6
_SETTLED = ("vector", "parallel", "unrolled")
LANE_BYTES = 64  # The most that a temporary may take in each lane.


def move_steps_inward(estimates: Estimates) -> Strategy:
    """Take a strip of independent elements through all the steps of a loop, and then the next.

    The strip stays in the cache, and threads are woken once for all the steps.
    """
    return and_if_changed(_around_steps(estimates), seq(step(merge_loops), step(shrink_buffers)))


@at_each(Map)
def _around_steps(program: Program, steps: Site, estimates: Estimates) -> Strategy | None:
    match [s for s in inside(steps) if not isinstance(s.statement, Alloc | Store)]:
        case [Site(Map(kind="serial")) as elements] if estimates.extent(steps) > 1:
            total = estimates.runs(steps) * estimates.work(steps)
        case _:
            return None
    if total < WORTH_THREADS or not _keep_to_themselves(elements, steps) or is_free(steps):
        return None
    written = [a for a in outside_accesses(elements) if a.writes]
    innermost = innermost_loops(elements)
    strided = any(estimates.stride(a, loop) > 1 for a in written for loop in innermost)
    each = max(estimates.runs(a.site) for a in written) // estimates.runs(inside(elements)[0])
    strip = (STRIDED_STRIP if strided else STRIP) // max(each, 1)
    if estimates.extent(elements) < 2 * max(strip, 1):
        return None
    cut = [step(split, elements, power_of_two_within(strip))] if strip > 1 else []
    return seq(*cut, step(reorder, elements, steps))


def _keep_to_themselves(elements: Site, steps: Site) -> bool:
    """Whether each iteration has a slice of its own of all that is written, at every step."""
    own, step_var = elements.loop.var, steps.loop.var

    def is_sliced(group: list[Access]) -> bool:
        axes = zip(*(access.indices or () for access in group), strict=False)
        return any(len({*axis}) == 1 and free_variables(axis[0]) & both == {own} for axis in axes)

    both = {own, step_var}
    changing = [g for g in shared_by_tensor(steps).values() if any(a.writes for a in g)]
    steady = not any(step_var in free_variables(e) for e in own_expressions(elements.loop))
    reaches_out = any(a.writes for a in outside_accesses(elements))
    return steady and reaches_out and all(map(is_sliced, changing))


@at_each(Map)
def vectorize_outer_loops(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Give each lane an inner loop of its own, where that keeps its order or strides along."""
    inner = list(inner_loops(site))
    if site.loop.kind != "serial" or all(map(is_short, inner)) or estimates.extent(site) < LANES:
        return None
    if not _goes_in_step(site, estimates) or is_near(_SETTLED, program, site):
        return None
    if estimates.extent(site) == LANES and isinstance(site.loop.body[0], If):
        return None  # The tail of a split, which has fewer iterations still.
    uses: dict[Site, list[Access]] = {}
    for access in accesses(site):
        uses.setdefault(access.site, []).append(access)

    def time_of(store: Site, lanes: Site | None) -> float:
        work = 1 + cost(store.store.value)
        if lanes is None:
            return estimates.runs(store) * (work + WAIT)
        shared = (a for a in uses[store] if not (a.home and lanes.encloses(a.home)))
        gathers = sum(estimates.stride(access, lanes) > 1 for access in shared)
        return estimates.runs(store) * (work / LANES + gathers)

    across = along = 0.0
    for loop in innermost_loops(site):
        # A short loop is unrolled, which leaves the lanes to the one around it.
        around = enclosing_loops(program, loop)[-1]
        lanes = around if is_short(loop) and around != site and is_free(around) else loop
        stores = sites_of(Store, loop)
        across += sum(time_of(store, site) for store in stores)
        along += sum(time_of(store, lanes if is_free(lanes) else None) for store in stores)
        along += FOLD * estimates.runs(lanes) if reduced(lanes) else 0
    if across >= CLEAR_GAIN * along or not is_free(site):
        return None
    with_tables = vectorize_with_tables(program, site, estimates)
    return choice(with_tables, step(vectorize, site)) if with_tables else step(vectorize, site)


def _goes_in_step(site: Site, estimates: Estimates) -> bool:
    """Whether all lanes would take the same trips, with little memory of their own."""
    for statement in statements_in(site.loop.body):
        match statement:
            case Call() | While():
                return False
            case Alloc(tensor) if estimates.nbytes(tensor, site.frames) > LANE_BYTES:
                return False
            case Map() | Alloc():
                sizes = own_expressions(statement)
                if any(site.loop.var in free_variables(n) or loads_in(n) for n in sizes):
                    return False
    return True
