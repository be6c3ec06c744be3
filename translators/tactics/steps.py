"""What tactics are made of. Each gives a strategy over the public rewrites."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import partial, wraps
from itertools import chain
from typing import Any

from returns.result import Success

from loopfold.adt import Map, OpCall, Program, Stmt, Store, Tensor
from loopfold.adt.memo import memoized
from loopfold.adt.nesting import bodies_of, statements_in
from loopfold.adt.refusal import refusing
from loopfold.translators.analyses.dependences import (
    is_earlier,
    may_conflict,
    reductions_and_doubts,
    stays_put,
)
from loopfold.translators.analyses.sites import (
    Frames,
    Path,
    Site,
    enclosing_loops,
    inside,
    name_of,
    onwards,
    site_at,
    sites_along,
    sites_of,
    top_level,
)
from loopfold.translators.strategies import repeat
from loopfold.translators.strategies.strategy import NO_MATCH, Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates

Tactic = Callable[[Estimates], Strategy]
Choice = Callable[[Program, Site, Estimates], Strategy | None]
"""What to do about one statement, if anything."""

# Each choice that is tried reads the whole program, so this bounds choices times statements.
PATIENCE = 200_000
MOST_PAIRS = 2_000  # Of one tensor's accesses, to show that a loop is free. Each asks isl.


def step(rewrite: Callable[..., Strategy], *args: Any) -> Strategy:
    """A rewrite that stays out of the history if it changes nothing.

    A site among the arguments stands for the name of whatever is at its path by then, and a
    function for that of the site which it then finds in the program.
    """

    def take(program: Program) -> Outcome:
        found = (x(program) if callable(x) else x for x in args)
        named = (_name_at(program, x.path) if isinstance(x, Site) else x for x in found)
        return rewrite(*named)(program).map(lambda new: program if new == program else new)

    return take


def _name_at(program: Program, path: Path) -> str:
    return name_of(program, site_at(program, (path[0] % len(program.body), *path[1:])))


def from_the_end(program: Program, site: Site) -> Site:
    """A site whose path holds good while earlier statements come and go, in any list around it."""
    lengths = [len(program.body), *(len(inside(s)) for s in sites_along(program, site.path)[:-1])]
    return site._replace(path=tuple(a - b for a, b in zip(site.path, lengths, strict=True)))


def loops_from(program: Program, path: Path) -> list[Site]:
    """The loops of a statement list from some place on, such as those that a step put there."""
    return [s for s in onwards(program, site_at(program, path)) if isinstance(s.statement, Map)]


def loop_below(nest: Site, depth: int, program: Program) -> Site:
    """The first loop that lies so deep in whatever is now at a site's path."""
    loop = site_at(program, nest.path)
    for _ in range(depth):
        loop = next(inner_loops(loop))
    return loop


def at_each(kind: type, *, outermost_first: bool = False) -> Callable[[Choice], Tactic]:
    """Make a tactic that offers a function each statement of a kind, consumers first.

    A choice that is refused is dropped. So is one that leads back to an earlier program, as when
    two statements of one nest ask for opposite loop orders. The tactic stops when it has done
    `PATIENCE` units of work.
    """

    def tactic(choose: Callable[..., Outcome], estimates: Estimates, start: Program) -> Outcome:
        declined, finished, reached = set(), set(), {start}
        tries = PATIENCE // max(sum(1 for _ in statements_in(start.body)), 1)

        def offers(sites: Sequence[Site]) -> Iterator[Site]:
            for site in sites if outermost_first else reversed(sites):
                if (key := (site.statement, site.frames)) not in finished:
                    own = [site] if isinstance(site.statement, kind) and key not in declined else []
                    below = offers(inside(site)) if bodies_of(site.statement) else ()
                    yield from chain(own, below) if outermost_first else chain(below, own)
                    finished.add(key)

        def somewhere(program: Program) -> Outcome:
            nonlocal tries
            for site in offers(top_level(program)):
                if chosen := choose(program, site, estimates).value_or(None):
                    if (tries := tries - 1) < 0:
                        break
                    if (new := chosen(program).value_or(program)) not in reached:
                        reached.add(new)
                        return Success(new)
                declined.add((site.statement, site.frames))
            return NO_MATCH

        return repeat(somewhere)(start)

    return lambda choose: wraps(choose)(
        lambda estimates: partial(tactic, refusing(choose), estimates)
    )


def inner_loops(site: Site) -> Iterator[Site]:
    """The loops next below a statement, through any guards."""
    for inner in inside(site):
        if isinstance(inner.statement, Map):
            yield inner
        else:
            yield from inner_loops(inner)


def innermost_loops(site: Site) -> list[Site]:
    """The loops at a site or inside it that hold no other."""
    return [loop for loop in sites_of(Map, site) if not any(inner_loops(loop))]


def is_near(kinds: Container[str], program: Program, site: Site) -> bool:
    """Whether a loop of one of these kinds lies at a site, around it or inside it."""
    return any(
        s.loop.kind in kinds for s in (*enclosing_loops(program, site), *sites_of(Map, site))
    )


def is_free(site: Site) -> bool:
    """Whether a loop's iterations may run in any order. Asking this way makes no witness."""
    return _reduced(site.loop, site.frames) is not None


def reduced(site: Site) -> Mapping[Tensor, str]:
    """What the iterations of a free loop reduce into. Nothing, for any other loop."""
    return _reduced(site.loop, site.frames) or {}


@memoized
def _reduced(loop: Map, frames: Frames) -> Mapping[Tensor, str] | None:
    ops, others = reductions_and_doubts(Site(loop, (), frames))
    if any(a.writes and stays_put(a.indices or (), loop.var) for group in others for a in group):
        return None  # The mark of most time loops, and seen without isl.
    clash = partial(may_conflict, shared=frames, swapped=is_earlier(loop.var), patience=MOST_PAIRS)
    return None if any(clash(group, group) for group in others) else ops


def is_product(statement: Stmt) -> bool:
    """Whether a statement adds one term of a product of matrices or vectors of floats."""
    match statement:
        case Store(value=OpCall("unordered")):
            return True
    return False


def is_outermost_free(program: Program, site: Site) -> bool:
    """Whether a loop is free, and stands at the top level or in nothing but time loops."""
    return is_free(site) and not any(map(is_free, enclosing_loops(program, site)))


def and_if_changed(first: Strategy, then: Strategy) -> Strategy:
    """One strategy, and another that has something to do only where that one had."""
    return lambda old: first(old).bind(lambda new: Success(new) if new == old else then(new))


def power_of_two_within(limit: int) -> int:
    """The greatest one that is no larger, or else 1."""
    return 1 << max(limit.bit_length() - 1, 0)
