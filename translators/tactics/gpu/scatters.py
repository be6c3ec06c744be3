"""Freeing the loops of a scatter, with no atomic operation, so that every run has the same bits."""

from functools import partial
from itertools import compress, takewhile

from loopfold.adt import Expr, Program, Store
from loopfold.adt.nesting import allocated, statements_in
from loopfold.adt.refusal import accepted, refusing
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Site, enclosing_loops, find_store, name_of, sites_of
from loopfold.translators.analyses.variables import free_variables, loads_in
from loopfold.translators.rewrites import fission, fuse, invert_scatter, reorder, rfactor, split
from loopfold.translators.strategies import choice
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.gpu.nests import ENOUGH_THREADS
from loopfold.translators.tactics.steps import (
    at_each,
    is_free,
    loops_from,
    power_of_two_within,
    step,
)

LONG_SCATTER = 512  # One thread takes about as long for these as a sort's launches do.
ELEMENTS_AN_ITEM = 4096  # The device searches for so many in the time of one thread's update.
ELEMENTS_OF_COPIES = 2**20


@at_each(Store)
def spread_scatters(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Give each thread a copy of a small table to count into, and sort any other scatter."""
    looked_up = [at for at in site.store.indices if loads_in(at)]
    loops = enclosing_loops(program, site)
    picks = [any(_moves(at, loop) for at in looked_up) for loop in loops]
    if not any(pick and not is_free(loop) for pick, loop in zip(picks, loops, strict=True)):
        return None
    # The outermost of these loops may be a time loop, and then the rest are tried without it.
    options = [
        partial(_spread, name_of(program, site), picks[first:], estimates)
        for first in range(len(loops))
        if not (first and is_free(loops[first - 1]))
        and _pays(loops[first:], picks[first:], site, estimates)
    ]
    return choice(*options) if options else None


def _moves(at: Expr, loop: Site) -> bool:
    """Whether an index uses a loop's variable, or a number that each iteration works out."""
    own = set(allocated(statements_in(loop.loop.body)))
    numbers = (load.tensor for load in loads_in(at) if not load.indices)
    return loop.loop.var in free_variables(at) or not own.isdisjoint(numbers)


def _pays(loops: list[Site], picks: list[bool], site: Site, estimates: Estimates) -> bool:
    if not all(pick or is_free(loop) for loop, pick in zip(loops, picks, strict=True)):
        return False
    items = estimates.extent(*compress(loops, picks))
    free = list(takewhile(is_free, loops))  # If they pick nothing, one sort serves them all.
    threads = estimates.extent(*free) if any(picks[: len(free)]) else 1
    is_dense = items * ELEMENTS_AN_ITEM >= estimates.elements(site.store.tensor.shape, site.frames)
    return items >= LONG_SCATTER and threads < ENOUGH_THREADS and is_dense


class _Scatter:
    """A store, whose loops are known by their place from the innermost out."""

    def __init__(self, program: Program, name: str) -> None:
        self.program, self._name = program, name

    @property
    def site(self) -> Site:
        return find_store(self.program, self._name)

    def loops(self, count: int) -> list[Site]:
        return enclosing_loops(self.program, self.site)[-count:]

    def take(self, strategy: Strategy) -> None:
        self.program = accepted(strategy(self.program))

    def isolate(self, count: int) -> None:
        """Cut it out of these loops."""
        if sites_of(Store, self.loops(count)[0])[-1] != self.site:
            self.take(step(fission, self.loops(count)[0], self.site))
        # A guard that reads an earlier store can be cut only once that store has left.
        while earlier := sites_of(Store, loop := self.loops(count)[0])[:-1]:
            self.take(choice(*(step(fission, loop, store) for store in reversed(earlier))))


@refusing
def _spread(name: str, picks: list[bool], estimates: Estimates, program: Program) -> Program:
    scatter, count, others = _Scatter(program, name), len(picks), picks.count(False)
    scatter.isolate(count)
    loops = scatter.loops(count)
    scatter.take(step(reorder, *sorted(loops, key=lambda loop: not picks[loops.index(loop)])))
    for _ in range(count - others - 1):
        scatter.take(step(fuse, *scatter.loops(others + 2)[:2]))
    site, items = scatter.site, scatter.loops(others + 1)[0]
    elements = estimates.elements(site.store.tensor.shape, site.frames)
    copies = min(ELEMENTS_OF_COPIES, estimates.extent(items)) // max(elements, 1)
    if as_reduction(site.store) and not others and copies >= ENOUGH_THREADS:
        scatter.take(step(split, items, power_of_two_within(copies)))
        scatter.take(step(reorder, *reversed(scatter.loops(2))))
        scatter.take(step(rfactor, threads := scatter.loops(2)[0]))
        threads = loops_from(scatter.program, threads.path)[0]
        scatter.take(step(fission, threads, sites_of(Store, threads)[0]))
        return scatter.program
    scatter.take(step(invert_scatter, items))
    # The elements go in the order of memory, and each one's iterations innermost.
    site, own = scatter.site, scatter.loops(len(scatter.site.loops) - len(items.loops))
    element = site.store.tensor[site.store.indices]
    scatter.take(step(reorder, *sorted(own, key=lambda loop: -estimates.stride(element, loop))))
    return scatter.program
