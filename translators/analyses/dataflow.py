"""Where a value that is read may have come from."""

from collections.abc import Mapping, Sequence

from loopfold.adt import Const, Expr, If, Var
from loopfold.adt.index import FALSE
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.dependences import comes_before, primed
from loopfold.translators.analyses.footprints import element, element_at, in_shape, is_at
from loopfold.translators.analyses.polyhedra import conditions_of
from loopfold.translators.analyses.regions import Region, union, where, within
from loopfold.translators.analyses.sites import Frames, Loop, Site, inside, variables_of
from loopfold.translators.analyses.variables import loads_in, substitute

Iteration = Mapping[Var, Expr]
"""Values for some loop variables. Any other stands for itself."""


def common_frames(*sites: Site) -> Frames:
    """The frames of the innermost statement list that holds all the sites."""
    first, last = min(sites, key=lambda s: s.path), max(sites, key=lambda s: s.path)
    depth = len(first.frames) - len(first.path) + 1
    for a, b in zip(first.path[:-1], last.path[:-1], strict=False):
        if a != b or first.frames[depth] != last.frames[depth]:
            break
        depth += 1
    return first.frames[: min(depth, *(len(site.frames) for site in sites))]


def around(sites: Sequence[Site], uses: Sequence[Access]) -> list[Site]:
    """The shortest stretch of a list that holds some accesses, inside an If if that holds all."""
    places = [n for n, site in enumerate(sites) if any(site.encloses(use.site) for use in uses)]
    stretch = list(sites[places[0] : places[-1] + 1])
    match stretch:
        case [Site(If()) as only] if len(common_frames(*(u.site for u in uses))) > len(only.frames):
            return around(inside(only), uses)
    return stretch


def primes(frames: Frames) -> dict[Var, Var]:
    """Other names for the loop variables among some frames."""
    return {var: primed(var) for var in variables_of(frames)}


def in_order(variables: Sequence[Var], a: Iteration, b: Iteration, if_tied: bool) -> Expr:
    """The condition that iteration `a` of some loops comes before `b`."""
    pairs = [(a.get(var, var), b.get(var, var)) for var in variables]
    pairs = [(x, y) for x, y in pairs if x is not y] + [(Const(0), Const(int(if_tied)))]
    if len(pairs) == 1:
        return Const(if_tied, FALSE.dtype)
    return comes_before([x for x, _ in pairs], [y for _, y in pairs])


def runs_before(a: Access, at_a: Iteration, b: Access, at_b: Iteration) -> Expr:
    """The condition that one access, at one iteration, happens before another."""
    common, first, second = common_frames(a.site, b.site), a.site.path, b.site.path
    depth = len(a.site.holder_in(common))
    in_two_arms = first[:depth] == second[:depth] and depth < min(len(first), len(second))
    if_tied = (first, a.writes) < (second, b.writes) and not in_two_arms
    return in_order(variables_of(common), at_a, at_b, if_tied)


def exposed(read: Access, writes: Sequence[Access], outer: Frames) -> Region:
    """Where a read may get a value from before the present iteration of the outer frames.

    The region is over the read's loops and its element.
    """
    if any(_plainly_covers(write, read) for write in writes):
        return where(FALSE)
    left = within(read.frames) & element_at(read.indices) & in_shape(read.tensor.shape)
    # The same iteration first: that is the usual source, and guards that read memory cancel there.
    same = [(write, common_frames(write.site, read.site)) for write in writes]
    earlier = [(write, outer) for write, common in same if variables_of(common[len(outer) :])]
    for write, fixed in (*same, *earlier):
        left -= _written_before(write, read, fixed)
        if not left:
            break
    return left


def is_exposed(group: Sequence[Access], outer: Frames) -> bool:
    """Whether any of one tensor's accesses may read what none of them wrote."""
    writes = [access for access in group if access.writes]
    return any(exposed(access, writes, outer) for access in group if not access.writes)


def _carries(group: Sequence[Access], frames: Frames) -> bool:
    """Whether one tensor's accesses may pass a value on to a later iteration of the last frame."""
    writes = [access for access in group if access.writes]
    *_, var = variables_of(frames)
    earlier = comes_before([primed(var)], [var])
    for read in (access for access in group if not access.writes):
        left = exposed(read, writes, frames)
        if left and left & union(_written(write, frames[:-1], earlier) for write in writes):
            return True
    return False


def first_carrier(group: Sequence[Access], frames: Frames, start: int) -> int | None:
    """The depth of the first loop, from `start` on, that may pass on a value in one tensor."""
    loops = (depth for depth in range(start, len(frames)) if isinstance(frames[depth], Loop))
    return next((depth for depth in loops if _carries(group, frames[: depth + 1])), None)


def _plainly_covers(write: Access, read: Access) -> bool:
    if write.site.path >= read.site.path or write.frames != read.frames[: len(write.frames)]:
        return False
    if write.indices is not None and write.indices != read.indices:
        return False
    own = write.frames[len(common_frames(write.site, read.site)) :]
    return not any(map(loads_in, (*conditions_of(own), *(write.indices or ()))))


def _written_before(write: Access, read: Access, fixed: Frames) -> Region:
    order = runs_before(write, primes(write.frames[len(fixed) :]), read, {})
    return where(FALSE) if order is FALSE else _written(write, fixed, order)


def _written(write: Access, fixed: Frames, when: Expr) -> Region:
    """The elements written inside the fixed frames, at the primed iterations that meet `when`."""
    own = write.frames[len(fixed) :]
    names = primes(own)
    conditions = (*conditions_of(own), *is_at(write.indices, element(len(write.tensor.shape))))
    return where(*(substitute(c, names) for c in conditions), when).without(names.values())
