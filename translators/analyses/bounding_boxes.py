"""The smallest dense buffer that can stand in for a tensor in some accesses."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from loopfold.adt import Const, Expr, OpCall, Tensor, Var, index
from loopfold.adt.memo import memoized
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.footprints import element, extremes, with_divisions_hidden
from loopfold.translators.analyses.index_checks import unproved_limits
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Frames, Loop, variables_of
from loopfold.translators.analyses.variables import free_variables, loads_in, replaced

_LONGEST_WINDOW = 2**20
"""A longer one comes from a loose limit on a size, and may dwarf the axis at the actual size."""


class Span(NamedTuple):
    """A stretch of one axis. Without an extent it is one element, and needs no axis."""

    start: Expr
    extent: Expr | None


class Box(NamedTuple):
    """A stretch of each axis of a tensor."""

    spans: tuple[Span, ...]

    @property
    def shape(self) -> tuple[Expr, ...]:
        """The shape of a buffer that holds just the box."""
        return tuple(span.extent for span in self.spans if span.extent is not None)

    def element(self, position: Iterable[Expr]) -> tuple[Expr, ...]:
        """The inverse of `locate`."""
        own = iter(position)
        return tuple(start if n is None else index.add(start, next(own)) for start, n in self.spans)

    def locate(self, indices: Sequence[Expr]) -> tuple[Expr, ...]:
        """Where in that buffer an element of the tensor lies."""
        return tuple(
            position if start is Const(0) else index.subtract(position, start)
            for position, (start, extent) in zip(indices, self.spans, strict=True)
            if extent is not None
        )


def box_around(tensor: Tensor, group: Sequence[Access], outer: Frames) -> Box:
    """A box that holds all that the accesses touch in any one iteration of the outer frames.

    Its shape is the same in every iteration. An axis with an index that is checked at run time
    stays whole, so that the check stays too.
    """
    uses = [(a.indices, a.frames) for a in group if a.indices is not None]
    if len(uses) < len(group):
        return Box(tuple(Span(Const(0), size) for size in tensor.shape))
    return _box(tensor.shape, tuple(dict.fromkeys(uses)), outer)


@memoized
def _box(
    shape: tuple[Expr, ...], uses: tuple[tuple[tuple[Expr, ...], Frames], ...], outer: Frames
) -> Box:
    doubtful = [limit for at, frames in uses for limit in unproved_limits(at, shape, frames)]
    checked = {side for limit in doubtful for side in limit.children()}
    spans = []
    for axis, (var, size) in enumerate(zip(element(len(shape)), shape, strict=True)):
        on_axis = tuple(dict.fromkeys((at[axis], frames[len(outer) :]) for at, frames in uses))
        is_checked = any(position in checked for position, _ in on_axis)
        spans.append(Span(Const(0), size) if is_checked else _span(var, size, on_axis, outer))
    return Box(tuple(spans))


def _span(var: Var, size: Expr, uses: tuple[tuple[Expr, Frames], ...], outer: Frames) -> Span:
    whole = Span(Const(0), None if size is Const(1) else size)
    if not uses or any(_sweeps(position, inner, size) for position, inner in uses):
        return whole
    first = uses[0][0]
    if not loads_in(first) and all(
        position is first and free_variables(first).isdisjoint(variables_of(inner))
        for position, inner in uses
    ):
        return Span(first, None)
    plain, context, meanings = with_divisions_hidden([((at,), inner) for at, inner in uses], outer)
    values = extremes(var, ((at, inner) for (at,), inner in plain))
    if not values & context:
        return whole
    if window := values.window(var, context):
        start, length = replaced(window[0], meanings), window[1]
        # The window may come from no more than an assumed limit on the size.
        if proves(outer, OpCall("less_equal", (size, Const(length)))):
            return whole
        if isinstance(size, Const) or length <= _LONGEST_WINDOW:
            return Span(start, Const(length) if length > 1 else None)
    for ends in product(*values.bounds(var, context)):
        start, stop = (replaced(end, meanings) for end in ends)
        extent = index.subtract(stop, start)
        is_fixed = free_variables(extent).isdisjoint(variables_of(outer))
        if is_fixed and index.constant(index.subtract(size, extent)) is None:
            fits = [OpCall("less_equal", pair) for pair in ((Const(0), extent), (extent, size))]
            if proves(outer, index.all_of(fits)):
                return Span(start, extent)
    return whole


def _sweeps(position: Expr, inner: Frames, size: Expr) -> bool:
    """Whether an index is the variable of an unguarded loop over its whole axis."""
    loops = [frame for frame in inner if isinstance(frame, Loop)]
    return len(loops) == len(inner) and (position, Const(0), size) in loops
