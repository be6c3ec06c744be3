"""How a tactic takes its steps: through the public rewrites, keeping what is accepted."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from loopfold.adt import Map, Program, Refused
from loopfold.adt.refusal import accepted
from loopfold.translators.analyses.sites import (
    Path,
    Site,
    inside,
    name_of,
    site_at,
    top_level,
    walk,
)
from loopfold.translators.rewrites.rewrite import Rewrite

# Each step reads the whole program, so this bounds steps times statements.
PATIENCE = 2_000_000


def apply(program: Program, *rewrites: Rewrite) -> Program:
    """Apply rewrites in turn, leaving out of the history those that changed nothing."""
    for rewrite in rewrites:
        changed = accepted(rewrite(program))
        program = program if changed == program else changed
    return program


def name(program: Program, path: Path) -> str:
    """What a rewrite calls the loop at a path."""
    return name_of(program, site_at(program, path))


def visit(
    program: Program,
    kind: type,
    change: Callable[[Program, Site], Program],
    *,
    outermost_first: bool = False,
) -> Program:
    """Offer each statement of a kind to `change`, consumers first, until it wants no more.

    A change that is refused part of the way is dropped whole. So is one that leads back to an
    earlier program, as when two statements of one nest ask for opposite loop orders.
    """
    declined, reached = set(), {program}
    patience = PATIENCE
    while patience > 0:
        sites = list(walk(*top_level(program)))
        patience -= len(sites)
        for site in sites if outermost_first else reversed(sites):
            if not isinstance(site.statement, kind) or (site.statement, site.frames) in declined:
                continue
            with suppress(Refused):
                changed = change(program, site)
                if changed not in reached:
                    reached.add(program := changed)
                    break
            declined.add((site.statement, site.frames))
        else:
            break
    return program


def loop_at(site: Site) -> Map:
    """The statement of a site that is known to be a loop."""
    assert isinstance(site.statement, Map)
    return site.statement


def inner_loops(site: Site) -> Iterator[Site]:
    """The loops next below a statement, through any guards."""
    for inner in inside(site):
        if isinstance(inner.statement, Map):
            yield inner
        else:
            yield from inner_loops(inner)


def enclosing_loops(program: Program, site: Site) -> list[Site]:
    """The loops around a statement, outermost first."""
    around = (site_at(program, site.path[:depth]) for depth in range(1, len(site.path)))
    return [outer for outer in around if isinstance(outer.statement, Map)]
