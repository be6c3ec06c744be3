"""Making one nest of several that do not depend on each other, and so may interleave in any way."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from loopfold.adt import Map, Stmt
from loopfold.adt.nesting import bodies_of, over_bodies, with_bodies
from loopfold.translators.analyses.sites import Path
from loopfold.translators.rewrites.editing.scopes import Names


class Guest(NamedTuple):
    """A nest, and the paths in it and in its host along which their loops and guards are equal."""

    nest: Stmt
    path: Path
    host_path: Path


def join_nests(host: Stmt, guests: Sequence[Guest], names: Names) -> Stmt:
    """The host, with each guest's statements at the depth that they had."""
    if not guests:
        return host
    apart = [guest._replace(nest=_with_own_names(guest.nest, names)) for guest in guests]
    return _joined(_with_own_names(host, names), apart, names)


def _joined(host: Stmt, guests: Sequence[Guest], names: Names) -> Stmt:
    if not guests:
        return host
    before: defaultdict[int, list[Stmt]] = defaultdict(list)
    inner: defaultdict[int, list[Guest]] = defaultdict(list)
    after: list[Stmt] = []
    for nest, path, host_path in guests:
        statements = bodies_of(nest)[0]
        if isinstance(host, Map) and isinstance(nest, Map):
            statements = names.body_over(nest, host.var, host.var)
        if path:
            before[host_path[0]] += statements[: path[0]]
            inner[host_path[0]].append(Guest(statements[path[0]], path[1:], host_path[1:]))
        after += statements[path[0] + 1 :] if path else statements
    body = [
        statement
        for place, own in enumerate(bodies_of(host)[0])
        for statement in (*before[place], _joined(own, inner[place], names))
    ]
    return over_bodies(host, [body + after])


def _with_own_names(statement: Stmt, names: Names) -> Stmt:
    """A statement in which no temporary shares its name with anything else in the program."""
    return with_bodies(
        statement, lambda body: names.opened([_with_own_names(s, names) for s in body])
    )
