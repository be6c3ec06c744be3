"""Whether moving stores keeps the order of the accesses to each element."""

from collections.abc import Sequence
from itertools import chain, product
from typing import NamedTuple

from loopfold.adt import Refused, Store, Tensor, Witness
from loopfold.adt.index import FALSE, all_of
from loopfold.translators.analyses.accesses import Access, outside_accesses, touches
from loopfold.translators.analyses.dataflow import common_frames, in_order, primes, runs_before
from loopfold.translators.analyses.dependences import find_conflict, primed
from loopfold.translators.analyses.sites import Frames, variables_of
from loopfold.translators.rewrites.editing.iteration_subsets import Part, iterations_of
from loopfold.translators.rewrites.placement.moving_stores import Move, Plan, without_visitors


class _Timed(NamedTuple):
    """An access, and where it will be."""

    access: Access
    move: Move | None
    parts: Sequence[Part] = ()

    def located(self) -> Access:
        """The access, with frames that also say in which visit to the spot it will happen."""
        if self.move is None:
            return self.access
        link = iterations_of(self.access.site, self.parts).conditions()
        return self.access._replace(frames=(*self.access.frames, *self.move.visits, *link))


def require_order_kept(
    moves: Sequence[Plan],
    *,
    settled: Tensor | None = None,
    by_element: bool = False,
) -> None:
    """Refuse, with a witness, unless the moves keep every dependence but those on `settled`.

    `by_element` says that all the stores to one element go to one visit, and so keep their order.
    """
    first = moves[0][0]
    moved = [
        _Timed(access, move, parts)
        for move, parts in moves
        for access in move.moved
        if access.home is None and access.tensor is not settled
    ]
    leaving = {site.path for move, _ in moves for site in move.stores}
    tensors = {each.access.tensor for each in moved}
    users = (site for site in first.stretch if touches(site.statement) & tensors)
    others = [
        _Timed(access, None)
        for access in outside_accesses(*users)
        if access.tensor in tensors and access.site.path not in leaving
    ]
    for a, b in chain(product(moved, moved + others), product(others, moved)):
        if a.access.tensor is not b.access.tensor or not (a.access.writes or b.access.writes):
            continue
        if by_element and a.move and b.move and _is_own(a.access) and _is_own(b.access):
            continue
        if witness := _overtaking(a, b, first.outer):
            raise Refused("the move would change the order of two accesses", witness)


def _is_own(access: Access) -> bool:
    """Whether an access is to the element that its statement stores."""
    match access.site.statement:
        case Store(tensor, indices):
            return access.tensor is tensor and access.indices == indices
    return False


def _overtaking(a: _Timed, b: _Timed, outer: Frames) -> Witness | None:
    """Show that `b`, which came after `a`, would come before it."""
    later = primes(b.access.frames[len(outer) :])
    was_first = runs_before(a.access, {}, b.access, later)
    sites = [each.move.spot.site if each.move else each.access.site for each in (a, b)]
    orders = [each.move.spot.order if each.move else each.access.site.path for each in (a, b)]
    at_a = a.move.visitors if a.move else {}
    at_b = {var: primed(v) for var, v in b.move.visitors.items()} if b.move else later
    loops = variables_of(common_frames(*sites)[len(outer) :])
    is_second = in_order(loops, at_b, at_a, orders[1] < orders[0])
    if FALSE in (was_first, is_second):
        return None
    witness = find_conflict([a.located()], [b.located()], outer, all_of([was_first, is_second]))
    return witness and without_visitors(witness)
