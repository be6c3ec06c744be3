"""Buffers that stand in for a box of a tensor, and the loops that fill and drain them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from loopfold.adt import Expr, Load, Stmt, Store, Tensor, index, transform
from loopfold.adt.nesting import bodies_of, with_own_expressions
from loopfold.translators.analyses.bounding_boxes import Box
from loopfold.translators.analyses.footprints import element, element_at
from loopfold.translators.analyses.nests import over_ranges
from loopfold.translators.analyses.regions import Region, stand_ins, within
from loopfold.translators.analyses.sites import Frames, Site, walk
from loopfold.translators.analyses.variables import replaced
from loopfold.translators.rewrites.editing.iteration_subsets import Part, sliced
from loopfold.translators.rewrites.editing.scopes import Names


class Buffer(NamedTuple):
    """A tensor that stands in for a box of another. `leading` indices come before the box's."""

    tensor: Tensor
    box: Box
    leading: tuple[Expr, ...] = ()

    def load(self, indices: tuple[Expr, ...]) -> Load:
        """The element that stands in for the one at these indices."""
        located = (transform(position, index.tidy) for position in self.box.locate(indices))
        return Load(self.tensor, (*self.leading, *located))

    def store(self, indices: tuple[Expr, ...], value: Expr) -> Store:
        """A store to that element."""
        return Store(self.tensor, self.load(indices).indices, value)


def redirected(
    statement: Stmt, buffers: Mapping[Tensor, Buffer], *, inner: bool = True, stores: bool = True
) -> Stmt:
    """A statement that uses buffers, in its `inner` statements and its `stores` too if asked."""

    def redirect(node: Stmt | Expr) -> Any:
        match node:
            case Load(tensor, indices) if tensor in buffers:
                return buffers[tensor].load(indices)
            case Store(tensor, indices, value) if stores and tensor in buffers:
                return buffers[tensor].store(indices, value)
        return None

    if inner or not bodies_of(statement):
        return transform(statement, redirect) if buffers else statement
    return with_own_expressions(statement, lambda own: transform(own, redirect))


def sweep(
    names: Names,
    stem: str,
    box: Box,
    store: Callable[[tuple[Expr, ...]], Store],
    only: tuple[Region, Frames] | None = None,
) -> list[Stmt]:
    """A store for each element of a box, or `only` for those in a region, inside some frames.

    The loops are named for the tensor's axes: `stem_0`, `stem_1`, ...
    """
    loops = {
        axis: (names.var(f"{stem}_{axis}"), span.extent)
        for axis, span in enumerate(box.spans)
        if span.extent is not None
    }
    indices = box.element(var for var, _ in loops.values())
    (nest,) = over_ranges(loops.values(), [store(indices)])
    if only is None:
        return [nest]
    region, frames = only
    *_, innermost = walk(root := Site(nest, (), ()))
    hidden = stand_ins(region.hidden_divisions())
    place = element_at([replaced(position, hidden) for position in indices])
    place = place.renamed({var: each for each, var in hidden.items()})
    wanted = (region & place).without(element(len(indices)))
    part = Part(innermost, wanted & within(innermost.frames))
    return sliced([root], [part], within(frames), names)
