"""Cutting a chain of loops up, and giving the pieces their kinds."""

from collections.abc import Callable
from contextlib import suppress
from math import prod
from typing import NamedTuple

from loopfold.adt import Call, If, Map, Program, Refused
from loopfold.adt.refusal import accepted
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.accesses import Access, outside_accesses
from loopfold.translators.analyses.dependences import carried_reductions
from loopfold.translators.analyses.sites import Path, Site, inside, site_at
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.lowering.gpu.thread_groups import BLOCK_AXES, THREAD_AXES, has_loop_on
from loopfold.translators.rewrites import bind, fuse, reorder, split, unroll, vectorize
from loopfold.translators.strategies.strategy import Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.steps import is_free, step

BLOCK = 256
ITEMS = 16  # The elements of a row or of a sum that one thread takes.
ENOUGH_THREADS = 2048  # To hide most of the wait for memory.
MOST_UNROLLED = 16
SMALL_STEP = 2**19  # In additions: what one block does in about the time of a launch.


def chain_from(site: Site) -> list[Site]:
    """A loop, and each loop that is all of the last one's body but for guards."""
    chain, rest = [site], inside(site)
    while len(rest) == 1 and isinstance(rest[0].statement, Map | If):
        chain += rest if isinstance(rest[0].statement, Map) else []
        rest = inside(rest[0])
    return chain


def spreadable(site: Site) -> list[Site]:
    """The start of a chain, as far as its iterations may run in any order."""
    found = []
    with suppress(Refused):
        for loop in chain_from(site):
            carried_reductions(loop)
            found.append(loop)
    return found


def memory_accesses(site: Site) -> list[Access]:
    """The accesses to arrays from outside a statement."""
    return [a for a in outside_accesses(site) if a.indices]


class Nest(NamedTuple):
    """A chain of loops that is being cut up, in which a loop is known by its depth."""

    program: Program
    path: Path
    has_grid: bool = True
    """Without one, its block loops stay serial."""

    @staticmethod
    def of(program: Program, site: Site, estimates: Estimates) -> "Nest":
        """A time loop of small steps stays in one block, since barriers cost less than launches."""
        top = site_at(program, site.path[:1])
        return Nest(program, site.path, len(site.path) == 1 or not _has_small_steps(top, estimates))

    def site(self, depth: int) -> Site:
        return chain_from(site_at(self.program, self.path))[depth]

    def trips(self, depth: int) -> int | None:
        return trip_count(self.site(depth).loop)

    def step(self, rewrite: Callable[..., Strategy], depths: list[int], *more: object) -> "Nest":
        taken = step(rewrite, *map(self.site, depths), *more)
        return self._replace(program=accepted(taken(self.program)))

    def fused(self, first: int, count: int) -> tuple["Nest", int]:
        """Fuse as many as can be of some loops, from the innermost out, and count those left."""
        nest = self
        with suppress(Refused):
            while count > 1:
                nest = nest.step(fuse, [first + count - 2, first + count - 1])
                count -= 1
        return nest, count

    def cut(self, depth: int, *factors: int) -> tuple["Nest", list[int | None]]:
        """Split off loops of these extents, and give their depths. An extent of 1 gives no loop."""
        nest, depths = self, list[int | None]()
        for place, factor in enumerate(factors):
            if factor > 1:
                nest, depth = nest.step(split, [depth], prod(factors[place:])), depth + 1
            depths.append(depth if factor > 1 else None)
        return nest, depths

    def ordered(self, *depths: int) -> "Nest":
        """Put loops in this order."""
        return self if [*depths] == sorted(depths) else self.step(reorder, [*depths])

    def arranged(self, *loops: tuple[int | None, str]) -> "Nest":
        """Put loops in this order, each with its kind."""
        wanted = [(depth, kind) for depth, kind in loops if depth is not None]
        depths = [depth for depth, _ in wanted]
        nest = self.ordered(*depths)
        for depth, (_, kind) in zip(sorted(depths), wanted, strict=True):
            if kind in THREAD_AXES or (kind in GPU_AXES and self.has_grid):
                nest = nest.step(bind, [depth], kind)
            elif kind == "vector":
                nest = nest.step(vectorize, [depth])
            elif kind == "unrolled" and 0 < (nest.trips(depth) or 0) <= MOST_UNROLLED:
                nest = nest.step(unroll, [depth])
        return nest


def _has_small_steps(site: Site, estimates: Estimates) -> bool:
    if isinstance(site.statement, Map) and (site.loop.kind in GPU_AXES or is_free(site)):
        if has_loop_on(GPU_AXES, [site.statement]):  # It has been judged already.
            return not has_loop_on(BLOCK_AXES, [site.statement])
        return estimates.work(site) <= SMALL_STEP
    is_call = isinstance(site.statement, Call)
    return not is_call and all(_has_small_steps(each, estimates) for each in inside(site))


def outer_grid(count: int) -> list[tuple[int, str]]:
    """Kinds for the loops around the one that gets blockIdx.x."""
    return list(zip(reversed(range(count)), ("blockIdx.y", "blockIdx.z"), strict=False))[::-1]
