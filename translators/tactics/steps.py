"""What tactics are made of. Each gives a strategy over the public rewrites."""

from collections.abc import Callable, Container, Iterator
from functools import partial, wraps
from typing import Any

from returns.result import Success

from loopfold.adt import Map, Program
from loopfold.adt.refusal import refusing
from loopfold.translators.analyses.sites import (
    Path,
    Site,
    enclosing_loops,
    inside,
    name_of,
    site_at,
    top_level,
    walk,
)
from loopfold.translators.strategies import repeat
from loopfold.translators.strategies.strategy import NO_MATCH, Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates

Tactic = Callable[[Estimates], Strategy]
Choice = Callable[[Program, Site, Estimates], Strategy | None]
"""What to do about one statement, if anything."""

# Each step reads the whole program, so this bounds steps times statements.
PATIENCE = 2_000_000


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
    """A site whose path holds good while the program's earlier statements come and go."""
    return site._replace(path=(site.path[0] - len(program.body), *site.path[1:]))


def at_each(kind: type, *, outermost_first: bool = False) -> Callable[[Choice], Tactic]:
    """Make a tactic that offers a function each statement of a kind, consumers first.

    A choice that is refused is dropped. So is one that leads back to an earlier program, as when
    two statements of one nest ask for opposite loop orders.
    """

    def tactic(choose: Callable[..., Outcome], estimates: Estimates, start: Program) -> Outcome:
        declined, reached = set(), {start}

        def somewhere(program: Program) -> Outcome:
            sites = list(walk(*top_level(program)))
            if (len(reached) - 1) * len(sites) > PATIENCE:
                return NO_MATCH
            for site in sites if outermost_first else reversed(sites):
                key = site.statement, site.frames
                if isinstance(site.statement, kind) and key not in declined:
                    chosen = choose(program, site, estimates).value_or(None)
                    if chosen and (new := chosen(program).value_or(program)) not in reached:
                        reached.add(new)
                        return Success(new)
                    declined.add(key)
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
