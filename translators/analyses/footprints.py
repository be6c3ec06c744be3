"""The elements that accesses require or provide, as regions over `element(rank)`."""

from collections.abc import Iterable, Sequence
from functools import reduce

from loopfold.adt import Expr, OpCall, Tensor, Var, index, postorder
from loopfold.adt.memo import memoized
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.divisions import divides, is_constant_division
from loopfold.translators.analyses.regions import Region, ranges_of, stand_ins, union, where, within
from loopfold.translators.analyses.sites import Frame, Frames, Loop, variables_of
from loopfold.translators.analyses.variables import free_variables, replaced

Use = tuple[tuple[Expr, ...], Frames]
"""The indices of an access, and the frames around it that are not outer ones."""


def element(rank: int) -> list[Var]:
    """The variables that stand for the coordinates of an element."""
    return [Var(f"[{axis}]") for axis in range(rank)]


def is_at(indices: Sequence[Expr] | None, coordinates: Sequence[Expr]) -> list[Expr]:
    """The conditions under which indices name an element. A Call's, which are None, name all."""
    pairs = () if indices is None else zip(coordinates, indices, strict=True)
    return [OpCall("equal", pair) for pair in pairs]


def element_at(indices: Sequence[Expr] | None) -> Region:
    """The element that some indices name."""
    return where(*is_at(indices, element(len(indices or ()))))


def in_shape(shape: Sequence[Expr]) -> Region:
    """The elements of a tensor."""
    return where(*index.in_bounds(element(len(shape)), shape))


def touched(group: Iterable[Access], outer: Frames) -> Region:
    """The elements of one tensor that some accesses touch in one iteration of the outer frames."""
    return union(_touched(a.indices, a.tensor.shape, a.frames[len(outer) :]) for a in group)


@memoized
def _touched(indices: tuple[Expr, ...] | None, shape: tuple[Expr, ...], inner: Frames) -> Region:
    reached = within(inner) & element_at(indices)
    return reached.without(variables_of(inner)) & in_shape(shape)


def extremes(axis: Var, uses: Iterable[tuple[Expr, Frames]]) -> Region:
    """Values of some indices as the loops in their frames run, the least and greatest included."""
    shifts: dict[tuple[object, Frames], dict[int, Expr]] = {}
    for position, inner in uses:
        parts = dict(index.terms(position))
        shift = parts.pop(index.ONE, 0)
        shifts.setdefault((frozenset(parts.items()), inner), {})[shift] = position
    return union(
        _along(axis, positions[end(positions)], inner)
        for (_, inner), positions in shifts.items()
        for end in (min, max)
    )


@memoized
def _along(axis: Var, position: Expr, inner: Frames) -> Region:
    return (within(inner) & where(OpCall("equal", (axis, position)))).without(variables_of(inner))


def enclosure(group: Sequence[Access], outer: Frames) -> Region:
    """A plain region around what some accesses touch: their own if they agree, and else a box."""
    shape = group[0].tensor.shape
    uses = [(a.indices, a.frames[len(outer) :]) for a in group if a.indices is not None]
    if len(uses) < len(group):
        return in_shape(shape)
    uses, context, meanings = with_divisions_hidden(uses, outer)
    if len({indices for indices, _ in uses}) == 1:
        indices = uses[0][0]
        inner = {var for _, frames in uses for var in variables_of(frames)}
        if all(free_variables(position).isdisjoint(inner) for position in indices):
            return element_at(indices).renamed(meanings) & in_shape(shape)
        reached = union(_touched(indices, shape, frames) for _, frames in uses)
        return _hull_in(reached, element(len(shape)), context).renamed(meanings)
    sides = [
        _hull_in(extremes(axis, ((at[place], frames) for at, frames in uses)), [axis], context)
        for place, axis in enumerate(element(len(shape)))
    ]
    return reduce(Region.__and__, sides, in_shape(shape)).renamed(meanings)


def _hull_in(region: Region, axes: Sequence[Var], context: Region) -> Region:
    # Some pieces, such as the 0 of `maximum(i - 1, 0)`, lie near the rest only where i is in range.
    return (region & context).hull(axes).given(context)


def with_divisions_hidden(
    uses: list[Use], outer: Frames
) -> tuple[list[Use], Region, dict[Var, Expr]]:
    """The uses with variables for `t // 8` and `t % 8`, their context, and what each stands for.

    Where `t` is a fused outer loop, a tile is a plain box in those two, and a slanted one in `t`.
    """
    loops = frozenset(variables_of(outer))
    inner = {var for _, frames in uses for var in variables_of(frames)}
    positions = (position for indices, _ in uses for position in indices)
    names = stand_ins(
        part
        for part in postorder(*positions)
        if is_constant_division(part)
        and free_variables(part) & loops
        and not free_variables(part) & inner
    )
    divided = (element_at(indices) for indices, _ in uses if any(map(divides, indices)))
    context = reduce(Region.knowing, divided, within(outer))
    if not names:
        return uses, context, {}

    def hidden(frame: Frame) -> Frame:
        if isinstance(frame, Loop):
            return Loop(frame.var, replaced(frame.start, names), replaced(frame.stop, names))
        return replaced(frame, names)

    uses = [
        (tuple(replaced(p, names) for p in at), tuple(map(hidden, frames))) for at, frames in uses
    ]
    context &= ranges_of(names, context)
    return uses, context, {var: division for division, var in names.items()}


def at_any_size(elements: Region, tensor: Tensor, outer: Frames) -> Region:
    """Some elements of a tensor and perhaps more, under no condition on the sizes alone."""
    variables = [*element(len(tensor.shape)), *variables_of(outer)]
    return elements.for_any_size(variables) & in_shape(tensor.shape)
