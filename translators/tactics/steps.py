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
    is_sliced_by,
    may_conflict,
    only_reduction,
    shared_by_tensor,
    stays_put,
)
from loopfold.translators.analyses.sites import (
    Frames,
    Path,
    Site,
    enclosing_loops,
    inside,
    name_of,
    site_at,
    sites_along,
    top_level,
    walk,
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

    A site among the arguments stands for the name of whatever is at its path by then.
    """

    def take(program: Program) -> Outcome:
        named = (_name_at(program, x.path) if isinstance(x, Site) else x for x in args)
        return rewrite(*named)(program).map(lambda new: program if new == program else new)

    return take


def _name_at(program: Program, path: Path) -> str:
    return name_of(program, site_at(program, (path[0] % len(program.body), *path[1:])))


def from_the_end(program: Program, site: Site) -> Site:
    """A site whose path holds good while earlier statements come and go, in any list around it."""
    lengths = [len(program.body), *(len(inside(s)) for s in sites_along(program, site.path)[:-1])]
    return site._replace(path=tuple(a - b for a, b in zip(site.path, lengths, strict=True)))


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


def is_near(kinds: Container[str], program: Program, site: Site) -> bool:
    """Whether a loop of one of these kinds lies at a site, around it or inside it."""
    related = (*enclosing_loops(program, site), *walk(site))
    return any(isinstance(s.statement, Map) and s.statement.kind in kinds for s in related)


def is_free(site: Site) -> bool:
    """Whether a loop's iterations may run in any order. Asking this way makes no witness."""
    return _reduced(site.loop, site.frames) is not None


def reduced(site: Site) -> Mapping[Tensor, str]:
    """What the iterations of a free loop reduce into. Nothing, for any other loop."""
    return _reduced(site.loop, site.frames) or {}


@memoized
def _reduced(loop: Map, frames: Frames) -> Mapping[Tensor, str] | None:
    groups = shared_by_tensor(Site(loop, (), frames)).values()
    ops = {g[0].tensor: op for g in groups if (op := only_reduction(g, loop.var))}
    others = [g for g in groups if g[0].tensor not in ops and not is_sliced_by(g, loop.var)]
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
